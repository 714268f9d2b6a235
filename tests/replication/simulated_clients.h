// Clients of a simulated group, who remember and check what they were told.

#ifndef FIRMLOG_TESTS_REPLICATION_SIMULATED_CLIENTS_H_
#define FIRMLOG_TESTS_REPLICATION_SIMULATED_CLIENTS_H_

#include <array>
#include <cstdint>
#include <list>
#include <map>
#include <random>
#include <set>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "tests/engine/driver.h"

namespace firmlog::test {

// Every breach of a promise is a kInternal status. One thread.
class SimulatedClients {
 public:
  static constexpr const char* kLog = "log";

  explicit SimulatedClients(std::mt19937_64& random) : random_(random) {}

  // An append or a commit, a retry, or a read of the log's end.
  // Below the level that clients need, only producers send.
  void Send(engine::Engine& engine, uint32_t lowest_level);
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
    Call(Operation batch, std::string its_body, size_t producer_index,
         uint64_t end)
        : append(std::move(batch)),
          body(std::move(its_body)),
          producer(producer_index),
          acknowledged_end(end) {}

    OwnedAppend append;
    std::string body;
    size_t producer;
    uint64_t acknowledged_end;  // When it was sent.
  };

  absl::Status Check(Call& call);
  absl::Status Saw(uint64_t lsn, std::string_view body);

  std::mt19937_64& random_;
  std::array<Producer, 12> producers_{};
  std::list<Call> calls_;
  std::map<uint64_t, std::string> bodies_;
  std::map<std::string, uint64_t, std::less<>> lsns_;
  std::set<std::string, std::less<>> not_written_;
  uint64_t acknowledged_end_ = 1;
  uint64_t acknowledged_ = 0;
  uint64_t duplicates_ = 0;
};

}  // namespace firmlog::test

#endif  // FIRMLOG_TESTS_REPLICATION_SIMULATED_CLIENTS_H_
