#include <gtest/gtest.h>

#include <iostream>
#include <string>

#include "tests/engine/simulated_store.h"
#include "tests/engine/simulation.h"
#include "tests/support/environment.h"
#include "tests/support/status_macros.h"

namespace firmlog::test {
namespace {

using Op = pmem::SimulatedMedium::Operation;

class PowerLossTest : public testing::TestWithParam<size_t> {};

TEST_P(PowerLossTest, LosesNothingAnsweredAndInventsNothing) {
  const uint64_t wanted = FromEnvironment("FIRMLOG_POWER_LOSSES", 10'000);
  SimulationCounts counts;
  for (uint64_t seed = FromEnvironment("FIRMLOG_SEED", 1);
       counts.power_losses < wanted; ++seed) {
    ASSERT_OK(Simulate({.unit_bytes = GetParam(), .seed = seed}, counts))
        << "FIRMLOG_SEED=" << seed;
  }
  for (const auto& [name, count] :
       {std::pair{"power losses", counts.power_losses},
        {"  after a process crash", counts.after_process_crash},
        {"  inside recovery", counts.in_recovery},
        {"  inside a checkpoint", counts.in_checkpoint},
        {"  inside a commit", counts.in_commit},
        {"  inside compression", counts.in_compression},
        {"  inside tiering", counts.in_tiering},
        {"recoveries from tails", counts.with_tails},
        {"recoveries with compressed segments", counts.with_compressed},
        {"recoveries with segments only in the bucket", counts.with_evicted},
        {"objects deleted", counts.deleted_objects},
        {"I/O errors", counts.io_errors},
        {"recoveries that kept unanswered changes", counts.unanswered_kept},
        {"recoveries that dropped some", counts.unanswered_lost},
        {"answers checked", counts.answers},
        {"  duplicates", counts.duplicates},
        {"  retries that came too late", counts.overtaken},
        {"  commits across logs", counts.commits},
        {"refusals on a full disk", counts.disk_full_refusals},
        {"laps of the journal", counts.journal_laps}}) {
    std::cout << name << ": " << count << "\n";
    EXPECT_GT(count, wanted / 50) << name;
  }
}

FIRMLOG_ON_BOTH_MEDIA(PowerLossTest);

struct Omission {
  const char* name;
  size_t unit_bytes;
  Op operation;
  const char* path;  // A prefix, under the data directory.
  bool recovering;
  const char* ending = nullptr;
};

class OmissionTest : public testing::TestWithParam<Omission> {};

// The seeds are among those that pass above.
TEST_P(OmissionTest, FailsTheSimulation) {
  const Omission& omission = GetParam();
  const std::string prefix = std::string("/data/") + omission.path;
  const auto sabotage = [&](Op operation, const std::string& path,
                            bool recovering) {
    return operation == omission.operation && path.starts_with(prefix) &&
           (omission.ending != nullptr
                ? path.ends_with(omission.ending)
                : !path.ends_with(".tmp") || path == prefix) &&
           recovering == omission.recovering;
  };
  SimulationCounts counts;
  for (uint64_t seed = 1; counts.power_losses < 10'000; ++seed) {
    const absl::Status status =
        Simulate({omission.unit_bytes, seed, 40, sabotage}, counts);
    if (status.ok()) continue;
    std::cout << "seed " << seed << ": " << status.message() << "\n";
    return;
  }
  FAIL() << "nothing went wrong";
}

constexpr size_t kDax = pmem::kLineBytes;
constexpr size_t kBlock = pmem::kBlockBytes;
constexpr const char* kJournal = "journal/journal-";

INSTANTIATE_TEST_SUITE_P(
    Steps, OmissionTest,
    testing::Values(
        Omission{"DaxCommitBarrier", kDax, Op::kBarrier, kJournal, false},
        Omission{"BlockCommitBarrier", kBlock, Op::kBarrier, kJournal, false},
        Omission{"DaxRecoveryBarrier", kDax, Op::kBarrier, kJournal, true},
        Omission{"BlockRecoveryBarrier", kBlock, Op::kBarrier, kJournal, true},
        Omission{"DaxZeroingOfUsedFiles", kDax, Op::kZero, kJournal, false},
        Omission{"DaxZeroingInRecovery", kDax, Op::kZero, kJournal, true},
        Omission{"DaxFlushOfADeadProcess", kDax, Op::kAdopt, kJournal, true},
        Omission{"ControlBarrier", kDax, Op::kBarrier, "journal/con", false},
        Omission{"PageBarrier", kDax, Op::kBarrier, "journal/page", false},
        Omission{"MicroLogBarrier", kDax, Op::kBarrier, "journal/micro", false},
        Omission{"ArchiveSync", kBlock, Op::kBarrier, "archive/", false},
        Omission{"TailsSync", kBlock, Op::kBarrier, "archive/tails.tmp", false},
        Omission{"CompressedFileSync", kBlock, Op::kBarrier, "archive/", false,
                 ".zst.tmp"},
        Omission{"StubSync", kBlock, Op::kBarrier, "archive/", false,
                 ".tier.tmp"},
        Omission{"ArchiveDirectorySync", kBlock, Op::kDirectorySync, "archive",
                 false}),
    [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace firmlog::test
