// A tiered store, and another that starts from an image of its disk.

#include <gmock/gmock.h>

#include "tests/recover/history_test.h"

namespace firmlog::test {
namespace {

class DiskImageTest : public HistoryTest {
 protected:
  DiskImageTest() {
    options_.tier = bucket_.Options();
    options_.tier.delete_after = std::chrono::minutes(1);
  }

  // The original is stopped meanwhile.
  void TakeImage() {
    Fill(1, 900);
    Tend();
    records_ = Must(Records(*engine_));
    Stop();
    twin_.emplace(GetParam(), ImageOf(medium_));
    twin_->options = options_;
  }
  static void PassMinutes(std::initializer_list<engine::Core*> cores,
                          int64_t& now) {
    for (int seconds = 0; seconds < 300; seconds += 2) {
      now += 2 * kNanosInSecond;
      for (engine::Core* core : cores) TendOnce(*core);
    }
  }
  uint64_t PendingBytes() const {
    return core_->signals().measurements.tier_pending_bytes.get();
  }

  std::string records_;
  std::optional<LooseStore> twin_;
};

TEST_P(DiskImageTest, AnOldImageMovesOutEvenWhileTheOriginalIsDown) {
  TakeImage();
  ASSERT_OK(Open());
  Fill(901, 910);
  Tend();
  Stop();
  const auto originals = bucket_.objects;
  const auto claims = bucket_.claims;

  ASSERT_OK(twin_->Open());
  PassMinutes({twin_->core}, now_);
  EXPECT_EQ(bucket_.objects.size(), 2 * originals.size());
  ASSERT_OK(twin_->engine->DeleteLog("log", 0).Wait());
  PassMinutes({twin_->core}, now_);
  EXPECT_TRUE(bucket_.objects == originals);
  EXPECT_TRUE(std::ranges::includes(bucket_.claims, claims));
}

TEST_P(DiskImageTest, TwoThatRunAtOnceBothMoveOut) {
  TakeImage();
  ASSERT_OK(Open());
  Tend();
  Tend();
  const auto shared = bucket_.objects;

  // The twin would delete at once, but the original takes its time to notice.
  twin_->options.tier.delete_after = {};
  ASSERT_OK(twin_->Open());
  ASSERT_OK(twin_->engine->DeleteLog("log", 0).Wait());
  PassMinutes({twin_->core, core_}, now_);
  EXPECT_THAT(notices_, testing::HasSubstr("the same disk image"));
  EXPECT_EQ(PendingBytes(), 0);
  EXPECT_EQ(bucket_.claims.size(), 3);
  EXPECT_TRUE(std::ranges::includes(bucket_.objects, shared));

  for (const auto& [name, bytes] : shared) bucket_.objects.erase(name);
  Reopen();
  EXPECT_EQ(Must(Records(*engine_)), records_);
  ASSERT_OK(engine_->DeleteLog("log", 0).Wait());
  PassMinutes({twin_->core, core_}, now_);
  EXPECT_TRUE(bucket_.objects.empty());
}

TEST_P(DiskImageTest, RestartsAndLostClaimsMoveNobody) {
  using Answer = SimulatedBucket::Verdict;
  for (const Answer answer : {Answer::kProceed, Answer::kIgnore,
                              Answer::kFailBefore, Answer::kFailAfter}) {
    bucket_.hook = [answer](SimulatedBucket::Call call) {
      return call == SimulatedBucket::Call::kPut ? answer : Answer::kProceed;
    };
    Fill(1, 300);
    Tend();
    LosePower();
    ASSERT_OK(Open());
    Tend();
  }
  ASSERT_EQ(bucket_.claims.size(), 1);
  bucket_.claims.begin()->second = "not a claim";
  ASSERT_OK(engine_->DeleteLog("log", 0).Wait());
  bucket_.hook = [](SimulatedBucket::Call) { return Answer::kProceed; };
  PassMinutes({core_}, now_);
  EXPECT_EQ(bucket_.claims.size(), 1);
  EXPECT_TRUE(bucket_.objects.empty());
}

FIRMLOG_ON_BOTH_MEDIA(DiskImageTest);

}  // namespace
}  // namespace firmlog::test
