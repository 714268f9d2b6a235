#include "pmem/poplog_reader.h"

#include <algorithm>

#include "pmem/check.h"

namespace firmlog::pmem {

PopLogReader::PopLogReader(size_t window_bytes, uint64_t salt)
    : window_bytes_(window_bytes),
      salt_(salt),
      buffer_(window_bytes + kBlockBytes) {}

void PopLogReader::MoveTo(Region& region, uint64_t base_position) {
  region_ = &region;
  base_position_ = base_position;
  cached_begin_ = cached_end_ = 0;
}

absl::StatusOr<std::optional<Entry>> PopLogReader::EntryAt(
    uint64_t offset, uint64_t min_sequence, uint64_t max_sequence) {
  if (offset >= region_->size()) return std::nullopt;
  FIRMLOG_ASSIGN_OR_RETURN(const char* entry, Fetch(offset, kLineBytes));
  const auto header = Load<EntryHeader>(entry);
  if (header.sequence < min_sequence || header.sequence > max_sequence ||
      header.size < sizeof(header) || header.size > window_bytes_ ||
      header.size > region_->size() - offset) {
    return std::nullopt;
  }
  FIRMLOG_ASSIGN_OR_RETURN(entry,
                           Fetch(offset, AlignUp(header.size, kLineBytes)));
  if (!IsIntact(entry, EntrySeed(salt_, base_position_ + offset))) {
    return std::nullopt;
  }
  return Entry::At(entry);
}

absl::StatusOr<const char*> PopLogReader::Fetch(uint64_t offset, size_t size) {
  FIRMLOG_CHECK(size <= window_bytes_ && offset + size <= region_->size());
  if (offset < cached_begin_ || offset + size > cached_end_) {
    // Reads grow while a scan goes on, and stay small for a single probe.
    constexpr uint64_t kFirstReadBytes = 64 << 10;
    const uint64_t ahead =
        std::max(kFirstReadBytes, 2 * (cached_end_ - cached_begin_));
    const uint64_t begin = AlignDown(offset, kBlockBytes);
    const uint64_t end =
        std::min({std::max(begin + ahead, AlignUp(offset + size, kBlockBytes)),
                  begin + buffer_.size(), region_->size()});
    cached_begin_ = cached_end_ = 0;
    FIRMLOG_RETURN_IF_ERROR(
        region_->Read(begin, buffer_.span().first(end - begin)));
    cached_begin_ = begin;
    cached_end_ = end;
  }
  return buffer_.data() + (offset - cached_begin_);
}

}  // namespace firmlog::pmem
