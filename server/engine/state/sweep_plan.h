// Which pages to search for dead rows, and how many are worth it.

#ifndef FIRMLOG_SERVER_ENGINE_STATE_SWEEP_PLAN_H_
#define FIRMLOG_SERVER_ENGINE_STATE_SWEEP_PLAN_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace firmlog::engine {

// Logs share pages, so finding one log's dead keys takes a pass over all. A
// pass goes on only while it has credit, or else a small log that is trimmed
// every second would have a large neighbour's keys read without pause.
class SweepPlan {
 public:
  // Up to `keys` have died, somewhere in the first `page_count` pages.
  void Add(uint64_t keys, size_t page_count) {
    end_ = pages_left_ = page_count;
    Grant(1 + keys / kKeysPerPageOfCredit);
  }
  // Worth a whole pass at once.
  void AddAll(size_t page_count) { end_ = pages_left_ = credit_ = page_count; }
  // Once a second.
  void Tick() { Grant(kPagesPerTick); }

  bool pending() const { return pages_left_ != 0; }
  bool may_go_on() const { return pending() && credit_ != 0; }
  // Call it only if pending().
  uint32_t TakePage() {
    --pages_left_;
    if (next_ >= end_) next_ = 0;
    return next_++;
  }
  // That page had rows to look at.
  void Charge() { credit_ -= std::min<size_t>(credit_, 1); }

 private:
  // A page has about 80, so dead keys stay under a tenth of all.
  static constexpr uint64_t kKeysPerPageOfCredit = 8;
  // About a million keys, which take a hundredth of that second.
  static constexpr uint64_t kPagesPerTick = 16384;

  void Grant(uint64_t pages) {
    credit_ = std::min<uint64_t>(credit_ + pages, end_);
  }

  size_t end_ = 0;
  size_t next_ = 0;
  size_t pages_left_ = 0;
  size_t credit_ = 0;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_STATE_SWEEP_PLAN_H_
