// Queues and their workers, on an engine that is crashed at random.

#include <algorithm>
#include <iostream>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "tests/engine/simulated_store.h"
#include "tests/engine/simulated_workers.h"
#include "tests/support/environment.h"

namespace firmlog::test {
namespace {

using Medium = pmem::SimulatedMedium;

constexpr int kCrashes = 12;
constexpr int kMaxCalmTicks = 400'000;
constexpr uint64_t kPowerLossesForEveryEvent = 300;

class QueueSimulation {
 public:
  // With `skips_barriers`, the journal's are only pretended.
  QueueSimulation(size_t unit_bytes, uint64_t seed, bool skips_barriers,
                  SimulatedWorkers::Counts& counts)
      : random_(seed),
        counts_(counts),
        workers_(random_(), /*one_leader=*/true, counts),
        store_(unit_bytes, {}) {
    store_.tuning.seed = random_() | 1;
    store_.tuning.handoff_bytes = size_t{1} << (7 + random_() % 7);
    store_.tuning.queue_key_places = 1 + random_() % 4;
    store_.tuning.queue_scan_bytes = size_t{64} << random_() % 6;
    store_.medium.SetHook([=, this](Medium::Operation operation,
                                    const std::string& path) {
      if (operation != Medium::Operation::kRead && fuse_ != 0 && --fuse_ == 0)
        return Medium::Verdict::kCrash;
      return skips_barriers && operation == Medium::Operation::kBarrier &&
                     path.starts_with("/data/journal/journal-") &&
                     store_.engine != nullptr
                 ? Medium::Verdict::kIgnore
                 : Medium::Verdict::kProceed;
    });
  }

  ~QueueSimulation() {
    if (store_.engine != nullptr) store_.core->SetPump([this] { StepAPart(); });
    store_.Stop();
  }

  absl::Status Run() {
    for (int crash = 0; crash < kCrashes && workers_.verdict().ok(); ++crash) {
      FIRMLOG_RETURN_IF_ERROR(Open());
      fuse_ = 1 + random_() % (random_() % 3 == 0 ? 12 : 600);
      for (int ticks = 0; ticks < 20'000 && !store_.medium.crashed(); ++ticks) {
        Tick();
        if (random_() % 1000 == 0) workers_.Administer(*store_.engine);
        if (random_() % 1000 == 0) store_.core->checkpointer().Request();
      }
      fuse_ = 0;
      store_.core->SetPump([this] { StepAPart(); });
      store_.LosePower();
      ++counts_["power losses"];
    }
    FIRMLOG_RETURN_IF_ERROR(Open());
    workers_.Calm();
    for (int ticks = 1; workers_.verdict().ok(); ++ticks) {
      if (ticks % 1000 == 0 && workers_.Finished(*store_.engine)) break;
      if (ticks == kMaxCalmTicks)
        return absl::DeadlineExceededError("the queues never emptied");
      Tick();
    }
    return workers_.verdict();
  }

 private:
  absl::Status Open() {
    FIRMLOG_RETURN_IF_ERROR(workers_.verdict());
    FIRMLOG_RETURN_IF_ERROR(store_.Open());
    FIRMLOG_RETURN_IF_ERROR(workers_.SetUp(*store_.engine));
    store_.core->SetPump([this] { Tick(); });
    return absl::OkStatus();
  }

  void StepAPart() {
    engine::Core& core = *store_.core;
    const uint64_t part = random_() % 10;
    if (part < 3) core.sequencer().Step();
    if (part >= 3 && part < 6) core.queues().Step();
    if (part == 6 || part == 7) core.syncer().Step();
    if (part == 8) core.archive().Step();
    if (part == 9) core.checkpointer().Step();
  }

  void Tick() {
    store_.now += static_cast<int64_t>(random_() % 800'000);
    StepAPart();
    workers_.Act(*store_.engine, store_.now);
  }

  std::mt19937_64 random_;
  SimulatedWorkers::Counts& counts_;
  SimulatedWorkers workers_;
  uint64_t fuse_ = 0;  // Operations until the crash; 0 for never.
  LooseStore store_;
};

class QueuePowerLossTest : public testing::TestWithParam<size_t> {};

TEST_P(QueuePowerLossTest, EveryRecordEndsOnceAndInOrder) {
  const uint64_t wanted = FromEnvironment("FIRMLOG_POWER_LOSSES", 10'000) / 10;
  const std::vector<std::string> events = {"first deliveries",
                                           "redeliveries",
                                           "dead letters",
                                           "redriven records",
                                           "lost connections",
                                           "lost leases",
                                           "settlements that were sent again",
                                           "stalls",
                                           "trims that a queue stopped",
                                           "workers killed by a record"};
  SimulatedWorkers::Counts counts;
  const auto is_rare = [&](const std::string& event) {
    return counts[event] <= wanted / 10;
  };
  // Not every seed has every event, so a short run may need a few more.
  for (uint64_t seed = FromEnvironment("FIRMLOG_SEED", 1);
       counts["power losses"] < wanted ||
       (counts["power losses"] < kPowerLossesForEveryEvent &&
        std::ranges::any_of(events, is_rare));
       ++seed) {
    ASSERT_OK(QueueSimulation(GetParam(), seed, false, counts).Run())
        << "FIRMLOG_SEED=" << seed;
  }
  for (const auto& [event, count] : counts)
    std::cout << event << ": " << count << "\n";
  for (const std::string& event : events) EXPECT_FALSE(is_rare(event)) << event;
}

TEST_P(QueuePowerLossTest, ItsChecksFailWithoutTheBarrier) {
  SimulatedWorkers::Counts counts;
  for (uint64_t seed = 1; seed <= 50; ++seed) {
    const absl::Status status =
        QueueSimulation(GetParam(), seed, true, counts).Run();
    if (absl::IsInternal(status) && absl::StartsWith(status.message(), "LSN"))
      return;
  }
  FAIL() << "nothing went wrong";
}

FIRMLOG_ON_BOTH_MEDIA(QueuePowerLossTest);

}  // namespace

}  // namespace firmlog::test
