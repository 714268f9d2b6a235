// The calls by which a client logs in, and finds its way.

#ifndef FIRMLOG_SERVER_KAFKA_PROTOCOL_CLUSTER_MESSAGES_H_
#define FIRMLOG_SERVER_KAFKA_PROTOCOL_CLUSTER_MESSAGES_H_

#include "server/kafka/protocol/message.h"

namespace firmlog::kafka {

struct ApiVersions {
  static constexpr Api kApi{"ApiVersions", 18, 3, 3};

  struct Request {
    static void Fields(Wire& wire) {
      wire.Since(3, /*software*/ std::string(), /*its version*/ std::string());
    }
  };

  struct Range {
    int16_t key = 0;
    int16_t max_version = 0;

    void Fields(Wire& wire) { wire(key, int16_t{0}, max_version); }
  };
  struct Response {
    Error error{};
    std::vector<Range> apis;

    void Fields(Wire& wire) {
      wire(error, apis);
      wire.Since(1, Fixed(kNoThrottle));
    }
  };
};

struct SaslHandshake {
  static constexpr Api kApi{"SaslHandshake", 17, 1, Api::kNever};

  struct Request {
    std::string mechanism;

    void Fields(Wire& wire) { wire(mechanism); }
  };
  struct Response {
    Error error{};
    std::vector<std::string> mechanisms;

    void Fields(Wire& wire) { wire(error, mechanisms); }
  };
};

struct SaslAuthenticate {
  static constexpr Api kApi{"SaslAuthenticate", 36, 2, 2};

  struct Request {
    BlobView message;

    void Fields(Wire& wire) { wire(message); }
  };
  struct Response {
    Error error{};
    NullableString message;

    void Fields(Wire& wire) {
      wire(error, message, Blob());
      wire.Since(1, /*no end to the login*/ int64_t{0});
    }
  };
};

inline constexpr int32_t kNoBroker = -1;

struct Broker {
  int32_t id = kNoBroker;
  std::string host;
  int32_t port = -1;
};

struct Metadata {
  static constexpr Api kApi{"Metadata", 3, 9, 9};

  struct Name {
    std::string name;

    void Fields(Wire& wire) { wire(name); }
  };
  struct Request {
    // All, if it is null or, in version 0, empty.
    std::optional<std::vector<Name>> topics;
    bool allows_creation = true;

    void Fields(Wire& wire) {
      wire(topics);
      wire.Since(4, allows_creation);
      wire.Since(8, /*whether to list operations*/ bool{}, bool{});
    }
  };

  struct ListedBroker : Broker {
    void Fields(Wire& wire) {
      wire(id, host, port);
      wire.Since(1, /*rack*/ NullableString());
    }
  };
  struct Partition {
    Error error{};
    int32_t index = 0;
    int32_t leader = kNoBroker;
    std::vector<int32_t> replicas;

    void Fields(Wire& wire) {
      wire(error, index, leader);
      wire.Since(7, Fixed(kNoEpoch));
      wire(replicas, /*in sync*/ replicas);
      wire.Since(5, /*offline*/ std::vector<int32_t>());
    }
  };
  struct Topic {
    Error error{};
    std::string name;
    std::vector<Partition> partitions;

    void Fields(Wire& wire) {
      wire(error, name);
      wire.Since(1, /*internal*/ false);
      wire(partitions);
      wire.Since(8, Fixed(kNoOperations));
    }
  };
  struct Response {
    std::vector<ListedBroker> brokers;
    NullableString cluster_id;
    int32_t controller = kNoBroker;
    std::vector<Topic> topics;

    void Fields(Wire& wire) {
      wire.Since(3, Fixed(kNoThrottle));
      wire(brokers);
      wire.Since(2, cluster_id);
      wire.Since(1, controller);
      wire(topics);
      wire.Since(8, Fixed(kNoOperations));
    }
  };
};

struct DescribeCluster {
  static constexpr Api kApi{"DescribeCluster", 60, 0, 0};

  struct Request {
    static void Fields(Wire& wire) {
      wire(/*whether to list operations*/ bool{});
    }
  };

  struct ListedBroker : Broker {
    void Fields(Wire& wire) { wire(id, host, port, /*rack*/ NullableString()); }
  };
  struct Response {
    Error error{};
    std::string cluster_id;
    int32_t controller = kNoBroker;
    std::vector<ListedBroker> brokers;

    void Fields(Wire& wire) {
      wire(Fixed(kNoThrottle), error, /*message*/ NullableString(), cluster_id,
           controller, brokers, Fixed(kNoOperations));
    }
  };
};

struct FindCoordinator {
  static constexpr Api kApi{"FindCoordinator", 10, 3, 3};

  struct Request {
    std::string key;
    int8_t key_type = 0;  // 0 is a group, and 1 a transaction.

    void Fields(Wire& wire) {
      wire(key);
      wire.Since(1, key_type);
    }
  };
  struct Response {
    Error error{};
    NullableString message;
    Broker broker;

    void Fields(Wire& wire) {
      wire.Since(1, Fixed(kNoThrottle));
      wire(error);
      wire.Since(1, message);
      wire(broker.id, broker.host, broker.port);
    }
  };
};

}  // namespace firmlog::kafka

#endif  // FIRMLOG_SERVER_KAFKA_PROTOCOL_CLUSTER_MESSAGES_H_
