#include <csignal>
#include <thread>

#include "cli/histogram.h"
#include "tests/cli/cli_fixture.h"

namespace firmlog::test {
namespace {

TEST(HistogramTest, PercentilesAreAtMostOnePercentHigh) {
  for (const uint64_t step : {uint64_t{1}, uint64_t{977}, uint64_t{1} << 50}) {
    cli::Histogram odd;
    cli::Histogram all;
    for (uint64_t i = 1; i <= 10000; ++i)
      (i % 2 == 1 ? odd : all).Add(i * step);
    all.Merge(odd);
    for (const uint64_t percent : {1, 50, 99}) {
      const uint64_t exact = percent * 100 * step;
      EXPECT_GE(all.Percentile(percent), exact);
      EXPECT_LE(all.Percentile(percent), exact + exact / 100);
    }
    EXPECT_EQ(all.Percentile(100), 10000 * step);
  }
}

TEST_P(CliTest, BenchCountsWhatItAppends) {
  const std::string report = sh_.Out(
      "firmlog bench --log log --size 50 --writers 2 --batch 3 --depth 4 "
      "--duration 200ms --warmup 0 --json");
  EXPECT_EQ(JsonNumber(report, "appends") * 3,
            JsonNumber(sh_.Out("firmlog describe log --json"), "records"));
  EXPECT_EQ(sh_.Out("firmlog tail log -n 1").size(), 51U);
  EXPECT_GT(JsonNumber(report, "p50_us"), 0);
  EXPECT_LE(JsonNumber(report, "p50_us"), JsonNumber(report, "p99_99_us"));
  EXPECT_NE(report.find("\"medium\":\"emulated\""), std::string::npos);
}

TEST_P(CliTest, BenchRemovesItsScratchLogEvenIfInterrupted) {
  const std::string logs = "firmlog list --json | jq '.records > 0'";
  sh_.Out("firmlog bench --duration 200ms --warmup 0");
  const auto bench = sh_.Start("firmlog bench --duration 1m --rate 100");
  ASSERT_TRUE(sh_.Eventually(logs, "true\nfalse\n"));
  bench->Signal(SIGINT);
  EXPECT_EQ(bench->Wait().exit_code, 128 + SIGINT);
  EXPECT_EQ(sh_.Out(logs), "false\n");
}

// Timed from the actual send, only one append would see the stall.
TEST_P(CliTest, AFixedRateChargesAStallToEveryAppendThatItDelays) {
  const auto bench = sh_.Start(
      "firmlog bench --log log --rate 200 --duration 1500ms --warmup 0 --json");
  ASSERT_EQ(sh_.Run("firmlog read log --follow --limit 1").exit_code, 0);
  daemon_.process().Signal(SIGSTOP);
  std::this_thread::sleep_for(std::chrono::milliseconds(400));
  daemon_.process().Signal(SIGCONT);
  const std::string report = bench->Wait().out;
  EXPECT_LE(JsonNumber(report, "appends"), 300);
  EXPECT_GT(JsonNumber(report, "p90_us"), 100'000);
}

}  // namespace
}  // namespace firmlog::test
