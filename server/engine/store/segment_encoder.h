// Makes a segment's compressed form, and checks it.

#ifndef FIRMLOG_SERVER_ENGINE_STORE_SEGMENT_ENCODER_H_
#define FIRMLOG_SERVER_ENGINE_STORE_SEGMENT_ENCODER_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "server/engine/store/segment_reader.h"

namespace firmlog::engine {

inline TableFields FieldsFor(const SegmentId& id, uint64_t log_salt,
                             const BlockLayout& layout, bool index_keys) {
  return {.log_salt = log_salt,
          .segment_offset = id.first.offset,
          .block_bytes = static_cast<uint32_t>(layout.block_bytes()),
          .index_keys = index_keys};
}

// One thread at a time.
class SegmentEncoder {
 public:
  // Takes the records [begin, end) of a segment that no longer grows.
  // `segments` must outlive it.
  SegmentEncoder(const SegmentStore& segments, const SegmentId& id,
                 const TableFields& fields, Position begin, Position end,
                 size_t chunk_bytes);

  // By some samples: whether the records would shrink by enough.
  absl::StatusOr<bool> IsWorthIt();

  bool done() const { return table_.rows.back().first.offset == end_.offset; }
  // Adds a chunk, which it has decoded to the very bytes that it was made from.
  // kDataLoss if those are damaged.
  absl::Status Step();
  // Once it is done.
  std::string Finish(const pmem::FileHeader& header);

 private:
  // Makes `frames_` hold at least `size` bytes from the last row on.
  absl::Status Need(uint64_t size);
  absl::Status Damaged() const;

  const SegmentStore& segments_;
  const SegmentId id_;
  const Position end_;
  const size_t chunk_bytes_;
  SegmentReader reader_{segments_, id_};
  ChunkTable table_;  // Its places count from the start of `chunks_`.
  std::string chunks_;
  // Of one chunk: as in the segment, without stamps, and as decoded.
  std::string plain_;
  std::string frames_;
  std::string decoded_;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_STORE_SEGMENT_ENCODER_H_
