// What the tables of all messages share.

#ifndef FIRMLOG_SERVER_KAFKA_PROTOCOL_MESSAGE_H_
#define FIRMLOG_SERVER_KAFKA_PROTOCOL_MESSAGE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "server/kafka/protocol/errors.h"
#include "server/kafka/protocol/wire.h"

namespace firmlog::kafka {

// Every version from 0 is advertised, even one that is refused: librdkafka
// looks for exact old versions to decide what a broker can do.
struct Api {
  static constexpr int16_t kNever = INT16_MAX;

  const char* name;
  int16_t key;
  int16_t max_version;
  int16_t first_flexible_version;
};

// Fields that never vary here.
inline constexpr int32_t kNoThrottle = 0;
inline constexpr int32_t kNoEpoch = -1;  // It turns off clients' own checks.
inline constexpr int32_t kNoOperations = INT32_MIN;
// So that a table can name one, as reading would change it.
inline int32_t Fixed(int32_t value) { return value; }

template <typename Partition>
struct TopicOf {
  std::string name;
  std::vector<Partition> partitions;

  void Fields(Wire& wire) { wire(name, partitions); }
};
template <typename Partition>
using ByTopic = std::vector<TopicOf<Partition>>;

struct PartitionError {
  int32_t index = 0;
  Error error{};

  void Fields(Wire& wire) { wire(index, error); }
};

}  // namespace firmlog::kafka

#endif  // FIRMLOG_SERVER_KAFKA_PROTOCOL_MESSAGE_H_
