// When a leader that is short of room gives up the lead.

#include "server/replication/leader.h"

#include <string>

#include "tests/replication/role_test.h"

namespace firmlog::test {
namespace {

using engine::Shortage;
using replication::Ack;

class LeaderTest : public RoleTest {
 protected:
  void JoinShortOfRoomForState() {
    medium_.SetFreeBytes(1 << 20);
    Join().etcd_reachable = true;
    ASSERT_EQ(context_->log.shortage(), Shortage::kOfState);
  }
  // Whom a new leader hands over to after these acknowledgements, or nobody.
  std::string Heir(Ack second, Ack third) {
    replication::Leader leader(*context_, "");
    const auto hear = [&](const std::string& name, uint64_t id, Ack& ack) {
      ack.member_id = ack.boot = id;
      ack.aligned = true;
      ack.received = ack.durable = context_->log.end();
      ack.level = engine::kLatestLevel;
      leader.OnAck(name, ack);
    };
    hear("b", kSecondId, second);
    hear("c", kThirdId, third);
    leader.Step();
    return leader.Propose().value_or(context_->record()).leader;
  }
};

TEST_P(LeaderTest, KeepsTheLeadIfAGrowingStateWouldStallANeededMember) {
  JoinShortOfRoomForState();
  EXPECT_EQ(Heir({}, {.shortage = Shortage::kOfState}), "");
  EXPECT_EQ(Heir({}, {}), "b");
}

TEST_P(LeaderTest, PassesOverAnHeirThatWouldNeverLearnOfIt) {
  JoinShortOfRoomForState();
  EXPECT_EQ(Heir({.lacks_etcd = true}, {.lacks_etcd = true}), "");
  EXPECT_EQ(Heir({.lacks_etcd = true}, {}), "c");
}

TEST_P(LeaderTest, DoesNotTryAgainAtOnceOrWhileSwapsFail) {
  JoinShortOfRoomForState();
  EXPECT_EQ(Heir({}, {}), "b");
  EXPECT_EQ(Heir({}, {}), "");
  context_->now += context_->settings.remedy_interval();
  context_->swaps_fail_until = context_->now + context_->settings.timeout;
  EXPECT_EQ(Heir({}, {}), "");
  context_->now = context_->swaps_fail_until;
  EXPECT_EQ(Heir({}, {}), "b");
}

FIRMLOG_ON_BOTH_MEDIA(LeaderTest);

}  // namespace
}  // namespace firmlog::test
