// Threads for the work that would block a loop.

#ifndef FIRMLOG_NET_IO_WORKER_POOL_H_
#define FIRMLOG_NET_IO_WORKER_POOL_H_

#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <thread>
#include <vector>

#include "net/io/event.h"

namespace firmlog::net {

// Fires events in the order that they came. Thread-safe.
class WorkerPool {
 public:
  // `name` is what the threads are called in ps and top.
  WorkerPool(const char* name, size_t threads);
  // Fires what is queued first.
  ~WorkerPool();

  // Never allocates, so the sequencer may call it.
  void Post(Event& event);
  // Whether an event waits for a thread.
  bool HasBacklog();

 private:
  Event* Take();

  std::mutex mutex_;
  std::condition_variable posted_;
  EventQueue queue_;       // Guarded by `mutex_`.
  bool stopping_ = false;  // Likewise.
  std::vector<std::jthread> threads_;
};

}  // namespace firmlog::net

#endif  // FIRMLOG_NET_IO_WORKER_POOL_H_
