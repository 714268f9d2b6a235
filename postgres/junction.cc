#include "postgres/junction.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "pmem/check.h"
#include "postgres/failures.h"

namespace firmlog::postgres {
namespace {

constexpr char kStartAnew[] =
    "Check --source, or receive into a new log and take a new base backup";

// Recovery looks for the latest timeline by counting up until a file is
// missing, so one that came and went unseen needs a file too.
constexpr char kUnknownHistory[] = "# The source had no such file.\n";

absl::StatusOr<std::vector<Span>> SpansOf(Source& source, Timeline timeline) {
  std::string history;
  if (timeline > 1) {
    FIRMLOG_ASSIGN_OR_RETURN(history, source.History(timeline));
  }
  return ParseHistory(timeline, history);
}

// A segment's newest file has the bytes of the timelines before it, and the
// source may have kept no other.
const Span& SpanOfFile(const std::vector<Span>& spans, const Cluster& cluster,
                       Position position) {
  return *std::ranges::find_if(spans, [&](const Span& span) {
    return span.end >= cluster.SegmentEnd(position);
  });
}

absl::Status AddHistories(Source& source, Timeline from, Junction& junction) {
  const Timeline to = junction.place.timeline;
  for (uint64_t timeline = std::max<Timeline>(from, 2); timeline <= to;
       ++timeline) {
    absl::StatusOr<std::string> history = source.History(timeline);
    if (absl::IsNotFound(history.status()) && timeline < to) {
      history = kUnknownHistory;
    }
    FIRMLOG_RETURN_IF_ERROR(history.status());
    FIRMLOG_RETURN_IF_ERROR(AddHistory(timeline, *history, junction.histories));
  }
  return absl::OkStatus();
}

absl::Status CheckIdentity(const Piece& last, const Identity& identity) {
  if (identity.cluster != last.cluster) {
    return Mismatch(absl::StrFormat(
        "the log holds another cluster's WAL: that of system %d, with segments "
        "of %d MiB. The source is system %d, with segments of %d MiB. %s",
        last.cluster.id, last.cluster.segment_bytes >> 20, identity.cluster.id,
        identity.cluster.segment_bytes >> 20, kStartAnew));
  }
  // A standby may catch up, and a name may move to the new primary.
  if (identity.timeline < last.timeline) {
    return absl::UnavailableError(absl::StrFormat(
        "the source is on timeline %d, and the log has gone on to timeline %d",
        identity.timeline, last.timeline));
  }
  if (identity.timeline > last.timeline || identity.flushed >= last.end()) {
    return absl::OkStatus();
  }
  if (identity.is_standby) {
    return absl::UnavailableError("the source is a standby behind the log");
  }
  return Mismatch(absl::StrFormat(
      "the source's WAL ends at %s, and the log's at %s: the source has lost "
      "WAL, or is an old copy. Recover it from the log",
      FormatPosition(identity.flushed), FormatPosition(last.end())));
}

struct Sample {
  Position start = 0;
  std::string bytes;
};

// The last bytes before `position` of the segment that `held` ends, but for the
// zeros that fill any segment after a switch.
absl::StatusOr<Sample> SampleBefore(const WalLog& log, const Piece& held,
                                    Position position) {
  constexpr size_t kEnoughBytes = 256;
  Sample sample;
  const auto prepend = [&](const Piece& piece) {
    const size_t size = position - std::min(position, piece.start);
    sample.start = piece.start;
    sample.bytes.insert(0, piece.bytes, 0, size);
    sample.bytes.resize(sample.bytes.find_last_not_of('\0') + 1);
    return piece.lsn <= held.first_lsn || sample.bytes.size() >= kEnoughBytes;
  };
  if (prepend(held)) return sample;
  const absl::Status status =
      log.Find({.end_lsn = held.lsn, .reverse = true}, prepend).status();
  // Old damage is no reason to hold up commits.
  if (status.ok() || HasReason(status, Reason::kCorrupt)) return sample;
  return status;
}

// Whether its last record is an XLOG_SWITCH. That is three words: a length of
// 24 and a transaction, a link, and its kind and a checksum. A page's header of
// three words may come between them.
bool EndsWithSwitch(const Sample& sample) {
  constexpr size_t kWord = 8;
  const std::string bytes = sample.bytes + std::string(kWord, '\0');
  const size_t end = (sample.bytes.size() + kWord - 1) / kWord * kWord;
  const auto begins = [&](size_t words_back, uint32_t number) {
    return end >= words_back * kWord &&
           std::memcmp(&bytes[end - words_back * kWord], &number, 4) == 0;
  };
  return begins(1, 0x40) && (begins(3, 24) || begins(6, 24));
}

// Where the log's timeline ends for the source. A recovery takes a switch to
// fill its segment, though the primary died before it had sent all the zeros.
absl::StatusOr<Position> EndOfHeld(const WalLog& log, const Piece& held,
                                   const std::vector<Span>& spans) {
  const Position end = held.cluster.SegmentEnd(held.start);
  if (std::ranges::find(spans, end, &Span::end) == spans.end()) {
    return held.end();
  }
  FIRMLOG_ASSIGN_OR_RETURN(const Sample sample, SampleBefore(log, held, end));
  return EndsWithSwitch(sample) ? end : held.end();
}

// Copies of one cluster have its identifier and may have its timeline, so only
// their bytes tell them apart.
absl::Status CheckSameWal(const WalLog& log, const Piece& held,
                          Position position, const std::vector<Span>& spans,
                          Source& source) {
  FIRMLOG_ASSIGN_OR_RETURN(const Sample sample,
                           SampleBefore(log, held, position));
  if (sample.bytes.empty()) return absl::OkStatus();
  const absl::StatusOr<std::string> theirs =
      source.Fetch(SpanOfFile(spans, held.cluster, held.start).timeline,
                   sample.start, sample.bytes.size());
  // A slot lets go of a segment as soon as the log has all of it.
  if (absl::IsNotFound(theirs.status())) return absl::OkStatus();
  FIRMLOG_RETURN_IF_ERROR(theirs.status());
  if (*theirs == sample.bytes) return absl::OkStatus();
  return Mismatch(absl::StrFormat(
      "the source's WAL differs from the log's after %s: it is a copy of the "
      "cluster that has gone its own way. %s",
      FormatPosition(sample.start), kStartAnew));
}

absl::StatusOr<Junction> GoOn(const WalLog& log, const Piece& last,
                              const Span& span, Source& source) {
  Junction junction{.place = last, .end = span.end};
  junction.place.start = last.end();
  // Retention may have dropped it, or the disk damaged it.
  FIRMLOG_ASSIGN_OR_RETURN(const auto history,
                           log.IntactHistory(last.timeline));
  if (!history.has_value()) {
    FIRMLOG_RETURN_IF_ERROR(AddHistories(source, last.timeline, junction));
  }
  return junction;
}

}  // namespace

absl::Status Gap(const Place& place, const absl::Status& cause) {
  return Mismatch(absl::StrFormat(
      "there would be a gap: the log needs the WAL from %s on timeline %d, and "
      "the source no longer has it (%s). Receive into a new log, and take a "
      "new base backup",
      FormatPosition(place.start), place.timeline, cause.message()));
}

absl::StatusOr<Junction> FindJunction(const WalLog& log, Source& source,
                                      const Identity& identity) {
  const Piece& last = log.last().value();
  FIRMLOG_RETURN_IF_ERROR(log.damage());
  FIRMLOG_RETURN_IF_ERROR(CheckIdentity(last, identity));
  FIRMLOG_ASSIGN_OR_RETURN(const auto spans,
                           SpansOf(source, identity.timeline));
  FIRMLOG_ASSIGN_OR_RETURN(Position end, EndOfHeld(log, last, spans));
  const auto span = std::ranges::find_if(spans, [&](const Span& each) {
    return each.timeline > last.timeline ||
           (each.timeline == last.timeline && each.end > end);
  });
  Junction junction;
  std::optional<Piece> held = last;
  if (span->timeline == last.timeline) {
    FIRMLOG_ASSIGN_OR_RETURN(junction, GoOn(log, last, *span, source));
  } else {
    // The log may have more of the parent than the new timeline took over.
    const Timeline parent = span == spans.begin() ? 0 : span[-1].timeline;
    FIRMLOG_ASSIGN_OR_RETURN(held, log.LastOf(parent, span->begin - 1));
    if (held.has_value()) {
      FIRMLOG_ASSIGN_OR_RETURN(end, EndOfHeld(log, *held, spans));
    }
    if (!held.has_value() || end < span->begin) {
      return Mismatch(absl::StrFormat(
          "there would be a gap: the source's timeline %d leaves timeline %d "
          "at %s, which the log does not hold. %s",
          span->timeline, parent, FormatPosition(span->begin), kStartAnew));
    }
    junction.place = {.cluster = last.cluster,
                      .timeline = span->timeline,
                      .start = span->begin,
                      .parent = parent};
    junction.end = span->end;
    FIRMLOG_RETURN_IF_ERROR(AddHistories(source, last.timeline + 1, junction));
  }
  const Place& place = junction.place;
  FIRMLOG_RETURN_IF_ERROR(CheckSameWal(log, *held, place.start, spans, source));
  if (place.start < identity.flushed) {
    const absl::Status status =
        source.Fetch(place.timeline, place.start, 1).status();
    if (absl::IsNotFound(status)) return Gap(place, status);
    FIRMLOG_RETURN_IF_ERROR(status);
  }
  return junction;
}

absl::StatusOr<Junction> FirstJunction(Source& source, const Identity& identity,
                                       Position position) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto spans,
                           SpansOf(source, identity.timeline));
  const Span& span = SpanOfFile(spans, identity.cluster, position);
  Junction junction{.place = {.cluster = identity.cluster,
                              .timeline = span.timeline,
                              .start = identity.cluster.SegmentStart(position)},
                    .end = span.end};
  FIRMLOG_RETURN_IF_ERROR(AddHistories(source, span.timeline, junction));
  return junction;
}

}  // namespace firmlog::postgres
