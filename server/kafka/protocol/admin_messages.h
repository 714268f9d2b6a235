// The calls that administer topics and their settings.

#ifndef FIRMLOG_SERVER_KAFKA_PROTOCOL_ADMIN_MESSAGES_H_
#define FIRMLOG_SERVER_KAFKA_PROTOCOL_ADMIN_MESSAGES_H_

#include "server/kafka/protocol/message.h"

namespace firmlog::kafka {

enum class ConfigSource : int8_t {
  kTopic = 1,
  kStaticBroker = 4,
  kDefault = 5
};
enum class ConfigType : int8_t {
  kBoolean = 1,
  kString = 2,
  kInt = 3,
  kLong = 5,
  kDouble = 6,
  kList = 7
};
enum class ResourceType : int8_t { kTopic = 2, kBroker = 4 };

struct Config {
  std::string name;
  std::string value;
  bool is_read_only = false;
  ConfigSource source = ConfigSource::kDefault;
  ConfigType type = ConfigType::kString;
};

struct ConfigChange {
  enum class Operation : int8_t { kSet, kDelete, kAppend, kSubtract };

  std::string name;
  Operation operation = Operation::kSet;
  NullableString value;
};

struct NewValue : ConfigChange {
  void Fields(Wire& wire) { wire(name, value); }
};

struct TopicResult {
  std::string name;
  Error error{};
  NullableString message;
};

struct CreateTopics {
  static constexpr Api kApi{"CreateTopics", 19, 5, 5};

  struct Assignment {
    static void Fields(Wire& wire) {
      wire(/*partition*/ int32_t{}, /*brokers*/ std::vector<int32_t>());
    }
  };
  struct Topic {
    std::string name;
    // Each is -1 for the default.
    int32_t partitions = 0;
    int16_t replicas = 0;
    std::vector<Assignment> assignments;
    std::vector<NewValue> configs;

    void Fields(Wire& wire) {
      wire(name, partitions, replicas, assignments, configs);
    }
  };
  struct Request {
    std::vector<Topic> topics;
    bool only_validates = false;

    void Fields(Wire& wire) {
      wire(topics, /*timeout*/ int32_t{});
      wire.Since(1, only_validates);
    }
  };

  struct ListedConfig : Config {
    void Fields(Wire& wire) {
      wire(name, value, is_read_only, source, /*sensitive*/ false);
    }
  };
  struct Result : TopicResult {
    int32_t partitions = -1;
    int16_t replicas = -1;
    std::vector<ListedConfig> configs;

    void Fields(Wire& wire) {
      wire(name, error);
      wire.Since(1, message);
      wire.Since(5, partitions, replicas, configs);
    }
  };
  struct Response {
    std::vector<Result> topics;

    void Fields(Wire& wire) {
      wire.Since(2, Fixed(kNoThrottle));
      wire(topics);
    }
  };
};

struct CreatePartitions {
  static constexpr Api kApi{"CreatePartitions", 37, 3, 2};

  struct Assignment {
    static void Fields(Wire& wire) { wire(/*brokers*/ std::vector<int32_t>()); }
  };
  struct Topic {
    std::string name;
    int32_t partitions = 0;
    std::vector<Assignment> assignments;

    void Fields(Wire& wire) { wire(name, partitions, assignments); }
  };
  struct Request {
    std::vector<Topic> topics;
    bool only_validates = false;

    void Fields(Wire& wire) {
      wire(topics, /*timeout*/ int32_t{}, only_validates);
    }
  };

  struct Result : TopicResult {
    void Fields(Wire& wire) { wire(name, error, message); }
  };
  struct Response {
    std::vector<Result> topics;

    void Fields(Wire& wire) { wire(Fixed(kNoThrottle), topics); }
  };
};

struct DeleteTopics {
  static constexpr Api kApi{"DeleteTopics", 20, 5, 4};

  struct Request {
    std::vector<std::string> topics;

    void Fields(Wire& wire) { wire(topics, /*timeout*/ int32_t{}); }
  };

  struct Result : TopicResult {
    void Fields(Wire& wire) {
      wire(name, error);
      wire.Since(5, message);
    }
  };
  struct Response {
    std::vector<Result> topics;

    void Fields(Wire& wire) {
      wire.Since(1, Fixed(kNoThrottle));
      wire(topics);
    }
  };
};

struct DeleteRecords {
  static constexpr Api kApi{"DeleteRecords", 21, 2, 2};
  static constexpr int64_t kToTheEnd = -1;

  struct Partition {
    int32_t index = 0;
    int64_t offset = 0;

    void Fields(Wire& wire) { wire(index, offset); }
  };
  struct Request {
    ByTopic<Partition> topics;

    void Fields(Wire& wire) { wire(topics, /*timeout*/ int32_t{}); }
  };

  struct Result {
    int32_t index = 0;
    int64_t start_offset = -1;
    Error error{};

    void Fields(Wire& wire) { wire(index, start_offset, error); }
  };
  struct Response {
    ByTopic<Result> topics;

    void Fields(Wire& wire) { wire(Fixed(kNoThrottle), topics); }
  };
};

struct DescribeLogDirs {
  static constexpr Api kApi{"DescribeLogDirs", 35, 2, 2};

  struct Request {
    std::optional<ByTopic<int32_t>> topics;  // Null for all.

    void Fields(Wire& wire) { wire(topics); }
  };

  struct Size {
    int32_t index = 0;
    int64_t bytes = 0;

    void Fields(Wire& wire) {
      wire(index, bytes, /*lag*/ int64_t{0}, /*future*/ false);
    }
  };
  struct Directory {
    Error error{};
    std::string name;
    ByTopic<Size> topics;

    void Fields(Wire& wire) { wire(error, name, topics); }
  };
  struct Response {
    std::vector<Directory> directories;

    void Fields(Wire& wire) { wire(Fixed(kNoThrottle), directories); }
  };
};

struct ResourceResult {
  Error error{};
  NullableString message;
  ResourceType type{};
  std::string name;
};

struct DescribeConfigs {
  static constexpr Api kApi{"DescribeConfigs", 32, 4, 4};

  struct Resource {
    ResourceType type{};
    std::string name;
    std::vector<std::string> keys;  // Empty for all.

    void Fields(Wire& wire) { wire(type, name, keys); }
  };
  struct Request {
    std::vector<Resource> resources;
    bool wants_synonyms = false;

    void Fields(Wire& wire) {
      wire(resources);
      wire.Since(1, wants_synonyms);
      wire.Since(3, /*whether to document them*/ bool{});
    }
  };

  struct Synonym : Config {
    void Fields(Wire& wire) { wire(name, value, source); }
  };
  struct ListedConfig : Config {
    std::vector<Synonym> synonyms;

    void Fields(Wire& wire) {
      wire(name, value, is_read_only);
      if (wire.version() == 0) wire(source == ConfigSource::kDefault);
      wire.Since(1, source);
      wire(/*sensitive*/ false);
      wire.Since(1, synonyms);
      wire.Since(3, type, /*documentation*/ NullableString());
    }
  };
  struct Result : ResourceResult {
    std::vector<ListedConfig> configs;

    void Fields(Wire& wire) { wire(error, message, type, name, configs); }
  };
  struct Response {
    std::vector<Result> results;

    void Fields(Wire& wire) { wire(Fixed(kNoThrottle), results); }
  };
};

template <typename Change>
struct ConfigAlteration {
  struct Resource {
    ResourceType type{};
    std::string name;
    std::vector<Change> changes;

    void Fields(Wire& wire) { wire(type, name, changes); }
  };
  struct Request {
    std::vector<Resource> resources;
    bool only_validates = false;

    void Fields(Wire& wire) { wire(resources, only_validates); }
  };

  struct Result : ResourceResult {
    void Fields(Wire& wire) { wire(error, message, type, name); }
  };
  struct Response {
    std::vector<Result> results;

    void Fields(Wire& wire) { wire(Fixed(kNoThrottle), results); }
  };
};

// What it does not name goes back to its default.
struct AlterConfigs : ConfigAlteration<NewValue> {
  static constexpr Api kApi{"AlterConfigs", 33, 2, 2};
};

struct IncrementalChange : ConfigChange {
  void Fields(Wire& wire) { wire(name, operation, value); }
};

struct IncrementalAlterConfigs : ConfigAlteration<IncrementalChange> {
  static constexpr Api kApi{"IncrementalAlterConfigs", 44, 1, 1};
};

}  // namespace firmlog::kafka

#endif  // FIRMLOG_SERVER_KAFKA_PROTOCOL_ADMIN_MESSAGES_H_
