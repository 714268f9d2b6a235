// Finds topics among the logs.

#ifndef FIRMLOG_SERVER_KAFKA_TOPICS_DIRECTORY_H_
#define FIRMLOG_SERVER_KAFKA_TOPICS_DIRECTORY_H_

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/engine/engine.h"
#include "server/kafka/topics/topic_config.h"
#include "server/security/guard.h"

namespace firmlog::kafka {

// As it was at one moment.
struct Topic {
  std::string name;
  // Empty if it does not exist. One whose log has been deleted through the API
  // has only its name.
  std::vector<engine::ListedLog> partitions;
  // Logs named like its partitions, which lie beyond a missing one.
  std::vector<engine::ListedLog> strays;
  TopicConfig config;

  // Whether `caller` may know if it exists.
  bool IsVisibleTo(security::Caller& caller) const;
  // Fails unless it exists, and `caller` has `rights` to every partition.
  absl::Status CheckAll(security::Caller& caller,
                        security::Rights rights) const;
  // The same for one partition.
  absl::StatusOr<const engine::ListedLog*> Find(int32_t index,
                                                security::Caller& caller,
                                                security::Rights rights) const;
};

inline LogRef RefOf(const engine::ListedLog& log) {
  return {log.info.name, log.info.id};
}

inline bool Exists(const engine::ListedLog& log) { return log.info.id != 0; }

using Topics = std::map<std::string, std::shared_ptr<const Topic>, std::less<>>;

template <typename Named>
std::vector<std::string> NamesOf(const std::vector<Named>& topics) {
  std::vector<std::string> names;
  names.reserve(topics.size());
  for (const Named& topic : topics) names.push_back(topic.name);
  return names;
}

// Thread-safe.
class Directory {
 public:
  struct Query {
    // One with no rights finds no topics, and costs the engine nothing.
    security::Caller& caller;
    // See engine::Listing.
    std::optional<std::string> cursor;
    bool allow_stale = false;
    // If set, it may drop what is not needed from each log as that comes.
    std::function<void(engine::ListedLog&)> reduce;
  };

  // `engine` must outlive it.
  explicit Directory(engine::Engine& engine) : engine_(engine) {}

  // These two block. The first has an entry for every name.
  absl::StatusOr<Topics> Load(std::span<const std::string> names,
                              const Query& query);
  absl::StatusOr<Topics> LoadAll(const Query& query);

  // What was lately loaded, if that has all these partitions. Only its names,
  // ids and settings are of use, and a log that has gone must be told to
  // Forget().
  template <typename Partition>
  std::optional<Topics> Recall(const ByTopic<Partition>& asked) {
    Topics topics;
    for (const auto& [name, partitions] : asked) {
      const std::shared_ptr<const Topic>& topic = topics[name] = Recall(name);
      if (topic == nullptr ||
          std::ranges::any_of(partitions, [&topic](const Partition& each) {
            return each.index >= std::ssize(topic->partitions);
          })) {
        return std::nullopt;
      }
    }
    return topics;
  }
  void Forget(std::string_view name);

 private:
  using Clock = std::chrono::steady_clock;

  absl::StatusOr<Topics> Assemble(std::vector<engine::Listing::Range> ranges,
                                  const Query& query,
                                  std::span<const std::string> names);
  std::shared_ptr<const Topic> Recall(const std::string& name);
  void Remember(const Topics& topics, uint64_t forgettings);

  engine::Engine& engine_;
  std::mutex mutex_;  // Guards the rest.
  Topics recent_;
  Clock::time_point recent_until_;
  uint64_t forgettings_ = 0;
};

}  // namespace firmlog::kafka

#endif  // FIRMLOG_SERVER_KAFKA_TOPICS_DIRECTORY_H_
