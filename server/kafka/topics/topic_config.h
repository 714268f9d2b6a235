// A topic's settings. Retention is the log's own, and the rest are in its note.

#ifndef FIRMLOG_SERVER_KAFKA_TOPICS_TOPIC_CONFIG_H_
#define FIRMLOG_SERVER_KAFKA_TOPICS_TOPIC_CONFIG_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "firmlog/types.h"
#include "server/engine/base/listing.h"
#include "server/kafka/protocol/admin_messages.h"

namespace firmlog::kafka {

// The topic that a log's note names. Empty if it has no note.
std::string_view TopicInNote(std::string_view note);

class TopicConfig {
 public:
  TopicConfig() = default;
  explicit TopicConfig(const engine::ListedLog& log);

  // Refuses a setting whose promise the daemon would not keep. It keeps
  // `copies` of each record.
  absl::Status Change(const ConfigChange& change, uint32_t copies);

  bool compacts() const;
  bool deletes() const;
  size_t max_batch_bytes() const;
  // Every setting that there is.
  std::vector<Config> Describe() const;

  // `settings`, with this retention.
  LogSettings AppliedTo(LogSettings settings) const;
  std::string NoteFor(std::string_view topic) const;

 private:
  std::string ValueOf(const std::string& name) const;
  int64_t NumberOf(const std::string& name) const;
  // With 0 for none.
  uint64_t LimitOf(const std::string& name, int64_t unit) const;

  std::map<std::string, std::string, std::less<>> given_;
};

}  // namespace firmlog::kafka

#endif  // FIRMLOG_SERVER_KAFKA_TOPICS_TOPIC_CONFIG_H_
