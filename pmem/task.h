// Coroutines that run on one thread, and queues for them to wait in.

#ifndef FIRMLOG_PMEM_TASK_H_
#define FIRMLOG_PMEM_TASK_H_

#include <coroutine>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <new>
#include <utility>

#include "pmem/check.h"

namespace firmlog::pmem {

// Recycles coroutine frames, so that a steady load allocates nothing. Each
// thread keeps as many as it has ever had in use, until it ends.
class FramePool {
 public:
  static constexpr size_t kFrameBytes = 512;

  static void* Take(size_t size) {
    FIRMLOG_CHECK(size <= kFrameBytes);
    Frame* const frame = free_frames;
    if (frame == nullptr) return Allocate();
    free_frames = frame->next;
    return frame;
  }
  static void Give(void* frame) {
    free_frames = new (frame) Frame{free_frames};
  }

 private:
  struct Frame {
    Frame* next;
  };

  [[gnu::noinline]] static void* Allocate() {
    struct Reaper {
      ~Reaper() {
        while (free_frames != nullptr) {
          ::operator delete(std::exchange(free_frames, free_frames->next));
        }
      }
    };
    thread_local const Reaper reaper;
    return ::operator new(kFrameBytes);
  }

  static inline constinit thread_local Frame* free_frames = nullptr;
};

// A coroutine that starts at once and frees itself when it ends. It must end on
// the thread that started it.
struct Task {
  struct promise_type {
    static void* operator new(size_t size) { return FramePool::Take(size); }
    static void operator delete(void* frame) { FramePool::Give(frame); }

    Task get_return_object() { return {}; }
    std::suspend_never initial_suspend() noexcept { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
  };
};

// Suspended coroutines, first in, first out, each with a number that says what
// it waits for. One thread. It must be empty when it is destroyed.
class WaitQueue {
 public:
  // Lives in the waiting coroutine's frame.
  class Waiter {
   public:
    Waiter(WaitQueue& queue, uint64_t value, bool pass)
        : queue_(queue), value_(value), pass_(pass) {}

    bool await_ready() const { return pass_; }
    void await_suspend(std::coroutine_handle<> handle) {
      handle_ = handle;
      *queue_.tail_ = this;
      queue_.tail_ = &next_;
      ++queue_.size_;
    }
    void await_resume() const {}

   private:
    friend class WaitQueue;

    WaitQueue& queue_;
    const uint64_t value_;
    const bool pass_;
    Waiter* next_ = nullptr;
    std::coroutine_handle<> handle_;
  };

  WaitQueue() = default;
  WaitQueue(const WaitQueue&) = delete;
  WaitQueue& operator=(const WaitQueue&) = delete;
  ~WaitQueue() { FIRMLOG_CHECK(empty()); }

  // Always suspends.
  Waiter Wait(uint64_t value) { return {*this, value, false}; }
  // Goes straight on if it `may_pass` and would overtake nobody.
  Waiter WaitUnless(bool may_pass, uint64_t value = 0) {
    return {*this, value, may_pass && empty()};
  }

  bool empty() const { return head_ == nullptr; }
  size_t size() const { return size_; }
  uint64_t front() const { return head_->value_; }

  void ResumeFront() {
    Waiter* const waiter = head_;
    head_ = waiter->next_;
    if (head_ == nullptr) tail_ = &head_;
    --size_;
    waiter->handle_.resume();
  }

 private:
  Waiter* head_ = nullptr;
  Waiter** tail_ = &head_;
  size_t size_ = 0;
};

}  // namespace firmlog::pmem

#endif  // FIRMLOG_PMEM_TASK_H_
