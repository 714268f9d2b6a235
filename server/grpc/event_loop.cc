#include "server/grpc/event_loop.h"

#include <sched.h>

#include <algorithm>
#include <utility>

namespace firmlog::server {
namespace {

// Enough for a barrier on persistent memory, and less than sending a packet.
constexpr std::chrono::nanoseconds kLonePostWait{5000};

}  // namespace

EventLoop::EventLoop(std::unique_ptr<grpc::ServerCompletionQueue> queue,
                     std::chrono::nanoseconds spin)
    : queue_(std::move(queue)), spin_(spin) {}

void EventLoop::Run() {
  while (!quitting_ || alarm_due_) {
    if (posted_.load(std::memory_order_relaxed) != nullptr) {
      FirePosted();
    } else if (expected_posts_ > 0 &&
               std::chrono::steady_clock::now() < spin_until_) {
      PollQueue();
    } else {
      SleepOnQueue();
    }
  }
  queue_->Shutdown();
  void* tag = nullptr;
  for (bool ok = false; queue_->Next(&tag, &ok);) {
  }
}

void EventLoop::Post(Event& event) {
  event.next = posted_.load(std::memory_order_relaxed);
  while (!posted_.compare_exchange_weak(event.next, &event)) {
  }
  if (asleep_.load() && asleep_.exchange(false)) {
    alarm_.Set(queue_.get(), gpr_time_0(GPR_CLOCK_MONOTONIC), &alarm_fired_);
  }
}

void EventLoop::ExpectPost() {
  ++expected_posts_;
  spin_until_ = std::chrono::steady_clock::now() + spin_;
}

bool EventLoop::AwaitLonePost() {
  if (expected_posts_ != 1) return false;
  const auto deadline =
      std::chrono::steady_clock::now() + std::min(spin_, kLonePostWait);
  while (posted_.load(std::memory_order_relaxed) == nullptr) {
    if (std::chrono::steady_clock::now() >= deadline) return false;
    sched_yield();  // As in PollQueue().
  }
  return true;
}

void EventLoop::FirePosted() {
  Event* oldest = nullptr;
  for (Event* event = posted_.exchange(nullptr); event != nullptr;) {
    Event* const older = std::exchange(event->next, oldest);
    oldest = std::exchange(event, older);
  }
  while (oldest != nullptr) std::exchange(oldest, oldest->next)->Fire();
}

void EventLoop::PollQueue() {
  void* tag = nullptr;
  bool ok = false;
  if (queue_->AsyncNext(&tag, &ok, gpr_time_0(GPR_CLOCK_MONOTONIC)) ==
      grpc::CompletionQueue::GOT_EVENT) {
    static_cast<Event*>(tag)->Fire(ok);
  } else if (posted_.load(std::memory_order_relaxed) == nullptr) {
    sched_yield();  // The sequencer may be waiting for this very CPU.
  }
}

void EventLoop::SleepOnQueue() {
  if (!alarm_due_) asleep_.store(true);
  void* tag = nullptr;
  bool ok = false;
  const bool got_event = posted_.load() == nullptr && queue_->Next(&tag, &ok);
  if (!asleep_.exchange(false)) alarm_due_ = true;
  if (got_event) static_cast<Event*>(tag)->Fire(ok);
}

}  // namespace firmlog::server
