// PostgreSQL's positions, timelines and names of files.

#ifndef FIRMLOG_POSTGRES_WAL_H_
#define FIRMLOG_POSTGRES_WAL_H_

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace firmlog::postgres {

// Of a byte in the WAL. PostgreSQL calls it an LSN; here that is a record's.
using Position = uint64_t;
using Timeline = uint32_t;

// "16/B374D848"
std::string FormatPosition(Position position);
std::optional<Position> ParsePosition(std::string_view text);

std::string HistoryName(Timeline timeline);

struct FileName {
  // Of a segment or a history file, in either case.
  static absl::StatusOr<FileName> Parse(std::string_view text);

  std::string text;  // In upper case. Segments' names sort as they were stored.
  Timeline timeline = 0;
  bool is_history = false;
  uint32_t high = 0;
  uint32_t low = 0;
};

struct Cluster {
  bool IsValid() const;
  Position SegmentStart(Position position) const {
    return position - position % segment_bytes;
  }
  Position SegmentEnd(Position position) const {
    return SegmentStart(position) + segment_bytes;
  }
  // Of the segment that has `position`.
  std::string SegmentName(Timeline timeline, Position position) const;
  // Fails if a cluster with segments of this size has no such name.
  absl::StatusOr<Position> StartOf(const FileName& segment) const;

  bool operator==(const Cluster&) const = default;

  uint64_t id = 0;  // The system identifier.
  uint64_t segment_bytes = 0;
};

// The part of the WAL that one timeline wrote.
struct Span {
  Timeline timeline = 0;
  Position begin = 0;
  Position end = std::numeric_limits<Position>::max();
};

// The spans that lead to `timeline`, oldest first, given its history file. They
// cover every position, and none is empty.
absl::StatusOr<std::vector<Span>> ParseHistory(Timeline timeline,
                                               std::string_view history);

}  // namespace firmlog::postgres

#endif  // FIRMLOG_POSTGRES_WAL_H_
