// What people type: sizes, durations, times and access rules.

#include <algorithm>

#include "firmlog/units.h"
#include "pmem/check.h"
#include "server/security/rules.h"
#include "tests/fuzz/target.h"

namespace firmlog::fuzz {
namespace {

std::vector<std::string> TextSeeds() {
  return {"4096",
          "1.5 GiB",
          "10gb",
          "1h30m",
          "2 hours",
          "2026-01-02",
          "2026-01-02T03:04+05:30",
          "2026-01-02T03:04:05.678Z",
          "@1700000000.5",
          "now",
          "cert:billing read,append orders*,audit\r\n# A comment\n"};
}

// A refusal is one line that is safe to show, whatever was typed.
template <typename Value>
bool Accepted(const absl::StatusOr<Value>& parsed) {
  FIRMLOG_CHECK(std::ranges::all_of(parsed.status().message(), [](char each) {
    return each >= ' ' && each <= '~';
  }));
  return parsed.ok();
}

bool RunText(std::string_view input) {
  constexpr int64_t kNow = 1'700'000'000'000'000'000;
  const auto size = ParseSize(input);
  const auto duration = ParseDuration(input);
  const auto time = ParseTime(input, kNow);
  if (Accepted(size)) FIRMLOG_CHECK(!FormatSize(*size).empty());
  if (Accepted(duration)) {
    FIRMLOG_CHECK(ParseDuration(FormatDuration(*duration)) == duration);
  }
  if (Accepted(time)) FIRMLOG_CHECK(ParseTime(FormatTime(*time), 0) == time);
  // A user's name would be looked up, perhaps over the network.
  const bool rules = input.find("user") == std::string_view::npos &&
                     Accepted(security::ParseRules(std::string(input)));
  return size.ok() || duration.ok() || time.ok() || rules;
}

}  // namespace

const Target kText = {"text", TextSeeds, RunText};

}  // namespace firmlog::fuzz
