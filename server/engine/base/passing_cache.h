// Keeps what was dear to make, for a few seconds.

#ifndef FIRMLOG_SERVER_ENGINE_BASE_PASSING_CACHE_H_
#define FIRMLOG_SERVER_ENGINE_BASE_PASSING_CACHE_H_

#include <chrono>
#include <cstddef>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace firmlog::engine {

// The oldest values go first. None stays long, so an idle store holds no memory
// and a reader soon sees what has become of the source. Thread-safe.
template <typename Value>
class PassingCache {
 public:
  explicit PassingCache(size_t max_bytes) : max_bytes_(max_bytes) {}

  std::optional<Value> Find(const std::string& key) {
    const std::lock_guard lock(mutex_);
    DropOld();
    const auto found = values_.find(key);
    if (found == values_.end()) return std::nullopt;
    return found->second.first;
  }

  // `bytes` is what `value` holds beyond its own size.
  void Put(const std::string& key, Value value, size_t bytes) {
    const std::lock_guard lock(mutex_);
    values_[key] = {std::move(value), ++serial_};
    order_.push_back(
        {key, serial_, bytes + 2 * key.size() + kEntryBytes, Clock::now()});
    bytes_ += order_.back().bytes;
    DropOld();
  }

  // Call it now and then.
  void Expire() {
    const std::lock_guard lock(mutex_);
    DropOld();
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::seconds kLifetime{10};
  static constexpr size_t kEntryBytes = 256;

  struct Entry {
    std::string key;
    size_t serial;
    size_t bytes;
    Clock::time_point time;
  };

  void DropOld() {
    const Clock::time_point cutoff = Clock::now() - kLifetime;
    for (; !order_.empty() &&
           (bytes_ > max_bytes_ || order_.front().time < cutoff);
         order_.pop_front()) {
      const auto found = values_.find(order_.front().key);
      if (found->second.second == order_.front().serial) values_.erase(found);
      bytes_ -= order_.front().bytes;
    }
  }

  const size_t max_bytes_;
  std::mutex mutex_;  // Guards the rest.
  // Each with the serial of its latest entry.
  absl::flat_hash_map<std::string, std::pair<Value, size_t>> values_;
  std::deque<Entry> order_;
  size_t serial_ = 0;
  size_t bytes_ = 0;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_BASE_PASSING_CACHE_H_
