// Makes room for cursors, where groups that are long gone have used it up.

#ifndef FIRMLOG_SERVER_KAFKA_GROUPS_OFFSET_EXPIRY_H_
#define FIRMLOG_SERVER_KAFKA_GROUPS_OFFSET_EXPIRY_H_

#include <chrono>
#include <cstdint>
#include <mutex>

#include "server/engine/engine.h"
#include "server/kafka/groups/coordinator.h"

namespace firmlog::kafka {

// Kafka's own default.
inline constexpr std::chrono::days kOffsetRetention{7};

// Thread-safe.
class OffsetExpiry {
 public:
  // The arguments must outlive it.
  OffsetExpiry(engine::Engine& engine, Coordinator& coordinator)
      : engine_(engine), coordinator_(coordinator) {}

  // Deletes the offsets that were committed longer ago than that by groups
  // which now have no members, unless they hold records. It blocks, and does
  // nothing within a minute of the last time.
  void Run(std::chrono::sys_seconds now);

 private:
  engine::Engine& engine_;
  Coordinator& coordinator_;
  std::mutex mutex_;
  std::chrono::sys_seconds last_run_;  // Guarded by that.
};

}  // namespace firmlog::kafka

#endif  // FIRMLOG_SERVER_KAFKA_GROUPS_OFFSET_EXPIRY_H_
