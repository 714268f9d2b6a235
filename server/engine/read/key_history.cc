#include "server/engine/read/key_history.h"

#include "pmem/check.h"

namespace firmlog::engine {

KeyHistory::KeyHistory(Position last, uint64_t from_lsn, size_t span)
    : span_(span), from_lsn_(from_lsn), walk_(last) {}

absl::StatusOr<size_t> KeyHistory::Walk(Scanner& scanner) {
  FIRMLOG_ASSIGN_OR_RETURN(const Frame frame, scanner.FrameAt(walk_));
  if (ready_.size() == span_) {
    span_starts_.push_back(ready_.front());
    ready_.clear();
  }
  ready_.push_back(walk_);
  return frame.next.offset - std::exchange(walk_, frame.link).offset;
}

void KeyHistory::PopFront() {
  from_lsn_ = front().lsn + 1;
  ready_.pop_back();
  if (ready_.empty() && !span_starts_.empty()) {
    walk_ = span_starts_.back();
    span_starts_.pop_back();
  }
}

}  // namespace firmlog::engine
