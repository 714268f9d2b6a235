#include "server/engine/store/segment_encoder.h"

#include <algorithm>

#include "pmem/check.h"
#include "server/engine/format/chunk_codec.h"

namespace firmlog::engine {
namespace {

constexpr uint64_t kSamples = 8;
constexpr uint64_t kSampleBytes = 32 << 10;

}  // namespace

SegmentEncoder::SegmentEncoder(const SegmentStore& segments,
                               const SegmentId& id, const TableFields& fields,
                               Position begin, Position end, size_t chunk_bytes)
    : segments_(segments),
      id_(id),
      end_(end),
      chunk_bytes_(chunk_bytes),
      table_{fields, {{begin}}} {}

absl::StatusOr<bool> SegmentEncoder::IsWorthIt() {
  const uint64_t begin = table_.PlainPlace(0);
  const uint64_t size =
      table_.layout().FileBytes(end_.offset - id_.first.offset) - begin;
  const uint64_t count = std::clamp<uint64_t>(size / kSampleBytes, 1, kSamples);
  std::string sample(std::min(size, kSampleBytes), '\0');
  uint64_t compressed = 0;
  for (uint64_t i = 0; i < count; ++i) {
    FIRMLOG_RETURN_IF_ERROR(
        reader_.Read(begin + i * (size / count), sample).status());
    compressed += CompressedSize(sample);
  }
  return compressed <= count * sample.size() / 5 * 4;
}

absl::Status SegmentEncoder::Damaged() const {
  return absl::DataLossError("corrupt: " + segments_.Describe(id_) +
                             " is damaged");
}

absl::Status SegmentEncoder::Need(uint64_t size) {
  if (size <= frames_.size()) return absl::OkStatus();
  const uint64_t first = table_.rows.back().first.offset;
  if (size > end_.offset - first) return Damaged();
  const BlockLayout layout = table_.layout();
  const uint64_t had = first - id_.first.offset + frames_.size();
  const uint64_t more = size - frames_.size();
  const uint64_t place = layout.PlaceAfter(had);
  const size_t start = plain_.size();
  plain_.resize(start + layout.FileBytes(had + more) - place);
  FIRMLOG_RETURN_IF_ERROR(
      reader_.Read(place, std::span(plain_).subspan(start)).status());
  frames_.append(plain_, start + layout.Place(had) - place);
  layout.CloseUpStamps(had, more, &frames_[size - more]);
  frames_.resize(size);
  return absl::OkStatus();
}

absl::Status SegmentEncoder::Step() {
  plain_.clear();
  frames_.clear();
  ChunkRow& row = table_.rows.back();
  const bool index_keys = table_.fields.index_keys != 0;
  const uint64_t wanted =
      std::min<uint64_t>(chunk_bytes_, end_.offset - row.first.offset);
  FIRMLOG_RETURN_IF_ERROR(Need(wanted));
  ChunkRow next{row.first};
  for (size_t at = 0; at < wanted; at = next.first.offset - row.first.offset) {
    FIRMLOG_RETURN_IF_ERROR(Need(at + kMinFrameBytes));
    const size_t size = FrameSize(&frames_[at], index_keys);
    if (size > kMaxFrameBytes) return Damaged();
    FIRMLOG_RETURN_IF_ERROR(Need(at + size));
    if (!IsIntactFrame({&frames_[at], size}, table_.fields.log_salt,
                       next.first))
      return Damaged();
    next = {{next.first.lsn + 1, next.first.offset + size},
            pmem::Load<int64_t>(&frames_[at + sizeof(uint32_t)])};
  }
  row.time = pmem::Load<int64_t>(&frames_[sizeof(uint32_t)]);
  EncodeChunk(frames_, row, index_keys, chunks_);
  const std::string_view chunk = std::string_view(chunks_).substr(row.place);
  row.crc = pmem::Crc32c(0, chunk);
  next.place = chunks_.size();
  table_.rows.push_back(next);

  decoded_.resize(plain_.size());
  const bool is_exact =
      DecodeChunk(table_, table_.chunk_count() - 1, chunk, decoded_) &&
      decoded_ == plain_;
  return is_exact && done() == (next.first.lsn == end_.lsn) ? absl::OkStatus()
                                                            : Damaged();
}

std::string SegmentEncoder::Finish(const pmem::FileHeader& header) {
  for (ChunkRow& row : table_.rows)
    row.place += ChunkTable::FirstPlace(table_.chunk_count());
  return table_.EncodeFile(pmem::BytesOf(header), chunks_);
}

}  // namespace firmlog::engine
