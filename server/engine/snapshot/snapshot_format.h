// The chunks that carry a snapshot, and reading them back.
//
//   stream = info chunk, page chunk..., file chunk...
//   chunk  = ChunkHeader, SnapshotInfo | whole pages | (SegmentPiece, bytes)
//            | (WholeFile, bytes)
//
// Files come in order of log id and offset, each in one or more pieces. A
// compressed one or a stub comes as it is, to a receiver that has asked for
// that.

#ifndef FIRMLOG_SERVER_ENGINE_SNAPSHOT_SNAPSHOT_FORMAT_H_
#define FIRMLOG_SERVER_ENGINE_SNAPSHOT_SNAPSHOT_FORMAT_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "pmem/file_header.h"
#include "pmem/page_store.h"
#include "server/engine/store/segment_store.h"
#include "server/engine/store/store_files.h"

namespace firmlog::engine {

inline constexpr size_t kMaxSnapshotChunkBytes = size_t{1} << 20;

enum class ChunkKind : uint16_t {
  kInfo = 1,
  kPages = 2,
  kFile = 3,
  kWholeFile = 4
};

struct ChunkHeader {
  uint32_t crc = 0;    // Of the rest of the chunk.
  uint16_t level = 0;  // The store's.
  ChunkKind kind{};
  uint64_t index = 0;  // From 0.
};
static_assert(sizeof(ChunkHeader) == 16);

struct SnapshotInfo {
  pmem::StoreId store{};
  uint64_t archive_block_bytes = 0;
  uint64_t epoch = 0;  // No later leader had committed any of it.
  // It is the state after the journal's entries up to and including this one.
  uint64_t sequence = 0;
  Counters counters;
  int64_t time = 0;
  uint64_t journal_bytes = 0;  // The source's.
  uint64_t page_count = 0;
  uint64_t file_count = 0;
  // Of all the pages and pieces in the stream, unless some files change their
  // form before they are sent.
  uint64_t total_bytes = 0;
};

// An archive file's part in a snapshot: its bytes [begin, end). Those before
// are its header, which the receiver writes, and trimmed records.
struct SnapshotSegment {
  SegmentId id;
  uint64_t salt = 0;
  uint64_t begin = 0;
  uint64_t end = 0;
};

struct SegmentPiece {
  SnapshotSegment file;
  uint64_t place = 0;
};

// With a size of 0, it says that the receiver holds all of the segment already.
struct WholeFile {
  SnapshotSegment file;
  Form form{};
  std::array<uint8_t, 3> reserved{};
  uint32_t size = 0;
};
inline constexpr size_t kMaxWholeFileBytes = size_t{256} << 20;

// A file that the receiver has up to `end`. The stream then repeats only the
// last kHeldOverlapBytes, so that the receiver can tell if histories differ.
struct HeldSegment {
  SegmentId id;
  uint64_t end = 0;
};
inline constexpr uint64_t kHeldOverlapBytes = 256;
// For a request. That is enough for 16 TiB in full files.
inline constexpr size_t kMaxHeldFilesBytes = size_t{8} << 20;

// What a store that is behind need not be sent again.
struct Holdings {
  uint64_t sequence = 0;  // It has committed the entries up to this one.
  std::vector<HeldSegment> files;
};

// Fills in the header at the start of `chunk`.
void SealChunk(ChunkKind kind, uint64_t index, uint32_t level,
               std::string& chunk);

// Takes a snapshot's parts, in the order of these calls.
class SnapshotSink {
 public:
  using Pages = std::vector<std::unique_ptr<pmem::Page>>;

  virtual absl::Status Begin(const SnapshotInfo& info, Pages pages) = 0;
  // A file's pieces follow each other, and the last reaches its end.
  virtual absl::Status Write(const SegmentPiece& piece,
                             std::string_view bytes) = 0;
  // In place of that. `bytes` start with the sender's header.
  virtual absl::Status WriteWhole(const WholeFile& whole,
                                  std::string bytes) = 0;
  virtual absl::Status Finish() = 0;

 protected:
  ~SnapshotSink() = default;
};

// Checks chunks, and passes on what they hold. One thread at a time.
class SnapshotDecoder {
 public:
  // `sink` must outlive it.
  explicit SnapshotDecoder(SnapshotSink& sink) : sink_(sink) {}

  // kDataLoss for a chunk that is damaged or out of order. After a failure
  // every later call fails.
  absl::Status Add(std::string_view chunk);

  // The last chunk has come, and the sink has finished.
  bool done() const { return done_; }
  // All 0 before the first chunk.
  const SnapshotInfo& info() const { return info_; }
  // Goes up to about info().total_bytes.
  uint64_t bytes() const { return bytes_; }

 private:
  absl::Status Decode(std::string_view chunk);
  absl::Status AddPages(std::string_view body);
  absl::Status AddPiece(std::string_view body);
  absl::Status AddToWhole(std::string_view body);

  SnapshotSink& sink_;
  absl::Status status_;
  SnapshotInfo info_;
  SnapshotSink::Pages pages_;
  std::optional<SegmentPiece> expected_;  // Within a file.
  WholeFile whole_;
  std::string whole_bytes_;  // Empty between files.
  uint64_t chunks_ = 0;
  uint64_t files_ = 0;
  uint64_t bytes_ = 0;
  bool begun_ = false;
  bool done_ = false;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_SNAPSHOT_SNAPSHOT_FORMAT_H_
