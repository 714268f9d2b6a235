// What info, top and a following read show of a group.

#include <gmock/gmock.h>

#include "absl/strings/match.h"
#include "tests/cluster/group_fixture.h"

namespace firmlog::test {
namespace {

class GroupCommandsTest : public GroupTest {
 protected:
  // The followers first.
  std::string AllAddresses() {
    TestMember& leader = Leader();
    std::string list;
    for (const TestMember* member : AllBut(leader)) {
      list += member->address() + ",";
    }
    return list + leader.address();
  }

  static std::string Standing(const TestMember& member, const char* role,
                              const TestMember& leader) {
    return R"("member":")" + member.name() + R"(","role":")" + role +
           R"(","leader":")" + leader.name() + R"(","leader_address":")" +
           leader.address() + '"';
  }
};

TEST_F(GroupCommandsTest, InfoAndTopFindTheLeaderOrNameIt) {
  FormGroup();
  EXPECT_TRUE(Eventually([&] {
    return absl::StrContains(
        RunProcess(Firmlog(AllAddresses(), {"info", "--json"})).out,
        Standing(Leader(), "leader", Leader()));
  }));
  EXPECT_TRUE(Eventually([&] {
    const TestMember& follower = *AllBut(Leader()).front();
    const std::string out = follower.Cli({"info", "--json"}).out;
    return absl::StrContains(out, Standing(follower, "follower", Leader())) &&
           absl::StrContains(out, R"("refusal":"not_leader")");
  }));
  EXPECT_TRUE(Eventually([&] {
    const ProcessResult top =
        AllBut(Leader()).front()->Cli({"top", "-n1", "--interval=100ms"});
    return absl::StrContains(top.out,
                             "member   " + Leader().name() + ", leader") &&
           absl::StrContains(top.err, "does not lead") &&
           absl::StrContains(top.out, "padding 0%");
  }));
  EXPECT_THAT(
      Leader().Cli({"cluster", "status"}).out,
      testing::ContainsRegex("LAG_ENTRIES +LAG +.* yes +0 +(0|[0-9ms]+s) "));
}

TEST_F(GroupCommandsTest, TopFollowsAFailOverAndSaysWhenAppendsAreRefused) {
  FormGroup();
  const std::string all = AllAddresses();
  Process top(Firmlog(all, {"top", "--interval=100ms"}));
  Process reader(Firmlog(all, {"read", "log", "-f", "--limit=2"}));
  Append("before");
  ASSERT_TRUE(reader.WaitForOut("before\n"));
  ASSERT_TRUE(top.WaitForOut(", leader in the group"));
  Leader().Kill();
  EXPECT_TRUE(Eventually([&] {
    Append("after");
    return absl::StrContains(top.out(),
                             "member   " + Leader().name() + ", leader") &&
           absl::StrContains(top.out(), "  replicas ");
  })) << top.out();
  EXPECT_EQ(reader.Wait().out, "before\nafter\n");

  TestMember& last = Leader();
  AllBut(last).front()->Kill();
  EXPECT_TRUE(Eventually([&] {
    return absl::StrContains(
        RunProcess(Firmlog(all, {"top", "-n1", "--interval=100ms"})).out,
        "REFUSING appends: ");
  }));
  EXPECT_THAT(RunProcess(Firmlog(all, {"info"})).out,
              testing::ContainsRegex("appends: +refused: "));
  EXPECT_TRUE(top.running()) << top.err();
}

TEST_F(GroupCommandsTest, AFollowerOfARemovedMemberMovesOn) {
  FormGroup();
  Append("before");
  TestMember& removed = *AllBut(Leader()).front();
  const Flags read = {"read",    "log",       "-f",
                      "--stale", "--limit=2", "--timeout=2s"};
  Process alone(Firmlog(removed.address(), read));
  Process with_others(Firmlog(removed.address() + "," + AllAddresses(), read));
  ASSERT_TRUE(alone.WaitForOut("before\n"));
  ASSERT_TRUE(with_others.WaitForOut("before\n"));
  ASSERT_TRUE(Eventually([&] {
    return Leader().Cli({"cluster", "remove", removed.name()}).exit_code == 0;
  }));
  ASSERT_TRUE(alone.WaitForErr("lost the daemon")) << alone.err();
  Append("after");
  EXPECT_EQ(with_others.Wait().out, "before\nafter\n");
  EXPECT_EQ(alone.Wait().out, "before\nafter\n");
}

TEST_F(GroupCommandsTest, NothingHangsWhenNobodyLeads) {
  FormGroup();
  const std::string all = AllAddresses();
  etcd_.Kill();
  TestMember& leader = Leader();
  leader.Kill();
  Process reader(Firmlog(AllBut(leader).front()->address(),
                         {"read", "log", "-f", "--timeout=2s"}));
  EXPECT_TRUE(Eventually([&] {
    const std::string out = RunProcess(Firmlog(all, {"info", "--json"})).out;
    return absl::StrContains(out, R"("leader":"")") &&
           absl::StrContains(out, R"("refusal":"not_leader")");
  }));
  EXPECT_THAT(RunProcess(Firmlog(all, {"top", "-n1", "--interval=100ms"})).out,
              testing::HasSubstr("LEADER   none is known"));
  EXPECT_EQ(reader.Wait().exit_code, 3);
}

}  // namespace
}  // namespace firmlog::test
