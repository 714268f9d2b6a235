#include "pmem/control_block.h"

#include <algorithm>
#include <string>
#include <vector>

#include "pmem/fam.h"
#include "tests/pmem/harness.h"

namespace firmlog::pmem {
namespace {

std::string FamValue(std::span<const uint64_t> words, size_t size) {
  std::string value(size, '?');
  FamRead(words, value);
  return value;
}

TEST(Fam, HoldsValuesOfEverySize) {
  std::mt19937_64 random(1);
  for (size_t size = 1; size <= 200; ++size) {
    std::vector<uint64_t> words(FamWords(size));
    ASSERT_EQ(FamValue(words, size), std::string(size, '\0'));
    for (int update = 0; update < 6; ++update) {
      const std::string value = RandomBytes(random, size);
      FamUpdate(words, value);
      ASSERT_TRUE(FamRollBack(words));
      ASSERT_EQ(FamValue(words, size), value);
    }
  }
}

// The words of `newer` that `mask` names, and the rest from `older`.
std::vector<uint64_t> MixWords(std::vector<uint64_t> older,
                               const std::vector<uint64_t>& newer,
                               unsigned mask) {
  for (size_t i = 0; i < older.size(); ++i) {
    if ((mask >> i & 1) != 0) older[i] = newer[i];
  }
  return older;
}

TEST(Fam, UndoesEveryTearEvenIfTheUndoingIsTorn) {
  constexpr size_t kSize = 23;
  constexpr unsigned kWhole = (1 << FamWords(kSize)) - 1;
  std::mt19937_64 random(2);
  std::vector<uint64_t> before(FamWords(kSize));
  for (int update = 0; update < 9; ++update) {  // The version wraps twice.
    const std::string old_value = FamValue(before, kSize);
    std::vector<uint64_t> after = before;
    FamUpdate(after, RandomBytes(random, kSize));
    for (unsigned kept = 0; kept < kWhole; ++kept) {
      const std::vector<uint64_t> torn = MixWords(before, after, kept);
      std::vector<uint64_t> undone = torn;
      ASSERT_TRUE(FamRollBack(undone));
      for (unsigned undone_kept = 0; undone_kept <= kWhole; ++undone_kept) {
        std::vector<uint64_t> words = MixWords(torn, undone, undone_kept);
        ASSERT_TRUE(FamRollBack(words));
        ASSERT_EQ(FamValue(words, kSize), old_value);
      }
    }
    before = after;
  }
}

TEST(Fam, RefusesVersionsThatNoTearExplains) {
  std::vector<uint64_t> two_apart = {0, uint64_t{2} << 62};
  std::vector<uint64_t> three = {0, uint64_t{1} << 62, uint64_t{2} << 62};
  EXPECT_FALSE(FamRollBack(two_apart));
  EXPECT_FALSE(FamRollBack(three));
}

constexpr char kControlPath[] = "/store/control";

// Every word differs from one number's value to the next's.
ControlBlock::Value ValueFor(int number) {
  ControlBlock::Value value;
  value.fill(static_cast<char>(number));
  return value;
}

absl::StatusOr<ControlBlock> OpenControl(Medium& medium) {
  return ControlBlock::Open(medium, kControlPath, kTestStore);
}

// Successive processes that write the values 2, 3, 4 and so on.
class ControlHistory {
 public:
  ControlHistory(size_t unit_bytes, uint64_t seed)
      : medium_(NewSimulation(unit_bytes, seed)) {
    Must(ControlBlock::Create(*medium_, kControlPath, kTestStore, ValueFor(1)));
    SyncNames(*medium_);
  }

  // Whether the block holds the value last acknowledged, or one tried since.
  testing::AssertionResult IsSound() {
    const auto block = OpenControl(*medium_);
    if (!block.ok()) return test::IsOk(block.status());
    for (int number = acknowledged_; number <= tried_; ++number) {
      if (block->value() == ValueFor(number)) {
        return testing::AssertionSuccess();
      }
    }
    return testing::AssertionFailure()
           << "found " << int{block->value()[0]} << " after " << acknowledged_;
  }

  // Writes twice, unless it crashes first. Returns whether it did crash.
  bool RunProcess(int operations, bool lose_power) {
    CrashAfter(*medium_, operations);
    {
      ControlBlock block = Must(OpenControl(*medium_));
      for (int i = 0; i < 2 && block.Write(ValueFor(++tried_)).ok(); ++i) {
        acknowledged_ = tried_;
      }
    }
    const bool crashed = medium_->crashed();
    medium_->SetHook(nullptr);
    lose_power ? medium_->RestartAfterPowerLoss() : medium_->RestartProcess();
    return crashed;
  }

  void Move(uint64_t seed) { medium_ = MoveToOtherMedium(*medium_, seed); }
  SimulatedMedium& medium() { return *medium_; }

 private:
  std::unique_ptr<SimulatedMedium> medium_;
  int acknowledged_ = 1;
  int tried_ = 1;
};

using ControlBlockTest = UnitTestCase;
INSTANTIATE_TEST_SUITE_P(, ControlBlockTest, BothUnits(), UnitName);

TEST_P(ControlBlockTest, SurvivesEveryPairOfCrashes) {
  constexpr int kOperations = 12;  // No process makes more.
  ASSERT_FALSE(ControlHistory(GetParam(), 0).RunProcess(kOperations, true));
  uint64_t seed = 0;
  for (int first = 0; first <= kOperations; ++first) {
    for (int second = 0; second <= kOperations; ++second) {
      for (int repeat = 0; repeat < 20; ++repeat) {
        ControlHistory history(GetParam(), ++seed);
        history.RunProcess(first, /*lose_power=*/repeat % 2 == 0);
        ASSERT_TRUE(history.IsSound()) << seed;
        history.RunProcess(second, /*lose_power=*/true);
        ASSERT_TRUE(history.IsSound()) << seed;
      }
    }
  }
}

TEST_P(ControlBlockTest, SurvivesRunsOfCrashesAndChangesOfMedium) {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    std::mt19937_64 random(seed);
    ControlHistory history(GetParam(), seed);
    for (int process = 0; process < 40; ++process) {
      history.RunProcess(random() % 9, random() % 2 == 0);
      ASSERT_TRUE(history.IsSound()) << seed;
      if (random() % 4 == 0) history.Move(random());
    }
  }
}

TEST_P(ControlBlockTest, RotNeverBringsBackAnOlderValue) {
  ControlHistory history(GetParam(), 1);
  history.RunProcess(100, true);
  history.Move(2);  // So that the other form has held a value too.
  history.RunProcess(100, true);
  SimulatedMedium& medium = history.medium();
  int reported = 0;
  for (size_t block = 1; block < 4; ++block) {
    for (size_t i = 0; i < size_t{320} * 8; ++i) {
      const size_t bit = block * kBlockBytes * 8 + i;
      FlipBit(medium, kControlPath, bit);
      if (const auto opened = OpenControl(medium); opened.ok()) {
        ASSERT_EQ(opened->value(), ValueFor(5)) << bit;
      } else {
        ASSERT_TRUE(Fails(opened, absl::StatusCode::kDataLoss, kControlPath));
        ++reported;
      }
      FlipBit(medium, kControlPath, bit);
    }
  }
  // Two blocks outlive any one flip. FAM has one copy.
  EXPECT_EQ(reported > 0, medium.traits().byte_addressable());
}

TEST_P(ControlBlockTest, ReportsAWipedFile) {
  ControlHistory history(GetParam(), 1);
  std::string contents = history.medium().Contents(kControlPath);
  std::fill(contents.begin() + kBlockBytes, contents.end(), '\0');
  history.medium().SetContents(kControlPath, contents);
  EXPECT_TRUE(Fails(OpenControl(history.medium()), absl::StatusCode::kDataLoss,
                    "no intact copy"));
}

}  // namespace
}  // namespace firmlog::pmem
