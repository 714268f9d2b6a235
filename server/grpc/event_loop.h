// One thread that serves a completion queue.

#ifndef FIRMLOG_SERVER_GRPC_EVENT_LOOP_H_
#define FIRMLOG_SERVER_GRPC_EVENT_LOOP_H_

#include <grpcpp/alarm.h>
#include <grpcpp/completion_queue.h>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <memory>

#include "server/grpc/event.h"

namespace firmlog::server {

// Fires the events of gRPC's operations, and those that other threads post.
// Calls are for the loop's own thread unless they say otherwise.
class EventLoop {
 public:
  // `spin` is how long it polls for an expected post before it sleeps.
  EventLoop(std::unique_ptr<grpc::ServerCompletionQueue> queue,
            std::chrono::nanoseconds spin);

  grpc::ServerCompletionQueue* queue() { return queue_.get(); }

  // Returns after Quit().
  void Run();
  // Nothing may be started on the queue, or posted, afterwards.
  void Quit() { quitting_ = true; }

  // Any thread. Posts of one thread fire in order. It takes no lock and makes
  // no system call unless the loop is asleep.
  void Post(Event& event);

  // A post is due within about a barrier. Polling for it saves the sequencer a
  // system call, and the answer a wake-up.
  void ExpectPost();
  void ExpectedPostArrived() { --expected_posts_; }
  // If just one post is expected, polls for a few microseconds. Returns whether
  // a post has come, which fires once the caller has returned to the loop.
  bool AwaitLonePost();

 private:
  void FirePosted();
  void PollQueue();
  void SleepOnQueue();
  void OnAlarm() { alarm_due_ = false; }

  const std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  const std::chrono::nanoseconds spin_;
  std::chrono::steady_clock::time_point spin_until_;
  size_t expected_posts_ = 0;
  bool quitting_ = false;

  // Whoever clears `asleep_` from outside sets the alarm. The loop does not set
  // the flag again until that alarm has fired.
  bool alarm_due_ = false;
  Event alarm_fired_ = Event::To<&EventLoop::OnAlarm>(this);
  grpc::Alarm alarm_;

  alignas(64) std::atomic<Event*> posted_ = nullptr;  // Newest first.
  std::atomic<bool> asleep_ = false;
};

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_GRPC_EVENT_LOOP_H_
