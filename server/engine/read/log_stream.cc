#include "server/engine/read/log_stream.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <string>

#include "firmlog/error.h"
#include "pmem/check.h"
#include "server/engine/base/errors.h"
#include "server/engine/format/archive_format.h"

namespace firmlog::engine {

absl::StatusOr<StreamBlock> LogStream::BlockAt(uint64_t offset) {
  const auto extent = archive_.catalog().ExtentAt(log_.id, offset);
  // Its file has been trimmed away meanwhile.
  if (!extent.has_value()) return StreamBlock{offset, UINT64_MAX};
  const uint64_t file_begin = extent->segment.first.offset;
  if (file_begin > offset) return StreamBlock{offset, file_begin};

  const BlockLayout& layout = archive_.catalog().layout();
  StreamBlock block;
  block.begin =
      offset - (offset - file_begin) % layout.stream_bytes_per_block();
  block.end = std::min(block.begin + layout.stream_bytes_per_block(),
                       extent->end.offset);
  std::array<char, sizeof(Stamp)> bytes{};
  const uint64_t stamp_place = layout.StampPlace(offset - file_begin);
  FIRMLOG_RETURN_IF_ERROR(ReadSegment(extent->segment, stamp_place, bytes));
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

absl::StatusOr<std::string_view> LogStream::Read(uint64_t offset, size_t size,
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
      ReadSegment(extent->segment, place, {buffer_.get(), file_bytes}));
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

absl::Status LogStream::ReadSegment(const SegmentId& id, uint64_t place,
                                    std::span<char> out) {
  out = out.first(archive_.catalog().CopyBuffered(id, place, out));
  if (out.empty()) return absl::OkStatus();
  if (!reader_.has_value() || open_id_ != id) {
    reader_.emplace(archive_.segments(), id, mode_);
    open_id_ = id;
  }
  const absl::StatusOr<bool> whole = reader_->Read(place, out);
  if (!whole.ok()) {
    return Refusal(Reason::kUnavailable, std::string(whole.status().message()));
  }
  if (*whole || reader_->unreadable().ok()) return absl::OkStatus();
  unreadable_ = reader_->unreadable();
  unreadable_id_ = id;
  if (archive_.unreadable() == Unreadable::kIsDamage) return absl::OkStatus();
  return UnreadableAsCorrupt(unreadable_);
}

}  // namespace firmlog::engine
