#include "server/engine/read/scanner.h"

#include "firmlog/error.h"
#include "pmem/check.h"
#include "server/engine/base/errors.h"
#include "server/engine/format/archive_format.h"

namespace firmlog::engine {
absl::StatusOr<Frame> Scanner::FrameAt(Position position, size_t read_ahead) {
  if (position.lsn < log_.first.lsn) {
    return Trimmed(log_.name, position.lsn, log_.first.lsn);
  }
  FIRMLOG_ASSIGN_OR_RETURN(const auto frame, TryFrame(position, read_ahead));
  if (frame.has_value()) {
    if (frame->lost()) return ReportGap(position);
    return *frame;
  }
  // A key may point into a gap, whose frames do not lie where the records did.
  if (position.lsn < log_.gaps_end_lsn) {
    FIRMLOG_ASSIGN_OR_RETURN(const Position found, SeekLsn(position.lsn));
    if (found.offset != position.offset) return FrameAt(found, read_ahead);
  }
  FIRMLOG_ASSIGN_OR_RETURN(const Position resume, Resume(position));
  return Report(position, resume);
}

absl::StatusOr<Position> Scanner::SeekLsn(uint64_t lsn) {
  if (lsn >= log_.end.lsn) return log_.end;
  if (lsn <= log_.first.lsn) return log_.first;
  return Seek([lsn](Position at, int64_t) { return at.lsn < lsn; });
}

absl::StatusOr<Position> Scanner::SeekStart(uint64_t lsn) {
  if (lsn > log_.end.lsn) return PastTheEnd(log_.name, lsn, log_.end.lsn);
  if (lsn != 0 && lsn < log_.first.lsn) {
    return Trimmed(log_.name, lsn, log_.first.lsn);
  }
  return SeekLsn(lsn);
}

absl::StatusOr<Position> Scanner::SeekTime(int64_t time) {
  if (time > log_.last_time) return log_.end;
  return Seek([time](Position, int64_t at) { return at < time; });
}

absl::StatusOr<Position> Scanner::SeekOffset(uint64_t offset) {
  return Seek([offset](Position at, int64_t) { return at.offset < offset; });
}

absl::StatusOr<Position> Scanner::SeekNear(uint64_t offset) {
  if (offset <= log_.first.offset) return log_.first;
  FIRMLOG_ASSIGN_OR_RETURN(const StreamBlock block, stream_.BlockAt(offset));
  if (!block.stamp.has_value()) return SeekOffset(offset);
  const Position stamped = block.stamp->position;
  return stamped.lsn > log_.first.lsn ? stamped : log_.first;
}

absl::StatusOr<Position> Scanner::Seek(IsBefore is_before) {
  const size_t read_ahead =
      archive_.catalog().layout().stream_bytes_per_block();
  FIRMLOG_ASSIGN_OR_RETURN(Position position, LastStampBefore(is_before));
  while (position.lsn < log_.end.lsn) {
    // Then no time could make it earlier, and damage there is not our concern.
    if (!is_before(position, INT64_MIN)) break;
    const auto tried = TryFrame(position, read_ahead);
    if (may_fall_short_ && HasReason(tried.status(), Reason::kUnavailable))
      break;
    FIRMLOG_ASSIGN_OR_RETURN(const auto frame, tried);
    if (frame.has_value()) {
      if (!is_before(position, frame->stored.time_unix_nanos)) break;
      position = frame->next;
      continue;
    }
    // Damage may be passed over only if all of it is before the target.
    FIRMLOG_ASSIGN_OR_RETURN(const Position resume, Resume(position));
    int64_t latest = log_.last_time;
    if (resume.lsn < log_.end.lsn) {
      FIRMLOG_ASSIGN_OR_RETURN(const auto next, TryFrame(resume, read_ahead));
      if (next.has_value()) latest = next->stored.time_unix_nanos;
    }
    if (!is_before({resume.lsn - 1, position.offset}, latest)) {
      return Report(position, resume);
    }
    position = resume;
  }
  return position;
}

absl::StatusOr<Position> Scanner::LastStampBefore(IsBefore is_before) {
  Position best = log_.first;
  uint64_t low = log_.first.offset;
  uint64_t high = log_.end.offset;
  while (low < high) {
    FIRMLOG_ASSIGN_OR_RETURN(StreamBlock block,
                             stream_.BlockAt(low + (high - low) / 2));
    const uint64_t probed = block.begin;
    while (!block.stamp.has_value() && block.end < high) {
      FIRMLOG_ASSIGN_OR_RETURN(block, stream_.BlockAt(block.end));
    }
    if (block.stamp && is_before(block.stamp->position,
                                 log_.ceilings.Limit(block.stamp->position.lsn,
                                                     block.stamp->time))) {
      if (block.stamp->position.lsn > best.lsn) best = block.stamp->position;
      // Or a seek to the first local record would need the bucket.
      if (block.next && block.next->position.lsn <= log_.end.lsn) {
        const Position next = block.next->position;
        const Position last{next.lsn - 1, next.offset - 1};
        if (next.lsn > best.lsn &&
            is_before(last, log_.ceilings.Limit(last.lsn, block.next->time)))
          best = next;
      }
      low = block.end;
    } else {
      high = probed;
    }
  }
  return best;
}

absl::StatusOr<std::optional<Frame>> Scanner::TryFrame(Position position,
                                                       size_t read_ahead) {
  FIRMLOG_ASSIGN_OR_RETURN(std::optional<Frame> frame,
                           ReadFrame(position, read_ahead));
  if (frame.has_value()) return frame;
  FIRMLOG_RETURN_IF_ERROR(
      stream_.TryOtherForms(position.offset, [&]() -> absl::StatusOr<bool> {
        FIRMLOG_ASSIGN_OR_RETURN(frame, ReadFrame(position, read_ahead));
        return frame.has_value();
      }));
  return frame;
}

absl::StatusOr<std::optional<Frame>> Scanner::ReadFrame(Position position,
                                                        size_t read_ahead) {
  FIRMLOG_ASSIGN_OR_RETURN(
      std::string_view bytes,
      stream_.Read(position.offset, kMinFrameBytes, read_ahead));
  if (bytes.size() < kMinFrameBytes) return std::nullopt;
  const size_t size = FrameSize(bytes.data());
  if (size > kMaxFrameBytes) return std::nullopt;
  if (bytes.size() < size) {
    FIRMLOG_ASSIGN_OR_RETURN(bytes,
                             stream_.Read(position.offset, size, read_ahead));
    if (bytes.size() < size) return std::nullopt;
  }
  Frame frame;
  if (!Check(position, bytes.substr(0, size), frame)) return std::nullopt;
  return frame;
}

}  // namespace firmlog::engine
