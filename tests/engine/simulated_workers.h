// A producer and the workers of two queues, who check what they are told.
//
// Workers stall, lose their connections and answers, stop and die. Some records
// fail a few times, some are rejected, and some kill whoever starts them.

#ifndef FIRMLOG_TESTS_ENGINE_SIMULATED_WORKERS_H_
#define FIRMLOG_TESTS_ENGINE_SIMULATED_WORKERS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "tests/engine/driver.h"
#include "tests/engine/test_worker.h"

namespace firmlog::test {

// Every breach of a promise is a kInternal status. One thread.
class SimulatedWorkers {
 public:
  using Counts = std::map<std::string, uint64_t>;

  // With `one_leader`, no deposed member can be handing out records.
  SimulatedWorkers(uint64_t seed, bool one_leader, Counts& counts);
  ~SimulatedWorkers();

  // These two block, and may be tried again after a failure.
  absl::Status SetUp(engine::Engine& engine);
  // Changes a lease, and either redrives or trims as far as the queues allow.
  void Administer(engine::Engine& engine);

  // One small step, which never blocks. Whoever needs an engine takes this one.
  void Act(engine::Engine& engine, int64_t now);
  // No more records come, and workers fail only where a record makes them.
  void Calm() { calm_ = true; }
  // Whether all is finished. If so, it has checked the logs. It blocks.
  bool Finished(engine::Engine& engine);

  const absl::Status& verdict() const { return verdict_; }

 private:
  class Link;

  struct Job {
    Delivered delivery;
    std::optional<Said> said;
  };
  struct Worker {
    size_t queue = 0;
    uint64_t id = 0;
    uint32_t capacity = 0;
    std::shared_ptr<Link> link;
    std::map<uint64_t, Job> jobs;  // By token.
    int64_t resume_at = 0;
    int64_t extend_at = 0;
  };
  // What a queue is known to have done with a record.
  struct Fate {
    uint64_t last_token = 0;
    uint32_t failed_attempts = 0;
    bool done = false;
  };
  struct Queue {
    std::string name;
    std::map<uint64_t, Fate> fates;
    std::map<std::string, uint64_t> last_of_key;
    std::map<uint64_t, Job> settlements;  // By token.
  };

  uint64_t Below(uint64_t bound) { return random_() % bound; }
  bool Mishap(uint64_t odds) { return !calm_ && Below(odds) == 0; }
  void Require(bool holds, std::string_view what, uint64_t lsn);
  void Produce(engine::Engine& engine);
  void Connect(Worker& worker, engine::Engine& engine);
  void Listen(Worker& worker);
  void Handle(Worker& worker);
  void Replace(Worker& worker);
  void OnDelivery(Queue& queue, const Delivered& delivery);
  void OnSettled(Queue& queue, uint64_t token);
  absl::Status CheckLogs(engine::Engine& engine, const Queue& queue,
                         const QueueInfo& info);

  std::mt19937_64 random_;
  const bool one_leader_;
  // A dead record may then come back, with fresh attempts and out of order.
  const bool redrives_;
  Counts& counts_;
  absl::Status verdict_;
  bool set_up_ = false;
  bool calm_ = false;
  uint64_t last_id_ = 0;
  uint64_t produced_ = 0;
  std::optional<AppendOp> batch_;  // Until it is stored.
  std::unique_ptr<OwnedAppend> append_;
  std::vector<Queue> queues_;  // The first is ordered by key.
  std::vector<Worker> workers_;
};

}  // namespace firmlog::test

#endif  // FIRMLOG_TESTS_ENGINE_SIMULATED_WORKERS_H_
