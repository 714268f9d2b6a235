#include <optional>

#include "server/replication/driver.h"
#include "tests/engine/simulated_store.h"
#include "tests/replication/cut_off_environment.h"

namespace firmlog::test {
namespace {

class FollowerTest : public StoreTest {
 protected:
  ~FollowerTest() override { Stop(); }

  std::optional<replication::Restart> RestartAfter(replication::Append append) {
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
    driver_.Deliver({core_->store().id, "leader", 200, std::move(append)});
    core_->Pump();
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
  EXPECT_TRUE(absl::IsDataLoss(core_->signals().failure()));
}

FIRMLOG_ON_BOTH_MEDIA(FollowerTest);

}  // namespace
}  // namespace firmlog::test
