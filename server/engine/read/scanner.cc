#include "server/engine/read/scanner.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "pmem/check.h"
#include "server/engine/base/errors.h"
#include "server/engine/format/archive_format.h"

namespace firmlog::engine {
namespace {

constexpr size_t kMinFrameBytes = kFramePrefixBytes + kRecordWordBytes;
constexpr size_t kMaxFrameBytes =
    kFramePrefixBytes + kMaxPackedRecordBytes + sizeof(KeyLink);

// A stamp's checksum does not show that it agrees with the frames.
bool IsAfter(const std::optional<Stamp>& stamp, Position position) {
  return stamp.has_value() && stamp->position.lsn > position.lsn &&
         stamp->position.offset > position.offset;
}

}  // namespace

Scanner::Scanner(ReadableArchive& archive, LogView log, Cache cache)
    : archive_(archive), log_(std::move(log)), cache_(cache) {}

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
    FIRMLOG_ASSIGN_OR_RETURN(const Block block, BlockAt(offset));
    // A block that starts earlier is trimmed in part, or has been checked.
    bool intact = block.stamp.has_value() || block.begin < begin;
    const SegmentId& file = extent->segment;
    if (intact && offset == std::max(file.first.offset, log_.first.offset)) {
      std::string header(sizeof(pmem::FileHeader), '\0');
      FIRMLOG_RETURN_IF_ERROR(ReadFile(file, 0, header));
      FIRMLOG_ASSIGN_OR_RETURN(
          intact, archive_.segments().IsHeader(
                      header, archive_.catalog().store_id(), log_.salt, file));
      // Lost zeros would read the same, but a short file stops the next start.
      const uint64_t written = archive_.catalog().WrittenBytes(file);
      intact &= archive_.segments().Size(file).value_or(0) >= written;
    }
    if (!intact) {
      FIRMLOG_RETURN_IF_ERROR(CheckStillThere(log_.first));
      return file;
    }
    offset = block.end;
  }
  return std::nullopt;
}

absl::StatusOr<std::optional<Position>> Scanner::NextStamp(Position after) {
  for (uint64_t offset = after.offset; offset < log_.end.offset;) {
    FIRMLOG_ASSIGN_OR_RETURN(const Block block, BlockAt(offset));
    if (IsAfter(block.stamp, after)) {
      return block.stamp->position;
    }
    offset = block.end;
  }
  return std::nullopt;
}

absl::StatusOr<Position> Scanner::SeekLsn(uint64_t lsn) {
  if (lsn >= log_.end.lsn) return log_.end;
  if (lsn <= log_.first.lsn) return log_.first;
  return Seek([lsn](Position at, int64_t) { return at.lsn < lsn; });
}

absl::StatusOr<Position> Scanner::SeekTime(int64_t time) {
  if (time > log_.last_time) return log_.end;
  return Seek([time](Position, int64_t at) { return at < time; });
}

absl::StatusOr<Position> Scanner::SeekOffset(uint64_t offset) {
  return Seek([offset](Position at, int64_t) { return at.offset < offset; });
}

absl::StatusOr<Position> Scanner::Seek(IsBefore is_before) {
  const size_t read_ahead =
      archive_.catalog().layout().stream_bytes_per_block();
  FIRMLOG_ASSIGN_OR_RETURN(Position position, LastStampBefore(is_before));
  while (position.lsn < log_.end.lsn) {
    // Then no time could make it earlier, and damage there is not our concern.
    if (!is_before(position, INT64_MIN)) break;
    FIRMLOG_ASSIGN_OR_RETURN(const auto frame, TryFrame(position, read_ahead));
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
    FIRMLOG_ASSIGN_OR_RETURN(Block block, BlockAt(low + (high - low) / 2));
    const uint64_t probed = block.begin;
    while (!block.stamp.has_value() && block.end < high) {
      FIRMLOG_ASSIGN_OR_RETURN(block, BlockAt(block.end));
    }
    if (block.stamp && is_before(block.stamp->position,
                                 log_.ceilings.Limit(block.stamp->position.lsn,
                                                     block.stamp->time))) {
      if (block.stamp->position.lsn > best.lsn) best = block.stamp->position;
      low = block.end;
    } else {
      high = probed;
    }
  }
  return best;
}

absl::StatusOr<std::optional<Frame>> Scanner::TryFrame(Position position,
                                                       size_t read_ahead) {
  FIRMLOG_ASSIGN_OR_RETURN(std::string_view bytes,
                           Stream(position.offset, kMinFrameBytes, read_ahead));
  if (bytes.size() < kMinFrameBytes) return std::nullopt;
  const size_t size = FrameSize(bytes.data());
  if (size > kMaxFrameBytes) return std::nullopt;
  if (bytes.size() < size) {
    FIRMLOG_ASSIGN_OR_RETURN(bytes, Stream(position.offset, size, read_ahead));
    if (bytes.size() < size) return std::nullopt;
  }
  Frame frame;
  if (!Check(position, bytes.substr(0, size), frame)) return std::nullopt;
  return frame;
}

[[gnu::flatten]] Position Scanner::VisitBuffered(
    Position position, absl::FunctionRef<bool(const Frame&)> visit) const {
  Frame frame;
  while (position.offset >= buffer_begin_ && position.offset < buffer_end_ &&
         position.offset + kMinFrameBytes <= buffer_end_) {
    const char* const bytes = &buffer_[position.offset - buffer_begin_];
    const size_t size = FrameSize(bytes);
    if (size > kMaxFrameBytes || position.offset + size > buffer_end_ ||
        !Check(position, {bytes, size}, frame) || frame.lost()) {
      break;
    }
    position = {position.lsn + 1, position.offset + size};
    if (!visit(frame)) break;
  }
  return position;
}

size_t Scanner::FrameSize(const char* frame) const {
  const auto word = pmem::Load<uint32_t>(frame + kFramePrefixBytes);
  const bool linked = log_.settings.index_keys && (word & kRecordHasKey) != 0;
  return kMinFrameBytes + (word & kRecordSizeMask) +
         (linked ? sizeof(KeyLink) : 0);
}

bool Scanner::Check(Position position, std::string_view bytes,
                    Frame& frame) const {
  const auto time = pmem::Load<int64_t>(bytes.data() + sizeof(uint32_t));
  std::string_view rest = bytes.substr(kFramePrefixBytes);
  if (pmem::Crc32c(FrameSeed(log_.salt, position, time), rest) !=
      pmem::Load<uint32_t>(bytes.data())) {
    return false;
  }
  // A body alone has no parts that could overrun it.
  const auto word = pmem::Load<uint32_t>(rest.data());
  if (word > kMaxRecordBytes && (word & ~kRecordSizeMask) != kRecordIsLost &&
      !CheckBatch(rest.substr(0, kRecordWordBytes + (word & kRecordSizeMask)))
           .ok()) {
    return false;
  }
  // Field by field: copying whole structs just after building them stalls.
  frame.stored.lsn = position.lsn;
  frame.stored.time_unix_nanos = log_.ceilings.Limit(position.lsn, time);
  frame.stored.record = NextRecord(rest);
  frame.link = rest.empty() ? KeyLink{} : pmem::Load<KeyLink>(rest.data());
  frame.next = {position.lsn + 1, position.offset + bytes.size()};
  return frame.link.lsn < position.lsn;
}

absl::StatusOr<Position> Scanner::Resume(Position damaged) {
  FIRMLOG_RETURN_IF_ERROR(CheckStillThere(damaged));
  // Its size has usually survived.
  FIRMLOG_ASSIGN_OR_RETURN(const std::string_view head,
                           Stream(damaged.offset, kMinFrameBytes, 0));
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
    FIRMLOG_ASSIGN_OR_RETURN(const Block block, BlockAt(offset));
    if (IsAfter(block.stamp, damaged)) resume = block.stamp->position;
    offset = block.end;
  }
  if (resume.offset <= damaged.offset) return resume;

  // Going backwards from a known frame gives each candidate its LSN.
  const uint64_t size =
      std::min<uint64_t>(resume.offset - damaged.offset, 2 * kMaxFrameBytes);
  const uint64_t begin = resume.offset - size;
  FIRMLOG_ASSIGN_OR_RETURN(const std::string_view bytes,
                           Stream(begin, size, 0));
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
  if (!unreadable_.ok() && id == unreadable_id_) {
    absl::StrAppendFormat(&where, " (%s)", unreadable_.message());
  }
  return where;
}

absl::Status Scanner::Report(Position damaged, Position resume) {
  const std::string where = DescribeDamage(damaged);
  FIRMLOG_RETURN_IF_ERROR(CheckStillThere(damaged));
  const absl::Status status =
      Corrupt(log_.name, damaged.lsn, resume.lsn, where);
  archive_.signals().NoticeCorruption(status);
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

absl::StatusOr<Scanner::Block> Scanner::BlockAt(uint64_t offset) {
  const auto extent = archive_.catalog().ExtentAt(log_.id, offset);
  // Its file has been trimmed away meanwhile.
  if (!extent.has_value()) return Block{offset, UINT64_MAX};
  const uint64_t file_begin = extent->segment.first.offset;
  if (file_begin > offset) return Block{offset, file_begin};

  const BlockLayout& layout = archive_.catalog().layout();
  Block block;
  block.begin =
      offset - (offset - file_begin) % layout.stream_bytes_per_block();
  block.end = std::min(block.begin + layout.stream_bytes_per_block(),
                       extent->end.offset);
  std::array<char, sizeof(Stamp)> bytes{};
  const uint64_t stamp_place = layout.StampPlace(offset - file_begin);
  FIRMLOG_RETURN_IF_ERROR(ReadFile(extent->segment, stamp_place, bytes));
  const auto stamp = pmem::Load<Stamp>(bytes.data());
  if (stamp.crc == StampCrc(log_.salt, block.begin, stamp) &&
      stamp.position.offset <= block.begin &&
      stamp.position.lsn < log_.end.lsn &&
      IsRun(extent->segment.first, stamp.position)) {
    block.stamp = stamp;
    return block;
  }
  // In this order, since a write may end in between.
  const uint64_t written = archive_.catalog().WrittenBytes(extent->segment);
  const absl::StatusOr<uint64_t> size =
      archive_.segments().Size(extent->segment);
  if (size.ok() ? *size <= stamp_place : absl::IsNotFound(size.status())) {
    const uint64_t lost = layout.StreamBytes(written);
    block.end =
        std::clamp(file_begin + lost - lost % layout.stream_bytes_per_block(),
                   block.end, extent->end.offset);
  }
  return block;
}

absl::StatusOr<std::string_view> Scanner::Stream(uint64_t offset, size_t size,
                                                 size_t read_ahead) {
  if (offset >= buffer_begin_ && offset <= buffer_end_ &&
      size <= buffer_end_ - offset) {
    return std::string_view(&buffer_[offset - buffer_begin_],
                            buffer_end_ - offset);
  }
  const auto extent = archive_.catalog().ExtentAt(log_.id, offset);
  if (!extent || extent->segment.first.offset > offset)
    return std::string_view();
  size = std::min<uint64_t>(std::max(size, read_ahead),
                            extent->end.offset - offset);

  const BlockLayout& layout = archive_.catalog().layout();
  const uint64_t first_byte = offset - extent->segment.first.offset;
  const uint64_t place = layout.Place(first_byte);
  const size_t file_bytes = layout.FileBytes(first_byte + size) - place;
  buffer_begin_ = buffer_end_ = offset;
  if (file_bytes > buffer_capacity_) {
    buffer_ = std::make_unique_for_overwrite<char[]>(file_bytes);
    buffer_capacity_ = file_bytes;
  }
  FIRMLOG_RETURN_IF_ERROR(
      ReadFile(extent->segment, place, {buffer_.get(), file_bytes}));
  // Closes up the stamps.
  const uint64_t step = layout.stream_bytes_per_block();
  for (size_t done = step - first_byte % step; done < size; done += step) {
    std::memmove(&buffer_[done],
                 &buffer_[layout.Place(first_byte + done) - place],
                 std::min<uint64_t>(step, size - done));
  }
  buffer_end_ = offset + size;
  return std::string_view(buffer_.get(), size);
}

absl::Status Scanner::ReadFile(const SegmentId& file, uint64_t place,
                               std::span<char> out) {
  out = out.first(archive_.catalog().CopyBuffered(file, place, out));
  if (out.empty()) return absl::OkStatus();
  if (!open_file_.has_value() || open_id_ != file) {
    open_file_.emplace(archive_.segments(), file,
                       cache_ == Cache::kUse ? pmem::OpenMode::kRead
                                             : pmem::OpenMode::kReadDirect);
    open_id_ = file;
  }
  const absl::StatusOr<bool> whole = open_file_->Read(place, out);
  if (!whole.ok()) {
    return Refusal(Reason::kUnavailable, std::string(whole.status().message()));
  }
  if (*whole || open_file_->unreadable().ok()) return absl::OkStatus();
  unreadable_ = open_file_->unreadable();
  unreadable_id_ = file;
  if (archive_.unreadable() == Unreadable::kIsDamage) return absl::OkStatus();
  return UnreadableAsCorrupt(unreadable_);
}

}  // namespace firmlog::engine
