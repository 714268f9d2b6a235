// Reads a segment's plain bytes from whichever of its forms has them.

#ifndef FIRMLOG_SERVER_ENGINE_STORE_SEGMENT_READER_H_
#define FIRMLOG_SERVER_ENGINE_STORE_SEGMENT_READER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "pmem/padded_reader.h"
#include "server/engine/format/chunk_reader.h"
#include "server/engine/store/segment_store.h"

namespace firmlog::engine {

// What is lost of the segment reads as zeros. One thread at a time.
class SegmentReader {
 public:
  // `segments` must outlive it. `mode` is kRead or kReadDirect. It passes over
  // the forms before `first`.
  SegmentReader(const SegmentStore& segments, const SegmentId& id,
                pmem::OpenMode mode = pmem::OpenMode::kRead,
                Form first = Form::kPlain);

  // Fills `out`, and returns whether all of it was found. A failure, such as a
  // lack of descriptors or a bucket that is down, says nothing about the bytes.
  absl::StatusOr<bool> Read(uint64_t place, std::span<char> out);

  // The table of the chunks that it reads. Null if it reads a plain file, or
  // has found its object missing.
  absl::StatusOr<const ChunkTable*> Table();
  // Of the chunk at this place. See Scanner::ChunkReaderAt().
  absl::StatusOr<std::optional<ChunkReader>> ChunkReaderAt(uint64_t place);

  // See pmem::PaddedReader.
  const absl::Status& unreadable() const {
    return plain_.unreadable().ok() ? compressed_.unreadable()
                                    : plain_.unreadable();
  }
  // What was wrong with the latest chunk that did not check, even if another
  // form had its bytes. Empty if there was none.
  const std::string& flaw() const { return flaw_; }
  bool object_is_missing() const { return object_is_missing_; }

 private:
  using Bytes = std::shared_ptr<const std::string>;

  bool HasPlain();
  // May give null.
  absl::StatusOr<ColdStore::Table> TableOf(Form form);
  // Fills the front of `out` from one chunk, and returns how much of it that
  // is. It sets `found` if the chunk was intact.
  absl::StatusOr<size_t> ReadFromChunk(Form form, uint64_t place,
                                       std::span<char> out, bool ahead,
                                       bool& found);
  // Null if it is lost or damaged.
  absl::StatusOr<Bytes> LoadChunk(Form form, size_t index, bool ahead);

  const SegmentStore& segments_;
  const SegmentId id_;
  const pmem::OpenMode mode_;
  std::optional<bool> has_plain_;
  pmem::PaddedReader plain_;
  pmem::PaddedReader compressed_;
  std::optional<ColdStore::Table> compressed_table_;
  std::optional<ColdStore::Table> stub_table_;
  bool object_is_missing_ = false;
  std::string flaw_;
  // The chunk that was decoded last.
  std::string last_key_;
  std::shared_ptr<const char[]> last_;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_STORE_SEGMENT_READER_H_
