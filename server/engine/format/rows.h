// The rows of the state, as they lie in its pages. A log's start with its id.

#ifndef FIRMLOG_SERVER_ENGINE_FORMAT_ROWS_H_
#define FIRMLOG_SERVER_ENGINE_FORMAT_ROWS_H_

#include <array>
#include <bit>
#include <cstdint>
#include <span>
#include <string_view>

#include "firmlog/limits.h"
#include "firmlog/names.h"
#include "server/engine/format/entry_format.h"
#include "server/engine/format/time_ceilings.h"

namespace firmlog::engine {

enum RowKind : uint16_t {
  kLogRow = 1,
  kProducerRow = 2,
  kCursorRow = 3,
  kKeyRow = 4,
  kKeyFloorRow = 5,
  kClientRow = 6,
  kQueueRow = 7,
  kFinishedRow = 8,
  kAttemptsRow = 9,
  kNoteRow = 10,
  kLeadRow = 11,
  kEpochsRow = 16,
  kLevelRow = 17,
  kLineageRow = 18,
};

struct StoredName {
  uint64_t size;
  std::array<char, kMaxNameBytes> bytes;

  std::string_view view() const { return {bytes.data(), size}; }
  void Set(std::string_view name) {
    size = name.copy(bytes.data(), bytes.size());
  }
};

struct ProducerBatch {
  uint64_t first_lsn;
  int64_t time;
  // The low half is enough: a window spans far fewer than 2^32 records.
  uint32_t sequence_low;
  uint32_t checksum_before;
};

struct LogRow {
  uint64_t id;
  // An append changes only these, which share a line.
  Position end;
  int64_t last_time;
  uint64_t key_count;

  Position first;
  uint64_t fence_token;
  StoredSettings settings;
  int64_t created_time;
  StoredName name;

  // All 0, unless a restore or a repair has given the log a new id.
  uint64_t previous_id;
  uint64_t rewound_to_lsn;  // Its next LSN at that moment.
  uint64_t kept_salt;       // Of its frames, which are not rewritten.

  // Both 0, unless a repair has left a gap in the log.
  uint64_t gaps_end_lsn;       // Where the last gap ends.
  uint64_t repaired_sequence;  // The journal's, just after that repair.

  TimeCeilings ceilings;

  uint64_t stored_bytes() const { return end.offset - first.offset; }
  int64_t TimeOf(const ProducerBatch& batch) const {
    return ceilings.Limit(batch.first_lsn, batch.time);
  }
};
static_assert(sizeof(LogRow) == 320);

struct ProducerRow {
  uint64_t log_id;
  uint64_t last_sequence;
  uint64_t batch_count;  // Ever. The latest is at (batch_count - 1) % window.
  uint32_t checksum;     // Of all its packed records.
  uint32_t reserved;
  std::array<ProducerBatch, kProducerWindowBatches> window;
  StoredName name;

  bool temporary() const { return name.bytes[0] == kTemporaryProducerPrefix; }
  bool wraps() const { return last_sequence >= kWrappingMark; }
  // `age` 0 is the latest batch.
  const ProducerBatch& Batch(uint64_t age) const {
    return window[(batch_count - 1 - age) % window.size()];
  }
  uint64_t SequenceOf(const ProducerBatch& batch) const {
    return last_sequence -
           (static_cast<uint32_t>(last_sequence) - batch.sequence_low);
  }
};
static_assert(sizeof(ProducerRow) == 1704);

// The answer to one append of a client's batch. A commit that only moves
// cursors has one with no log.
struct Receipt {
  uint64_t number;
  uint64_t log_id;
  uint64_t first_lsn;
  int64_t time;
  uint32_t checksum;  // Of the whole batch.
  uint32_t part;
};

inline constexpr size_t kReceiptsInRow = 8;

struct ClientRow {
  uint64_t serial;  // Among the client's rows, from 1.
  ClientId client;
  uint64_t account;  // Whose share of the rows it counts against.
  // These two hold only in the client's newest row.
  uint64_t last_number;  // No batch up to this can be stored any more.
  uint64_t floor;        // Batches below this may have lost their receipts.
  uint64_t count;
  std::array<Receipt, kReceiptsInRow> receipts;

  std::span<const Receipt> used() const { return {receipts.data(), count}; }
  bool IsBelow(uint64_t number) const {
    return count == 0 || receipts[count - 1].number < number;
  }
};
static_assert(sizeof(ClientRow) == 376);

inline constexpr int kCursorOwnerBits = 56;

struct CursorRow {
  uint64_t log_id;
  uint64_t next_lsn;
  uint64_t holds : 8;
  // A digest of the caller whose holding cursor it is, or 0.
  uint64_t owner : kCursorOwnerBits;
  StoredName name;
};
static_assert(sizeof(CursorRow) == 160);

// A piece of the note of a cursor or, if that has no name, of the log.
struct NoteRow {
  static constexpr size_t kTextBytes = 232;
  static constexpr size_t CountFor(size_t note_bytes) {
    return (note_bytes + kTextBytes - 1) / kTextBytes;
  }

  uint64_t log_id;
  uint32_t part;  // From 0.
  uint32_t size;
  StoredName cursor;
  std::array<char, kTextBytes> text;
};
static_assert(sizeof(NoteRow) == 384);

// No writer's time in the log is further ahead of its record's own time.
// Without this row, none is ahead.
struct LeadRow {
  uint64_t log_id;
  uint64_t nanos;
};

// A record is finished if it is below `floor` or in a FinishedRow, unless it
// has an AttemptsRow.
struct QueueRow {
  uint64_t log_id;
  uint64_t id;
  uint64_t floor;
  uint64_t passed;  // The log's next LSN, less the unfinished records.
  QueueCounts counts;
  uint64_t term;
  uint64_t previous_term;
  uint64_t is_open;  // Whether the dispatcher of `term` may still write.
  RedriveMark redriven;
  StoredQueueSettings settings;
  StoredName name;
  StoredName dead_letter_log;
};
static_assert(sizeof(QueueRow) == 424);

// A bit for each of a span of LSNs, and then whole spans that are finished.
struct FinishedRow {
  static constexpr uint64_t kSpan = 1024;

  // The first from `lsn` on, which it covers, that is unfinished; or `end`.
  uint64_t NextUnfinished(uint64_t lsn) const {
    for (uint64_t bit = lsn - begin; bit < kSpan; bit += 64 - bit % 64) {
      const uint64_t open = ~bits[bit / 64] >> bit % 64;
      if (open != 0) return begin + bit + std::countr_zero(open);
    }
    return end;
  }
  bool full() const { return NextUnfinished(begin) == end; }

  uint64_t queue_id;
  uint64_t begin;  // Both are multiples of kSpan.
  uint64_t end;
  std::array<uint64_t, kSpan / 64> bits;
};
static_assert(sizeof(FinishedRow) == 152);

struct AttemptsRow {
  Attempts Get() const { return {fields, {error.data(), fields.error_size}}; }

  uint64_t queue_id;
  AttemptsFields fields;
  std::array<char, kMaxQueueErrorBytes> error;
};
static_assert(sizeof(AttemptsRow) == 312);

// The entries from `sequence` on were made by the leader of `epoch`.
struct EpochStart {
  uint64_t epoch = 0;
  uint64_t sequence = 0;

  bool operator==(const EpochStart&) const = default;
};

// The latest epochs, oldest first. Without this row, all entries are of
// epoch 1.
struct EpochsRow {
  uint64_t count;
  std::array<EpochStart, 120> starts;
};
static_assert(sizeof(EpochsRow) == 1928);

// Without this row, the state is of the first level.
struct LevelRow {
  uint64_t level;
};

// Followed by a u16 size, the key, and zeros up to a multiple of 8 bytes.
struct KeyRow {
  uint64_t log_id;
  Position last;
};
static_assert(sizeof(KeyRow) == 24);

// Of a log that no longer forgets keys: those below `lsn` stay forgotten.
struct KeyFloorRow {
  uint64_t log_id;
  uint64_t lsn;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_FORMAT_ROWS_H_
