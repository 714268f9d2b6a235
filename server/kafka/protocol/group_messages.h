// The calls of a consumer group's members, and of those who look after groups.

#ifndef FIRMLOG_SERVER_KAFKA_PROTOCOL_GROUP_MESSAGES_H_
#define FIRMLOG_SERVER_KAFKA_PROTOCOL_GROUP_MESSAGES_H_

#include "server/kafka/protocol/message.h"

namespace firmlog::kafka {

// Whom a request is from.
struct MemberRef {
  int32_t generation = -1;
  std::string id;
  NullableString instance_id;  // A static member's.
};

struct JoinGroup {
  static constexpr Api kApi{"JoinGroup", 11, 7, 6};
  // From this one on, a new member first asks for its id.
  static constexpr int kFirstVersionInTwoSteps = 4;

  struct Protocol {
    std::string name;
    Blob metadata;

    void Fields(Wire& wire) { wire(name, metadata); }
    bool operator==(const Protocol&) const = default;
  };
  struct Request {
    std::string group;
    int32_t session_timeout_ms = 0;
    int32_t rebalance_timeout_ms = -1;
    MemberRef member;
    std::string protocol_type;
    std::vector<Protocol> protocols;

    void Fields(Wire& wire) {
      wire(group, session_timeout_ms);
      wire.Since(1, rebalance_timeout_ms);
      wire(member.id);
      wire.Since(5, member.instance_id);
      wire(protocol_type, protocols);
    }
  };

  struct Member {
    std::string id;
    NullableString instance_id;
    Blob metadata;

    void Fields(Wire& wire) {
      wire(id);
      wire.Since(5, instance_id);
      wire(metadata);
    }
  };
  struct Response {
    Error error{};
    int32_t generation = -1;
    NullableString protocol_type;
    std::string protocol;
    std::string leader;
    std::string member_id;
    std::vector<Member> members;  // Only for the leader.

    void Fields(Wire& wire) {
      wire.Since(2, Fixed(kNoThrottle));
      wire(error, generation);
      wire.Since(7, protocol_type);
      wire(protocol, leader, member_id, members);
    }
  };
};

struct SyncGroup {
  static constexpr Api kApi{"SyncGroup", 14, 5, 4};

  struct Assignment {
    std::string member_id;
    Blob assignment;

    void Fields(Wire& wire) { wire(member_id, assignment); }
  };
  struct Request {
    std::string group;
    MemberRef member;
    NullableString protocol_type;
    NullableString protocol;
    std::vector<Assignment> assignments;

    void Fields(Wire& wire) {
      wire(group, member.generation, member.id);
      wire.Since(3, member.instance_id);
      wire.Since(5, protocol_type, protocol);
      wire(assignments);
    }
  };
  struct Response {
    Error error{};
    NullableString protocol_type;
    NullableString protocol;
    Blob assignment;

    void Fields(Wire& wire) {
      wire.Since(1, Fixed(kNoThrottle));
      wire(error);
      wire.Since(5, protocol_type, protocol);
      wire(assignment);
    }
  };
};

struct Heartbeat {
  static constexpr Api kApi{"Heartbeat", 12, 4, 4};

  struct Request {
    std::string group;
    MemberRef member;

    void Fields(Wire& wire) {
      wire(group, member.generation, member.id);
      wire.Since(3, member.instance_id);
    }
  };
  struct Response {
    Error error{};

    void Fields(Wire& wire) {
      wire.Since(1, Fixed(kNoThrottle));
      wire(error);
    }
  };
};

struct LeaveGroup {
  static constexpr Api kApi{"LeaveGroup", 13, 4, 4};
  static constexpr int kFirstVersionWithMany = 3;

  struct Member : MemberRef {
    void Fields(Wire& wire) { wire(id, instance_id); }
  };
  struct Request {
    std::string group;
    std::vector<Member> members;

    void Fields(Wire& wire) {
      wire(group);
      if (wire.version() < kFirstVersionWithMany)
        wire(members.emplace_back().id);
      wire.Since(kFirstVersionWithMany, members);
    }
  };

  struct Result {
    MemberRef member;
    Error error{};

    void Fields(Wire& wire) { wire(member.id, member.instance_id, error); }
  };
  struct Response {
    Error error{};
    std::vector<Result> members;

    void Fields(Wire& wire) {
      wire.Since(1, Fixed(kNoThrottle));
      wire(error);
      wire.Since(kFirstVersionWithMany, members);
    }
  };
};

struct DescribeGroups {
  static constexpr Api kApi{"DescribeGroups", 15, 5, 5};

  struct Request {
    std::vector<std::string> groups;

    void Fields(Wire& wire) {
      wire(groups);
      wire.Since(3, /*whether to list operations*/ bool{});
    }
  };

  struct Member {
    std::string id;
    NullableString instance_id;
    std::string client_id;
    std::string host;
    Blob metadata;
    Blob assignment;

    void Fields(Wire& wire) {
      wire(id);
      wire.Since(4, instance_id);
      wire(client_id, host, metadata, assignment);
    }
  };
  struct Group {
    Error error{};
    std::string id;
    std::string state;
    std::string protocol_type;
    std::string protocol;
    std::vector<Member> members;

    void Fields(Wire& wire) {
      wire(error, id, state, protocol_type, protocol, members);
      wire.Since(3, Fixed(kNoOperations));
    }
  };
  struct Response {
    std::vector<Group> groups;

    void Fields(Wire& wire) {
      wire.Since(1, Fixed(kNoThrottle));
      wire(groups);
    }
  };
};

struct ListGroups {
  static constexpr Api kApi{"ListGroups", 16, 5, 3};
  static constexpr char kType[] = "classic";

  struct Request {
    // Each is empty for any.
    std::vector<std::string> states;
    std::vector<std::string> types;

    void Fields(Wire& wire) {
      wire.Since(4, states);
      wire.Since(5, types);
    }
  };

  struct Group {
    std::string id;
    std::string protocol_type;
    std::string state;

    void Fields(Wire& wire) {
      wire(id, protocol_type);
      wire.Since(4, state);
      wire.Since(5, std::string(kType));
    }
  };
  struct Response {
    Error error{};
    std::vector<Group> groups;

    void Fields(Wire& wire) {
      wire.Since(1, Fixed(kNoThrottle));
      wire(error, groups);
    }
  };
};

struct DeleteGroups {
  static constexpr Api kApi{"DeleteGroups", 42, 2, 2};

  struct Request {
    std::vector<std::string> groups;

    void Fields(Wire& wire) { wire(groups); }
  };

  struct Result {
    std::string group;
    Error error{};

    void Fields(Wire& wire) { wire(group, error); }
  };
  struct Response {
    std::vector<Result> results;

    void Fields(Wire& wire) { wire(Fixed(kNoThrottle), results); }
  };
};

}  // namespace firmlog::kafka

#endif  // FIRMLOG_SERVER_KAFKA_PROTOCOL_GROUP_MESSAGES_H_
