#include <chrono>
#include <optional>
#include <string>

#include "firmlog/records.h"
#include "server/replication/driver.h"
#include "tests/engine/simulated_store.h"
#include "tests/replication/cut_off_environment.h"

namespace firmlog::test {
namespace {

class FollowerTest : public StoreTest {
 protected:
  ~FollowerTest() override { Stop(); }

  void Join() {
    Stop();
    options_.replication = &driver_;
    EXPECT_OK(Open());
    const replication::GroupRecord record{
        .store_id = core_->store().id,
        .epoch = 200,
        .leader = "leader",
        .members = {{"leader"}, {""}},
        .in_sync = {{"", tuning_.seed.value_or(0)}}};
    driver_.Post([record](replication::Protocol& protocol) {
      protocol.OnEtcdReply({{1, record}});
    });
  }
  void Hear(replication::Append append) {
    driver_.Deliver({core_->store().id, "leader", 200, std::move(append)});
    core_->Pump();
  }
  std::optional<replication::Restart> RestartAfter(replication::Append append) {
    Join();
    Hear(std::move(append));
    return environment_.restart();
  }

  static constexpr uint64_t kBoot = 7;

 private:
  CutOffEnvironment environment_;
  replication::Driver driver_{{}, environment_, kBoot};
};

TEST_P(FollowerTest, KeepsItsArchiveIfItIsOnlyFarBehind) {
  EXPECT_EQ(RestartAfter({.history = {{1, 1}, {200, 900}},
                          .previous = 1,
                          .boot = kBoot,
                          .reseed = true}),
            replication::Restart::kReseed);
}

TEST_P(FollowerTest, KeepsNothingOfAHistoryThatItCannotCompare) {
  EXPECT_EQ(RestartAfter({.history = {{199, 800}, {200, 900}}}),
            replication::Restart::kReplace);
}

TEST_P(FollowerTest, KeepsCommittedEntriesThatItsLeaderDisowns) {
  EXPECT_EQ(RestartAfter({.history = {{199, 1}, {200, 900}}}), std::nullopt);
  EXPECT_TRUE(absl::IsDataLoss(core_->signals().health.failure()));
}

TEST_P(FollowerTest, AWrongClockAgesNoRecordOfALeaderThatTellsNoTime) {
  constexpr int64_t kTrueStart = 1'800'000'000 * kNanosInSecond;
  constexpr int64_t kError = 30'000'000 * kNanosInSecond;
  const uint64_t log_id = Describe().id;
  Stop();
  now_ = 0;
  options_.clock = [this] { return kTrueStart + now_ + kError; };
  options_.steady_clock = [this] { return now_; };
  Join();
  engine::Clock& clock = core_->signals().clock;
  const auto wait = [&](int64_t minutes) {
    for (int64_t step = 0; step < 6 * minutes; ++step) {
      now_ += 10 * kNanosInSecond;
      clock.Check();
    }
  };
  wait(120);

  std::string records;
  ASSERT_OK(PackRecord("new", "", {}, records));
  const engine::AppendEntry entry{.fields = {.record_count = 1,
                                             .log_id = log_id,
                                             .first_lsn = 1,
                                             .time = kTrueStart + now_},
                                  .records = records};
  std::string payload(entry.size(), '\0');
  entry.Encode(payload.data());
  replication::Backlog backlog(1 << 20);
  backlog.Add(2, 200, payload);
  Hear({.history = {{1, 1}, {200, 2}},
        .previous = 1,
        .entries = backlog.After(1, 1 << 20).entries,
        .boot = kBoot});
  ASSERT_EQ(core_->journal().last_sequence(), 2);

  wait(59);
  EXPECT_LE(clock.Ago(std::chrono::hours(1)), entry.fields.time);
  wait(2);
  EXPECT_GT(clock.Ago(std::chrono::hours(1)), entry.fields.time);
}

FIRMLOG_ON_BOTH_MEDIA(FollowerTest);

}  // namespace
}  // namespace firmlog::test
