#include <gtest/gtest.h>

#include <iostream>

#include "absl/strings/match.h"
#include "tests/replication/group_simulation.h"
#include "tests/support/environment.h"
#include "tests/support/status_macros.h"

namespace firmlog::test {
namespace {

TEST(SimulatedGroup, LosesNothingAndRecovers) {
  const uint64_t first = FromEnvironment("FIRMLOG_SEED", 1);
  const uint64_t runs = FromEnvironment("FIRMLOG_GROUP_RUNS", 200);
  GroupCounts counts;
  for (uint64_t seed = first; seed < first + runs; ++seed) {
    ASSERT_OK(SimulateGroup(seed, Rule::kNone, counts))
        << "FIRMLOG_SEED=" << seed;
  }
  for (const char* name : {"acknowledgements",
                           "duplicates",
                           "epochs",
                           "crashes",
                           "partitions",
                           "pauses",
                           "orderly stops",
                           "hand-overs",
                           "full disks",
                           "hung disks",
                           "hand-overs for a disk",
                           "stores of rival founders",
                           "drills",
                           "wipes",
                           "lost last entries",
                           "reverted disks",
                           "old journals",
                           "better journals found",
                           "restores of etcd",
                           "outages of etcd",
                           "faults of etcd noticed",
                           "fresh starts",
                           "owned cursors",
                           "refusals for a level",
                           "cuts",
                           "reseeds",
                           "trims",
                           "swaps that landed late",
                           "elections among suspects",
                           "compressed segments",
                           "evicted segments",
                           "segments cut differently",
                           "shared objects",
                           "objects of a former lineage",
                           "outages of the bucket",
                           "reads from the bucket",
                           "reads that the bucket failed",
                           "deleted objects",
                           "stubs sent",
                           "compressed files sent",
                           "compressed files held",
                           "compressed files sent plain",
                           "trims during a snapshot",
                           "emptied lineages"}) {
    std::cout << name << ": " << counts[name] << "\n";
    EXPECT_GE(counts[name], runs / 50) << name;
  }
}

TEST(SimulatedGroup, EveryRecordOfAQueueEndsOnceAndInOrder) {
  const uint64_t first = FromEnvironment("FIRMLOG_SEED", 1);
  const uint64_t runs = FromEnvironment("FIRMLOG_GROUP_RUNS", 200) / 4;
  GroupCounts counts;
  for (uint64_t seed = first; seed < first + runs; ++seed) {
    SimulatedWorkers workers(seed, /*one_leader=*/false, counts);
    ASSERT_OK(SimulateGroup(seed, Rule::kNone, counts, &workers))
        << "FIRMLOG_SEED=" << seed;
  }
  for (const char* name :
       {"epochs", "reseeds", "first deliveries", "redeliveries", "dead letters",
        "lost leases", "settlements that were sent again",
        "evicted segments"}) {
    std::cout << name << ": " << counts[name] << "\n";
    EXPECT_GE(counts[name], runs) << name;
  }
}

// There a redrive meets a bucket that is down, and must append no copy.
TEST(SimulatedGroup, ARedriveWaitsForTheBucket) {
  constexpr uint64_t kSeed = 1101;
  GroupCounts counts;
  SimulatedWorkers workers(kSeed, /*one_leader=*/false, counts);
  EXPECT_OK(SimulateGroup(kSeed, Rule::kNone, counts, &workers));
  EXPECT_GT(counts["redriven records"], 0);
}

class RuleTest : public testing::TestWithParam<Rule> {};

TEST_P(RuleTest, IsNeededForSafety) {
  GroupCounts counts;
  for (uint64_t seed = 1; seed <= 150; ++seed) {
    const absl::Status status = SimulateGroup(seed, GetParam(), counts);
    // The second is a follower that was asked to cut what it had committed.
    if (!absl::IsInternal(status) &&
        !absl::StrContains(status.message(), "the group has lost data"))
      continue;
    std::cout << "seed " << seed << ": " << status.message() << "\n";
    return;
  }
  FAIL() << "no promise was broken";
}

INSTANTIATE_TEST_SUITE_P(SimulatedGroup, RuleTest,
                         testing::Values(Rule::kFencing, Rule::kTruncation,
                                         Rule::kShrinkFirst,
                                         Rule::kComparisonAfterDiskFault,
                                         Rule::kComparisonAfterEtcdFault));

}  // namespace
}  // namespace firmlog::test
