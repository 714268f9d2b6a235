#include "server/grpc/worker_pool.h"

#include <pthread.h>

namespace firmlog::server {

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
    event.next = nullptr;
    (first_ == nullptr ? first_ : last_->next) = &event;
    last_ = &event;
  }
  posted_.notify_one();
}

Event* WorkerPool::Take() {
  std::unique_lock lock(mutex_);
  posted_.wait(lock, [this] { return first_ != nullptr || stopping_; });
  Event* const event = first_;
  if (event != nullptr) first_ = event->next;
  return event;
}

}  // namespace firmlog::server
