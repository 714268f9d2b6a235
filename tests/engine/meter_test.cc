// What the engine measures, and what an observer sees of it.

#include "server/engine/base/meter.h"

#include <chrono>
#include <deque>
#include <future>

#include "server/engine/observer.h"
#include "tests/engine/simulated_store.h"

namespace firmlog::test {
namespace {

using engine::Census;
using engine::Observation;
using engine::Sampler;

template <typename Scale>
void ExpectInclusiveBounds() {
  EXPECT_EQ(Scale::BucketOf(0), 0);
  for (size_t i = 0; i < Scale::kBounds.size(); ++i) {
    EXPECT_EQ(Scale::BucketOf(Scale::kBounds[i]), i);
    EXPECT_EQ(Scale::BucketOf(Scale::kBounds[i] + 1), i + 1);
  }
  EXPECT_EQ(Scale::BucketOf(UINT64_MAX), Scale::kBounds.size());
}

TEST(HistogramTest, ABoundBelongsToItsBucket) {
  ExpectInclusiveBounds<engine::DurationScale>();
  ExpectInclusiveBounds<engine::CountScale>();
  EXPECT_EQ(engine::DurationScale::kBounds.back(), 10 * kNanosInSecond);
}

TEST(SamplerTest, TimesEverySlowAppendAndFewFastOnes) {
  Sampler sampler;
  uint64_t now = 0;
  const auto taken_of = [&](int appends, uint64_t nanos_apart) {
    int taken = 0;
    for (int i = 0; i < appends; ++i) {
      now += nanos_apart;
      if (!sampler.Due()) continue;
      sampler.Take(now);
      ++taken;
    }
    return taken;
  };
  EXPECT_EQ(taken_of(1000, 2 * Sampler::kIntervalNanos), 1000);
  EXPECT_NEAR(taken_of(100'000, Sampler::kIntervalNanos / 100), 1000, 100);
  taken_of(Sampler::kMaxGap, kNanosInSecond);
  EXPECT_EQ(taken_of(1000, kNanosInSecond), 1000);
}

// A client with a window makes such a pattern, and a fixed gap would beat.
TEST(SamplerTest, WeightsAddUpAndAreFairToAPattern) {
  constexpr uint64_t kAppends = 4'000'000;
  Sampler sampler;
  uint64_t all = 0;
  uint64_t firsts = 0;
  for (uint64_t i = 0; i < kAppends; ++i) {
    if (!sampler.Due()) continue;
    const uint32_t weight = sampler.Take(100 * i);
    all += weight;
    if (i % 8 == 0) firsts += weight;
  }
  EXPECT_LT(kAppends - all, Sampler::kMaxGap);
  EXPECT_NEAR(static_cast<double>(firsts) / all, 1.0 / 8, 0.01);
}

class ObserverTest : public StoreTest {
 protected:
  // The sequencer runs meanwhile, and nothing else does.
  Observation Observe() {
    auto seen = std::async(std::launch::async, [this] {
      return engine_->observer().Observe(std::chrono::minutes(1));
    });
    while (seen.wait_for(std::chrono::microseconds(50)) !=
           std::future_status::ready) {
      core_->sequencer().Step();
    }
    return seen.get();
  }
  void TearDown() override { Stop(); }

  std::deque<OwnedAppend> appends_;
};

TEST_P(ObserverTest, AccountsForAWaveAndItsWayToTheArchive) {
  Checkpoint();
  const engine::Measurements& measured = Observe().measurements;
  const auto used = [&] {
    return measured.wave_bytes.get() - measured.padding_bytes.get();
  };
  const uint64_t bytes_before = measured.wave_bytes.get();
  const uint64_t used_before = used();
  const auto append_wave = [&](size_t body_bytes) {
    for (int i = 0; i < 5; ++i) {
      const AppendOp op{{{"", std::string(body_bytes, 'x')}}};
      appends_.emplace_back("log", op).SubmitTo(*engine_);
    }
    core_->sequencer().Step();
  };
  append_wave(10);
  const uint64_t bytes = measured.wave_bytes.get() - bytes_before;
  const uint64_t first_used = used() - used_before;
  EXPECT_EQ(measured.wave_entries.count(engine::CountScale::BucketOf(5)), 1);
  EXPECT_EQ(bytes % GetParam(), 0);
  EXPECT_EQ(Observe().archive_lag_bytes, bytes);

  append_wave(11);
  EXPECT_EQ(used() - used_before, 2 * first_used + 5);
  Checkpoint();
  EXPECT_EQ(Observe().archive_lag_bytes, 0);
}

TEST_P(ObserverTest, KeepsTheLargestLogsAndTheCursorsFurthestBehind) {
  // More than one turn's worth, with those that matter last by name.
  constexpr int kLogs = 300;
  for (int i = 0; i < kLogs; ++i) {
    const std::string name = absl::StrCat("log", 1000 + i);
    ASSERT_OK(engine_->CreateLog(name, {}).Wait());
    ASSERT_OK(engine_->SetCursor(name, "reader", {.next_lsn = 1}).Wait());
  }
  Append({{{"", "a"}, {"", "b"}}}, "log1299");
  Append({{{"", "a"}}}, "log1000");

  const Census census = Observe().census;
  EXPECT_EQ(census.counts.logs, kLogs + 1);
  EXPECT_EQ(census.counts.cursors, kLogs);
  ASSERT_EQ(census.logs.size(), Census::kMaxLogs);
  EXPECT_EQ(census.logs[0].name.view(), "log1299");
  EXPECT_EQ(census.logs[1].name.view(), "log1000");
  EXPECT_EQ(census.logs[2].name.view(), "log");
  ASSERT_EQ(census.cursors.size(), Census::kMaxCursors);
  EXPECT_EQ(census.cursors[0].log.view(), "log1299");
  EXPECT_EQ(census.cursors[0].lag, 2);
  EXPECT_EQ(census.cursors[1].lag, 1);
  EXPECT_EQ(census.cursors[2].lag, 0);
}

TEST_P(ObserverTest, AnswersWhileTheSequencerIsStuck) {
  constexpr std::chrono::milliseconds kShort{20};
  const auto observe_stuck = [&] {
    return engine_->observer().Observe(kShort);
  };
  Fill(1, 1);
  EXPECT_EQ(Observe().stall.count(), 0);
  Fill(2, 2);
  const Observation stuck = observe_stuck();
  EXPECT_GE(stuck.stall, kShort);
  EXPECT_EQ(stuck.census.logs.at(0).records, 1);

  Fill(3, 3);
  const Observation freed = Observe();
  EXPECT_EQ(freed.stall.count(), 0);
  EXPECT_EQ(freed.census.logs.at(0).records, 3);
  // The engine may close with a question unanswered.
  observe_stuck();
}

FIRMLOG_ON_BOTH_MEDIA(ObserverTest);

}  // namespace
}  // namespace firmlog::test
