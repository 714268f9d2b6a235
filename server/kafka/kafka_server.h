// The Kafka transport. docs/kafka.md says what it does.

#ifndef FIRMLOG_SERVER_KAFKA_KAFKA_SERVER_H_
#define FIRMLOG_SERVER_KAFKA_KAFKA_SERVER_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "net/io/loop.h"
#include "pmem/unique_fd.h"
#include "server/kafka/exchange/commons.h"
#include "server/metrics/sheet.h"
#include "server/security/security.h"

namespace firmlog::kafka {

struct Options {
  // Where a single node says that it is. See Connection.
  Broker advertised;
  int32_t auto_partitions = 0;
  // Null on a single node. It is called on any thread, and must not block.
  std::function<Roster()> roster;
  // How long a loop polls for the engine's answer before it sleeps.
  std::chrono::nanoseconds spin{0};
  security::Notify warn;
};

// Serves connections that somebody else has accepted, on loops that somebody
// else runs. Thread-safe.
class KafkaServer {
 public:
  // All that it borrows must outlive it, and the loops must run until then.
  KafkaServer(engine::Engine& engine, security::Security& security,
              Counters& counters, std::span<net::Loop* const> loops,
              Options options);
  // Close the engine first.
  ~KafkaServer();

  // Takes a non-blocking socket.
  void Adopt(pmem::UniqueFd connection);
  // Closes every connection that it has.
  void HangUp();
  // Takes no more requests, and closes each connection once it has had its
  // answers. Returns whether all had in time.
  bool Drain(std::chrono::milliseconds timeout);

 private:
  class Lane;

  security::Security& security_;
  const Options options_;
  Commons commons_;
  std::vector<std::unique_ptr<Lane>> lanes_;
  std::atomic<size_t> adopted_ = 0;
};

void CollectKafka(const Counters& counters, server::Sheet& sheet);

}  // namespace firmlog::kafka

#endif  // FIRMLOG_SERVER_KAFKA_KAFKA_SERVER_H_
