// What a group does when its members, or etcd, fail.

#include <gmock/gmock.h>

#include <chrono>

#include "client/ring/connection.h"
#include "firmlog/records.h"
#include "tests/cluster/group_fixture.h"

namespace firmlog::test {
namespace {

using FailoverTest = GroupTest;

TEST_F(FailoverTest, SurvivesEachLeadersDeathUnderLoad) {
  FormGroup();
  StartLoad();
  for (int round = 0; round < 3; ++round) {
    TestMember& leader = Leader();
    const auto killed_at = std::chrono::steady_clock::now();
    leader.Kill();
    AwaitProgress();
    AwaitInSync(NamesBut(leader));
    // No lag dates from before the new leader's epoch.
    const auto view = Call(&Stub::GetGroup, "");
    ASSERT_OK(view);
    for (const v1::GroupMember& member : view->members()) {
      EXPECT_LE(std::chrono::nanoseconds(member.lag_nanos()),
                std::chrono::steady_clock::now() - killed_at);
    }
    Start(leader);
    AwaitInSync("a b c");
  }
  FinishLoad();
}

TEST_F(FailoverTest, EvictsAPausedFollowerAndTakesItBack) {
  FormGroup();
  StartLoad();
  TestMember& follower = *AllBut(Leader()).front();
  follower.Pause();
  AwaitInSync(NamesBut(follower));
  AwaitProgress();
  follower.Resume();
  AwaitInSync("a b c");
  FinishLoad();
}

TEST_F(FailoverTest, CarriesOverCursorsFencesKeysAndProducers) {
  FormGroup();
  ASSERT_OK(Call(&Stub::CreateLog, "log: 'kv' settings { index_keys: true }"));
  const auto fence = Call(&Stub::Fence, "log: 'kv'");
  ASSERT_OK(fence);
  const std::string batch =
      "log: 'kv' records { key: 'k' body: 'v' } producer: 'p' sequence: 1 "
      "fence_token: " +
      std::to_string(fence->fence_token());
  ASSERT_OK(Call(&Stub::Append, batch));
  ASSERT_OK(Call(&Stub::SetCursor, "log: 'kv' cursor: 'c' next_lsn: 2"));

  Leader().Kill();
  const auto again = Call(&Stub::Append, batch);
  ASSERT_OK(again);
  EXPECT_TRUE(again->duplicate());
  EXPECT_EQ(again->first_lsn(), 1);
  EXPECT_TRUE(Refused(Call(&Stub::Append, "log: 'kv' records { body: 'x' }"),
                      Reason::kFenced, fence->fence_token()));
  const auto latest = Call(&Stub::GetLatest, "log: 'kv' key: 'k'");
  ASSERT_OK(latest);
  EXPECT_EQ(latest->record().body(), "v");
  const auto cursor = Call(&Stub::GetCursor, "log: 'kv' cursor: 'c'");
  ASSERT_OK(cursor);
  EXPECT_EQ(cursor->cursor().next_lsn(), 2);
}

TEST_F(FailoverTest, AFollowerRedirectsAllButStaleReads) {
  // No election may disturb who is who.
  common_flags_ = {"--failover-timeout=5s"};
  FormGroup();
  Append("one");
  ASSERT_OK(Call(&Stub::SetCursor, "log: 'log' cursor: 'c'"));
  TestMember& leader = Leader();
  TestMember& follower = *AllBut(leader).front();
  AwaitCopy(follower, {"one"});

  Rpc rpc(follower.address());
  for (const absl::Status& status :
       {rpc.Append("log", {"x"}).status(), rpc.Read("log: 'log'").status(),
        rpc.Read("log: 'log' cursor: 'c' allow_stale: true").status(),
        rpc.Call(&Stub::DescribeLog, "log: 'log'").status(),
        rpc.Call(&Stub::HandOver, "").status()}) {
    EXPECT_TRUE(Refused(status, Reason::kNotLeader));
    EXPECT_EQ(LeaderOf(status), leader.address());
  }

  auto ring = ring::Connection::Attach(follower.daemon().socket_path(),
                                       ring::Clock::now() + kPatience);
  ASSERT_OK(ring);
  std::string packed;
  ASSERT_OK(PackRecord("x", "", {}, packed));
  ASSERT_TRUE((*ring)->TrySubmit({.log = "log", .records = packed}));
  ASSERT_EQ((*ring)->Wait(kPatience, {}), ring::WaitResult::kReady);
  const absl::Status redirect = ring::ErrorOf(*(*ring)->Peek());
  EXPECT_TRUE(Refused(redirect, Reason::kNotLeader));
  EXPECT_EQ(LeaderOf(redirect), leader.address());
  EXPECT_THAT(std::string(redirect.message()),
              testing::EndsWith(" is, at " + leader.address()));

  ReadStream tail(rpc, "log: 'log' allow_stale: true follow: true");
  ASSERT_OK(tail.CatchUpTo(2));
  Append("two");
  EXPECT_EQ(tail.CatchUpTo(3).value_or(Bodies()), Bodies{"two"});
}

// The old leader wakes with no way to learn that it has been replaced.
TEST_F(FailoverTest, ADeposedLeaderGivesNoOutdatedAnswer) {
  FormGroup();
  Append("one");
  TestMember& old = Leader();
  AwaitCopy(old, {"one"});
  old.Pause();
  Append("two");
  etcd_.Kill();
  for (TestMember* const other : AllBut(old)) other->Kill();
  old.Resume();

  Rpc rpc(old.address());
  EXPECT_TRUE(absl::IsUnavailable(rpc.Read("log: 'log'").status()));
  EXPECT_TRUE(absl::IsUnavailable(rpc.Append("log", {"x"}).status()));
}

TEST_F(FailoverTest, ADeposedLeaderDropsWhatOnlyItHas) {
  common_flags_ = {"--failover-timeout=1s"};
  FormGroup();
  Append("one");
  TestMember& old = Leader();
  Rpc rpc(old.address());
  ReadStream reader(rpc, "log: 'log' follow: true");
  ASSERT_OK(reader.CatchUpTo(2));
  const std::vector<TestMember*> others = AllBut(old);
  // At once: if one answered a heartbeat more, the other would be evicted.
  for (TestMember* const other : others) other->process().Signal(SIGKILL);
  for (TestMember* const other : others) other->Kill();
  const absl::Status lost = rpc.Append("log", {"lost"}).status();
  EXPECT_TRUE(HasReason(lost, Reason::kTooFewReplicas)) << lost;
  ASSERT_EQ(DetailOf(lost).outcome, Outcome::kUnknown);
  EXPECT_TRUE(Refused(rpc.Append("log", {"x"}), Reason::kTooFewReplicas));

  old.Pause();
  for (TestMember* const other : others) Start(*other);
  EXPECT_EQ(Append("two"), 2);
  old.Resume();
  EXPECT_TRUE(old.process().WaitForErr("dropping 1 uncommitted entries"));
  EXPECT_FALSE(reader.Next().ok());
  AwaitInSync("a b c");
  AwaitCopy(old, {"one", "two"});
}

TEST_F(FailoverTest, RefusesAppendsBelowTheMinimumUntilItIsLowered) {
  FormGroup();
  Append("one");
  TestMember& first = *AllBut(Leader()).front();
  first.Kill();
  AwaitInSync(NamesBut(first));
  TestMember& last = Leader();
  AllBut(last).front()->Kill();
  ASSERT_TRUE(Eventually([&] {
    const auto view = last.View();
    return view.ok() && view->role() == "leader" && !view->serving();
  }));
  EXPECT_TRUE(Refused(Rpc(last.address()).Append("log", {"x"}),
                      Reason::kTooFewReplicas));
  EXPECT_THAT(last.Cli({"cluster", "status"}).out,
              testing::HasSubstr("too few replicas"));

  EXPECT_EQ(last.Cli({"cluster", "min-in-sync", "1"}).exit_code, 0);
  EXPECT_EQ(Append("two"), 2);
  AwaitInSync(last.name());
}

TEST_F(FailoverTest, CommitsWithoutEtcdButCannotEvict) {
  FormGroup();
  StartLoad();
  TestMember& leader = Leader();
  etcd_.Kill();
  EXPECT_TRUE(leader.process().WaitForErr("etcd does not answer"));
  AwaitProgress();

  TestMember& follower = *AllBut(leader).front();
  follower.Kill();
  EXPECT_TRUE(leader.process().WaitForErr("etcd has not confirmed"));
  etcd_.Start();
  AwaitInSync(NamesBut(follower));
  FinishLoad();
}

TEST_F(FailoverTest, ComesBackAfterEveryMemberIsKilled) {
  FormGroup();
  StartLoad();
  TestMember& leader = Leader();
  std::vector<TestMember*> all = AllBut(leader);
  all.push_back(&leader);
  for (TestMember* const member : all) member->Kill();
  for (TestMember* const member : all) Start(*member);
  AwaitInSync("a b c");
  FinishLoad();
}

}  // namespace
}  // namespace firmlog::test
