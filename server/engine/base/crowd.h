// Tells a crowd of callers from a few. A crowd shares each wake-up, and has
// better uses for the CPU than a thread that spins for it.

#ifndef FIRMLOG_SERVER_ENGINE_BASE_CROWD_H_
#define FIRMLOG_SERVER_ENGINE_BASE_CROWD_H_

#include <algorithm>
#include <cstddef>

namespace firmlog::engine {

// For one thread.
class Crowd {
 public:
  // A crowd has gone once `patience` counts in a row have found only a few.
  explicit Crowd(int patience) : patience_(patience) {}

  void Count(size_t callers) {
    counts_left_ = callers > kFew ? patience_ : std::max(counts_left_ - 1, 0);
  }
  bool present() const { return counts_left_ != 0; }

 private:
  static constexpr size_t kFew = 4;

  const int patience_;
  int counts_left_ = 0;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_BASE_CROWD_H_
