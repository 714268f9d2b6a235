// Cases of two faults together, which the model leaves out.

#include "server/replication/election.h"

#include <optional>

#include "tests/engine/simulated_store.h"
#include "tests/replication/cut_off_environment.h"

namespace firmlog::test {
namespace {

using replication::Report;

// The member "a" stands, in a group of three that are all in sync.
class ElectionTest : public StoreTest, private engine::Replication {
 protected:
  ~ElectionTest() override { Stop(); }

  replication::Election Stand() {
    Stop();
    options_.replication = this;
    EXPECT_OK(Open());
    core_->Pump();
    context_->known.record = {
        .members = {{"a"}, {"b"}, {"c"}},
        .in_sync = {context_->self(), {"b", kSecondId}, {"c", kThirdId}},
        .min_in_sync = 2};
    context_->vouched = true;
    return replication::Election(*context_);
  }
  // Whether a step, one heartbeat later, sends anything.
  bool Canvasses(replication::Election& election, const Report& own) {
    const int before = environment_.sent();
    context_->now += context_->settings.heartbeat();
    EXPECT_FALSE(election.Step(own));
    return environment_.sent() > before;
  }
  Report Own() const { return replication::ReportOn(*context_); }

  static constexpr uint64_t kSecondId = 2;
  static constexpr uint64_t kThirdId = 3;

 private:
  void OnEntry(uint64_t /*sequence*/, uint64_t /*epoch*/,
               std::string_view /*payload*/) override {}
  void Flush(engine::ReplicaLog& /*log*/) override {}
  bool Step(engine::ReplicaLog& log) override {
    context_.emplace(
        replication::Context{{.self = {"a"}}, 1, environment_, log, backlog_});
    return false;
  }
  std::chrono::milliseconds patience() const override { return {}; }

  CutOffEnvironment environment_;
  replication::Backlog backlog_{0};
  std::optional<replication::Context> context_;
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
