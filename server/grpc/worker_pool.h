// Threads for the engine calls that block.

#ifndef FIRMLOG_SERVER_GRPC_WORKER_POOL_H_
#define FIRMLOG_SERVER_GRPC_WORKER_POOL_H_

#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <thread>
#include <vector>

#include "server/grpc/event.h"

namespace firmlog::server {

// Fires events in the order that they came. Thread-safe.
class WorkerPool {
 public:
  // `name` is what the threads are called in ps and top.
  WorkerPool(const char* name, size_t threads);
  // Fires what is queued first.
  ~WorkerPool();

  // Never allocates, so the sequencer may call it.
  void Post(Event& event);

 private:
  Event* Take();

  std::mutex mutex_;
  std::condition_variable posted_;
  Event* first_ = nullptr;  // Guarded by `mutex_`, as are the next two.
  Event* last_ = nullptr;
  bool stopping_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_GRPC_WORKER_POOL_H_
