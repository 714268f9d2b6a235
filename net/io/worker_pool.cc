#include "net/io/worker_pool.h"

#include <pthread.h>

namespace firmlog::net {

WorkerPool::WorkerPool(const char* name, size_t threads) {
  for (size_t i = 0; i < threads; ++i) {
    threads_.emplace_back([this, name] {
      pthread_setname_np(pthread_self(), name);
      while (Event* const event = Take()) event->Fire();
    });
  }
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

Event* WorkerPool::Take() {
  std::unique_lock lock(mutex_);
  posted_.wait(lock, [this] { return !queue_.empty() || stopping_; });
  return queue_.empty() ? nullptr : &queue_.Pop();
}

}  // namespace firmlog::net
