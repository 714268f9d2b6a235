// What waits to be written to the segments, and the chores that the disk is
// due.

#ifndef FIRMLOG_SERVER_ENGINE_ARCHIVE_WRITE_BUFFERS_H_
#define FIRMLOG_SERVER_ENGINE_ARCHIVE_WRITE_BUFFERS_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "server/engine/archive/segment.h"
#include "server/engine/base/signals.h"
#include "server/engine/base/tuning.h"

namespace firmlog::engine {

// What is to be done to one segment.
struct Chore {
  SegmentId segment;
  uint64_t salt = 0;
  bool remove = false;
  bool is_final = false;  // See Copies.
  // To write.
  std::shared_ptr<Segment> written;  // It owns `bytes`.
  uint64_t place = 0;
  std::string_view bytes;
  // The segment's bytes before this place are trimmed; 0 if that is no news.
  uint64_t trimmed_place = 0;
  // A checkpoint may keep the bytes among its tails, and leave this undone.
  bool may_wait = false;
};

class WriteBuffers {
 public:
  // `mutex` is the catalog's, and guards this too. The arguments must outlive
  // it.
  WriteBuffers(std::mutex& mutex, const Tuning& tuning, const Signals& signals)
      : mutex_(mutex), tuning_(tuning), signals_(signals) {}

  // These take the lock.

  size_t buffered_bytes() const;
  // Whether a segment has had a write's worth since the last TakeChores().
  bool has_full_buffer() const;
  // For one thread at a time. Removals come first. Without `all`, small writes
  // are left for later. A write that is not finished is handed out again.
  std::vector<Chore> TakeChores(bool all);
  void FinishWrite(const Chore& chore);
  // Frees the buffers that were kept for logs, and have not been used since.
  void FreeIdle();

  // These are for the catalog, which holds the lock.

  void Touch(const std::shared_ptr<Segment>& segment) {
    if (!std::exchange(segment->touched, true)) touched_.push_back(segment);
  }
  // Touch(), for a trim or a delete.
  void Hurry(const std::shared_ptr<Segment>& segment) {
    Touch(segment);
    may_have_urgent_ = true;
  }
  void Count(const SegmentBuffer& buffer) {
    buffered_bytes_ += buffer.buffered_bytes();
  }
  void Discount(const SegmentBuffer& buffer) {
    buffered_bytes_ -= buffer.buffered_bytes();
  }
  void NoteGrowth(size_t bytes_before, const SegmentBuffer& buffer) {
    buffered_bytes_ += buffer.buffered_bytes() - bytes_before;
    has_full_buffer_ |= buffer.buffered_bytes() >= tuning_.archive_write_bytes;
  }
  void AbandonDropped(const SegmentId& id);

 private:
  std::mutex& mutex_;
  const Tuning& tuning_;
  const Signals& signals_;
  std::vector<std::shared_ptr<Segment>> touched_;
  size_t buffered_bytes_ = 0;
  bool has_full_buffer_ = false;
  // Without either, a step need not look at each of many logs.
  bool may_have_urgent_ = false;
  bool may_have_idle_ = false;
  // Saves a busy log from growing a new buffer for each write.
  std::string spare_buffer_;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_ARCHIVE_WRITE_BUFFERS_H_
