// Sizes, durations, times and media as people type and read them. A parser
// refuses what is ambiguous or too large, with a message that names the value
// and the fix. Times are nanoseconds since 1970-01-01T00:00:00Z.

#ifndef FIRMLOG_UNITS_H_
#define FIRMLOG_UNITS_H_

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "pmem/medium.h"

namespace firmlog {

// Bytes: "4096", "10GiB" (powers of 1024), "10gb" (powers of 1000), "1.5 MiB".
absl::StatusOr<uint64_t> ParseSize(std::string_view text);

// "0", or numbers with ns, us, ms, s, m, h, d or w: "400d", "1h30m", "2 hours".
absl::StatusOr<std::chrono::nanoseconds> ParseDuration(std::string_view text);

// RFC 3339 with or without seconds, a date (its start in UTC), "@" and Unix
// seconds, "now", or a duration, which means that long before now.
absl::StatusOr<int64_t> ParseTime(std::string_view text,
                                  int64_t now_unix_nanos);

absl::StatusOr<pmem::MediumKind> ParseMediumKind(std::string_view text);

// "512B", "256MiB", "10GB". Other sizes are rounded and show it: "1.5GiB".
std::string FormatSize(uint64_t bytes);

// "0", "400d", "1h30m", "1s500ms". Exact.
std::string FormatDuration(std::chrono::nanoseconds duration);

// "2026-01-02T03:04:05.000000000Z". Exact, and sorts as the times do.
std::string FormatTime(int64_t unix_nanos);

}  // namespace firmlog

#endif  // FIRMLOG_UNITS_H_
