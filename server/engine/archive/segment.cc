#include "server/engine/archive/segment.h"

#include <algorithm>
#include <vector>

#include "pmem/check.h"
#include "pmem/prefetch.h"
#include "server/engine/format/frame_writer.h"

namespace firmlog::engine {
namespace {

constexpr size_t kPrefetchDistance = 2048;

}  // namespace

SegmentBuffer::SegmentBuffer(SegmentId id, const pmem::StoreId& store,
                             uint64_t log_salt, BlockLayout layout,
                             uint64_t stream_bytes)
    : id_(id),
      salt_(log_salt),
      layout_(layout),
      stream_bytes_(stream_bytes),
      disk_bytes_(stream_bytes == 0 ? 0 : layout.FileBytes(stream_bytes)) {
  if (stream_bytes == 0) {
    waiting_ = pmem::BytesOf(SegmentHeader(store, log_salt, id));
  }
}

[[gnu::flatten]] void SegmentBuffer::AddFrames(const AppendEntry& entry) {
  const uint64_t bytes = FrameBytes(entry);
  const uint64_t room = layout_.BlockRoom(stream_bytes_);
  const uint64_t stamps =
      bytes <= room ? 0
                    : (bytes - room - 1) / layout_.stream_bytes_per_block() + 1;
  const size_t start = waiting_.size();
  waiting_.resize(start + bytes + stamps * sizeof(Stamp));
  FrameWriter writer(&waiting_[start], salt_, layout_,
                     {entry.fields.first_lsn, end_offset()}, room);
  const int64_t time = entry.fields.time;
  std::string_view links(entry.links,
                         entry.fields.link_count * sizeof(KeyLink));
  for (std::string_view rest = entry.records; !rest.empty();) {
    // The sequencer wrote these lines, from another core.
    pmem::PrefetchForRead(rest.data() + kPrefetchDistance,
                          3 * pmem::kLineBytes);
    const RecordView record = NextRecord(rest);
    const std::string_view link =
        links.substr(0, record.key.empty() ? 0 : sizeof(KeyLink));
    links.remove_prefix(link.size());
    writer.Add(time, record.packed, link);
  }
  FIRMLOG_CHECK(writer.end() == waiting_.data() + waiting_.size());
  stream_bytes_ += bytes;
}

void SegmentBuffer::AddFrame(uint64_t lsn, int64_t time,
                             std::string_view packed, std::string_view link) {
  AddFrames({.fields = {.record_count = 1,
                        .link_count = link.empty() ? 0U : 1U,
                        .first_lsn = lsn,
                        .time = time},
             .links = link.data(),
             .records = packed});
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
  // As a tail it may stay for minutes, in a buffer kept from a larger write.
  if (writing_.capacity() > 4 * writing_.size()) writing_.shrink_to_fit();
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
