// Cases of two faults together, which the model leaves out.

#include "server/replication/election.h"

#include "tests/replication/role_test.h"

namespace firmlog::test {
namespace {

using replication::Report;

class ElectionTest : public RoleTest {
 protected:
  replication::Election Stand() { return replication::Election(Join()); }
  // Whether a step, one heartbeat later, sends anything.
  bool Canvasses(replication::Election& election, const Report& own) {
    const int before = environment_.sent();
    context_->now += context_->settings.heartbeat();
    EXPECT_FALSE(election.Step(own));
    return environment_.sent() > before;
  }
  Report Own() const { return replication::ReportOn(*context_); }
};

// etcd may have been restored to before "b" and "c" went on without "a".
TEST_P(ElectionTest, AnEmptiedMemberMakesNoQuorum) {
  replication::Election election = Stand();
  election.OnReport("c", {.member_id = kThirdId + 1, .suspect = true});
  EXPECT_FALSE(election.Step(Own()));
  election.OnReport("b", {.member_id = kSecondId});
  EXPECT_TRUE(election.Step(Own()));
}

TEST_P(ElectionTest, OneThatCannotYieldLetsTheOthersStand) {
  replication::Election election = Stand();
  Report own = Own();
  election.OnReport("b", {.member_id = kSecondId,
                          .synced_epoch = own.synced_epoch,
                          .end = own.end + 1});
  EXPECT_TRUE(Canvasses(election, own));
  EXPECT_TRUE(Canvasses(election, own));
  own.lacks_etcd = true;
  EXPECT_FALSE(Canvasses(election, own));
}

FIRMLOG_ON_BOTH_MEDIA(ElectionTest);

}  // namespace
}  // namespace firmlog::test
