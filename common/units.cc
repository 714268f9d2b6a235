#include "firmlog/units.h"

#include <algorithm>
#include <array>
#include <limits>
#include <optional>
#include <span>

#include "absl/numeric/int128.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/time/time.h"
#include "firmlog/error.h"
#include "firmlog/names.h"
#include "pmem/check.h"

namespace firmlog {
namespace {

struct Unit {
  std::string_view symbol;
  uint64_t scale;
  // Every spelling, in lower case, each between spaces.
  std::string_view spellings;
};

constexpr uint64_t kSecond = 1'000'000'000;
constexpr uint64_t kDay = 86'400 * kSecond;
constexpr int64_t kMaxNanos = std::numeric_limits<int64_t>::max();

// Largest first.
constexpr auto kSizeUnits = std::to_array<Unit>({
    {"PiB", uint64_t{1} << 50, " pib pi "},
    {"PB", 1'000'000'000'000'000, " pb "},
    {"TiB", uint64_t{1} << 40, " tib ti "},
    {"TB", 1'000'000'000'000, " tb "},
    {"GiB", uint64_t{1} << 30, " gib gi "},
    {"GB", 1'000'000'000, " gb "},
    {"MiB", uint64_t{1} << 20, " mib mi "},
    {"MB", 1'000'000, " mb "},
    {"KiB", uint64_t{1} << 10, " kib ki "},
    {"kB", 1'000, " kb "},
    {"B", 1, "  b byte bytes "},
});
constexpr auto kDurationUnits = std::to_array<Unit>({
    {"w", 7 * kDay, " w week weeks "},
    {"d", kDay, " d day days "},
    {"h", 3600 * kSecond, " h hr hrs hour hours "},
    {"m", 60 * kSecond, " m min mins minute minutes "},
    {"s", kSecond, " s sec secs second seconds "},
    {"ms", 1'000'000, " ms "},
    {"us", 1'000, " us \u00b5s \u03bcs "},
    {"ns", 1, " ns "},
});

// A number and the word after it, such as "1.5 GiB".
struct Quantity {
  std::string_view whole;
  std::string_view fraction;
  std::string_view unit;
};

bool IsLetter(unsigned char c) { return absl::ascii_isalpha(c) || c >= 0x80; }

std::string_view TakeWhile(std::string_view& text,
                           bool (*wanted)(unsigned char)) {
  const std::string_view taken(text.begin(),
                               std::ranges::find_if_not(text, wanted));
  text.remove_prefix(taken.size());
  return taken;
}

std::string_view Trimmed(std::string_view text) {
  const auto rest = absl::StripAsciiWhitespace({text.data(), text.size()});
  return {rest.data(), rest.size()};
}

std::string Lower(std::string_view text) {
  return absl::AsciiStrToLower({text.data(), text.size()});
}

// What is wrong with a value; Explain adds the value itself.
absl::Status Problem(std::string_view problem) {
  return Refusal(Reason::kInvalidArgument, problem);
}

template <typename T>
absl::StatusOr<T> Explain(std::string_view kind, std::string_view text,
                          absl::StatusOr<T> result) {
  if (result.ok()) return result;
  return Problem(absl::StrFormat("bad %s %s: %s", kind, Quote(text),
                                 result.status().message()));
}

// `usage` is the complaint about text that is no quantity at all.
absl::StatusOr<Quantity> TakeQuantity(std::string_view& text,
                                      std::string_view usage) {
  if (text.starts_with('-')) return Problem("it cannot be negative");
  Quantity quantity{.whole = TakeWhile(text, absl::ascii_isdigit)};
  if (text.starts_with('.')) {
    text.remove_prefix(1);
    quantity.fraction = TakeWhile(text, absl::ascii_isdigit);
  }
  if (quantity.whole.empty() && quantity.fraction.empty()) {
    return Problem(usage);
  }
  if (text.starts_with(',')) {
    return Problem("a comma is ambiguous; write numbers like 1500 or 1.5");
  }
  // Half the world writes a thousand as 1.000.
  if (quantity.fraction.size() == 3 && !quantity.whole.empty() &&
      quantity.whole.size() <= 3 && quantity.whole[0] != '0') {
    return Problem(absl::StrFormat(
        "%1$s.%2$s is ambiguous; write %1$s%2$s, or %1$s.%2$s0 for a fraction",
        quantity.whole, quantity.fraction));
  }
  TakeWhile(text, absl::ascii_isspace);
  if (text.find_first_of("0123456789_'") == 0) {
    return Problem("write a number without separators, like 1500");
  }
  quantity.unit = TakeWhile(text, IsLetter);
  TakeWhile(text, absl::ascii_isspace);
  return quantity;
}

const Unit* FindUnit(std::span<const Unit> units, std::string_view word) {
  const std::string spelling = " " + Lower(word) + " ";
  for (const Unit& unit : units) {
    if (unit.spellings.find(spelling) != std::string_view::npos) return &unit;
  }
  return nullptr;
}

// Rounds up, since 0 often means "no limit". What does not fit 64 bits comes
// out as some value that does not either.
absl::uint128 Scale(const Quantity& quantity, uint64_t scale) {
  const absl::uint128 too_large = absl::MakeUint128(1, 0);
  absl::uint128 whole = 0;
  for (const char digit : quantity.whole) {
    whole = std::min(whole * 10 + (digit - '0'), too_large);
  }
  uint64_t part = 0;
  for (size_t i = quantity.fraction.size(); i-- > 0;) {
    part = (part + scale * (quantity.fraction[i] - '0') + 9) / 10;
  }
  return whole * scale + part;
}

absl::StatusOr<uint64_t> SizeOf(std::string_view text) {
  constexpr std::string_view kUsage =
      "write a number and B, kB, MB, GB, TB, KiB, MiB, GiB or TiB, like 10GiB";
  FIRMLOG_ASSIGN_OR_RETURN(const Quantity quantity, TakeQuantity(text, kUsage));
  if (!text.empty()) return Problem(kUsage);
  const Unit* unit = FindUnit(kSizeUnits, quantity.unit);
  if (unit == nullptr) {
    const std::string prefix(quantity.unit);
    const Unit* binary = FindUnit(kSizeUnits, prefix + "ib");
    const Unit* decimal = FindUnit(kSizeUnits, prefix + "b");
    if (binary == nullptr || decimal == nullptr) return Problem(kUsage);
    return Problem(absl::StrFormat(
        "%s is ambiguous; write %s for powers of 1024 or %s for powers of 1000",
        prefix, binary->symbol, decimal->symbol));
  }
  if (unit->scale == 1 && !quantity.fraction.empty()) {
    return Problem("bytes are whole; add a unit, like 1.5GiB");
  }
  const absl::uint128 bytes = Scale(quantity, unit->scale);
  if (absl::Uint128High64(bytes) != 0) {
    return Problem("it is too large; stay below 16384PiB");
  }
  return absl::Uint128Low64(bytes);
}

absl::StatusOr<int64_t> NanosOf(std::string_view text, std::string_view usage) {
  if (text == "0") return 0;
  absl::uint128 total = 0;
  uint64_t previous_scale = std::numeric_limits<uint64_t>::max();
  do {
    FIRMLOG_ASSIGN_OR_RETURN(const Quantity quantity,
                             TakeQuantity(text, usage));
    const std::string word = Lower(quantity.unit);
    if (word.empty() && text.empty()) {
      return Problem(
          absl::StrFormat("a number without a unit is ambiguous; %s", usage));
    }
    if (quantity.unit == "M" || word.starts_with("mo") ||
        word.starts_with('y')) {
      return Problem(
          "months and years are ambiguous; write days, like 30d or 365d, or m "
          "for minutes");
    }
    const Unit* unit = FindUnit(kDurationUnits, word);
    if (unit == nullptr) return Problem(usage);
    if (unit->scale >= previous_scale) {
      return Problem("give each unit once, the largest first, like 1h30m");
    }
    previous_scale = unit->scale;
    total += Scale(quantity, unit->scale);
  } while (!text.empty());
  if (total > kMaxNanos) return Problem("it is too long; stay below 106751d");
  return static_cast<int64_t>(total);
}

// Leaves a time of day with Z for a name of UTC, and refuses other words.
absl::Status SpellOutZone(std::string& text) {
  const auto word = std::find_if(std::ranges::find(text, ':'), text.end(),
                                 absl::ascii_isalpha);
  const std::string zone(word, text.end());
  const std::string lower = Lower(zone);
  if (lower == "utc" || lower == "gmt") {
    text.replace(word, text.end(), "Z");
  } else if (const std::string first = lower.substr(0, lower.find(' '));
             first == "am" || first == "pm") {
    return Problem("write the hour from 00 to 23, without AM or PM");
  } else if (!lower.empty() && lower != "z") {
    return Problem(absl::StrFormat(
        "the time zone %s is not understood; write Z or UTC, or an offset like "
        "+01:00",
        Quote(zone)));
  }
  return absl::OkStatus();
}

// `zone` is the format of what follows the time of day.
std::optional<absl::Time> ParseDateAndClock(const std::string& text,
                                            std::string_view zone) {
  for (const char* separator : {"%ET", " "}) {
    for (const char* clock : {"%H:%M:%E*S", "%H:%M"}) {
      absl::Time time;
      if (absl::ParseTime(
              absl::StrFormat("%%Y-%%m-%%d%s%s%s", separator, clock, zone),
              text, &time, nullptr)) {
        return time;
      }
    }
  }
  return std::nullopt;
}

// `text` starts with a year and a dash.
absl::StatusOr<absl::Time> CalendarTimeOf(std::string text) {
  // ISO 8601, and so `date -Ins`, puts a comma before a fraction of a second.
  std::ranges::replace(text, ',', '.');
  // absl::ParseTime would take a NUL for the end.
  std::ranges::replace(text, '\0', '?');
  absl::Time midnight;
  for (const char* date : {"%Y-%m-%d", "%Y-%m-%d z", "%Y-%m-%d utc"}) {
    if (absl::ParseTime(date, Lower(text), &midnight, nullptr)) return midnight;
  }
  FIRMLOG_RETURN_IF_ERROR(SpellOutZone(text));
  if (const auto time = ParseDateAndClock(text, " %Ez")) return *time;
  if (ParseDateAndClock(text, "").has_value()) {
    return Problem(
        "it is ambiguous without a time zone; add Z for UTC, or an offset like "
        "+01:00");
  }
  return Problem(
      "there is no such date or time; write it like 2026-01-31 or "
      "2026-01-31T15:04Z");
}

absl::StatusOr<absl::Time> InstantOf(std::string_view text, absl::Time now) {
  constexpr std::string_view kUsage =
      "write it like 2026-01-31, 2026-01-31T15:04Z, 15m (that long ago) or "
      "@1769871840 (Unix seconds)";
  if (Lower(text) == "now") return now;
  if (text.starts_with('@')) {
    text.remove_prefix(1);
    FIRMLOG_ASSIGN_OR_RETURN(const Quantity seconds,
                             TakeQuantity(text, kUsage));
    if (!seconds.unit.empty() || !text.empty()) return Problem(kUsage);
    const absl::uint128 nanos = Scale(seconds, kSecond);
    if (nanos > kMaxNanos) return Problem("it is too late; @ takes seconds");
    return absl::FromUnixNanos(static_cast<int64_t>(nanos));
  }
  std::string_view rest = text;
  const size_t digits = TakeWhile(rest, absl::ascii_isdigit).size();
  if (digits == 4 && rest.starts_with('-')) {
    return CalendarTimeOf(std::string(text));
  }
  if (digits > 0 && rest.starts_with(':')) {
    return Problem(
        "a time of day needs its date and its zone, like 2026-01-31T15:04Z or "
        "2026-01-31 15:04 UTC");
  }
  if (digits > 0 && !rest.empty() &&
      (rest[0] == '/' || rest[0] == '-' || std::ranges::count(rest, '.') > 1)) {
    return Problem(
        "the order of day and month is ambiguous; write YEAR-MONTH-DAY, like "
        "2026-01-31");
  }
  if (text.ends_with(" ago")) text.remove_suffix(4);
  // Read as "ago", 0 would select nothing where its writer may mean everything.
  if (text == "0") return Problem("it is ambiguous; write now, or @0 for 1970");
  if (text.starts_with('-')) text.remove_prefix(1);
  FIRMLOG_ASSIGN_OR_RETURN(const int64_t nanos, NanosOf(text, kUsage));
  return now - absl::Nanoseconds(nanos);
}

absl::StatusOr<int64_t> UnixNanosOf(std::string_view text, absl::Time now) {
  FIRMLOG_ASSIGN_OR_RETURN(const absl::Time time, InstantOf(text, now));
  if (time < absl::FromUnixNanos(-kMaxNanos) ||
      time > absl::FromUnixNanos(kMaxNanos)) {
    return Problem("it is out of range; use the years 1678 to 2261");
  }
  return absl::ToUnixNanos(time);
}

}  // namespace

absl::StatusOr<uint64_t> ParseSize(std::string_view text) {
  return Explain("size", text, SizeOf(Trimmed(text)));
}

absl::StatusOr<std::chrono::nanoseconds> ParseDuration(std::string_view text) {
  constexpr std::string_view kUsage =
      "write numbers with ns, us, ms, s, m, h, d or w, like 90s or 1h30m";
  FIRMLOG_ASSIGN_OR_RETURN(
      const int64_t nanos,
      Explain("duration", text, NanosOf(Trimmed(text), kUsage)));
  return std::chrono::nanoseconds(nanos);
}

absl::StatusOr<int64_t> ParseTime(std::string_view text,
                                  int64_t now_unix_nanos) {
  return Explain(
      "time", text,
      UnixNanosOf(Trimmed(text), absl::FromUnixNanos(now_unix_nanos)));
}

absl::StatusOr<pmem::MediumKind> ParseMediumKind(std::string_view text) {
  if (text == "auto") return pmem::MediumKind::kAuto;
  if (text == "dax") return pmem::MediumKind::kDax;
  if (text == "block") return pmem::MediumKind::kBlock;
  if (text == "emulated") return pmem::MediumKind::kEmulated;
  return Problem(Quote(text) + " is not auto, dax, block or emulated");
}

std::string FormatSize(uint64_t bytes) {
  for (const Unit& unit : kSizeUnits) {
    const uint64_t count = bytes / unit.scale;
    if (bytes % unit.scale == 0 && count > 0 && count < 1024) {
      return absl::StrFormat("%d%s", count, unit.symbol);
    }
  }
  for (const Unit& unit : kSizeUnits) {
    if (unit.symbol.ends_with("iB") && bytes >= unit.scale) {
      return absl::StrFormat(
          "%.1f%s",
          static_cast<double>(bytes) / static_cast<double>(unit.scale),
          unit.symbol);
    }
  }
  return "0B";
}

std::string FormatDuration(std::chrono::nanoseconds duration) {
  if (duration.count() == 0) return "0";
  std::string text = duration.count() < 0 ? "-" : "";
  auto left = static_cast<uint64_t>(duration.count());
  if (duration.count() < 0) left = -left;
  // No weeks: 400d reads better than 57w1d.
  for (const Unit& unit : std::span(kDurationUnits).subspan(1)) {
    if (left < unit.scale) continue;
    absl::StrAppendFormat(&text, "%d%s", left / unit.scale, unit.symbol);
    left %= unit.scale;
  }
  return text;
}

std::string FormatTime(int64_t unix_nanos) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E9SZ",
                          absl::FromUnixNanos(unix_nanos), absl::UTCTimeZone());
}

}  // namespace firmlog
