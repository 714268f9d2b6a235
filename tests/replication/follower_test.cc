#include <optional>

#include "server/replication/driver.h"
#include "tests/engine/simulated_store.h"

namespace firmlog::test {
namespace {

class FollowerTest : public StoreTest, private replication::Environment {
 protected:
  ~FollowerTest() override { Stop(); }

  std::optional<replication::Restart> RestartAfter(replication::Append append) {
    Stop();
    options_.replication = &driver_;
    EXPECT_OK(Open());
    driver_.Deliver({core_->store().id, "leader", 200, std::move(append)});
    core_->Pump();
    return restart_;
  }

  static constexpr uint64_t kBoot = 7;

 private:
  void Send(const replication::Member& /*to*/,
            replication::Message /*message*/) override {}
  void ReadRecord() override {}
  void SwapRecord(int64_t /*expected_revision*/,
                  const replication::GroupRecord& /*record*/) override {}
  void RequestRestart(replication::Restart how) override { restart_ = how; }
  void Notice(std::string_view /*message*/) override {}

  replication::Driver driver_{{}, *this, kBoot};
  std::optional<replication::Restart> restart_;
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

FIRMLOG_ON_BOTH_MEDIA(FollowerTest);

}  // namespace
}  // namespace firmlog::test
