// What an operator does to a group.

#include <gmock/gmock.h>

#include <filesystem>

#include "tests/cluster/group_fixture.h"

namespace firmlog::test {
namespace {

using MembershipTest = GroupTest;
using testing::ContainsRegex;
using testing::HasSubstr;

TEST_F(MembershipTest, SeedsAWipedMemberUnderLoad) {
  FormGroup();
  StartLoad();
  TestMember& wiped = Leader();
  wiped.Kill();
  wiped.Wipe();
  // Founding is only for a group that does not exist.
  Start(wiped, {"--bootstrap"});
  EXPECT_TRUE(wiped.process().WaitForErr("copied the store"));
  AwaitInSync("a b c");
  FinishLoad();
}

TEST_F(MembershipTest, SendsAMemberThatIsFarBehindOnlyWhatItLacks) {
  FormGroup();
  Bodies bodies(8, std::string(kMiB, 'x'));
  for (const std::string& body : bodies) Append(body);
  TestMember& behind = *AllBut(Leader()).front();
  AwaitCopy(behind, bodies);
  ASSERT_EQ(behind.Stop(), 0);
  Append(bodies.emplace_back(kMiB, 'y'));

  // So that they no longer have in memory what it missed.
  const std::vector<TestMember*> others = AllBut(behind);
  for (TestMember* const other : others) AwaitCopy(*other, bodies);
  for (TestMember* const other : others) ASSERT_EQ(other->Stop(), 0);
  for (TestMember* const other : others) Start(*other);
  AwaitInSync(NamesBut(behind));

  Start(behind);
  AwaitInSync("a b c");
  AwaitCopy(behind, bodies);
  ASSERT_TRUE(behind.process().WaitForErr(", which sent "));
  const std::string said = behind.process().err();
  const uint64_t sent = std::stoull(said.substr(said.find("which sent") + 10));
  EXPECT_GT(sent, kMiB);
  EXPECT_LT(sent, 4 * kMiB);
}

TEST_F(MembershipTest, ReplacesAMemberUnderLoad) {
  FormGroup();
  StartLoad();
  TestMember& old = *AllBut(Leader()).front();
  TestMember& fresh = NewMember("d");
  Start(fresh);
  AwaitInSync("a b c d");
  EXPECT_THAT(fresh.process().err(), HasSubstr("copied the store"));
  AwaitProgress();

  // It is removed while it runs, and must not put itself back.
  const ProcessResult removed = Leader().Cli({"cluster", "remove", old.name()});
  EXPECT_EQ(removed.exit_code, 0) << removed.err;
  EXPECT_EQ(old.Stop(), 0);
  const ProcessResult restarted = RunProcess(old.Command(GroupFlags(old)));
  EXPECT_EQ(restarted.exit_code, 1);
  EXPECT_THAT(restarted.err, HasSubstr("error " + old.name() + " was removed"));
  EXPECT_THAT(restarted.err, testing::Not(HasSubstr(" ready")));
  AwaitProgress();
  EXPECT_EQ(Call(&Stub::GetGroup, "").value().members_size(), 3);
  AwaitInSync(NamesBut(old));
  FinishLoad();
}

TEST_F(MembershipTest, TurnsASingleNodeIntoAGroupAndBack) {
  etcd_.Start();
  TestMember& founder = NewMember("a");
  founder.Start({});
  Rpc single(founder.address());
  single.Create("log");
  // More than its journal holds, and than one chunk of a snapshot.
  Bodies bodies(20, std::string(kMiB, 'x'));
  for (const std::string& body : bodies)
    ASSERT_OK(single.Append("log", {body}));
  EXPECT_THAT(founder.Cli({"info"}).out, ContainsRegex("role:? +single"));
  EXPECT_THAT(founder.Cli({"cluster", "status"}).err, HasSubstr("single node"));
  ASSERT_EQ(founder.Stop(), 0);

  EXPECT_THAT(RunProcess(founder.Command(GroupFlags(founder))).err,
              HasSubstr("found one on it with --bootstrap"));
  Start(founder, {"--bootstrap"});
  TestMember& second = NewMember("b");
  Start(second);
  AwaitInSync("a b");
  EXPECT_EQ(Append("after"), 21);
  bodies.emplace_back("after");
  AwaitCopy(second, bodies);

  // The way out when every other member is lost for good.
  founder.Kill();
  second.Kill();
  EXPECT_THAT(RunProcess(second.Command({})).err,
              HasSubstr("is a member of a group"));
  ASSERT_TRUE(
      std::filesystem::remove(second.daemon().data_dir() + "/journal/replica"));
  Process refused(second.Command(GroupFlags(second, {"--bootstrap"})));
  EXPECT_THAT(refused.Wait().err, HasSubstr("the group test exists already"));
  Start(second, {"--bootstrap", "--group=other"});
  founder.Wipe();
  Start(founder, {"--group=other"});
  AwaitInSync("a b");
  AwaitCopy(founder, bodies);
}

// With a timeout this long, only a hand-over can change the leader in time.
TEST_F(MembershipTest, KeepsAMajorityInSyncUntilAMinimumIsChosen) {
  const auto minimum_becomes = [this](uint32_t count) {
    return Eventually([&] {
      const auto view = Leader().View();
      return view.ok() && view->min_in_sync() == count;
    });
  };
  FormGroup();
  EXPECT_TRUE(minimum_becomes(2));
  TestMember& fourth = NewMember("d");
  Start(fourth);
  EXPECT_TRUE(minimum_becomes(3));
  AwaitInSync("a b c d");
  fourth.Kill();
  AwaitInSync("a b c");
  ASSERT_OK(Call(&Stub::RemoveMember, "member: 'd'"));
  EXPECT_TRUE(minimum_becomes(2));

  EXPECT_EQ(Leader().Cli({"cluster", "min-in-sync", "2"}).exit_code, 0);
  Start(NewMember("e"));
  AwaitInSync("a b c e");
  EXPECT_TRUE(minimum_becomes(2));
}

TEST_F(MembershipTest, HandsOverOnRequestAndOnSigterm) {
  common_flags_ = {"--failover-timeout=5s"};
  FormGroup();
  StartLoad();
  TestMember& first = Leader();
  TestMember& second = *AllBut(first).back();
  // The command finds the leader from any member.
  const ProcessResult handed =
      second.Cli({"cluster", "handover", second.name()});
  EXPECT_EQ(handed.out, second.name() + "\n") << handed.err;
  EXPECT_EQ(&Leader(), &second);
  AwaitProgress();

  EXPECT_EQ(second.Stop(), 0);
  EXPECT_THAT(second.process().err(),
              ContainsRegex("stopping on SIGTERM.*following . in epoch"));
  AwaitInSync(NamesBut(second));
  FinishLoad();
}

TEST_F(MembershipTest, SaysWhereThingsStandAndWhyItRefuses) {
  common_flags_ = {"--failover-timeout=5s"};
  FormGroup();
  TestMember& leader = Leader();
  TestMember& follower = *AllBut(leader).front();
  const auto refusal = [&](const std::string& command, const std::string& of) {
    const ProcessResult result = leader.Cli({"cluster", command, of});
    return std::to_string(result.exit_code) + " " + result.err;
  };
  EXPECT_THAT(refusal("handover", "z"), ContainsRegex("^2 .*no member \"z\""));
  EXPECT_THAT(refusal("remove", "z"), ContainsRegex("^2 .*no member \"z\""));
  EXPECT_THAT(refusal("remove", "a"), ContainsRegex("^5 .*hand over first"));
  EXPECT_THAT(refusal("min-in-sync", "0"), ContainsRegex("^2 .*from 1 to 7"));
  EXPECT_THAT(refusal("min-in-sync", "4"), ContainsRegex("^5 .*the 3 in sync"));
  EXPECT_EQ(refusal("min-in-sync", "3"), "0 ");
  EXPECT_THAT(refusal("remove", "b"), ContainsRegex("^5 .*3 are needed"));

  EXPECT_THAT(leader.Cli({"info"}).out, HasSubstr("leader in the group test"));
  const std::string info = follower.Cli({"info", "--json"}).out;
  EXPECT_THAT(info, HasSubstr(R"("role":"follower")"));
  EXPECT_THAT(info, HasSubstr(R"("group":"test")"));
  const std::string status = follower.Cli({"cluster", "status", "--json"}).out;
  EXPECT_THAT(status, HasSubstr(R"("state":"serving","leader":"a")"));
  EXPECT_THAT(status,
              HasSubstr(R"("name":"c","role":"follower","in_sync":true)"));
  EXPECT_THAT(status, HasSubstr("lag_entries"));
  EXPECT_THAT(status, ContainsRegex(R"("lag_nanos":[0-9]+)"));
  EXPECT_THAT(status, HasSubstr(R"("client_address":")" + follower.address()));

  leader.Kill();
  EXPECT_THAT(follower.Cli({"cluster", "status"}).out,
              HasSubstr("no answer from the leader"));
}

TEST_F(MembershipTest, AnUnconfirmedChangeIsUnavailableAndMayHaveBeenMade) {
  FormGroup();
  TestMember& leader = Leader();
  etcd_.Kill();
  const ProcessResult result = leader.Cli({"cluster", "min-in-sync", "3"});
  EXPECT_EQ(result.exit_code, 3);
  // A client that sent it again would go on until its own deadline.
  EXPECT_THAT(result.err, HasSubstr("the change was not confirmed"));
  EXPECT_THAT(result.err, HasSubstr("may or may not have been made"));
}

}  // namespace
}  // namespace firmlog::test
