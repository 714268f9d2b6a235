// An event loop on libuv, with its timers and its watches on descriptors.

#ifndef FIRMLOG_NET_IO_LOOP_H_
#define FIRMLOG_NET_IO_LOOP_H_

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "net/io/event.h"

struct uv_async_s;
struct uv_loop_s;
struct uv_poll_s;
struct uv_timer_s;

namespace firmlog::net {

using Millis = std::chrono::milliseconds;

// libuv frees a handle in a later round.
struct CloseHandle {
  void operator()(void* handle) const;
};
template <typename Type>
using Handle = std::unique_ptr<Type, CloseHandle>;

// A round fires what was posted, then what was deferred, and then waits for
// descriptors and timers. The loop and all that is made on it are for the
// thread that runs it, unless they say otherwise, and it must outlive them.
class Loop {
 public:
  static absl::StatusOr<std::unique_ptr<Loop>> Create();
  ~Loop();

  // Returns after Quit().
  void Run();
  void Quit() { quitting_ = true; }
  // One round that does not wait.
  void Poll();

  // As of the start of the round, from an arbitrary moment.
  Millis now() const;

  // Fires `event` before the loop next waits. So what a round has for one
  // socket can go out in one write.
  void Defer(Event& event) { deferred_.Push(event); }
  void Cancel(const Event& deferred) { deferred_.Remove(deferred); }

  // Any thread. Posts of one thread fire in order. It takes no lock, and makes
  // no system call unless the loop is asleep.
  void Post(Event& event) {
    PostQuietly(event);
    Wake();
  }
  // Likewise, for what is rare, as it allocates.
  void PostTask(std::function<void()> task);
  // Post() in two parts, so that many posts need one Wake().
  void PostQuietly(Event& event);
  void Wake();

  // Any other thread. Unless the loop is busy, runs `write` in its stead, which
  // saves waking it. `write` may only write to streams.
  bool TryBorrow(absl::FunctionRef<void()> write);
  bool borrowed() const { return borrowed_; }

  // Polls for this long before it sleeps, as a post or a packet is about due.
  void SpinFor(std::chrono::nanoseconds time);

  // Whether this round has room for one more slow step, such as a handshake's.
  bool TakeSlowStep() { return ++slow_steps_ <= kSlowStepsInRound; }

 private:
  friend class Timer;
  friend class Watch;
  using Clock = std::chrono::steady_clock;

  static constexpr int kSlowStepsInRound = 2;

  Loop();

  void FireQueued();
  void FireFromLibuv(Event& event);
  void RunTasks();
  void Nothing() {}

  std::unique_ptr<uv_loop_s> loop_;
  Handle<uv_async_s> alarm_;
  bool quitting_ = false;
  bool fired_ = false;  // Whether libuv has fired anything in this round.
  int slow_steps_ = 0;
  Clock::time_point spin_until_;

  std::mutex mutex_;  // Held while an event fires, and by a borrower.
  EventQueue deferred_;
  bool borrowed_ = false;
  Event nudge_ = Event::To<&Loop::Nothing>(this);

  std::mutex tasks_mutex_;
  std::vector<std::function<void()>> tasks_;  // Guarded by that.
  Event run_tasks_ = Event::To<&Loop::RunTasks>(this);

  alignas(64) std::atomic<Event*> posted_ = nullptr;  // Newest first.
  std::atomic<bool> asleep_ = false;
};

class Timer {
 public:
  // `event` must outlive it.
  Timer(Loop& loop, Event& event);

  // Fires the event once, no sooner than this. It replaces any earlier start.
  void Start(Millis delay);

 private:
  Handle<uv_timer_s> timer_;
};

// Fires an event in each round while a descriptor is ready, or has failed.
class Watch {
 public:
  // `fd` and `event` must outlive it.
  Watch(Loop& loop, int fd, Event& event);

  void Want(bool input, bool output);
  bool readable() const { return readable_; }

 private:
  Event& event_;
  Handle<uv_poll_s> poll_;
  int wanted_ = 0;
  bool readable_ = false;
};

}  // namespace firmlog::net

#endif  // FIRMLOG_NET_IO_LOOP_H_
