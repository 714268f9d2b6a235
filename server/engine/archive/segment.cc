#include "server/engine/archive/segment.h"

#include <algorithm>
#include <array>
#include <vector>

namespace firmlog::engine {

SegmentBuffer::SegmentBuffer(SegmentId id, const pmem::StoreId& store,
                             uint64_t log_salt, BlockLayout layout,
                             uint64_t stream_bytes)
    : id_(id),
      salt_(log_salt),
      layout_(layout),
      stream_bytes_(stream_bytes),
      block_room_(layout.BlockRoom(stream_bytes)),
      disk_bytes_(stream_bytes == 0 ? 0 : layout.FileBytes(stream_bytes)) {
  if (stream_bytes == 0) {
    waiting_ = pmem::BytesOf(SegmentHeader(store, log_salt, id));
  }
}

void SegmentBuffer::AddFrame(uint64_t lsn, int64_t time,
                             std::string_view packed, std::string_view link) {
  const Position position{lsn, end_offset()};
  uint32_t crc = pmem::Crc32c(FrameSeed(salt_, position, time), packed);
  if (!link.empty()) crc = pmem::Crc32c(crc, link);
  std::array<char, kFramePrefixBytes> prefix{};
  pmem::Store(time, pmem::Store(crc, prefix.data()));

  if (const size_t size = prefix.size() + packed.size();
      link.empty() && size <= block_room_) {
    waiting_.append(prefix.data(), prefix.size()).append(packed);
    block_room_ -= size;
    stream_bytes_ += size;
    return;
  }
  const Stamp stamp{position, time};
  AddSplitting({prefix.data(), prefix.size()}, stamp);
  AddSplitting(packed, stamp);
  AddSplitting(link, stamp);
}

void SegmentBuffer::AddSplitting(std::string_view bytes, Stamp stamp) {
  while (!bytes.empty()) {
    if (block_room_ == 0) {
      stamp.crc = StampCrc(salt_, end_offset(), stamp);
      waiting_.append(pmem::BytesOf(stamp));
      block_room_ = layout_.stream_bytes_per_block();
    }
    const size_t size = std::min<uint64_t>(bytes.size(), block_room_);
    waiting_.append(bytes.data(), size);
    bytes.remove_prefix(size);
    block_room_ -= size;
    stream_bytes_ += size;
  }
}

size_t SegmentBuffer::CopyBuffered(uint64_t place, std::span<char> out) const {
  uint64_t begin = disk_bytes_;
  for (const std::string* buffer : {&writing_, &waiting_}) {
    const uint64_t from = std::max(place, begin);
    const uint64_t to = std::min(place + out.size(), begin + buffer->size());
    if (from < to) buffer->copy(&out[from - place], to - from, from - begin);
    begin += buffer->size();
  }
  return std::min<uint64_t>(out.size(), std::max(disk_bytes_, place) - place);
}

std::string_view SegmentBuffer::BeginWrite(std::string buffer) {
  if (writing_.empty()) {
    writing_.swap(waiting_);
  } else {
    writing_ += waiting_;  // The last write found the disk full.
  }
  waiting_.swap(buffer);
  return writing_;
}

std::string SegmentBuffer::EndWrite() {
  disk_bytes_ += writing_.size();
  std::string emptied;
  emptied.swap(writing_);
  emptied.clear();
  return emptied;
}

SegmentBuffer SegmentBuffer::Split(const pmem::StoreId& store, uint64_t end_lsn,
                                   bool index_keys) {
  // Writes end between frames.
  const uint64_t written = layout_.StreamBytes(disk_bytes_);
  const uint64_t step = layout_.stream_bytes_per_block();
  std::string stream(stream_bytes_ - written, '\0');
  for (uint64_t at = written, size = 0; at < stream_bytes_; at += size) {
    size = std::min(step - at % step, stream_bytes_ - at);
    CopyBuffered(layout_.Place(at), {&stream[at - written], size});
  }
  stream_bytes_ = written;
  Abandon();

  struct Parts {
    int64_t time;
    std::string_view packed;
    std::string_view link;
  };
  std::vector<Parts> frames;
  for (std::string_view rest = stream; !rest.empty();) {
    const auto time = pmem::Load<int64_t>(rest.data() + sizeof(uint32_t));
    rest.remove_prefix(kFramePrefixBytes);
    const RecordView record = NextRecord(rest);
    const size_t link = index_keys && !record.key.empty() ? sizeof(KeyLink) : 0;
    frames.push_back({time, record.packed, rest.substr(0, link)});
    rest.remove_prefix(link);
  }
  uint64_t lsn = end_lsn - frames.size();
  SegmentBuffer next({id_.log_id, {lsn, end_offset()}}, store, salt_, layout_,
                     0);
  for (const auto& [time, packed, link] : frames) {
    next.AddFrame(lsn++, time, packed, link);
  }
  return next;
}

}  // namespace firmlog::engine
