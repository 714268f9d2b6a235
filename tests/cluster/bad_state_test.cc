// A member's disk, or etcd, that has gone back.

#include <gmock/gmock.h>

#include <filesystem>

#include "tests/cluster/group_fixture.h"

namespace firmlog::test {
namespace {

using testing::HasSubstr;

class BadStateTest : public GroupTest {
 protected:
  // Of a directory that nobody has open.
  void Keep(const std::string& directory) {
    std::filesystem::copy(directory, copy_ / "kept",
                          std::filesystem::copy_options::recursive);
  }
  void PutBack(const std::string& directory) {
    std::filesystem::remove_all(directory);
    std::filesystem::rename(copy_ / "kept", directory);
  }
  static void LoseAFile(TestMember& member) {
    const std::string archive = member.daemon().data_dir() + "/archive";
    std::filesystem::remove(*std::filesystem::directory_iterator(archive));
  }

 private:
  TempDir copy_;
};

TEST_F(BadStateTest, ARevertedDiskWaitsForTheOthersAndIsMended) {
  FormGroup();
  Append("one");
  TestMember& stale = Leader();
  stale.Kill();
  Keep(stale.daemon().data_dir());
  Start(stale);
  AwaitInSync("a b c");
  Append("two");
  AwaitCopy(stale, {"one", "two"});
  AwaitInSync("a b c");
  const std::vector<TestMember*> others = AllBut(stale);
  stale.Kill();
  for (TestMember* member : others) member->Kill();

  PutBack(stale.daemon().data_dir());
  Start(stale);
  EXPECT_TRUE(Complains(stale, "without comparing journals"));
  for (TestMember* member : others) Start(*member);
  EXPECT_EQ(Append("three"), 3);
  for (TestMember* member : {&stale, others[0], others[1]}) {
    AwaitCopy(*member, {"one", "two", "three"});
  }
}

TEST_F(BadStateTest, ANewcomerDoesNotHoldUpAnElection) {
  FormGroup();
  Append("one");
  TestMember& lost = Leader();
  const std::vector<TestMember*> others = AllBut(lost);
  for (TestMember* member : others) member->Pause();
  lost.Kill();
  for (TestMember* member : others) member->Kill();
  TestMember& newcomer = NewMember("d");
  Start(newcomer);
  EXPECT_TRUE(Eventually([&] {
    const auto view = newcomer.View();
    return view.ok() && view->members_size() == 4;
  }));
  for (TestMember* member : others) Start(*member);
  EXPECT_EQ(Append("two"), 2);
}

TEST_F(BadStateTest, ALeaderThatHasLostAFileLetsAnotherSendTheCopy) {
  FormGroup();
  Append("one");
  TestMember& wiped = *AllBut(Leader()).front();
  // After a clean stop they have no backlog, and their files have every record.
  for (TestMember* member : AllBut(wiped)) {
    AwaitCopy(*member, {"one"});
    member->Stop();
    Start(*member);
    AwaitInSync("a b c");
  }
  const auto wipe = [&] {
    AwaitInSync("a b c");
    wiped.Kill();
    wiped.Wipe();
    AwaitInSync(NamesBut(wiped));
  };
  wipe();
  TestMember& damaged = Leader();
  LoseAFile(damaged);
  Start(wiped);
  AwaitCopy(wiped, {"one"});

  // And so it does each time.
  wipe();
  EXPECT_EQ(Leader().Cli({"cluster", "handover", damaged.name()}).exit_code, 0);
  Start(wiped);
  AwaitCopy(wiped, {"one"});

  // Unless no member is intact.
  wipe();
  for (TestMember* member : AllBut(damaged)) LoseAFile(*member);
  Start(wiped);
  AwaitInSync("a b c");
}

TEST_F(BadStateTest, ARestoredEtcdElectsNoStaleMember) {
  FormGroup();
  Append("one");
  TestMember& stale = *AllBut(Leader()).front();
  const std::vector<TestMember*> others = AllBut(stale);
  etcd_.Kill();
  Keep(etcd_.data_dir());
  stale.Kill();
  etcd_.Start();
  AwaitInSync(NamesBut(stale));
  Append("two");
  for (TestMember* member : others) AwaitCopy(*member, {"one", "two"});
  TestMember& survivor = Leader();
  for (TestMember* member : others) member->Kill();
  etcd_.Kill();

  PutBack(etcd_.data_dir());
  etcd_.Start();
  Start(stale);
  EXPECT_TRUE(Complains(stale, "cannot lead"));
  Start(survivor);
  EXPECT_TRUE(Complains(survivor, "etcd has gone back"));
  EXPECT_FALSE(Must(stale.View()).serving());
}

TEST_F(BadStateTest, AWipedEtcdIsShownAndOneCommandStartsOver) {
  FormGroup();
  Append("one");
  const uint64_t token = Must(Call(&Stub::Fence, "log: 'log'")).fence_token();
  const uint64_t id = Must(Call(&Stub::DescribeLog, "log: 'log'")).log().id();
  TestMember& survivor = Leader();
  etcd_.Kill();
  std::filesystem::remove_all(etcd_.data_dir());
  etcd_.Start();
  EXPECT_TRUE(Complains(survivor, "etcd has lost"));
  EXPECT_THAT(survivor.Cli({"cluster", "status"}).out,
              HasSubstr("etcd has lost"));
  EXPECT_THAT(Must(Rpc(survivor.address()).Call(&Stub::GetMetrics, "")).text(),
              testing::ContainsRegex("replica_etcd_faulty.group[^ ]* 1"));

  const std::vector<TestMember*> others = AllBut(survivor);
  const Flags start_over = {BinaryPath("firmlog"), "start-over", "--data",
                            survivor.daemon().data_dir()};
  EXPECT_THAT(RunProcess(start_over).err, HasSubstr("in use"));
  survivor.Kill();
  for (TestMember* member : others) {
    member->Kill();
    member->Wipe();
    Start(*member);
  }
  const ProcessResult result = RunProcess(start_over);
  ASSERT_EQ(result.exit_code, 0) << result.err;
  Start(survivor);
  AwaitInSync("a b c");
  EXPECT_GT(Must(Call(&Stub::DescribeLog, "log: 'log'")).log().id(), id);
  EXPECT_GT(Must(Call(&Stub::Fence, "log: 'log'")).fence_token(), token);
  for (TestMember* member : others) AwaitCopy(*member, {"one"});
}

TEST_F(BadStateTest, AFullEtcdIsShownBeforeAFailOverNeedsIt) {
  FormGroup();
  EXPECT_EQ(Must(Leader().View()).problem(), "");
  etcd_.Kill();
  etcd_.Start("http", {"--quota-backend-bytes=1"});
  EXPECT_TRUE(Complains(Leader(), "space exceeded"));
  EXPECT_EQ(Append("one"), 1);
}

}  // namespace
}  // namespace firmlog::test
