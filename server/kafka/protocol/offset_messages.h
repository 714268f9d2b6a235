// The calls on a group's committed offsets.

#ifndef FIRMLOG_SERVER_KAFKA_PROTOCOL_OFFSET_MESSAGES_H_
#define FIRMLOG_SERVER_KAFKA_PROTOCOL_OFFSET_MESSAGES_H_

#include "server/kafka/protocol/group_messages.h"
#include "server/kafka/protocol/message.h"

namespace firmlog::kafka {

struct OffsetCommit {
  static constexpr Api kApi{"OffsetCommit", 8, 8, 8};

  struct Partition {
    int32_t index = 0;
    int64_t offset = 0;
    std::string metadata;

    void Fields(Wire& wire) {
      wire(index, offset);
      wire.Since(6, Fixed(kNoEpoch));
      if (wire.version() == 1) wire(/*time*/ int64_t{});
      wire(metadata);
    }
  };
  struct Request {
    std::string group;
    MemberRef member;
    ByTopic<Partition> topics;

    void Fields(Wire& wire) {
      wire(group);
      wire.Since(1, member.generation, member.id);
      wire.Since(7, member.instance_id);
      if (wire.version() <= 4) wire.Since(2, /*least retention*/ int64_t{});
      wire(topics);
    }
  };
  struct Response {
    ByTopic<PartitionError> topics;

    void Fields(Wire& wire) {
      wire.Since(3, Fixed(kNoThrottle));
      wire(topics);
    }
  };
};

struct OffsetFetch {
  static constexpr Api kApi{"OffsetFetch", 9, 7, 6};

  struct Request {
    std::string group;
    std::optional<ByTopic<int32_t>> topics;  // Null for all.

    void Fields(Wire& wire) {
      wire(group, topics);
      wire.Since(7, /*only stable ones*/ bool{});
    }
  };

  struct Result {
    int32_t index = 0;
    int64_t offset = -1;
    std::string metadata;
    Error error{};

    void Fields(Wire& wire) {
      wire(index, offset);
      wire.Since(5, Fixed(kNoEpoch));
      wire(metadata, error);
    }
  };
  struct Response {
    ByTopic<Result> topics;
    Error error{};

    void Fields(Wire& wire) {
      wire.Since(3, Fixed(kNoThrottle));
      wire(topics);
      wire.Since(2, error);
    }
  };
};

struct OffsetDelete {
  static constexpr Api kApi{"OffsetDelete", 47, 0, Api::kNever};

  struct Request {
    std::string group;
    ByTopic<int32_t> topics;

    void Fields(Wire& wire) { wire(group, topics); }
  };
  struct Response {
    Error error{};
    ByTopic<PartitionError> topics;

    void Fields(Wire& wire) { wire(error, Fixed(kNoThrottle), topics); }
  };
};

}  // namespace firmlog::kafka

#endif  // FIRMLOG_SERVER_KAFKA_PROTOCOL_OFFSET_MESSAGES_H_
