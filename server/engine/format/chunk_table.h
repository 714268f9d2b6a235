// A compressed segment, and the stub of one that is in a bucket. docs/format.md
// has the reasons.
//
//   file  = FileHeader, table, chunk..., table, u32 size of a table
//   table = TableFields, ChunkRow..., object's name, endpoint
//
// A stub has no chunks: they are at the same places in its object. A last row
// says where the last chunk ends, and has the time of its last record.

#ifndef FIRMLOG_SERVER_ENGINE_FORMAT_CHUNK_TABLE_H_
#define FIRMLOG_SERVER_ENGINE_FORMAT_CHUNK_TABLE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/engine/format/archive_format.h"

namespace firmlog::engine {

// Of the stream, before the frame that ends it.
inline constexpr size_t kMaxChunkBytes = size_t{1} << 20;
inline constexpr size_t kMaxTableBytes = size_t{16} << 20;

struct TableFields {
  uint32_t crc = 0;  // Of the rest of the table.
  uint32_t row_count = 0;
  uint64_t log_salt = 0;
  uint64_t segment_offset = 0;  // Its first chunk is later if it was trimmed.
  uint32_t block_bytes = 0;
  uint32_t index_keys = 0;
  uint32_t name_size = 0;
  uint32_t endpoint_size = 0;

  size_t table_bytes() const;
};
static_assert(sizeof(TableFields) == 40);

struct ChunkRow {
  Position first;
  int64_t time = 0;  // Of the first record.
  uint32_t place = 0;
  uint32_t crc = 0;  // Of its compressed bytes.
};
static_assert(sizeof(ChunkRow) == 32);

struct ChunkTable {
  // Null unless `bytes` are a whole and valid one.
  static std::optional<ChunkTable> Decode(std::string_view bytes);
  // The file with `chunks`, which lie at their places unless there are none.
  std::string EncodeFile(std::string_view header,
                         std::string_view chunks) const;
  // Where the first of so many chunks is.
  static uint32_t FirstPlace(size_t chunk_count);

  size_t chunk_count() const { return rows.size() - 1; }
  BlockLayout layout() const { return BlockLayout(fields.block_bytes); }
  size_t ChunkBytes(size_t index) const {
    return rows[index + 1].place - rows[index].place;
  }
  // Of the compressed file, or the object.
  uint64_t file_bytes() const {
    return rows.back().place + rows.front().place - sizeof(pmem::FileHeader) +
           sizeof(uint32_t);
  }
  // Where the chunk's bytes begin in the plain segment.
  uint64_t PlainPlace(size_t index) const {
    return layout().PlaceAfter(rows[index].first.offset -
                               fields.segment_offset);
  }
  // The first chunk that ends after this place of the plain segment, or
  // chunk_count().
  size_t ChunkAt(uint64_t plain_place) const;
  bool IsChunk(size_t index, std::string_view bytes) const {
    return bytes.size() == ChunkBytes(index) &&
           pmem::Crc32c(0, bytes) == rows[index].crc;
  }

  TableFields fields;
  std::vector<ChunkRow> rows;
  std::string object;
  std::string endpoint;
};

// The table of a compressed segment or a stub, unless something after its
// header is damaged. Chunks that end by `plain_place` are trimmed, and do not
// count.
std::optional<ChunkTable> TableOfIntact(std::string_view file,
                                        uint64_t plain_place = 0);

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_FORMAT_CHUNK_TABLE_H_
