// Makes, grows, changes and deletes topics.

#ifndef FIRMLOG_SERVER_KAFKA_TOPICS_TOPIC_ADMIN_H_
#define FIRMLOG_SERVER_KAFKA_TOPICS_TOPIC_ADMIN_H_

#include <cstdint>
#include <mutex>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "server/engine/engine.h"
#include "server/kafka/topics/directory.h"
#include "server/security/guard.h"

namespace firmlog::kafka {

// A topic's logs change one by one, in an order that leaves a whole topic, or
// none, wherever a crash falls. Thread-safe; every call blocks.
class TopicAdmin {
 public:
  struct Order {
    security::Caller& caller;
    std::string topic;
    bool only_validates = false;
  };

  // The arguments must outlive it.
  TopicAdmin(engine::Engine& engine, Directory& directory)
      : engine_(engine), directory_(directory) {}

  absl::Status Create(const Order& order, int32_t partitions,
                      const TopicConfig& config);
  absl::Status Grow(const Order& order, int32_t partitions);
  absl::Status Reconfigure(
      const Order& order, absl::FunctionRef<absl::Status(TopicConfig&)> change);
  absl::Status Delete(const Order& order);

 private:
  absl::Status Change(const Order& order,
                      absl::FunctionRef<absl::Status(const Topic&)> change);
  absl::Status AddPartitions(const Order& order, const Topic& topic,
                             int32_t partitions, const TopicConfig& config);
  absl::Status DeleteLogs(std::span<const engine::ListedLog> logs);

  engine::Engine& engine_;
  Directory& directory_;
  std::mutex mutex_;  // Held for a whole change.
};

// Whether `caller` has the rights to make those partitions.
absl::Status CheckMayCreate(security::Caller& caller, const Topic& topic,
                            int32_t partitions);

}  // namespace firmlog::kafka

#endif  // FIRMLOG_SERVER_KAFKA_TOPICS_TOPIC_ADMIN_H_
