// Backing up a group, and founding another on the backup.

#include <gmock/gmock.h>

#include "tests/cluster/group_fixture.h"

namespace firmlog::test {
namespace {

using GroupBackupTest = GroupTest;

TEST_F(GroupBackupTest, FollowsTheLeaderAndOutlivesTheGroup) {
  FormGroup();
  const TempDir dir;
  const std::string saved = dir / "saved";
  const auto back_up_through_follower = [&] {
    ProcessResult result;
    // An election in the midst of a run ends it.
    Eventually([&] {
      result = AllBut(Leader()).front()->Cli({"backup", saved});
      return result.exit_code == 0;
    });
    EXPECT_EQ(result.exit_code, 0) << result.err;
  };
  Append("1");
  back_up_through_follower();

  TestMember& first = Leader();
  first.Kill();
  Append("2");
  back_up_through_follower();
  EXPECT_EQ(first.Cli({"dump", "log", "--data", saved}).out, "1\n2\n");

  const std::string data = first.daemon().data_dir();
  EXPECT_EQ(first.Cli({"verify", "--data", data}).exit_code, 0);
  EXPECT_THAT(first.Cli({"repair", "--data", data}).err,
              testing::HasSubstr("member of a group"));

  Append("lost");
  const std::vector<TestMember*> others = AllBut(first);
  for (TestMember* const member : others) {
    member->Kill();
    member->Wipe();
  }
  first.Wipe();
  const ProcessResult restored = first.Cli({"restore", saved, "--data", data});
  ASSERT_EQ(restored.exit_code, 0) << restored.err;
  Start(first, {"--group=anew", "--bootstrap"});
  for (TestMember* const member : others) Start(*member, {"--group=anew"});
  AwaitInSync("a b c");
  const auto appended = Call(&Stub::Append,
                             "log: 'log' records { body: '3' } "
                             "producer: 'test' sequence: 3");
  ASSERT_TRUE(appended.ok()) << appended.status();
  for (TestMember* const member : others) AwaitCopy(*member, {"1", "2", "3"});
}

}  // namespace
}  // namespace firmlog::test
