#include "pmem/padded_reader.h"

#include <algorithm>

#include "pmem/check.h"

namespace firmlog::pmem {
namespace {

// Returns whether there was nothing to pad.
bool Pad(std::span<char> out, size_t size) {
  std::ranges::fill(out.subspan(size), '\0');
  return size == out.size();
}

}  // namespace

absl::StatusOr<bool> PaddedReader::Read(uint64_t offset, std::span<char> out) {
  const auto bad = bad_blocks_.lower_bound(AlignDown(offset, kBlockBytes));
  if (bad == bad_blocks_.end() || *bad >= offset + out.size()) {
    const absl::StatusOr<size_t> size = TryRead(offset, out);
    if (size.ok()) return Pad(out, *size);
    if (!IsUnreadable(size.status())) return size.status();
  }
  // The page cache fails a large folio as a whole.
  if (std::exchange(mode_, OpenMode::kReadDirect) == OpenMode::kRead) {
    file_.reset();
  }
  return ReadByBlock(offset, out);
}

absl::StatusOr<size_t> PaddedReader::TryRead(uint64_t offset,
                                             std::span<char> out) {
  if (file_ == nullptr) {
    auto opened = medium_.OpenFile(path_, mode_);
    if (absl::IsNotFound(opened.status())) return 0;
    FIRMLOG_ASSIGN_OR_RETURN(file_, std::move(opened));
  }
  return file_->Read(offset, out);
}

absl::StatusOr<bool> PaddedReader::ReadByBlock(uint64_t offset,
                                               std::span<char> out) {
  bool whole = true;
  while (!out.empty()) {
    const uint64_t block = AlignDown(offset, kBlockBytes);
    const std::span<char> part =
        out.first(std::min<uint64_t>(out.size(), block + kBlockBytes - offset));
    absl::StatusOr<size_t> size = 0;
    if (!bad_blocks_.contains(block)) size = TryRead(offset, part);
    if (!size.ok()) {
      if (!IsUnreadable(size.status())) return size.status();
      unreadable_.Update(size.status());
      bad_blocks_.insert(block);
    }
    whole &= Pad(part, size.value_or(0));
    offset += part.size();
    out = out.subspan(part.size());
  }
  return whole;
}

}  // namespace firmlog::pmem
