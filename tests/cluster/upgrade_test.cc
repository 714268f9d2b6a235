// This build beside the last release, whose programs are in $FIRMLOG_RELEASE.

#include <gmock/gmock.h>

#include <cstdlib>
#include <fstream>

#include "tests/cluster/group_fixture.h"

namespace firmlog::test {
namespace {

using testing::HasSubstr;

class UpgradeTest : public GroupTest {
 protected:
  void SetUp() override {
    // NOLINTNEXTLINE(concurrency-mt-unsafe)
    const char* const directory = std::getenv("FIRMLOG_RELEASE");
    if (directory == nullptr) GTEST_SKIP() << "scripts/test upgrade runs it";
    release_ = directory;
    program_ = release_ + "/firmlogd";
  }

  void RestartWith(TestMember& member, const std::string& program, bool kill) {
    if (kill) {
      member.Kill();
    } else {
      EXPECT_EQ(member.Stop(), 0);
    }
    member.UseProgram(program);
    Start(member);
    AwaitInSync("a b c");
  }
  std::vector<TestMember*> LeaderFirst() {
    TestMember& leader = Leader();
    std::vector<TestMember*> members = AllBut(leader);
    members.insert(members.begin(), &leader);
    return members;
  }
  void HandOverTo(TestMember& member) {
    EXPECT_TRUE(Eventually([&] {
      Leader().Cli({"cluster", "handover", member.name()});
      return &Leader() == &member;
    }));
  }

  std::string release_;
};

TEST_F(UpgradeTest, MembersAreUpgradedAndDowngradedUnderLoad) {
  FormGroup();
  StartLoad();
  for (const std::string& program : {std::string(), program_, std::string()}) {
    for (TestMember* member : LeaderFirst()) {
      RestartWith(*member, program, /*kill=*/program == program_);
      AwaitProgress();
      // Each version leads the other, and takes over from it.
      HandOverTo(*member);
      AwaitProgress();
      RestartWith(*member, program, /*kill=*/true);
    }
  }
  FinishLoad();
}

TEST_F(UpgradeTest, EachVersionSeedsTheOther) {
  FormGroup();
  StartLoad();
  const std::vector<TestMember*> members = LeaderFirst();
  // After a clean stop, a leader has no backlog, and must send a snapshot.
  RestartWith(*members[0], program_, /*kill=*/false);
  RestartWith(*members[1], "", /*kill=*/false);
  for (const bool new_leads : {false, true}) {
    HandOverTo(*members[new_leads ? 1 : 0]);
    members[2]->Kill();
    members[2]->Wipe();
    members[2]->UseProgram(new_leads ? program_ : "");
    Start(*members[2]);
    EXPECT_TRUE(members[2]->process().WaitForErr("copied the store"));
    AwaitInSync("a b c");
  }
  FinishLoad();
}

TEST_F(UpgradeTest, ANewFeatureWaitsForEveryMemberAndThenShutsOldOnesOut) {
  const TempDir dir;
  std::ofstream(dir / "access") << "user:" << geteuid() << " read,append log\n";
  FormGroup();
  Append("one");
  const auto refuses = [](const std::string& server, const char* words) {
    const std::string err =
        RunProcess(Firmlog(server, {"append", "log", "no"})).err;
    return err.find(words) != std::string::npos;
  };
  EXPECT_TRUE(refuses(Leader().address(), "the daemon is too old"));
  EXPECT_TRUE(refuses("ring:" + Leader().daemon().socket_path(),
                      "the daemon is too old"));
  const std::vector<TestMember*> members = LeaderFirst();
  TestMember& old = *members[0];
  TestMember& guarded = *members[1];
  RestartWith(*members[2], "", /*kill=*/false);
  guarded.Stop();
  guarded.UseProgram("");
  Start(guarded, {"--access=" + dir / "access"});
  // Any other leader would make the cursor without an owner.
  ASSERT_TRUE(Eventually([&] {
    old.Cli({"cluster", "handover", guarded.name()});
    const auto view = old.View();
    return view.ok() && view->leader() == guarded.name();
  }));
  // A cursor with an owner needs the second level.
  const auto hold = [&] {
    return RunProcess({BinaryPath("firmlog"), "--server",
                       guarded.daemon().unix_address(), "--timeout=1s",
                       "cursor", "set", "log", "mine", "--hold"});
  };
  EXPECT_TRUE(Eventually([&] {
    return hold().err.find("the member " + old.name()) != std::string::npos;
  }));
  EXPECT_TRUE(refuses(guarded.daemon().unix_address(), "the group is too old"));
  old.Stop();
  old.UseProgram("");
  Start(old);
  EXPECT_TRUE(Eventually([&] { return hold().exit_code == 0; }));

  RestartWith(guarded, "", /*kill=*/false);
  EXPECT_EQ(Append("two"), 2);
  AwaitCopy(old, {"one", "two"});
  const std::string backup = dir / "backup";
  ASSERT_EQ(Leader().Cli({"backup", backup}).exit_code, 0);
  old.Kill();
  old.UseProgram(program_);
  const std::string cli = release_ + "/firmlog";
  for (const Flags& command : std::vector<Flags>{
           old.Command(GroupFlags(old)),
           {cli, "verify", "--data", old.daemon().data_dir()},
           {cli, "restore", backup, "--data", dir / "restored"}}) {
    const ProcessResult result = RunProcess(command);
    EXPECT_NE(result.exit_code, 0);
    EXPECT_THAT(result.err, HasSubstr("upgrade firmlog"));
    EXPECT_THAT(result.err, testing::Not(HasSubstr("corrupt")));
  }
  old.UseProgram("");
  Start(old);
  AwaitCopy(old, {"one", "two"});
}

}  // namespace
}  // namespace firmlog::test
