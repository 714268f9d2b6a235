// Sizes that users do not set. Simulations shrink them, so that a few records
// wrap the journal and roll the archive.

#ifndef FIRMLOG_SERVER_ENGINE_BASE_TUNING_H_
#define FIRMLOG_SERVER_ENGINE_BASE_TUNING_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "pmem/page_store.h"

namespace firmlog::engine {

// Fixed when a store is created.
struct JournalGeometry {
  uint64_t file_bytes = 0;
  uint32_t file_count = 0;
  // The most that is ever unsynced. It holds the largest entry.
  uint32_t window_bytes = 0;

  uint64_t total_bytes() const { return file_bytes * file_count; }
  bool operator==(const JournalGeometry&) const = default;
};

struct Tuning {
  // In place of what Options::journal_bytes gives.
  std::optional<JournalGeometry> geometry;
  // Makes a new store's id and salt repeatable.
  std::optional<uint64_t> seed;

  // Committed entries wait here for the archive. A power of two. A replica's
  // recovery relies on it never having been larger: see undecided_tail.h.
  size_t journal_buffer_bytes = size_t{8} << 20;
  // On `block`, a wave this large is synced by another thread while the next
  // is built. For a smaller one, the hand-off costs more than it saves.
  size_t handoff_bytes = size_t{128} << 10;
  // Whether a wave may wait briefly for writers that were just answered.
  bool gather = true;
  // With this many keys, lookups miss the cache, and are overlapped.
  uint64_t interleave_from_keys = uint64_t{1} << 16;
  // Likewise with this many logs.
  uint64_t interleave_from_logs = 256;
  // A delete that would visit more pages than this leaves its rows to a sweep.
  size_t pages_swept_at_once = 256;
  // About how many rows a step of the sequencer sweeps: tens of microseconds.
  size_t rows_swept_in_step = 128;

  // One index stamp for each of these. Fixed when a store is created.
  uint32_t archive_block_bytes = 16 << 10;
  uint64_t segment_bytes = uint64_t{64} << 20;
  // A compressed one has a chunk for about this much of its stream.
  size_t chunk_bytes = size_t{320} << 10;
  // A file is written when it has this much waiting, and all are when together
  // they have 64 times as much.
  size_t archive_write_bytes = size_t{256} << 10;
  // A checkpoint leaves short tails out of their segments, and keeps them all
  // in one file, if there are at least this many.
  size_t min_tails = 16;
  // It does so until it has written this much for a tail, which costs about as
  // much as a sync of its segment. Each time counts as at least a 64th.
  size_t tail_bytes = size_t{64} << 10;
  // A key's history is held in memory this many records at a time.
  size_t key_history_span = 4096;

  // A queue with this many FinishedRows hands out no later records.
  size_t queue_finished_rows = size_t{1} << 17;
  // It remembers where at most this many records of one key wait their turn,
  // and reads the log again for the rest.
  size_t queue_key_places = 1024;
  // How much of the log it reads in one step.
  size_t queue_scan_bytes = size_t{1} << 20;

  pmem::PageStore::Options pages;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_BASE_TUNING_H_
