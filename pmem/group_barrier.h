// Lets many coroutines share one persistence barrier.

#ifndef FIRMLOG_PMEM_GROUP_BARRIER_H_
#define FIRMLOG_PMEM_GROUP_BARRIER_H_

#include <cstddef>
#include <cstdint>

#include "pmem/task.h"

namespace firmlog::pmem {

// Each coroutine writes its entry without a barrier and awaits Committed(). The
// thread that runs them issues one barrier for all, and calls Commit(). One
// thread.
class GroupBarrier {
 public:
  // Suspends until a Commit() covers `sequence`, even if an earlier one did, so
  // that coroutines resume in the order that they waited.
  WaitQueue::Waiter Committed(uint64_t sequence) {
    return waiters_.Wait(sequence);
  }

  // Resumes those that wait for `sequence` or less, and returns how many. Any
  // that start to wait meanwhile are left for the next call.
  size_t Commit(uint64_t sequence) {
    const size_t limit = waiters_.size();
    size_t resumed = 0;
    for (; resumed < limit && waiters_.front() <= sequence; ++resumed) {
      waiters_.ResumeFront();
    }
    return resumed;
  }

  size_t waiting() const { return waiters_.size(); }

 private:
  WaitQueue waiters_;
};

}  // namespace firmlog::pmem

#endif  // FIRMLOG_PMEM_GROUP_BARRIER_H_
