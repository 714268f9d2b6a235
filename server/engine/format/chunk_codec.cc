#include "server/engine/format/chunk_codec.h"

#include <zstd.h>

#include <memory>
#include <utility>

#include "pmem/check.h"
#include "server/engine/format/chunk_reader.h"
#include "server/engine/format/frame_writer.h"

namespace firmlog::engine {
namespace {

// Higher ones make logs no smaller.
constexpr int kZstdLevel = 1;

void PutVarint(uint64_t value, std::string& to) {
  for (; value >= 0x80; value >>= 7)
    to.push_back(static_cast<char>(value | 0x80));
  to.push_back(static_cast<char>(value));
}

void PutChange(uint64_t from, uint64_t to, std::string& column) {
  const uint64_t change = to - from;
  PutVarint(change << 1 ^ -(change >> 63), column);
}

void AppendCompressed(std::string_view bytes, std::string& out) {
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)>
      context(ZSTD_createCCtx(), ZSTD_freeCCtx);
  const size_t start = out.size();
  out.resize(start + ZSTD_compressBound(bytes.size()));
  const size_t size =
      ZSTD_compressCCtx(context.get(), &out[start], out.size() - start,
                        bytes.data(), bytes.size(), kZstdLevel);
  FIRMLOG_CHECK(ZSTD_isError(size) == 0);
  out.resize(start + size);
}

}  // namespace

void EncodeChunk(std::string_view frames, const ChunkRow& first,
                 bool index_keys, std::string& out) {
  std::string shapes;
  std::string numbers;
  std::string labels;
  std::string text;
  text.reserve(frames.size());
  uint64_t last_time = first.time;
  uint64_t last_writer_time = first.time;
  for (Position at = first.first; !frames.empty();) {
    const size_t size = FrameSize(frames.data(), index_keys);
    const auto time = pmem::Load<uint64_t>(frames.data() + sizeof(uint32_t));
    const auto word = pmem::Load<uint32_t>(frames.data() + kFramePrefixBytes);
    std::string_view link =
        frames.substr(kFramePrefixBytes, size - kFramePrefixBytes);
    const RecordView record = NextRecord(link);
    std::string_view rest = record.packed.substr(kRecordWordBytes);
    const bool has_lines = record.body.find('\n') != std::string_view::npos;
    PutVarint((word & ~kRecordSizeMask) >> kShapeShift |
                  (time != last_time ? kShapeHasTime : 0) |
                  (has_lines ? kShapeHasSize : 0),
              shapes);
    if (time != last_time)
      PutChange(std::exchange(last_time, time), time, numbers);
    if ((word & kRecordHasTime) != 0) {
      const auto writers = pmem::Load<uint64_t>(rest.data());
      PutChange(std::exchange(last_writer_time, writers), writers, numbers);
      rest.remove_prefix(sizeof(writers));
    }
    if ((word & kRecordHasLabels) != 0) {
      rest.remove_suffix(record.body.size());
      PutVarint(rest.size(), shapes);
      labels += rest;
    }
    if (has_lines) PutVarint(record.body.size(), shapes);
    text.append(record.body).push_back('\n');
    if (!link.empty()) {
      const auto before = pmem::Load<KeyLink>(link.data());
      PutChange(at.lsn, before.lsn, numbers);
      PutChange(at.offset, before.offset, numbers);
    }
    at = {at.lsn + 1, at.offset + size};
    frames.remove_prefix(size);
  }
  std::string notes(pmem::BytesOf(static_cast<uint32_t>(shapes.size())));
  notes += pmem::BytesOf(static_cast<uint32_t>(numbers.size()));
  AppendCompressed(notes.append(shapes).append(numbers).append(labels), out);
  AppendCompressed(text, out);
}

[[gnu::flatten]] bool DecodeChunk(const ChunkTable& table, size_t index,
                                  std::string_view chunk, std::span<char> out) {
  std::optional<ChunkReader> reader = ChunkReader::Open(table, index, chunk);
  if (!reader.has_value()) return false;
  const ChunkRow& row = table.rows[index];
  FIRMLOG_CHECK(out.size() ==
                table.PlainPlace(index + 1) - table.PlainPlace(index));
  FrameWriter writer(
      out.data(), table.fields.log_salt, table.layout(), row.first,
      table.layout().BlockRoom(row.first.offset - table.fields.segment_offset));
  std::string packed;
  for (ChunkRecord record; reader->Next(record);) {
    writer.Add(record.time, record.Pack(packed),
               record.link ? pmem::BytesOf(*record.link) : "");
  }
  return reader->is_done();
}

size_t CompressedSize(std::string_view bytes) {
  std::string out;
  AppendCompressed(bytes, out);
  return out.size();
}

}  // namespace firmlog::engine
