// What the parts of peers_load share. Any failure ends the process.

#ifndef FIRMLOG_BENCH_PEERS_LOAD_H_
#define FIRMLOG_BENCH_PEERS_LOAD_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>

#include "cli/histogram.h"

namespace firmlog::bench {

using Clock = std::chrono::steady_clock;

inline constexpr size_t kRecordBytes = 128;

// Counts what is answered after the warm-up, which starts on construction. Not
// thread-safe: give each thread a copy, and merge them.
class Meter {
 public:
  Meter(double warmup, double seconds);

  // As of the last answer.
  bool running() const { return now_ < end_; }
  Clock::time_point now() const { return now_; }

  void Answered(Clock::time_point due, uint64_t records = 1);
  void Merge(const Meter& other);
  void PrintJson() const;

 private:
  Clock::time_point now_ = Clock::now();
  Clock::time_point from_;
  Clock::time_point end_;
  cli::Histogram nanos_;
  uint64_t records_ = 0;
};

// Serves one append session after another, storing nothing, until it is killed.
[[noreturn]] void ServeNothing(const std::string& address);
// One record in flight to that service, from a bare blocking stub.
void CallNothing(const std::string& address, Meter& meter);

}  // namespace firmlog::bench

#endif  // FIRMLOG_BENCH_PEERS_LOAD_H_
