// Clients of a simulated group, who remember and check what they were told.

#ifndef FIRMLOG_TESTS_REPLICATION_SIMULATED_CLIENTS_H_
#define FIRMLOG_TESTS_REPLICATION_SIMULATED_CLIENTS_H_

#include <array>
#include <cstdint>
#include <list>
#include <map>
#include <random>
#include <string>

#include "absl/status/status.h"
#include "tests/engine/driver.h"

namespace firmlog::test {

// Every breach of a promise is a kInternal status. One thread.
class SimulatedClients {
 public:
  static constexpr const char* kLog = "log";

  explicit SimulatedClients(std::mt19937_64& random) : random_(random) {}

  // An append, a retry, or a read of the log's end.
  void Send(engine::Engine& engine);
  absl::Status CollectAnswers();
  // Reads what the member has committed; `end_seen` is its end the last time.
  absl::Status CheckStaleRead(engine::Engine& engine, uint64_t& end_seen);

  uint64_t acknowledged() const { return acknowledged_; }
  uint64_t duplicates() const { return duplicates_; }
  uint64_t acknowledged_end() const { return acknowledged_end_; }

 private:
  struct Producer {
    uint64_t sequence = 1;
    int in_flight = 0;
  };
  struct Call {
    Call(const AppendOp& op, size_t producer_index, uint64_t end)
        : append(kLog, op),
          body(op.records[0].body),
          producer(producer_index),
          acknowledged_end(end) {}

    OwnedAppend append;
    std::string body;
    size_t producer;
    uint64_t acknowledged_end;  // When it was sent.
  };

  absl::Status Check(const Call& call);
  absl::Status Saw(uint64_t lsn, std::string_view body);

  std::mt19937_64& random_;
  std::array<Producer, 12> producers_{};
  std::list<Call> calls_;
  std::map<uint64_t, std::string> bodies_;
  std::map<std::string, uint64_t, std::less<>> lsns_;
  uint64_t acknowledged_end_ = 1;
  uint64_t acknowledged_ = 0;
  uint64_t duplicates_ = 0;
};

}  // namespace firmlog::test

#endif  // FIRMLOG_TESTS_REPLICATION_SIMULATED_CLIENTS_H_
