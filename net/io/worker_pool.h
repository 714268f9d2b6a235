// Threads for the work that would block a loop.

#ifndef FIRMLOG_NET_IO_WORKER_POOL_H_
#define FIRMLOG_NET_IO_WORKER_POOL_H_

#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <thread>
#include <vector>

#include "common/long_waits.h"
#include "net/io/event.h"

namespace firmlog::net {

// Fires events in the order that they came. While a thread is in a long wait,
// another takes its place. Thread-safe.
class WorkerPool final : private LongWaits {
 public:
  static constexpr size_t kMaxLongWaits = 32;

  // `name` is what the threads are called in ps and top.
  WorkerPool(const char* name, size_t threads);
  // Fires what is queued first.
  ~WorkerPool() override;

  // Never allocates, so the sequencer may call it.
  void Post(Event& event);
  // Whether an event waits for a thread.
  bool HasBacklog();

 private:
  bool Begin() override;
  void End() override;
  void AddThread();  // Under the lock.
  void Run();

  const char* const name_;
  const size_t width_;
  std::mutex mutex_;  // Guards the rest.
  std::condition_variable posted_;
  EventQueue queue_;
  bool stopping_ = false;
  size_t working_ = 0;
  size_t waiting_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace firmlog::net

#endif  // FIRMLOG_NET_IO_WORKER_POOL_H_
