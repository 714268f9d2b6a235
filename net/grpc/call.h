// One call at a server, and what its routine can wait for.
//
//   Routine Echo(Call& call) {
//     while (!call.stream().HasInput(kLimit)) co_await call.Progress();
//     std::string text(call.stream().Take(kLimit).value_or(""));
//     co_await call.MoveTo(workers);
//     text = SlowlyReverse(text);
//     co_await call.MoveToLoop();
//     call.stream().Write(text);
//     co_return absl::OkStatus();
//   }

#ifndef FIRMLOG_NET_GRPC_CALL_H_
#define FIRMLOG_NET_GRPC_CALL_H_

#include <sys/types.h>

#include <atomic>
#include <coroutine>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "net/grpc/stream.h"
#include "net/io/routine.h"
#include "net/io/worker_pool.h"

namespace firmlog::net {

// What a connection has proved about its other end.
struct Peer {
  std::optional<uid_t> user;       // On a Unix socket.
  std::vector<std::string> names;  // Of a verified certificate.
};

// A cancellation only closes the stream. The call lasts until its routine has
// returned, so whatever the routine waits for may still use it. For its loop's
// thread, and for its routine on any thread where that is said.
class Call {
 public:
  using Service = std::function<Routine(Call&)>;

  // Calls `start` once the routine is suspended, to have it resumed.
  template <typename Start>
  struct Awaiter : std::suspend_always {
    void await_suspend(std::coroutine_handle<> routine) {
      call->routine_ = routine;
      // A copy, as the routine may go on elsewhere, and free this, at once.
      const Start own = start;
      own();
    }

    Call* call;
    Start start;
  };

  // It starts in a later event. `on_ended` may destroy it.
  Call(Loop& loop, std::shared_ptr<Stream> stream,
       std::shared_ptr<const Peer> peer, size_t neighbours,
       const Service& service, std::function<void()> on_ended);
  ~Call();

  Loop& loop() const { return loop_; }
  Stream& stream() const { return *stream_; }
  const Peer& peer() const { return *peer_; }
  // How many other calls its connection had when it came.
  size_t neighbours() const { return neighbours_; }

  // Whether the server is stopping, or nobody would get an answer.
  bool stopped() const { return stopping_ || !stream_->open(); }
  void Stop();

  // Waits until the stream or stopped() may have changed, or for a Wake().
  auto Progress() {
    return Suspend([this] { awaits_progress_ = true; });
  }
  // The same, for at most this long.
  auto Progress(Millis limit) {
    if (!pause_) pause_.emplace(loop_, progress_);
    pause_->Start(limit);
    return Progress();
  }
  // The same, but `start` is called once it waits, to arrange for a Wake...().
  template <typename Start>
  auto ProgressAfter(Start start) {
    return Suspend([this, start] {
      awaits_progress_ = true;
      start();
    });
  }
  // In a later event; at once; and from any thread. They do nothing unless the
  // routine then waits for progress.
  void Wake() { loop_.Defer(progress_); }
  void WakeNow();
  void WakeFromAfar() { loop_.Post(progress_); }
  // Any thread. The routine goes on among `workers`, with no need of the loop.
  void WakeAmong(WorkerPool& workers) {
    if (awaits_progress_.exchange(false)) Resume(&workers);
  }
  // For the routine, on any thread.
  bool on_loop() const { return on_loop_; }

  // Any thread. On a worker, the routine must leave the stream alone, unless it
  // borrows the loop.
  auto MoveTo(WorkerPool& workers) {
    return Suspend([this, &workers] { Resume(&workers); });
  }
  auto MoveToLoop() {
    return Suspend([this] { Resume(nullptr); });
  }
  // Gives `pending.Start()` a function, which any thread may call to have the
  // routine go on among `workers` or, if that is null, on the loop.
  template <typename Pending>
  auto Await(Pending& pending, WorkerPool* workers) {
    return Suspend([this, &pending, workers] {
      pending.Start([this, workers] { Resume(workers); });
    });
  }

  // Any thread. Finishes the stream, unless that is done, and returns on the
  // loop once it has closed.
  Routine Conclude(Trailers trailers);

 private:
  template <typename Start>
  Awaiter<Start> Suspend(Start start) {
    return {{}, this, start};
  }

  Routine Run(const Service& service);
  void Resume(WorkerPool* workers);
  void OnMoved() { routine_.resume(); }
  void OnProgress();
  void OnDeadline();

  Loop& loop_;
  const std::shared_ptr<Stream> stream_;
  const std::shared_ptr<const Peer> peer_;
  const size_t neighbours_;
  const std::function<void()> on_ended_;
  const Routine whole_;
  std::coroutine_handle<> routine_;  // The part of it that is suspended.
  bool on_loop_ = true;              // The routine's own.
  std::atomic<bool> awaits_progress_ = true;
  bool stopping_ = false;
  bool ended_ = false;
  Event progress_ = Event::To<&Call::OnProgress>(this);
  Event moved_ = Event::To<&Call::OnMoved>(this);
  Event expired_ = Event::To<&Call::OnDeadline>(this);
  std::optional<Timer> deadline_;
  std::optional<Timer> pause_;
};

}  // namespace firmlog::net

#endif  // FIRMLOG_NET_GRPC_CALL_H_
