// Timing loops, and what this machine can do with no firmlog in the way.
// Failures throw.

#ifndef FIRMLOG_BENCH_RING_BASELINES_H_
#define FIRMLOG_BENCH_RING_BASELINES_H_

#include <sched.h>
#include <sys/types.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <string>

#include "pmem/unique_fd.h"

namespace firmlog::bench {

using Clock = std::chrono::steady_clock;

struct Latency {
  double p50_us = 0;
  double p99_us = 0;
  double per_second = 0;
};

// Times each call of `step`, one reading of the clock included. With an
// `interval`, sleeps between calls.
Latency LatencyOf(Clock::duration length, const std::function<void()>& step,
                  Clock::duration interval = {});
// `step` returns how many operations it finished.
double RatePerSecond(Clock::duration length, const std::function<int()>& step);

// The CPU at `index` among those that this thread may use.
int UsableCpu(int index);

// Keeps the calling thread on one CPU while it lives.
class PinnedThread {
 public:
  static constexpr int kAnyCpu = -1;

  explicit PinnedThread(int cpu);
  PinnedThread(const PinnedThread&) = delete;
  PinnedThread& operator=(const PinnedThread&) = delete;
  ~PinnedThread();

 private:
  cpu_set_t before_{};
};

// One cache line each way, between two processes that spin on two CPUs.
Latency SpinningRoundTrip(Clock::duration length);

// A non-temporal copy of three cache lines, and its fence.
double BarrierMicros();

// A forked process that runs `work`, and is killed on destruction.
class Child {
 public:
  explicit Child(const std::function<void()>& work);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

 private:
  pid_t pid_;
};

// A process that sleeps on a socket, and echoes a byte.
class SleepingPeer {
 public:
  SleepingPeer();

  // Polls for the answer, as a ring client does.
  void RoundTrip();

 private:
  std::array<pmem::UniqueFd, 2> ends_;
  Child child_;
};

// A pre-written file, opened with O_DIRECT and O_DSYNC.
class DirectFile {
 public:
  explicit DirectFile(const std::string& path);

  // Overwrites the next 4 KiB.
  void WriteBlock();

 private:
  pmem::UniqueFd fd_;
  uint64_t offset_ = 0;
};

}  // namespace firmlog::bench

#endif  // FIRMLOG_BENCH_RING_BASELINES_H_
