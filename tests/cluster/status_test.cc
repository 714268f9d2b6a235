// What a member tells its clients once it cannot serve them, with no traffic.

#include <gmock/gmock.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include <filesystem>
#include <fstream>
#include <string>

#include "tests/cluster/group_fixture.h"

namespace firmlog::test {
namespace {

using testing::HasSubstr;

// Holds one thread of a daemon still, as a write that hangs would.
class HeldThread {
 public:
  HeldThread(pid_t process, const std::string& name) {
    for (const auto& task : std::filesystem::directory_iterator(
             "/proc/" + std::to_string(process) + "/task")) {
      std::string found;
      std::ifstream(task.path() / "comm") >> found;
      if (found == name) thread_ = std::stoi(task.path().filename());
    }
    held_ = ptrace(PTRACE_SEIZE, thread_, nullptr, nullptr) == 0 &&
            ptrace(PTRACE_INTERRUPT, thread_, nullptr, nullptr) == 0 &&
            waitpid(thread_, nullptr, __WALL) == thread_;
  }
  HeldThread(const HeldThread&) = delete;
  HeldThread& operator=(const HeldThread&) = delete;
  ~HeldThread() { ptrace(PTRACE_DETACH, thread_, nullptr, nullptr); }

  bool held() const { return held_; }

 private:
  pid_t thread_ = 0;
  bool held_ = false;
};

class StatusTest : public GroupTest {
 protected:
  static constexpr char kFollow[] = "log: 'log' follow: true";
  static constexpr char kFollowStale[] =
      "log: 'log' follow: true allow_stale: true";

  // These tests depend on who leads, which a busy machine should not change.
  StatusTest() { common_flags_ = {"--failover-timeout=800ms"}; }

  static bool ComesToRefuse(const TestMember& member, Reason reason,
                            const std::string& leader,
                            const std::string& text) {
    return Eventually([&] {
      const absl::Status refusal = member.RefusalInInfo();
      return HasReason(refusal, reason) && LeaderOf(refusal) == leader &&
             refusal.message().find(text) != absl::string_view::npos;
    });
  }
};

TEST_F(StatusTest, ALeaderWithoutFollowersSaysSoAndEndsItsReads) {
  FormGroup();
  Append("one");
  TestMember& leader = Leader();
  EXPECT_OK(leader.RefusalInInfo());
  Rpc rpc(leader.address());
  ReadStream read(rpc, kFollow);
  ReadStream stale(rpc, kFollowStale);
  ASSERT_OK(read.CatchUpTo(2));
  ASSERT_OK(stale.CatchUpTo(2));

  const std::vector<TestMember*> others = AllBut(leader);
  for (TestMember* member : others) member->Kill();
  EXPECT_TRUE(ComesToRefuse(leader, Reason::kTooFewReplicas, "",
                            others[1]->name() + " does not answer"));
  EXPECT_TRUE(Complains(leader, "too few replicas"));
  EXPECT_TRUE(FailsWith(read.ReadToEnd(), Reason::kNotLeader));

  for (TestMember* member : others) Start(*member);
  AwaitInSync("a b c");
  Append("two");
  EXPECT_EQ(Must(stale.CatchUpTo(3)), Bodies{"two"});
}

TEST_F(StatusTest, AFollowerNamesOnlyALeaderThatItHears) {
  FormGroup();
  Append("one");
  TestMember& old = Leader();
  Rpc rpc(old.address());
  ReadStream read(rpc, kFollow);
  ASSERT_OK(read.CatchUpTo(2));
  ASSERT_EQ(old.Cli({"cluster", "handover"}).exit_code, 0);
  TestMember& leader = Leader();
  EXPECT_TRUE(ComesToRefuse(old, Reason::kNotLeader, leader.address(), ""));
  Append("two");
  EXPECT_EQ(Must(read.CatchUpTo(3)), Bodies{"two"});

  etcd_.Kill();
  leader.Pause();
  EXPECT_TRUE(ComesToRefuse(old, Reason::kNotLeader, "", "etcd"));
  EXPECT_EQ(Must(old.View()).role(), "unled");
  EXPECT_EQ(LeaderOf(rpc.Append("log", {"x"}).status()), "");
  EXPECT_TRUE(FailsWith(read.ReadToEnd(), Reason::kNotLeader));

  leader.Resume();
  EXPECT_TRUE(ComesToRefuse(old, Reason::kNotLeader, leader.address(), ""));
}

TEST_F(StatusTest, ALeaderThatHangsLetsGoOfItsClients) {
  FormGroup();
  Append("one");
  TestMember& stuck = Leader();
  Rpc rpc(stuck.address());
  ReadStream read(rpc, kFollow);
  ASSERT_OK(read.CatchUpTo(2));
  {
    const HeldThread sequencer(stuck.process().pid(), "sequencer");
    if (!sequencer.held()) GTEST_SKIP() << "ptrace is not allowed";
    const std::string servers =
        stuck.address() + "," + AllBut(stuck).front()->address();
    const ProcessResult appended = RunProcess(
        {BinaryPath("firmlog"), "--server", servers, "append", "log", "two"});
    EXPECT_EQ(appended.out, "2\n") << appended.err;
    EXPECT_TRUE(absl::IsUnavailable(read.ReadToEnd().status()));
    EXPECT_TRUE(stuck.process().WaitForErr("the disk has stalled"));
  }
  AwaitInSync("a b c");
  AwaitCopy(stuck, {"one", "two"});
}

TEST_F(StatusTest, ARemovedMemberEndsEveryReadAndTakesNoMore) {
  FormGroup();
  Append("one");
  TestMember& removed = *AllBut(Leader()).front();
  AwaitCopy(removed, {"one"});
  Rpc rpc(removed.address());
  ReadStream stale(rpc, kFollowStale);
  ASSERT_OK(stale.CatchUpTo(2));

  ASSERT_OK(Call(&Stub::RemoveMember, "member: '" + removed.name() + "'"));
  EXPECT_TRUE(ComesToRefuse(removed, Reason::kNotLeader, "", "was removed"));
  for (const absl::Status& status :
       {stale.ReadToEnd().status(),
        rpc.Read("log: 'log' allow_stale: true").status(),
        rpc.Append("log", {"x"}).status()}) {
    EXPECT_TRUE(HasReason(status, Reason::kNotLeader)) << status;
    EXPECT_THAT(std::string(status.message()), HasSubstr("was removed"));
    // A client that has only this address can go on.
    EXPECT_NE(LeaderOf(status), "");
  }
}

}  // namespace
}  // namespace firmlog::test
