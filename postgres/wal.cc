#include "postgres/wal.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <sstream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "firmlog/names.h"

namespace firmlog::postgres {
namespace {

constexpr size_t kPartDigits = 8;
constexpr uint64_t kHighUnit = uint64_t{1} << 32;

bool ParsePart(std::string_view text, uint32_t& part, int base = 16) {
  const auto [end, error] =
      std::from_chars(text.begin(), text.end(), part, base);
  return error == std::errc() && end == text.end();
}

}  // namespace

std::string FormatPosition(Position position) {
  return absl::StrFormat("%X/%X", position / kHighUnit, position % kHighUnit);
}

std::optional<Position> ParsePosition(std::string_view text) {
  const size_t slash = text.find('/');
  uint32_t high = 0;
  uint32_t low = 0;
  if (slash == std::string_view::npos ||
      !ParsePart(text.substr(0, slash), high) ||
      !ParsePart(text.substr(slash + 1), low)) {
    return std::nullopt;
  }
  return high * kHighUnit + low;
}

std::string HistoryName(Timeline timeline) {
  return absl::StrFormat("%08X.history", timeline);
}

absl::StatusOr<FileName> FileName::Parse(std::string_view text) {
  FileName name{.text = absl::AsciiStrToUpper({text.data(), text.size()})};
  const auto part = [text](size_t index, uint32_t& number) {
    return ParsePart(text.substr(index * kPartDigits, kPartDigits), number);
  };
  if (text.size() > kPartDigits && part(0, name.timeline)) {
    if (name.text.substr(kPartDigits) == ".HISTORY") {
      name.text = HistoryName(name.timeline);
      name.is_history = true;
      return name;
    }
    if (text.size() == 3 * kPartDigits && part(1, name.high) &&
        part(2, name.low)) {
      return name;
    }
  }
  return absl::InvalidArgumentError(
      Quote(text) +
      " is not the name of a WAL file, such as 000000010000000A000000FE");
}

bool Cluster::IsValid() const {
  return std::has_single_bit(segment_bytes) && segment_bytes >= 1 << 20 &&
         segment_bytes <= 1 << 30;
}

std::string Cluster::SegmentName(Timeline timeline, Position position) const {
  return absl::StrFormat("%08X%08X%08X", timeline, position / kHighUnit,
                         position % kHighUnit / segment_bytes);
}

absl::StatusOr<Position> Cluster::StartOf(const FileName& segment) const {
  if (segment.is_history || segment.low * segment_bytes >= kHighUnit) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "%s is not the name of one of this cluster's segments, of %d MiB",
        segment.text, segment_bytes >> 20));
  }
  return segment.high * kHighUnit + segment.low * segment_bytes;
}

absl::StatusOr<std::vector<Span>> ParseHistory(Timeline timeline,
                                               std::string_view history) {
  std::vector<Span> spans;
  const auto add = [&spans](Span span) {
    // After a recovery that stopped short of its target timeline, the file's
    // positions go back. The later line counts.
    while (!spans.empty() && spans.back().begin >= span.end) spans.pop_back();
    if (!spans.empty()) {
      span.begin = spans.back().end = std::min(spans.back().end, span.end);
    }
    if (span.begin < span.end) spans.push_back(span);
  };
  std::istringstream lines{std::string(history)};
  Timeline previous = 0;
  for (std::string line; std::getline(lines, line);) {
    std::string first;
    std::string second;
    std::istringstream(line) >> first >> second;
    if (first.empty() || first.starts_with('#')) continue;
    Timeline parent = 0;
    const std::optional<Position> end = ParsePosition(second);
    if (!ParsePart(first, parent, 10) || !end.has_value() ||
        parent <= previous || parent >= timeline) {
      return absl::DataLossError(absl::StrFormat(
          "%s has a bad line: %s", HistoryName(timeline), Quote(line)));
    }
    add({.timeline = parent, .end = *end});
    previous = parent;
  }
  add({.timeline = timeline});
  return spans;
}

}  // namespace firmlog::postgres
