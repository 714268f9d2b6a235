// The time that the engine believes. It follows the system's clock only as far
// as a steady one agrees, so that a wrong clock destroys nothing.

#ifndef FIRMLOG_SERVER_ENGINE_BASE_CLOCK_H_
#define FIRMLOG_SERVER_ENGINE_BASE_CLOCK_H_

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <mutex>

#include "server/engine/base/options.h"

namespace firmlog::engine {

// What a clock leaves for its next run, and a leader's tells its followers.
// Times are nanoseconds since the Unix epoch.
struct ClockState {
  // A span that no steady clock saw pass. It does not age records.
  struct Skip {
    int64_t from = 0;
    int64_t to = 0;

    int64_t size() const { return to - from; }
  };

  // Whether it is safe to calculate with, for one that comes from outside.
  bool IsPossible() const {
    int64_t later = INT64_MAX - INT64_MAX / 256;  // In 2261.
    if (time < 0 || time > later) return false;
    for (const Skip& skip : skips) {
      if (skip.from < 0 || skip.from > skip.to || skip.to > later) return false;
      later = skip.from;
    }
    return true;
  }

  int64_t time = 0;
  std::array<Skip, 8> skips{};  // Latest first, then empty ones.
};

// Thread-safe.
class Clock {
 public:
  // `options` must outlive it.
  explicit Clock(const Options& options);

  int64_t Now() const {
    return Steady() + offset_.load(std::memory_order_relaxed);
  }
  // Nanoseconds that never step, from an arbitrary moment.
  int64_t Steady() const;
  // The time of a record that is this old.
  int64_t Ago(std::chrono::nanoseconds age) const;
  ClockState state() const;

  // Goes on from an earlier run.
  void Resume(const ClockState& saved);
  // Compares it with the system's clock. Call it about once a second.
  void Check();
  // Takes the leader's time, and keeps it until the system's clock has
  // disagreed for long enough.
  void Follow(const ClockState& leader);
  // A record of this time has just come from a leader that does not tell its
  // time. It may be new, so what lies between it and now must not age it.
  void Witness(int64_t time);

  // Whether it is certain enough that a record's time is yet to come.
  bool RulesOut(int64_t time) const;
  // Rises whenever it is set, and not only adjusted.
  uint64_t jumps() const { return jumps_.load(); }
  // How far the system's clock is ahead of it.
  std::chrono::nanoseconds disagreement() const;
  // The sum of the last hour's skips.
  std::chrono::nanoseconds lately_skipped() const;

 private:
  // These need the lock.
  void Compare();
  bool Accepts(int64_t now, int64_t wall) const;
  void Jump(int64_t from, int64_t to);
  void Set(int64_t time);
  void Tell(int64_t from, int64_t to, const char* consequence) const;

  const Options& options_;
  const bool unchecked_;
  std::atomic<int64_t> offset_{0};  // From the steady clock.
  std::atomic<uint64_t> jumps_{0};

  mutable std::mutex mutex_;
  ClockState checked_;  // As of the last comparison.
  // How far the system's clock is off, or 0; and since which steady time.
  int64_t doubt_ = 0;
  int64_t since_ = 0;
  int64_t follows_until_ = 0;  // A steady time.
  bool went_back_ = false;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_BASE_CLOCK_H_
