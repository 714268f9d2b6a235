// Numbers that one thread writes, with plain stores, and any may read.

#ifndef FIRMLOG_SERVER_ENGINE_BASE_INSTRUMENTS_H_
#define FIRMLOG_SERVER_ENGINE_BASE_INSTRUMENTS_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <cstddef>
#include <cstdint>

namespace firmlog::engine {

class Gauge {
 public:
  uint64_t get() const { return value_.load(std::memory_order_relaxed); }
  void Set(uint64_t value) { value_.store(value, std::memory_order_relaxed); }
  void Add(uint64_t amount) { Set(get() + amount); }

 private:
  std::atomic<uint64_t> value_{0};
};

// `Scale` gives each bucket's inclusive upper bound. One more bucket holds
// whatever is larger. A reader may see a value in the sum and not yet in its
// bucket, or the reverse.
template <typename Scale>
class Histogram {
 public:
  static constexpr size_t kBuckets = Scale::kBounds.size() + 1;

  void Record(uint64_t value, uint64_t times = 1) {
    counts_[Scale::BucketOf(value)].Add(times);
    sum_.store(sum() + static_cast<typename Scale::Sum>(value * times),
               std::memory_order_relaxed);
  }

  uint64_t count(size_t bucket) const { return counts_[bucket].get(); }
  typename Scale::Sum sum() const {
    return sum_.load(std::memory_order_relaxed);
  }

 private:
  std::atomic<typename Scale::Sum> sum_{0};
  std::array<Gauge, kBuckets> counts_;
};

// Nanoseconds, from 25 ns to 10 s, in five steps to each power of ten.
struct DurationScale {
  // Thousands of requests wait at once, so 64 bits would last only days.
  using Sum = double;
  static constexpr auto kBounds = [] {
    std::array<uint64_t, 44> bounds = {25, 40, 60, 100, 150};
    for (size_t i = 5; i < bounds.size(); ++i) bounds[i] = 10 * bounds[i - 5];
    return bounds;
  }();
  static size_t BucketOf(uint64_t value) {
    return std::lower_bound(kBounds.begin(), kBounds.end(), value) -
           kBounds.begin();
  }
};

// Counts, from 1 to 16,384, in powers of two.
struct CountScale {
  using Sum = uint64_t;
  static constexpr auto kBounds = [] {
    std::array<uint64_t, 15> bounds{};
    for (size_t i = 0; i < bounds.size(); ++i) bounds[i] = uint64_t{1} << i;
    return bounds;
  }();
  static size_t BucketOf(uint64_t value) {
    return std::min<size_t>(std::bit_width(value - (value != 0 ? 1 : 0)),
                            kBounds.size());
  }
};

using DurationHistogram = Histogram<DurationScale>;
using CountHistogram = Histogram<CountScale>;

// The clock that durations are measured by. Never 0.
inline uint64_t MonotonicNanos() {
  return std::chrono::nanoseconds(
             std::chrono::steady_clock::now().time_since_epoch())
      .count();
}

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_BASE_INSTRUMENTS_H_
