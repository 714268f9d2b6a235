// A run of a segment's frames, compressed.
//
//   chunk  = zstd frame of the notes, zstd frame of the text
//   text   = each body, and a newline
//   notes  = u32 size of the shapes, u32 size of the numbers, shapes, numbers,
//            each record's key and headers as they are packed
//   shape  = word >> 24 << 2 | 2 if the time changes | 1 if the body has a
//            newline, [size of key and headers], [size of that body]
//   number = [change of time], [change of writer's time], [the link's LSN and
//            offset, less the frame's]
//
// Shapes and numbers are varints, and changes are zigzag. Checksums and stamps
// are left out, as they follow from the rest.

#ifndef FIRMLOG_SERVER_ENGINE_FORMAT_CHUNK_CODEC_H_
#define FIRMLOG_SERVER_ENGINE_FORMAT_CHUNK_CODEC_H_

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "server/engine/format/chunk_table.h"

namespace firmlog::engine {

// `frames` are intact, and start at `first`. Appends their chunk to `out`.
void EncodeChunk(std::string_view frames, const ChunkRow& first,
                 bool index_keys, std::string& out);

// Fills `out` with the plain segment's bytes between the chunk's place and the
// next one's. False if `chunk` is malformed.
bool DecodeChunk(const ChunkTable& table, size_t index, std::string_view chunk,
                 std::span<char> out);

// About what these bytes would take in a chunk.
size_t CompressedSize(std::string_view bytes);

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_FORMAT_CHUNK_CODEC_H_
