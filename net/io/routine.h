// The coroutine that serves a call.

#ifndef FIRMLOG_NET_IO_ROUTINE_H_
#define FIRMLOG_NET_IO_ROUTINE_H_

#include <coroutine>
#include <exception>
#include <utility>

#include "absl/status/status.h"

namespace firmlog::net {

// It starts when it is awaited, and its caller goes on with its status, on the
// thread where it ended. Owns its frame.
class [[nodiscard]] Routine {
 public:
  struct promise_type;
  using Handle = std::coroutine_handle<promise_type>;

  struct ToCaller : std::suspend_always {
    std::coroutine_handle<> await_suspend(Handle ended) noexcept {
      return ended.promise().caller;
    }
  };

  struct promise_type {
    Routine get_return_object() { return Routine(Handle::from_promise(*this)); }
    std::suspend_always initial_suspend() { return {}; }
    ToCaller final_suspend() noexcept { return {}; }
    void return_value(absl::Status status) { result = std::move(status); }
    void unhandled_exception() { std::terminate(); }

    std::coroutine_handle<> caller = std::noop_coroutine();
    absl::Status result;
  };

  Routine(Routine&& other) noexcept
      : handle_(std::exchange(other.handle_, {})) {}
  ~Routine() {
    if (handle_) handle_.destroy();
  }

  // For one that nobody awaits.
  Handle handle() const { return handle_; }

  bool await_ready() const { return false; }
  Handle await_suspend(std::coroutine_handle<> caller) {
    handle_.promise().caller = caller;
    return handle_;
  }
  absl::Status await_resume() { return std::move(handle_.promise().result); }

 private:
  explicit Routine(Handle handle) : handle_(handle) {}

  Handle handle_;
};

}  // namespace firmlog::net

#endif  // FIRMLOG_NET_IO_ROUTINE_H_
