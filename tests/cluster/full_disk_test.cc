// Members on small filesystems of the test's own, which really fill.

#include <gmock/gmock.h>

#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "tests/cluster/group_fixture.h"

namespace firmlog::test {
namespace {

using testing::HasSubstr;

class FullMemberTest : public GroupTest {
 protected:
  void SetUp() override {
    if (!UseSmallDisks()) GTEST_SKIP() << "mounting needs CAP_SYS_ADMIN";
    FormGroup();
  }

  // Gives each member's disk something that a delete can free.
  void AddBulk(int mebibytes) {
    ASSERT_OK(Call(&Stub::CreateLog, "log: 'bulk'"));
    for (int i = 0; i < mebibytes; ++i) {
      ASSERT_TRUE(Eventually([&] {
        return Rpc(Leader().address())
            .Append("bulk", {std::string(kMiB, 'x')})
            .ok();
      }));
    }
  }
  static size_t CountSaid(TestMember& member, const std::string& text) {
    const std::vector<std::string> parts =
        absl::StrSplit(member.process().err(), text);
    return parts.size() - 1;
  }
  // The command finds the leader, though it takes no appends.
  static void DeleteBulkThrough(const TestMember& member) {
    const ProcessResult result = member.Cli({"delete", "bulk"});
    ASSERT_EQ(result.exit_code, 0) << result.err;
  }
};

TEST_F(FullMemberTest, AFullLeaderHandsOverAndRefusesNobody) {
  StartLoad();
  TestMember& full = Leader();
  full.FillDisk();
  AwaitInSync(NamesBut(full));
  AwaitProgress();
  EXPECT_TRUE(Complains(Leader(), full.name() + " has a full disk"));
  EXPECT_TRUE(Complains(full, "disk is full"));
  full.FreeDisk();
  AwaitInSync("a b c");
  FinishLoad();
}

TEST_F(FullMemberTest, FullFollowersStopAppendsButNotTheDeleteThatMendsThem) {
  AddBulk(10);
  TestMember& first = *AllBut(Leader()).front();
  first.FillDisk();
  AwaitInSync(NamesBut(first));
  // The delete comes behind this, which the first has no room for.
  Append("one");
  TestMember& leader = Leader();
  std::vector<TestMember*> others = AllBut(leader);
  std::erase(others, &first);
  TestMember& second = *others.front();
  second.FillDisk();
  ASSERT_TRUE(Eventually(
      [&] { return HasReason(leader.RefusalInInfo(), Reason::kDiskFull); }));
  const absl::Status refusal =
      Rpc(leader.address()).Append("log", {"x"}).status();
  EXPECT_TRUE(HasReason(refusal, Reason::kDiskFull));
  EXPECT_THAT(std::string(refusal.message()),
              HasSubstr(second.name() + " has a full disk"));
  EXPECT_THAT(leader.Cli({"cluster", "status", "--json"}).out,
              HasSubstr(R"("state":"refusing appends")"));

  DeleteBulkThrough(leader);
  EXPECT_EQ(Append("two"), 2);
  AwaitInSync("a b c");
  AwaitCopy(first, {"one", "two"});
}

TEST_F(FullMemberTest, AnEvictedFollowerReachesANearDeleteWithoutACopy) {
  AddBulk(10);
  TestMember& full = *AllBut(Leader()).front();
  full.FillDisk();
  AwaitInSync(NamesBut(full));
  Append("one");
  DeleteBulkThrough(Leader());
  AwaitInSync("a b c");
  AwaitCopy(full, {"one"});
  EXPECT_EQ(CountSaid(full, "may have shrunk"), 0);
}

TEST_F(FullMemberTest, WhenAllAreFullTheStatusSaysSoAndADeleteWorks) {
  AddBulk(10);
  TestMember& first = Leader();
  std::vector<TestMember*> members = AllBut(first);
  members.push_back(&first);
  for (TestMember* member : members) member->FillDisk();
  for (TestMember* member : members) {
    ASSERT_TRUE(Complains(*member, "the daemon's disk is full"));
  }
  EXPECT_TRUE(Eventually([&] {
    return std::ranges::any_of(members, [](const TestMember* member) {
      return HasReason(member->RefusalInInfo(), Reason::kDiskFull);
    });
  }));
  for (TestMember* member : members) {
    EXPECT_FALSE(Must(member->View()).serving());
    EXPECT_THAT(Must(Rpc(member->address()).Call(&Stub::GetMetrics, "")).text(),
                testing::ContainsRegex("replica_serving.group[^ ]* 0"));
  }
  DeleteBulkThrough(first);
  EXPECT_EQ(Append("one"), 1);
  AwaitInSync("a b c");
}

TEST_F(FullMemberTest, ACopyThatCannotFitWaitsForRoom) {
  Append("one");
  AddBulk(20);
  TestMember& small = NewMember("d");
  small.FillDisk(/*free_bytes=*/36 * kMiB);
  Start(small);
  EXPECT_TRUE(Complains(small, "it does not fit"));
  EXPECT_TRUE(Complains(Leader(), "d cannot take a copy"));
  EXPECT_LE(CountSaid(small, "cannot copy the store"), 2);
  EXPECT_TRUE(
      std::filesystem::is_empty(small.daemon().data_dir() + "/archive"));
  Append("two");

  small.FreeDisk();
  AwaitInSync("a b c d");
  AwaitCopy(small, {"one", "two"});
  EXPECT_TRUE(Eventually([&] { return Must(small.View()).problem().empty(); }));
}

}  // namespace
}  // namespace firmlog::test
