// What all connections share, and what the calls of one share.

#ifndef FIRMLOG_SERVER_KAFKA_EXCHANGE_COMMONS_H_
#define FIRMLOG_SERVER_KAFKA_EXCHANGE_COMMONS_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "net/io/worker_pool.h"
#include "server/engine/engine.h"
#include "server/kafka/exchange/position.h"
#include "server/kafka/groups/coordinator.h"
#include "server/kafka/groups/offset_expiry.h"
#include "server/kafka/protocol/cluster_messages.h"
#include "server/kafka/topics/directory.h"
#include "server/kafka/topics/topic_admin.h"
#include "server/security/guard.h"

namespace firmlog::kafka {

// A daemon's group, as this member knows it.
struct Roster {
  // Those that are in sync, and this one. Empty on a single node.
  std::vector<Broker> brokers;
  int32_t leader = kNoBroker;
  Coordinator::Term term;  // Present if this one leads.
  uint32_t members = 1;
  uint32_t min_in_sync = 1;
};

inline constexpr int32_t kSingleBrokerId = 1;

// They outlast a server, which a group's member restarts.
struct Counters {
  static constexpr int kKeys = 64;

  std::array<std::atomic<uint64_t>, kKeys> requests{};  // By the API's key.
  std::atomic<uint64_t> malformed_requests = 0;
  std::atomic<int64_t> connections = 0;
  Coordinator::Counts groups;
};

// Thread-safe.
struct Commons {
  engine::Engine& engine;
  security::Guard& guard;
  Counters& counters;
  const std::function<Roster()> roster;  // It never blocks.
  const int32_t auto_partitions;  // 0 if topics are made only on request.

  const std::string cluster_id = engine.GetInfo().store_id;
  std::atomic<size_t> held_bytes = 0;
  Directory directory{engine};
  TopicAdmin admin{engine, directory};
  Coordinator coordinator{[this] { return roster().term; }, counters.groups};
  OffsetExpiry offset_expiry{engine, coordinator};
  // Apart, so that neither reading nor administering can hold up a client that
  // only asks its way. The others post to the first, so it ends last.
  net::WorkerPool read_workers{"kafka-read", 4};
  net::WorkerPool control_workers{"kafka-control", 8};
  net::WorkerPool admin_workers{"kafka-admin", 2};
};

// The other end of a connection. It is for the request that has begun last.
struct Client {
  enum class Login : uint8_t { kOpen, kAwaitsToken, kAwaitsBareToken, kDone };

  // The sequence with which a producer began on this connection, until one of
  // its batches has been stored. Only that may start a producer that the log
  // does not know: a later batch would overtake one that has failed.
  struct Opening {
    int64_t producer_id = 0;
    int16_t epoch = 0;
    int32_t sequence = 0;
  };

  std::string host;
  Broker reached;  // A single node, as this client is to call it.
  security::Credentials credentials;
  security::Caller caller;
  Login login = Login::kOpen;
  bool is_dismissed = false;  // It is closed once it has had its answers.

  absl::flat_hash_map<size_t, Opening> openings;  // By a hash of the partition.
  std::unordered_map<uint64_t, Position> positions;  // By log id.
  uint64_t fetches = 0;
  std::shared_ptr<Seats> seats = std::make_shared<Seats>();
};

}  // namespace firmlog::kafka

#endif  // FIRMLOG_SERVER_KAFKA_EXCHANGE_COMMONS_H_
