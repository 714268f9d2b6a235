// One log's stream of bytes, put together from its segments and their buffers.

#ifndef FIRMLOG_SERVER_ENGINE_READ_LOG_STREAM_H_
#define FIRMLOG_SERVER_ENGINE_READ_LOG_STREAM_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/engine/archive/readable_archive.h"
#include "server/engine/store/segment_reader.h"

namespace firmlog::engine {

// A block or a chunk of a segment, as offsets in the stream. The blocks that a
// short or missing segment lacks count as one, so that no search visits each.
struct StreamBlock {
  uint64_t begin = 0;
  uint64_t end = 0;
  std::optional<Stamp> stamp;  // Null if it is damaged.
  // Of a chunk: where the next begins, and a time that none of its own is
  // after.
  std::optional<Stamp> next;
};

// What the disk has lost, or cannot read, reads as zeros. One thread.
class LogStream {
 public:
  // `archive` and `log` must outlive it.
  LogStream(const ReadableArchive& archive, const LogView& log,
            pmem::OpenMode mode)
      : archive_(archive), log_(log), mode_(mode) {}
  LogStream(const LogStream&) = delete;
  LogStream& operator=(const LogStream&) = delete;

  // The stream from `offset` on: at least `size` bytes, unless its segment
  // ends. They live until the next Read().
  absl::StatusOr<std::string_view> Read(uint64_t offset, size_t size,
                                        size_t read_ahead);
  // As much of that as needs no read.
  std::string_view Buffered(uint64_t offset) const {
    if (offset < buffer_begin_ || offset >= buffer_end_) return {};
    return {&buffer_[offset - buffer_begin_], buffer_end_ - offset};
  }

  absl::StatusOr<StreamBlock> BlockAt(uint64_t offset);
  // See Scanner::ChunkReaderAt().
  absl::StatusOr<std::optional<ChunkReader>> ChunkReaderAt(uint64_t offset);
  // If the segment at `offset` has another form beside its plain one, calls
  // `retry` to read from that, which says whether it has succeeded.
  absl::Status TryOtherForms(uint64_t offset,
                             absl::FunctionRef<absl::StatusOr<bool>()> retry);
  absl::Status ReadSegment(const SegmentId& id, uint64_t place,
                           std::span<char> out);

  // The latest failure of the disk to read something, and where that was.
  const absl::Status& unreadable() const { return unreadable_; }
  const SegmentId& unreadable_segment() const { return unreadable_id_; }
  // See SegmentReader::flaw().
  std::string FlawOf(const SegmentId& id) const {
    const auto found = flaws_.find(id);
    return found == flaws_.end() ? "" : found->second;
  }

 private:
  SegmentReader& ReaderOf(const SegmentId& id);
  // Null if the segment has no chunks.
  absl::StatusOr<std::optional<StreamBlock>> ChunkAt(const Extent& extent,
                                                     uint64_t offset);

  const ReadableArchive& archive_;
  const LogView& log_;
  const pmem::OpenMode mode_;

  std::unique_ptr<char[]> buffer_;
  size_t buffer_capacity_ = 0;
  // The part of the stream that is in the buffer.
  uint64_t buffer_begin_ = 0;
  uint64_t buffer_end_ = 0;

  SegmentId open_id_;
  std::optional<SegmentReader> reader_;
  absl::Status unreadable_;
  SegmentId unreadable_id_;
  std::map<SegmentId, std::string> flaws_;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_READ_LOG_STREAM_H_
