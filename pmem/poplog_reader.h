// Finding intact PopLog entries in a region.

#ifndef FIRMLOG_PMEM_POPLOG_READER_H_
#define FIRMLOG_PMEM_POPLOG_READER_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "pmem/bytes.h"
#include "pmem/medium.h"
#include "pmem/poplog_format.h"

namespace firmlog::pmem {

// One thread. It caches what it read, so call MoveTo() again after a write.
class PopLogReader {
 public:
  // `window_bytes` and `salt` are the writer's.
  PopLogReader(size_t window_bytes, uint64_t salt);

  // `region`'s first byte has `base_position`.
  void MoveTo(Region& region, uint64_t base_position);

  // The entry at `offset`, a multiple of a line, if it is intact and its
  // sequence is in [min_sequence, max_sequence]. It lives until the next call.
  absl::StatusOr<std::optional<Entry>> EntryAt(uint64_t offset,
                                               uint64_t min_sequence,
                                               uint64_t max_sequence);

  // Unchecked bytes, no more than a window of them. They live until the next
  // call.
  absl::StatusOr<const char*> Fetch(uint64_t offset, size_t size);

 private:
  const size_t window_bytes_;
  const uint64_t salt_;
  const BlockBuffer buffer_;
  Region* region_ = nullptr;
  uint64_t base_position_ = 0;
  // The part of the region that is in the buffer.
  uint64_t cached_begin_ = 0;
  uint64_t cached_end_ = 0;
};

}  // namespace firmlog::pmem

#endif  // FIRMLOG_PMEM_POPLOG_READER_H_
