// Which logs are a topic's, and which cursors a group's.

#ifndef FIRMLOG_SERVER_KAFKA_TOPICS_NAMES_H_
#define FIRMLOG_SERVER_KAFKA_TOPICS_NAMES_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace firmlog::kafka {

inline constexpr int32_t kMaxPartitions = 10'000;
inline constexpr size_t kMaxGroupIdBytes = 1000;

absl::Status CheckTopicName(std::string_view topic);

// Each of these is its argument, unless that is no name for a log or a cursor.
// Then it is the argument's start and a digest, and a note has the whole.

// The log of a topic that was made with one partition.
std::string PlainLogOf(std::string_view topic);
// What the logs of any other partition start with, up to their colon.
std::string StemOf(std::string_view topic);
std::string CursorOf(std::string_view group);

// "STEM:INDEX".
std::string NumberedLogOf(std::string_view topic, int32_t index);
// The index in such a name, if it has one.
std::optional<int32_t> IndexIn(std::string_view log);

}  // namespace firmlog::kafka

#endif  // FIRMLOG_SERVER_KAFKA_TOPICS_NAMES_H_
