// Every other crash test is worth only as much as this medium really loses.

#include "pmem/simulated_medium.h"

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "pmem/bytes.h"
#include "tests/pmem/harness.h"

namespace firmlog::pmem {
namespace {

constexpr char kVictim[] = "/store/file";
constexpr size_t kSector = 512;

// What `kVictim`, a durable block of 'o', can hold after `act` and a power
// loss. `act` is given the medium and a block of 'n'.
template <typename Act>
std::set<std::string> Outcomes(size_t unit, int seeds, Act act) {
  const BlockBuffer fresh(kBlockBytes);
  std::ranges::fill(fresh.span(), 'n');
  std::set<std::string> outcomes;
  for (int seed = 0; seed < seeds; ++seed) {
    const auto medium = NewSimulation(unit, seed);
    PutDurableFile(*medium, kVictim, std::string(kBlockBytes, 'o'));
    act(*medium, fresh.view());
    medium->RestartAfterPowerLoss();
    outcomes.insert(medium->Contents(kVictim));
  }
  return outcomes;
}

std::unique_ptr<Region> VictimRegion(Medium& medium) {
  return Must(medium.OpenRegion(kVictim));
}

std::unique_ptr<File> VictimFile(Medium& medium) {
  return Must(medium.OpenFile(kVictim, OpenMode::kWrite));
}

std::string Filled(char byte, size_t size = kBlockBytes) {
  return std::string(size, byte);
}

TEST(SimulatedMedium, KeepsEverySubsetOfUnsyncedWordsAndSplitsNone) {
  const auto outcomes = Outcomes(kLineBytes, 20000, [](auto& medium, auto n) {
    Must(VictimRegion(medium)->Write(0, n.substr(0, kLineBytes)));
  });
  EXPECT_EQ(outcomes.size(), 256U);
  for (const std::string& outcome : outcomes) {
    for (size_t i = 0; i < kLineBytes; i += 8) {
      ASSERT_EQ(outcome.substr(i, 8), Filled(outcome[i], 8));
    }
    ASSERT_EQ(outcome.substr(kLineBytes), Filled('o').substr(kLineBytes));
  }
}

TEST(SimulatedMedium, TearsABlockIntoOldNewAndGarbageSectors) {
  const auto outcomes = Outcomes(kBlockBytes, 300, [](auto& medium, auto n) {
    Must(VictimRegion(medium)->Write(0, n));
  });
  int reordered = 0;
  int garbled = 0;
  for (const std::string& outcome : outcomes) {
    reordered += outcome.starts_with(Filled('o', kSector)) &&
                 outcome.ends_with(Filled('n', kSector));
    garbled += outcome.find_first_not_of("no") != std::string::npos;
  }
  EXPECT_TRUE(outcomes.contains(Filled('o')));
  EXPECT_TRUE(outcomes.contains(Filled('n')));
  EXPECT_GT(reordered, 0);
  EXPECT_GT(garbled, 0);
}

using SimulatedRegionTest = UnitTestCase;
INSTANTIATE_TEST_SUITE_P(, SimulatedRegionTest, BothUnits(), UnitName);

TEST_P(SimulatedRegionTest, KeepsWhatWasSynced) {
  EXPECT_EQ(Outcomes(GetParam(), 50,
                     [](auto& medium, auto n) {
                       const auto region = VictimRegion(medium);
                       Must(region->Write(0, n));
                       Must(region->Barrier());
                     }),
            std::set{Filled('n')});
  EXPECT_EQ(Outcomes(GetParam(), 50,
                     [](auto& medium, auto n) {
                       Must(VictimRegion(medium)->Persist(0, n));
                     }),
            std::set{Filled('n')});
}

TEST_P(SimulatedRegionTest, AProcessCrashMakesNothingDurable) {
  const auto outcomes = Outcomes(GetParam(), 100, [](auto& medium, auto n) {
    Must(VictimRegion(medium)->Write(0, n));
    medium.RestartProcess();
    EXPECT_EQ(medium.Contents(kVictim), n);
  });
  EXPECT_TRUE(outcomes.contains(Filled('o')));
}

TEST_P(SimulatedRegionTest, OnlyAdoptionSavesADeadWritersLines) {
  for (const bool adopt : {false, true}) {
    const auto outcomes = Outcomes(GetParam(), 100, [&](auto& medium, auto n) {
      Must(VictimRegion(medium)->Write(0, n));
      medium.RestartProcess();
      const auto region = VictimRegion(medium);
      if (adopt) Must(region->Adopt(0, kBlockBytes));
      Must(region->Barrier());
    });
    // A data sync covers the whole file.
    EXPECT_EQ(outcomes == std::set{Filled('n')},
              adopt || GetParam() == kBlockBytes);
  }
}

TEST_P(SimulatedRegionTest, AFailedOrIgnoredBarrierSyncsNothing) {
  for (const Verdict verdict :
       {Verdict::kIgnore, Verdict::kFail, Verdict::kCrash}) {
    const auto outcomes = Outcomes(GetParam(), 100, [&](auto& medium, auto n) {
      const auto region = VictimRegion(medium);
      Must(region->Write(0, n));
      medium.SetHook([=](Operation, const std::string&) { return verdict; });
      EXPECT_EQ(region->Barrier().ok(), verdict == Verdict::kIgnore);
      medium.SetHook(nullptr);
      EXPECT_EQ(region->Adopt(0, 0).ok(), verdict != Verdict::kCrash);
    });
    EXPECT_TRUE(outcomes.contains(Filled('o')));
  }
}

TEST_P(SimulatedRegionTest, ASeedRepeats) {
  const auto write = [](auto& medium, auto n) {
    Must(VictimRegion(medium)->Write(0, n));
  };
  EXPECT_EQ(Outcomes(GetParam(), 20, write), Outcomes(GetParam(), 20, write));
}

TEST(SimulatedMedium, AFileMayGrowWithoutItsData) {
  for (const bool sync : {false, true}) {
    const auto outcomes = Outcomes(kBlockBytes, 300, [&](auto& medium, auto) {
      const auto file = VictimFile(medium);
      Must(file->Write(kBlockBytes, "new"));
      if (sync) Must(file->Sync());
    });
    std::set<std::string> expected = {Filled('o') + "new"};
    if (!sync) expected.insert({Filled('o'), Filled('o') + Filled('\0', 3)});
    EXPECT_EQ(outcomes, expected);
  }
}

TEST(SimulatedMedium, MayUndoATruncationOrAHole) {
  EXPECT_EQ(Outcomes(kBlockBytes, 50,
                     [](auto& medium, auto) {
                       Must(VictimFile(medium)->Truncate(1));
                     }),
            (std::set{Filled('o'), Filled('o', 1)}));
  EXPECT_EQ(Outcomes(kBlockBytes, 50,
                     [](auto& medium, auto) {
                       VictimFile(medium)->Discard(0, kSector);
                     }),
            (std::set{Filled('o'), Filled('\0', kSector) +
                                       Filled('o', kBlockBytes - kSector)}));
}

TEST(SimulatedMedium, KeepsEverySubsetOfUnsyncedNames) {
  for (const bool sync : {false, true}) {
    std::set<std::vector<std::string>> listings;
    for (uint64_t seed = 0; seed < 200; ++seed) {
      const auto medium = NewSimulation(kBlockBytes, seed);
      PutDurableFile(*medium, "/store/removed", "");
      PutDurableFile(*medium, "/store/from", "");
      ASSERT_OK(medium->Remove("/store/removed"));
      ASSERT_OK(medium->Rename("/store/from", "/store/to"));
      // A file's own sync does not cover its name.
      ASSERT_OK(
          Must(medium->OpenFile("/store/new", OpenMode::kCreate))->Sync());
      if (sync) SyncNames(*medium);
      medium->RestartAfterPowerLoss();
      listings.insert(Must(medium->List(kTestDirectory)));
    }
    EXPECT_EQ(listings.size(), sync ? 1U : 8U);
    EXPECT_TRUE(listings.contains({"new", "to"}));
  }
}

TEST(SimulatedMedium, CountsSpace) {
  const auto medium = NewSimulation(kBlockBytes, 1);
  const auto directory = Must(medium->OpenDirectory(kTestDirectory, false));
  medium->SetFreeBytes(10);
  PutDurableFile(*medium, kVictim, "123456");
  PutDurableFile(*medium, "/store/other", "12");
  EXPECT_TRUE(Fails(VictimFile(*medium)->Write(6, "789"),
                    absl::StatusCode::kResourceExhausted));
  EXPECT_EQ(medium->Contents(kVictim), "12345678");
  ASSERT_OK(medium->Rename("/store/other", kVictim));
  EXPECT_EQ(Must(directory->FreeBytes()), 8U);
  ASSERT_OK(medium->Remove(kVictim));
  EXPECT_EQ(Must(directory->FreeBytes()), 10U);
}

}  // namespace
}  // namespace firmlog::pmem
