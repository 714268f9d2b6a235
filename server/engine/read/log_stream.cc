#include "server/engine/read/log_stream.h"

#include <algorithm>
#include <array>
#include <string>

#include "firmlog/error.h"
#include "pmem/check.h"
#include "server/engine/base/errors.h"
#include "server/engine/format/archive_format.h"

namespace firmlog::engine {
namespace {

template <typename Value>
absl::StatusOr<Value> OrUnavailable(absl::StatusOr<Value> result) {
  if (result.ok()) return result;
  return Refusal(Reason::kUnavailable, std::string(result.status().message()));
}

}  // namespace

SegmentReader& LogStream::ReaderOf(const SegmentId& id) {
  if (!reader_.has_value() || open_id_ != id) {
    reader_.emplace(archive_.segments(), id, mode_);
    open_id_ = id;
  }
  return *reader_;
}

// The table stands in for the stamps, so a seek decodes, or fetches, one chunk.
absl::StatusOr<std::optional<StreamBlock>> LogStream::ChunkAt(
    const Extent& extent, uint64_t offset) {
  if (!extent.copies.is_final()) return std::nullopt;
  FIRMLOG_ASSIGN_OR_RETURN(const ChunkTable* const table,
                           OrUnavailable(ReaderOf(extent.segment).Table()));
  if (table == nullptr || table->fields.log_salt != log_.salt)
    return std::nullopt;
  const size_t index = table->ChunkAt(
      table->layout().Place(offset - extent.segment.first.offset));
  const ChunkRow& row = table->rows[index];
  if (index == table->chunk_count() || row.first.lsn >= log_.end.lsn)
    return std::nullopt;
  if (offset < row.first.offset) {
    return StreamBlock{extent.segment.first.offset,
                       std::min(row.first.offset, extent.end.offset)};
  }
  const ChunkRow& next = table->rows[index + 1];
  return StreamBlock{row.first.offset,
                     std::min(next.first.offset, extent.end.offset),
                     Stamp{row.first, row.time}, Stamp{next.first, next.time}};
}

absl::StatusOr<std::optional<ChunkReader>> LogStream::ChunkReaderAt(
    uint64_t offset) {
  const auto extent = archive_.catalog().ExtentAt(log_.id, offset);
  if (!extent || extent->segment.first.offset > offset) return std::nullopt;
  FIRMLOG_ASSIGN_OR_RETURN(const auto chunk, ChunkAt(*extent, offset));
  if (!chunk.has_value()) return std::nullopt;
  return OrUnavailable(reader_->ChunkReaderAt(archive_.catalog().layout().Place(
      offset - extent->segment.first.offset)));
}

absl::StatusOr<StreamBlock> LogStream::BlockAt(uint64_t offset) {
  const auto extent = archive_.catalog().ExtentAt(log_.id, offset);
  // Its file has been trimmed away meanwhile.
  if (!extent.has_value()) return StreamBlock{offset, UINT64_MAX};
  const uint64_t file_begin = extent->segment.first.offset;
  if (file_begin > offset) return StreamBlock{offset, file_begin};
  FIRMLOG_ASSIGN_OR_RETURN(const auto chunk, ChunkAt(*extent, offset));
  if (chunk.has_value()) return *chunk;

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
  layout.CloseUpStamps(first_byte, size, buffer_.get());
  buffer_end_ = offset + size;
  return std::string_view(buffer_.get(), size);
}

absl::Status LogStream::TryOtherForms(
    uint64_t offset, absl::FunctionRef<absl::StatusOr<bool>()> retry) {
  const SegmentStore& segments = archive_.segments();
  const auto extent = archive_.catalog().ExtentAt(log_.id, offset);
  if (!extent || !extent->copies.plain || !extent->copies.is_final() ||
      (extent->copies.compressed_bytes == 0 && segments.cold() == nullptr)) {
    return absl::OkStatus();
  }
  open_id_ = extent->segment;
  reader_.emplace(segments, open_id_, mode_, Form::kCompressed);
  buffer_begin_ = buffer_end_ = UINT64_MAX;
  const absl::StatusOr<bool> found = retry();
  reader_.reset();
  if (found.value_or(false)) {
    flaws_[open_id_] =
        segments.PathOf(open_id_) + " is damaged, but has a copy";
  } else {
    buffer_begin_ = buffer_end_ = UINT64_MAX;
  }
  return found.status();
}

absl::Status LogStream::ReadSegment(const SegmentId& id, uint64_t place,
                                    std::span<char> out) {
  out = out.first(archive_.catalog().CopyBuffered(id, place, out));
  if (out.empty()) return absl::OkStatus();
  FIRMLOG_ASSIGN_OR_RETURN(const bool whole,
                           OrUnavailable(ReaderOf(id).Read(place, out)));
  if (reader_->object_is_missing() &&
      !archive_.signals().readers.IsUpToDate()) {
    return Refusal(Reason::kUnavailable,
                   reader_->flaw() +
                       ": this member is behind, so it may have been trimmed");
  }
  if (!reader_->flaw().empty()) flaws_[id] = reader_->flaw();
  if (whole || reader_->unreadable().ok()) return absl::OkStatus();
  unreadable_ = reader_->unreadable();
  unreadable_id_ = id;
  if (archive_.unreadable() == Unreadable::kIsDamage) return absl::OkStatus();
  return UnreadableAsCorrupt(unreadable_);
}

}  // namespace firmlog::engine
