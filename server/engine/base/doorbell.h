// Wakes one thread, with a system call only if it is asleep.

#ifndef FIRMLOG_SERVER_ENGINE_BASE_DOORBELL_H_
#define FIRMLOG_SERVER_ENGINE_BASE_DOORBELL_H_

#include <atomic>
#include <chrono>
#include <optional>

#include "pmem/unique_fd.h"

namespace firmlog::engine {

class Doorbell {
 public:
  Doorbell();

  // False if the process was out of descriptors.
  bool valid() const { return event_.valid(); }

  // Any thread. What it wrote before is visible after the Wait() that this
  // ends.
  void Wake();

  // Sleeps until Wake(), the timeout, or `other_fd` is readable, and says
  // whether it was. Returns at once after a Wake() since the last call.
  bool Wait(std::optional<std::chrono::milliseconds> timeout,
            int other_fd = -1);

 private:
  enum State : int { kAwake, kAsleep, kWoken };

  const pmem::UniqueFd event_;
  alignas(64) std::atomic<State> state_{kAwake};
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_BASE_DOORBELL_H_
