#include "net/io/worker_pool.h"

#include <pthread.h>

namespace firmlog::net {

WorkerPool::WorkerPool(const char* name, size_t threads)
    : name_(name), width_(threads) {
  const std::lock_guard lock(mutex_);
  while (threads_.size() < width_) AddThread();
}

WorkerPool::~WorkerPool() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  posted_.notify_all();
}

void WorkerPool::Post(Event& event) {
  {
    const std::lock_guard lock(mutex_);
    queue_.Push(event);
  }
  posted_.notify_one();
}

bool WorkerPool::HasBacklog() {
  const std::lock_guard lock(mutex_);
  return !queue_.empty();
}

bool WorkerPool::Begin() {
  const std::lock_guard lock(mutex_);
  if (stopping_ || waiting_ == kMaxLongWaits) return false;
  --working_;
  if (threads_.size() < width_ + ++waiting_) AddThread();
  posted_.notify_one();
  return true;
}

void WorkerPool::End() {
  const std::lock_guard lock(mutex_);
  --waiting_;
  ++working_;
}

void WorkerPool::AddThread() {
  threads_.emplace_back([this] { Run(); });
}

void WorkerPool::Run() {
  pthread_setname_np(pthread_self(), name_);
  of_this_thread = this;
  for (std::unique_lock lock(mutex_);; --working_) {
    posted_.wait(lock, [this] {
      return stopping_ || (!queue_.empty() && working_ < width_);
    });
    if (queue_.empty()) return;
    Event& event = queue_.Pop();
    ++working_;
    lock.unlock();
    event.Fire();
    lock.lock();
  }
}

}  // namespace firmlog::net
