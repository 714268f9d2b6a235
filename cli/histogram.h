// Counting latencies in constant memory.

#ifndef FIRMLOG_CLI_HISTOGRAM_H_
#define FIRMLOG_CLI_HISTOGRAM_H_

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace firmlog::cli {

// Keeps the top 8 bits of each value. Not thread-safe.
class Histogram {
 public:
  void Add(uint64_t value) {
    const int shift = std::bit_width(value >> (kFractionBits + 1));
    ++buckets_[(static_cast<size_t>(shift) << kFractionBits) +
               (value >> shift)];
    ++count_;
    max_ = std::max(max_, value);
  }

  void Merge(const Histogram& other) {
    for (size_t i = 0; i < buckets_.size(); ++i) {
      buckets_[i] += other.buckets_[i];
    }
    count_ += other.count_;
    max_ = std::max(max_, other.max_);
  }

  // Never below the true value, and less than 1% above it. 0 if it is empty.
  uint64_t Percentile(double percent) const {
    const double rank = std::ceil(static_cast<double>(count_) * percent / 100);
    uint64_t seen = 0;
    for (size_t i = 0; i < buckets_.size(); ++i) {
      seen += buckets_[i];
      if (static_cast<double>(seen) < rank) continue;
      const size_t shift = std::max<size_t>(i >> kFractionBits, 1) - 1;
      const uint64_t top_bits = i - (shift << kFractionBits);
      return std::min(max_, ((top_bits + 1) << shift) - 1);
    }
    return max_;
  }

  uint64_t count() const { return count_; }

 private:
  static constexpr int kFractionBits = 7;

  std::vector<uint64_t> buckets_ =
      std::vector<uint64_t>((64 - kFractionBits + 1) << kFractionBits);
  uint64_t count_ = 0;
  uint64_t max_ = 0;
};

}  // namespace firmlog::cli

#endif  // FIRMLOG_CLI_HISTOGRAM_H_
