// Whether a thread may wait for something as slow as another service.

#ifndef FIRMLOG_COMMON_LONG_WAITS_H_
#define FIRMLOG_COMMON_LONG_WAITS_H_

#include <utility>

namespace firmlog {

// A thread that serves many callers sets one of these. With none, it may wait.
class LongWaits {
 public:
  // It must outlive its use by this thread.
  static inline thread_local LongWaits* of_this_thread = nullptr;

  // False if the thread may not wait now. Otherwise End() follows.
  virtual bool Begin() { return false; }
  virtual void End() {}
  virtual ~LongWaits() = default;
};

// While it lives, its thread may not wait.
class NoLongWaits {
 public:
  NoLongWaits() = default;
  NoLongWaits(const NoLongWaits&) = delete;
  NoLongWaits& operator=(const NoLongWaits&) = delete;
  ~NoLongWaits() { LongWaits::of_this_thread = before_; }

 private:
  LongWaits never_;
  LongWaits* const before_ = std::exchange(LongWaits::of_this_thread, &never_);
};

}  // namespace firmlog

#endif  // FIRMLOG_COMMON_LONG_WAITS_H_
