#include "command/values.h"

#include <charconv>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "firmlog/error.h"
#include "firmlog/names.h"
#include "firmlog/units.h"
#include "pmem/check.h"

namespace firmlog::cli {

Setter Checked(std::string& target, absl::Status (*check)(std::string_view)) {
  return [&target, check](std::string_view text) {
    target = text;
    return check(text);
  };
}

absl::Status BadUsage(std::string_view message) {
  return Refusal(Reason::kInvalidArgument, message);
}

absl::Status CheckNotEmpty(std::string_view text) {
  return text.empty() ? BadUsage("it is empty") : absl::OkStatus();
}

absl::StatusOr<uint64_t> ParseNumberIn(std::string_view text, uint64_t min,
                                       uint64_t max) {
  uint64_t value = 0;
  const auto [stop, error] =
      std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc() && stop == text.data() + text.size() &&
      value >= min && value <= max) {
    return value;
  }
  return BadUsage(
      absl::StrFormat("bad number %s: write digits only, from %d to %d",
                      Quote(text), min, max));
}

absl::Status CheckPath(std::string_view path) {
  FIRMLOG_RETURN_IF_ERROR(CheckNotEmpty(path));
  if (path.front() == '~' || path.front() == '$') {
    return BadUsage(absl::StrFormat(
        "the shell has not expanded its %c; write the whole path, or start "
        "with ./ if that is its name",
        path.front()));
  }
  if (absl::ascii_isspace(path.front()) || absl::ascii_isspace(path.back())) {
    return BadUsage("it starts or ends with a space or the end of a line");
  }
  const size_t slash = path.find('/');
  if (path == "-" ||
      (slash != path.npos && path.substr(0, slash).ends_with(':'))) {
    return BadUsage(
        "it must be a path on this host; start with ./ if that is its name");
  }
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> ParseNumber(std::string_view text) {
  return ParseNumberIn(text, 0, std::numeric_limits<uint64_t>::max());
}

absl::StatusOr<uint64_t> ParsePositive(std::string_view text) {
  return ParseNumberIn(text, 1, std::numeric_limits<uint64_t>::max());
}

absl::StatusOr<std::chrono::nanoseconds> ParseWait(std::string_view text) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto wait, ParseDuration(text));
  if (wait <= std::chrono::days(365)) return wait;
  return BadUsage(
      absl::StrFormat("bad duration %s: the limit is 365d", Quote(text)));
}

absl::StatusOr<std::chrono::nanoseconds> ParsePositiveWait(
    std::string_view text) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto wait, ParseWait(text));
  if (wait.count() > 0) return wait;
  return BadUsage(
      absl::StrFormat("bad duration %s: it must be more than 0", Quote(text)));
}

absl::StatusOr<int64_t> ParseTimeFromNow(std::string_view text) {
  return ParseTime(text, absl::GetCurrentTimeNanos());
}

}  // namespace firmlog::cli
