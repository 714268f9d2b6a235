// What is known of queues beside their rows, for whoever describes them.

#ifndef FIRMLOG_SERVER_ENGINE_QUEUE_BOARD_H_
#define FIRMLOG_SERVER_ENGINE_QUEUE_BOARD_H_

#include <cstdint>
#include <mutex>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "firmlog/queue_types.h"
#include "server/engine/base/tuning.h"
#include "server/engine/state/state.h"

namespace firmlog::engine {

// All that a queue's rows say. Sequencer thread only.
QueueInfo QueueInfoOf(const State& state, const QueueTable::Queue& queue,
                      const Tuning& tuning);

// Thread-safe. Nobody holds its lock while waiting for a disk.
class QueueBoard {
 public:
  struct Notice {
    // The dispatcher posts these.
    uint64_t leased = 0;
    uint64_t workers = 0;
    std::string problem;
    // A term that ended here with no lease left.
    uint64_t quiet_term = 0;
    // The survey posts these.
    uint64_t oldest_lsn = 0;
    int64_t oldest_time = 0;
  };

  // Gives `use` the queue's notice, and returns what that returns.
  template <typename Use>
  auto With(uint64_t queue_id, Use use) {
    const std::lock_guard lock(mutex_);
    return use(notices_[queue_id]);
  }

  template <typename IsGone>
  void Prune(IsGone is_gone) {
    const std::lock_guard lock(mutex_);
    absl::erase_if(notices_,
                   [&](const auto& each) { return is_gone(each.first); });
  }

  // Adds to what QueueInfoOf() gave.
  void Complete(int64_t now, QueueInfo& queue);

 private:
  std::mutex mutex_;
  absl::flat_hash_map<uint64_t, Notice> notices_;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_QUEUE_BOARD_H_
