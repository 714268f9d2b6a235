#include "server/engine/format/chunk_reader.h"

#include <zstd.h>

#include <algorithm>
#include <memory>

namespace firmlog::engine {
namespace {

constexpr size_t kMaxColumnsBytes = 4 * (kMaxChunkBytes + kMaxFrameBytes);
constexpr size_t kNotesHeadBytes = 2 * sizeof(uint32_t);

// `buffer` only grows, so that it is not filled with zeros each time.
std::optional<std::string_view> Decompress(std::string_view frame,
                                           std::string& buffer) {
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)>
      context(ZSTD_createDCtx(), ZSTD_freeDCtx);
  const uint64_t size = ZSTD_getFrameContentSize(frame.data(), frame.size());
  if (size > kMaxColumnsBytes) return std::nullopt;
  if (buffer.size() < size) buffer.resize(size);
  if (ZSTD_decompressDCtx(context.get(), buffer.data(), size, frame.data(),
                          frame.size()) != size) {
    return std::nullopt;
  }
  return std::string_view(buffer.data(), size);
}

// A read whose step ends within a chunk usually goes on with the same thread.
struct LatestChunk {
  std::string compressed;
  std::optional<std::string_view> notes;
  std::optional<std::string_view> text;
  std::string notes_buffer;
  std::string text_buffer;
};

}  // namespace

std::optional<ChunkReader> ChunkReader::Open(const ChunkTable& table,
                                             size_t index,
                                             std::string_view chunk) {
  thread_local LatestChunk latest;
  if (chunk != latest.compressed) {
    latest.compressed = chunk;
    // All of it, if it is malformed.
    const size_t notes_size = std::min(
        ZSTD_findFrameCompressedSize(chunk.data(), chunk.size()), chunk.size());
    latest.notes = Decompress(chunk.substr(0, notes_size), latest.notes_buffer);
    latest.text = Decompress(chunk.substr(notes_size), latest.text_buffer);
  }
  if (!latest.notes || !latest.text || latest.notes->size() < kNotesHeadBytes) {
    return std::nullopt;
  }
  return ChunkReader(table, index, *latest.notes, *latest.text);
}

ChunkReader::ChunkReader(const ChunkTable& table, size_t index,
                         std::string_view notes, std::string_view text)
    : labels_(notes.substr(kNotesHeadBytes)),
      shapes_(labels_.Take(pmem::Load<uint32_t>(notes.data()))),
      numbers_(
          labels_.Take(pmem::Load<uint32_t>(notes.data() + sizeof(uint32_t)))),
      text_(text),
      index_keys_(table.fields.index_keys != 0),
      next_(table.rows[index].first),
      end_(table.rows[index + 1]),
      time_(table.rows[index].time),
      writer_time_(time_) {}

}  // namespace firmlog::engine
