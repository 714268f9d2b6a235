// Scanner: finding where frames go on after damage, and reporting it.

#include <algorithm>

#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "pmem/check.h"
#include "server/engine/base/errors.h"
#include "server/engine/read/scanner.h"

namespace firmlog::engine {
namespace {

// A stamp's checksum does not show that it agrees with the frames.
bool IsAfter(const std::optional<Stamp>& stamp, Position position) {
  return stamp.has_value() && stamp->position.lsn > position.lsn &&
         stamp->position.offset > position.offset;
}

}  // namespace

absl::StatusOr<Span> Scanner::SpanAt(Position position, size_t read_ahead) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto frame, TryFrame(position, read_ahead));
  if (frame.has_value()) return Span{frame, frame->next};
  FIRMLOG_ASSIGN_OR_RETURN(const Position resume, Resume(position));
  return Span{.end = resume};
}

absl::StatusOr<std::optional<SegmentId>> Scanner::FindDamagedIndex(
    uint64_t begin, uint64_t end) {
  for (uint64_t offset = begin; offset < end;) {
    const auto extent = archive_.catalog().ExtentAt(log_.id, offset);
    if (!extent.has_value()) break;
    FIRMLOG_ASSIGN_OR_RETURN(const StreamBlock block, stream_.BlockAt(offset));
    // A block that starts earlier is trimmed in part, or has been checked.
    bool intact = block.stamp.has_value() || block.begin < begin;
    const SegmentId& id = extent->segment;
    intact &= stream_.FlawOf(id).empty();
    if (intact && offset == std::max(id.first.offset, log_.first.offset)) {
      std::string header(sizeof(pmem::FileHeader), '\0');
      FIRMLOG_RETURN_IF_ERROR(stream_.ReadSegment(id, 0, header));
      FIRMLOG_ASSIGN_OR_RETURN(
          intact, archive_.segments().IsHeader(
                      header, archive_.catalog().store_id(), log_.salt, id));
      // Lost zeros would read the same, but a short file stops the next start.
      const uint64_t written = archive_.catalog().WrittenBytes(id);
      intact &= archive_.segments().Size(id).value_or(0) >= written;
      FIRMLOG_ASSIGN_OR_RETURN(const bool has_tables,
                               archive_.segments().HasIntactTables(id));
      intact &= has_tables;
    }
    if (!intact) {
      FIRMLOG_RETURN_IF_ERROR(CheckStillThere(log_.first));
      return id;
    }
    offset = block.end;
  }
  return std::nullopt;
}

absl::StatusOr<std::optional<Position>> Scanner::NextStamp(Position after) {
  for (uint64_t offset = after.offset; offset < log_.end.offset;) {
    FIRMLOG_ASSIGN_OR_RETURN(const StreamBlock block, stream_.BlockAt(offset));
    if (IsAfter(block.stamp, after)) {
      return block.stamp->position;
    }
    offset = block.end;
  }
  return std::nullopt;
}

absl::StatusOr<Position> Scanner::Resume(Position damaged) {
  FIRMLOG_RETURN_IF_ERROR(CheckStillThere(damaged));
  // Its size has usually survived.
  FIRMLOG_ASSIGN_OR_RETURN(const std::string_view head,
                           stream_.Read(damaged.offset, kMinFrameBytes, 0));
  if (head.size() >= kMinFrameBytes && damaged.lsn + 1 < log_.end.lsn) {
    const Position next{damaged.lsn + 1,
                        damaged.offset + FrameSize(head.data())};
    FIRMLOG_ASSIGN_OR_RETURN(const auto frame, TryFrame(next, 0));
    if (frame.has_value()) return next;
  }

  const auto extent = archive_.catalog().ExtentAt(log_.id, damaged.offset);
  Position resume = log_.end;
  if (extent && extent->end.lsn < resume.lsn) resume = extent->end;
  for (uint64_t offset = damaged.offset; offset < resume.offset;) {
    FIRMLOG_ASSIGN_OR_RETURN(const StreamBlock block, stream_.BlockAt(offset));
    if (IsAfter(block.stamp, damaged)) resume = block.stamp->position;
    offset = block.end;
  }
  if (resume.offset <= damaged.offset) return resume;

  // Going backwards from a known frame gives each candidate its LSN.
  const uint64_t size =
      std::min<uint64_t>(resume.offset - damaged.offset, 2 * kMaxFrameBytes);
  const uint64_t begin = resume.offset - size;
  FIRMLOG_ASSIGN_OR_RETURN(const std::string_view bytes,
                           stream_.Read(begin, size, 0));
  if (bytes.size() < size) return resume;
  for (uint64_t at = size; at-- > 0 && resume.lsn > damaged.lsn + 1;) {
    const uint64_t room = resume.offset - (begin + at);
    if (room < kMinFrameBytes || FrameSize(&bytes[at]) != room) continue;
    const Position candidate{resume.lsn - 1, begin + at};
    if (Frame frame; Check(candidate, bytes.substr(at, room), frame))
      resume = candidate;
  }
  return resume;
}

std::string Scanner::DescribeDamage(Position damaged) const {
  const SegmentStore& segments = archive_.segments();
  std::string where =
      "a file is missing from " + segments.directory() + ", or is too short";
  const auto extent = archive_.catalog().ExtentAt(log_.id, damaged.offset);
  if (!extent.has_value()) return where;
  const SegmentId& id = extent->segment;
  if (id.first.offset <= damaged.offset) {
    const uint64_t place =
        archive_.catalog().layout().Place(damaged.offset - id.first.offset);
    if (segments.Size(id).value_or(0) > place) {
      where = absl::StrFormat("%s is damaged near byte %d",
                              segments.Describe(id), place);
    }
  }
  if (std::string flaw = stream_.FlawOf(id); !flaw.empty())
    where = std::move(flaw);
  if (!unreadable().ok() && id == stream_.unreadable_segment()) {
    absl::StrAppendFormat(&where, " (%s)", unreadable().message());
  }
  return where;
}

std::string Scanner::DescribeIndexDamage(const SegmentId& id) const {
  if (std::string flaw = stream_.FlawOf(id); !flaw.empty()) return flaw;
  return "the header, the index or the size of " +
         archive_.segments().Describe(id) + " is damaged";
}

absl::Status Scanner::Report(Position damaged, Position resume) {
  const std::string where = DescribeDamage(damaged);
  FIRMLOG_RETURN_IF_ERROR(CheckStillThere(damaged));
  const absl::Status status =
      Corrupt(log_.name, damaged.lsn, resume.lsn, where);
  archive_.signals().health.NoticeCorruption(status);
  return status;
}

absl::Status Scanner::ReportGap(Position lost) {
  // A longer gap is told in parts, so that one read does bounded work.
  constexpr uint64_t kMaxGapBytes = uint64_t{64} << 20;
  Position end = lost;
  while (end.lsn < log_.end.lsn && end.offset - lost.offset < kMaxGapBytes) {
    FIRMLOG_ASSIGN_OR_RETURN(const auto frame, TryFrame(end, 64 << 10));
    if (!frame.has_value() || !frame->lost()) break;
    end = frame->next;
  }
  return MakeError(
      {.reason = Reason::kCorrupt, .actual = lost.lsn, .actual_end = end.lsn},
      absl::StrFormat("lost: %s: a repair left this gap",
                      DescribeRange(log_.name, lost.lsn, end.lsn)));
}

absl::Status Scanner::CheckStillThere(Position position) const {
  FIRMLOG_ASSIGN_OR_RETURN(const LogView now,
                           archive_.catalog().View({log_.name, log_.id}));
  if (position.lsn >= now.first.lsn) return absl::OkStatus();
  return Trimmed(log_.name, position.lsn, now.first.lsn);
}

}  // namespace firmlog::engine
