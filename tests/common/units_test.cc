#include "firmlog/units.h"

#include <limits>
#include <map>
#include <random>

#include "firmlog/names.h"
#include "gtest/gtest.h"
#include "tests/support/status_macros.h"

namespace firmlog::test {
namespace {

using namespace std::chrono_literals;

// Each text, and part of the complaint about it.
using Complaints = std::map<std::string, std::string>;

constexpr int64_t kNanosPerSecond = 1'000'000'000;
constexpr int64_t kNewYear2026 = 1'767'225'600 * kNanosPerSecond;

template <typename Parser>
void ExpectComplaints(Parser parse, const Complaints& complaints) {
  for (const auto& [text, complaint] : complaints) {
    EXPECT_TRUE(FailsWith(parse(text), Reason::kInvalidArgument, complaint))
        << text;
    EXPECT_TRUE(FailsWith(parse(text), Reason::kInvalidArgument, Quote(text)));
  }
}

TEST(UnitsTest, ParsesSizes) {
  const std::map<std::string, uint64_t> sizes = {
      {"0", 0},
      {"4096", 4096},
      {"007B", 7},
      {"10GiB", uint64_t{10} << 30},
      {"10gib", uint64_t{10} << 30},
      {"10Gi", uint64_t{10} << 30},
      {"10gb", 10'000'000'000},
      {" 10 GB\r\n", 10'000'000'000},
      {"1.5MiB", 3 << 19},
      {".5kB", 500},
      {"0.125KiB", 128},
      {"0.00000000000000000000001kB", 1},
      {"18446744073709551615", std::numeric_limits<uint64_t>::max()},
      {"16383PiB", uint64_t{16383} << 50}};
  for (const auto& [text, bytes] : sizes) {
    EXPECT_EQ(Must(ParseSize(text)), bytes) << text;
  }
}

TEST(UnitsTest, RefusesBadSizes) {
  ExpectComplaints(ParseSize, {{"10m", "write MiB for powers of 1024 or MB"},
                               {"10G", "write GiB for powers of 1024 or GB"},
                               {"1,5GB", "a comma is ambiguous"},
                               {"1.500GB", "write 1500, or 1.5000"},
                               {"1.5", "add a unit"},
                               {"-1GB", "negative"},
                               {"", "like 10GiB"},
                               {"GB", "like 10GiB"},
                               {"1e9", "like 10GiB"},
                               {"0x10", "like 10GiB"},
                               {"1 000", "without separators"},
                               {"10Gbit", "like 10GiB"},
                               {"18446744073709551616", "too large"},
                               {"16384PiB", "too large"},
                               {std::string(60, '9') + "PiB", "too large"}});
}

TEST(UnitsTest, ParsesDurations) {
  const std::map<std::string, std::chrono::nanoseconds> durations = {
      {"0", 0s},           {"0s", 0s},
      {"7ns", 7ns},        {"200us", 200us},
      {"2\u00b5s", 2us},   {"5ms", 5ms},
      {"1.5s", 1500ms},    {"15m", 15min},
      {"15 min", 15min},   {"1h30m", 90min},
      {"1h 30m", 90min},   {"2 Hours", 2h},
      {"400d", 400 * 24h}, {"400D", 400 * 24h},
      {"2w1d", 15 * 24h},  {"106751d", 106751 * 24h}};
  for (const auto& [text, duration] : durations) {
    EXPECT_EQ(Must(ParseDuration(text)), duration) << text;
  }
}

TEST(UnitsTest, RefusesBadDurations) {
  ExpectComplaints(ParseDuration, {{"15", "without a unit"},
                                   {"1h30", "without a unit"},
                                   {"1M", "months and years"},
                                   {"6mo", "months and years"},
                                   {"1y", "365d"},
                                   {"1.000d", "write 1000"},
                                   {"1m1h", "largest first"},
                                   {"1s1s", "each unit once"},
                                   {"-5s", "negative"},
                                   {"", "like 90s"},
                                   {"01:30", "like 90s"},
                                   {"10GiB", "like 90s"},
                                   {"106752d", "too long"},
                                   {"15250w7d", "too long"},
                                   {std::string(60, '9') + "w", "too long"}});
}

TEST(UnitsTest, ParsesTimes) {
  const std::map<std::string, std::chrono::nanoseconds> after_new_year = {
      {"2026-01-01", 0s},
      {"2026-01-01T00:00Z", 0s},
      {"2026-01-01t01:02:03z", 3723s},
      {"2026-01-01 01:02:03 UTC", 3723s},
      {"2026-01-01 UTC", 0s},
      {"2026-01-01Z", 0s},
      {"2026-01-01 01:02 utc", 3720s},
      {"2026-01-01T01:02GMT", 3720s},
      {"2026-01-01T00:00:00.000000001Z", 1ns},
      {"2026-01-01T00:00:00,5+00:00", 500ms},
      {"2026-01-01T01:00+01:00", 0s},
      {"2026-01-01 00:00:00 -0530", 330min},
      {"@1767225601.5", 1500ms},
      {"now", 24h},
      {"15m", 24h - 15min},
      {"-1h", 23h},
      {"2 days ago", -24h},
      {"400d", -399 * 24h}};
  for (const auto& [text, offset] : after_new_year) {
    EXPECT_EQ(Must(ParseTime(text, kNewYear2026 + 86'400 * kNanosPerSecond)),
              kNewYear2026 + offset.count())
        << text;
  }
}

TEST(UnitsTest, RefusesBadTimes) {
  ExpectComplaints(
      [](std::string_view text) { return ParseTime(text, kNewYear2026); },
      {{"01/02/2026", "order of day and month"},
       {"1.2.2026", "order of day and month"},
       {"26-01-02", "order of day and month"},
       {"2026-01-01T10:00", "add Z for UTC"},
       {"2026-01-01 10:00 UTC+1", "time zone \"UTC+1\""},
       {"2026-01-01 10:00 PM UTC", "from 00 to 23"},
       {"15:04 utc", "its date and its zone"},
       {"1 000s", "without separators"},
       {"@1_000", "without separators"},
       {"2026-01-01 10:00:00", "add Z for UTC"},
       {"2026-02-30", "no such date"},
       {"2026-01-01T25:00Z", "no such date"},
       {"2026-01-01T10:00 EST", "time zone \"EST\""},
       {"2026-01", "no such date"},
       {"1767225600", "without a unit"},
       {"0", "@0 for 1970"},
       {"@1767225600000", "takes seconds"},
       {"9999-01-01", "out of range"},
       {"0001-01-01", "out of range"},
       {"yesterday", "like 2026-01-31"},
       {"infinite-future", "like 2026-01-31"},
       {std::string("2026-01-01\0x", 12), "no such date"},
       {"", "like 2026-01-31"}});
}

TEST(UnitsTest, Formats) {
  EXPECT_EQ(FormatSize(0), "0B");
  EXPECT_EQ(FormatSize(1023), "1023B");
  EXPECT_EQ(FormatSize(256 << 20), "256MiB");
  EXPECT_EQ(FormatSize(10'000'000'000), "10GB");
  EXPECT_EQ(FormatSize((3 << 29) + 1), "1.5GiB");
  EXPECT_EQ(FormatDuration(0s), "0");
  EXPECT_EQ(FormatDuration(400 * 24h), "400d");
  EXPECT_EQ(FormatDuration(-90min - 1ms), "-1h30m1ms");
  EXPECT_EQ(FormatTime(kNewYear2026 + 5), "2026-01-01T00:00:00.000000005Z");
}

TEST(UnitsTest, FormattedDurationsAndTimesParseBack) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 2000; ++i) {
    const auto nanos = static_cast<int64_t>(random() >> (1 + i % 63));
    const std::chrono::nanoseconds duration(nanos);
    EXPECT_EQ(Must(ParseDuration(FormatDuration(duration))), duration);
    EXPECT_EQ(Must(ParseTime(FormatTime(nanos), 0)), nanos);
    EXPECT_EQ(Must(ParseTime(FormatTime(-nanos), 0)), -nanos);
  }
}

}  // namespace
}  // namespace firmlog::test
