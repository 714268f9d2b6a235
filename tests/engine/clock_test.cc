// A wrong clock neither empties a log nor pins its time.

#include "tests/engine/simulated_store.h"

namespace firmlog::test {
namespace {

constexpr int64_t kMinute = 60 * kNanosInSecond;
constexpr int64_t kDay = kMinute * 60 * 24;
constexpr int64_t kTrueStart = 1'800'000'000 * kNanosInSecond;

class WrongClockTest : public StoreTest {
 protected:
  WrongClockTest() {
    options_.clock = [this] { return True() + error_; };
    options_.steady_clock = [this] { return steady_; };
  }
  ~WrongClockTest() override { Stop(); }

  int64_t True() const { return kTrueStart + steady_; }
  void Wait(int64_t nanos) {
    for (const int64_t end = steady_ + nanos; steady_ < end;) {
      steady_ += 10 * kNanosInSecond;
      core_->janitor().Step();
    }
  }
  void KeepForAnHour() {
    ASSERT_OK(engine_->UpdateLog("log", {.max_age_seconds = 3600}).Wait());
  }
  void Restart(int64_t error) {
    LosePower();
    error_ = error;
    ASSERT_OK(Open());
    core_->janitor().TakeBackFutureTimes();
  }
  std::vector<int64_t> Times(const ReadOptions& options = {}) {
    std::vector<int64_t> times;
    const auto reader = Must(engine_->NewReader("log", options).Wait());
    const auto add = [&](const auto& stored) {
      times.push_back(stored.time_unix_nanos);
    };
    while (!Must(reader->Read(1 << 20, add)).finished) {
    }
    return times;
  }
  engine::Clock& clock() { return core_->signals().clock; }

  int64_t steady_ = 0;
  int64_t error_ = 0;
};

TEST_P(WrongClockTest, ABriefStepEitherWayChangesNothing) {
  KeepForAnHour();
  std::vector<int64_t> expected;
  for (const int64_t error : {400 * kDay, -400 * kDay, int64_t{0}}) {
    error_ = error;
    Wait(5 * kMinute);
    EXPECT_EQ(clock().disagreement().count(), error);
    Fill(1, 1);
    expected.push_back(True());
  }
  Wait(kMinute);
  EXPECT_EQ(Times(), expected);
  EXPECT_EQ(engine_->GetInfo().format_level, 1);
}

TEST_P(WrongClockTest, ALastingJumpIsAcceptedAndAgesNothing) {
  KeepForAnHour();
  Fill(1, 3);
  error_ = 400 * kDay;
  Wait(20 * kMinute);
  EXPECT_EQ(clock().Now(), True() + error_);
  EXPECT_EQ(clock().lately_skipped().count(), error_);
  Fill(4, 4);
  Restart(error_);
  Wait(39 * kMinute);
  EXPECT_EQ(Describe().first_lsn, 1);
  Wait(3 * kMinute);
  EXPECT_EQ(Describe().first_lsn, 4);
  Wait(20 * kMinute);
  EXPECT_EQ(Describe().first_lsn, 5);
}

TEST_P(WrongClockTest, ALeapOfBothClocksAgesNothing) {
  KeepForAnHour();
  Fill(1, 3);
  steady_ += 400 * kDay;
  Wait(59 * kMinute);
  EXPECT_EQ(Describe().first_lsn, 1);
  Wait(2 * kMinute);
  EXPECT_EQ(Describe().first_lsn, 4);
}

TEST_P(WrongClockTest, TimesFromAWrongStartAreTakenBack) {
  KeepForAnHour();
  Wait(kMinute);
  Fill(1, 1);
  const int64_t first = True();
  Restart(400 * kDay);
  Wait(kMinute);
  // Enough for several stamps of the index.
  Fill(2, 200);
  ASSERT_TRUE(Append({{{"", "x"}}, "p", 1}).starts_with("stored"));
  Restart(0);
  const int64_t mended = True();
  Wait(kMinute);
  Fill(202, 202);

  std::vector<int64_t> expected(202, mended);
  expected.front() = first;
  expected.back() = True();
  for (const bool checkpoint : {false, true, false}) {
    EXPECT_EQ(Times(), expected);
    EXPECT_EQ(Times({.since_unix_nanos = mended + 1}).size(), 1);
    EXPECT_EQ(Times({.since_unix_nanos = mended}).size(), 201);
    EXPECT_EQ(Append({{{"", "x"}}, "p", 1}),
              absl::StrCat("duplicate 201 201 ", mended));
    EXPECT_EQ(engine_->GetInfo().format_level, 2);
    if (checkpoint) Checkpoint();
    Restart(0);
  }
  Wait(70 * kMinute);
  EXPECT_EQ(Describe().first_lsn, 203);
}

TEST_P(WrongClockTest, AClockThatIsBehindAtTheStartIsBelievedOnlyInTheEnd) {
  Wait(kMinute);
  Fill(1, 1);
  const int64_t first = True();
  Restart(-120 * kMinute);
  Wait(110 * kMinute);
  Fill(2, 2);
  EXPECT_EQ(Times(), (std::vector{first, True()}));
  Wait(11 * kMinute);
  Fill(3, 3);
  EXPECT_EQ(Times().back(), True() + error_);
  EXPECT_TRUE(std::ranges::is_sorted(Times()));
}

TEST_P(WrongClockTest, AClockThatWasNeverSetIsNeverBelieved) {
  Fill(1, 1);
  Restart(-kTrueStart);
  Wait(2 * kDay);
  Fill(2, 2);
  EXPECT_EQ(Times(), (std::vector{kTrueStart, True()}));
}

TEST_P(WrongClockTest, AFollowerKeepsItsLeadersTimeWhenItLeads) {
  KeepForAnHour();
  Fill(1, 1);
  Restart(400 * kDay);
  for (int minute = 0; minute < 30; ++minute) {
    clock().Follow({.time = True()});
    Wait(kMinute);
  }
  Wait(5 * kMinute);
  EXPECT_EQ(clock().Now(), True());
  Wait(10 * kMinute);
  EXPECT_EQ(Describe().first_lsn, 1);
}

TEST_P(WrongClockTest, AFollowerShowsThatItsLeaderHasSkipped) {
  const int64_t start = True();
  for (int minute = 0; minute < 3; ++minute) {
    clock().Follow({True() + kDay, {{{start, start + kDay}}}});
    Wait(kMinute);
    EXPECT_EQ(clock().disagreement().count(), -kDay);
  }
  Wait(2 * kMinute);
  EXPECT_EQ(clock().Now(), True());
}

TEST_P(WrongClockTest, ASkipOfACenturyOutlastsRestarts) {
  KeepForAnHour();
  Fill(1, 1);
  Restart(36'500 * kDay);
  Fill(2, 2);
  Restart(error_);
  Wait(kMinute);
  EXPECT_EQ(Describe().first_lsn, 1);
}

TEST_P(WrongClockTest, SizeRetentionKeepsTheNewestRecord) {
  ASSERT_OK(engine_->UpdateLog("log", {.max_bytes = 1000}).Wait());
  Fill(1, 5);
  ASSERT_TRUE(Append({{{"", std::string(2000, 'x')}}}).starts_with("stored"));
  Wait(kMinute);
  EXPECT_EQ(Describe().first_lsn, 6);
  Fill(7, 7);
  Wait(kMinute);
  EXPECT_EQ(Describe().first_lsn, 7);
}

FIRMLOG_ON_BOTH_MEDIA(WrongClockTest);

}  // namespace
}  // namespace firmlog::test
