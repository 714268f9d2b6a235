// Parsers for the values of arguments and options.

#ifndef FIRMLOG_COMMAND_VALUES_H_
#define FIRMLOG_COMMAND_VALUES_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace firmlog::cli {

// Stores a value from the command line, or says what is wrong with it.
using Setter = std::function<absl::Status(std::string_view)>;

// Stores what `parse` returns in `target`, which must outlive the setter.
template <typename Target, typename Parser>
Setter Into(Target& target, Parser parse) {
  return [&target, parse](std::string_view text) {
    const auto value = parse(text);
    if (value.ok()) target = *value;
    return value.status();
  };
}

// Stores the text itself once `check` has passed it.
Setter Checked(std::string& target, absl::Status (*check)(std::string_view));

absl::Status BadUsage(std::string_view message);

// An unset shell variable must not pass for "no key" or "the default".
absl::Status CheckNotEmpty(std::string_view text);

// Refuses what would name another file than its writer meant. The message does
// not quote the path.
absl::Status CheckPath(std::string_view path);

// Decimal digits only.
absl::StatusOr<uint64_t> ParseNumber(std::string_view text);
absl::StatusOr<uint64_t> ParseNumberIn(std::string_view text, uint64_t min,
                                       uint64_t max);
// From 1: to the daemon, 0 would mean that the option was not given.
absl::StatusOr<uint64_t> ParsePositive(std::string_view text);

// A duration that is safe to add to a clock.
absl::StatusOr<std::chrono::nanoseconds> ParseWait(std::string_view text);
absl::StatusOr<std::chrono::nanoseconds> ParsePositiveWait(
    std::string_view text);

// ParseTime, by this machine's clock.
absl::StatusOr<int64_t> ParseTimeFromNow(std::string_view text);

}  // namespace firmlog::cli

#endif  // FIRMLOG_COMMAND_VALUES_H_
