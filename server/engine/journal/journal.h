// The running journal: PopLog over a fixed set of files, used in a circle.

#ifndef FIRMLOG_SERVER_ENGINE_JOURNAL_JOURNAL_H_
#define FIRMLOG_SERVER_ENGINE_JOURNAL_JOURNAL_H_

#include <atomic>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "pmem/poplog_writer.h"
#include "server/engine/journal/journal_files.h"

namespace firmlog::engine {

// How much of the journal an entry may use. The headroom lets a store whose
// disk is full still take the entries that free space.
enum class Priority : uint8_t {
  kAppend,   // All but the last free file.
  kChange,   // All but half of it.
  kReclaim,  // All.
};

enum class Room : uint8_t {
  kNow,
  kSoon,  // After a barrier, the archive or the zeroing of a file.
  kAfterCheckpoint,
};

// The entries that share one barrier.
using Wave = pmem::Group;

class Journal {
 public:
  // `tail` is what recovery sealed; `buffer` is mirrored, of `buffer_bytes`.
  Journal(JournalFiles files, const Control& control, JournalPoint tail,
          pmem::Mapping buffer, size_t buffer_bytes);

  const JournalGeometry& geometry() const { return files_.geometry(); }
  const JournalFiles& files() const { return files_; }
  bool byte_addressable() const { return files_.byte_addressable(); }
  size_t max_payload_bytes() const { return max_payload_bytes_; }

  // For the sequencer.

  // With kNow, an Append() of up to `payload_bytes` may follow.
  Room MakeRoom(size_t payload_bytes, Priority priority) {
    if (section_ + 1 < section_limit_.load(std::memory_order_relaxed) &&
        writer_.FitsRegion(payload_bytes) && FitsMemory(payload_bytes)) {
      return Room::kNow;
    }
    return MakeRoomSlowly(payload_bytes, priority);
  }
  template <typename Fill>
  void Append(size_t payload_bytes, Fill&& fill) {
    writer_.Append(payload_bytes, std::forward<Fill>(fill));
  }
  size_t wave_bytes() const { return writer_.group_bytes(); }
  void Prefetch() const { writer_.Prefetch(); }
  Wave CloseWave() { return writer_.CloseGroup(); }
  void MarkDurable(const Wave& wave);
  // Commits durable entries, and returns where they end in the buffer.
  uint64_t CommitThrough(uint64_t sequence);
  // Null if later entries have taken their place.
  std::optional<std::string_view> StillBuffered(uint64_t begin,
                                                uint64_t end) const {
    if (!writer_.FitsBuffer(0, begin)) return std::nullopt;
    return writer_.Buffered(begin, end);
  }
  // Before anything else: the last `count` entries are not committed yet.
  void Uncommit(std::string_view entries, uint64_t count);
  void SetEpoch(uint64_t epoch) { writer_.SetEpoch(epoch); }
  uint64_t durable_sequence() const { return writer_.durable_sequence(); }

  uint64_t last_sequence() const { return writer_.last_sequence(); }
  JournalPoint end() const { return {writer_.position(), last_sequence()}; }
  bool NeedsCheckpoint() const {
    return section_ + checkpoint_headroom_ >=
           section_limit_.load(std::memory_order_relaxed);
  }
  // Makes earlier commits visible before this thread's next load.
  void PublishCommits() { committed_buffered_.fetch_add(0); }

  // For any thread.

  uint64_t committed_sequence() const { return committed_sequence_.load(); }
  uint64_t used_bytes() const;
  uint64_t unconsumed_bytes() const {
    const uint64_t consumed = consumed_.load();
    return committed_buffered_.load() - consumed;
  }
  bool HasUnconsumed() const {
    return consumed_.load() != committed_buffered_.load();
  }

  // For the archive, one thread at a time.

  // Committed entries that it has not consumed, with lines of zeros between.
  std::string_view Unconsumed() const {
    return writer_.Buffered(consumed_.load(), committed_buffered_.load());
  }
  void Consume(size_t bytes) { consumed_.fetch_add(bytes); }

  // For the checkpointer.

  // A durable checkpoint covers everything before `point`.
  void Release(JournalPoint point);
  // Zeroes one released file if the medium needs that. False if none is due.
  absl::StatusOr<bool> PrepareFile();

 private:
  bool FitsMemory(size_t payload_bytes) const {
    return writer_.FitsGroup(payload_bytes) &&
           writer_.FitsBuffer(payload_bytes,
                              consumed_.load(std::memory_order_acquire));
  }
  Room MakeRoomSlowly(size_t payload_bytes, Priority priority);

  const JournalFiles files_;
  const size_t max_payload_bytes_;
  // A checkpoint starts when no more than this many files are left.
  const uint64_t checkpoint_headroom_;

  pmem::PopLogWriter writer_;
  uint64_t section_;
  uint64_t durable_buffered_ = 0;

  // Written by the sequencer.
  alignas(64) std::atomic<uint64_t> committed_buffered_{0};
  std::atomic<uint64_t> committed_sequence_;
  std::atomic<uint64_t> committed_position_;

  // Written by the archive and the checkpointer.
  alignas(64) std::atomic<uint64_t> consumed_{0};
  std::atomic<uint64_t> released_position_{0};
  std::atomic<uint64_t> section_limit_{0};  // Those below it are released.
  std::atomic<uint64_t> prepared_limit_;    // Those below it may be written.
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_JOURNAL_JOURNAL_H_
