// Busy-waiting that gives way when there are more threads than cores.

#ifndef FIRMLOG_CLIENT_RING_SPINNER_H_
#define FIRMLOG_CLIENT_RING_SPINNER_H_

#include <sched.h>

#include <atomic>
#include <chrono>

#include "common/pause.h"

namespace firmlog::ring {

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;
using Duration = std::chrono::nanoseconds;

// `time + duration`, or the end of time if that is out of range.
inline Time After(Time time, Duration duration) {
  return duration >= Time::max() - time ? Time::max() : time + duration;
}

// Thread-safe.
class Spinner {
 public:
  // The least spin there is: a few microseconds, and no system call.
  static constexpr Duration kBriefly{1};

  // Polls `ready` for about `limit`, and returns its last value. With
  // `shares_cpu`, whoever is to answer cannot do so until this thread yields.
  template <typename Predicate>
  bool Spin(Duration limit, const Predicate& ready, bool shares_cpu = false) {
    if (limit <= Duration::zero()) return ready();
    for (int i = 0; i < kPauses && !shares_cpu; ++i) {
      if (ready()) return true;
      PauseCpu();
    }
    if (limit == kBriefly) return ready();
    // Whoever is to answer may be waiting for this very core.
    Time now = Clock::now();
    if (now < rest_until_.load(std::memory_order_relaxed)) return ready();
    const Time end = After(now, limit);
    while (now < end) {
      const Time before = now;
      sched_yield();
      now = Clock::now();
      if (now - before > kSlowYield) {
        rest_until_.store(now + kRest, std::memory_order_relaxed);
        break;
      }
      if (ready()) return true;
    }
    return ready();
  }

 private:
  // A few microseconds: enough for an answer from persistent memory.
  static constexpr int kPauses = 128;
  // A yield this slow lost a whole time slice to an unrelated busy thread. A
  // sleeper would have been let back in at once, so stop yielding for a while.
  static constexpr Duration kSlowYield = std::chrono::milliseconds(1);
  static constexpr Duration kRest = std::chrono::milliseconds(20);

  std::atomic<Time> rest_until_{Time()};
};

}  // namespace firmlog::ring

#endif  // FIRMLOG_CLIENT_RING_SPINNER_H_
