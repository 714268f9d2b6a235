#include "server/replication/backlog.h"

#include <algorithm>

#include "pmem/bytes.h"
#include "pmem/check.h"

namespace firmlog::replication {
namespace {

constexpr size_t kPrefixBytes = sizeof(uint32_t) + sizeof(uint64_t);
constexpr size_t kChunkBytes = size_t{64} << 10;

}  // namespace

std::optional<ShippedEntry> TakeShippedEntry(std::string_view& entries) {
  if (entries.size() < kPrefixBytes) return std::nullopt;
  const size_t size = pmem::Load<uint32_t>(entries.data());
  if (size > entries.size() - kPrefixBytes) return std::nullopt;
  const ShippedEntry entry{
      pmem::Load<uint64_t>(entries.data() + sizeof(uint32_t)),
      entries.substr(kPrefixBytes, size)};
  entries.remove_prefix(kPrefixBytes + size);
  return entry;
}

void Backlog::Add(uint64_t sequence, uint64_t epoch, std::string_view payload) {
  StartAfter(sequence - 1);
  FIRMLOG_CHECK(sequence == end() + 1);
  const size_t size = kPrefixBytes + payload.size();
  if (chunks_.empty() || chunks_.back().bytes.size() + size > kChunkBytes) {
    // A large entry may follow a small one, whose chunk would be mostly air.
    if (!chunks_.empty() && chunks_.back().bytes.size() < kChunkBytes / 2) {
      chunks_.back().bytes.shrink_to_fit();
    }
    chunks_.push_back({end_place_, {}});
    chunks_.back().bytes.reserve(std::max(kChunkBytes, size));
  }
  chunks_.back()
      .bytes.append(pmem::BytesOf(static_cast<uint32_t>(payload.size())))
      .append(pmem::BytesOf(epoch))
      .append(payload);
  places_.push_back(end_place_);
  end_place_ += size;
}

void Backlog::StartAfter(uint64_t sequence) {
  if (end_place_ == 0) first_ = sequence + 1;
}

void Backlog::Trim(uint64_t all_have, uint64_t committed) {
  while (!places_.empty() && first_ <= committed &&
         (first_ <= all_have || end_place_ - places_.front() > max_bytes_)) {
    places_.pop_front();
    ++first_;
  }
  while (chunks_.size() > 1 && chunks_[1].place <= PlaceOf(first_)) {
    chunks_.pop_front();
  }
}

uint64_t Backlog::PlaceOf(uint64_t sequence) const {
  const uint64_t index = std::max(sequence, first_) - first_;
  return index < places_.size() ? places_[index] : end_place_;
}

uint64_t Backlog::BytesBetween(uint64_t previous, uint64_t last) const {
  return last <= previous ? 0 : PlaceOf(last + 1) - PlaceOf(previous + 1);
}

Backlog::Slice Backlog::After(uint64_t previous, size_t max_bytes) const {
  FIRMLOG_CHECK(Reaches(previous));
  Slice slice{previous, previous, {}};
  while (slice.last < end() &&
         (slice.last == previous ||
          BytesBetween(previous, slice.last + 1) <= max_bytes)) {
    ++slice.last;
  }
  uint64_t place = PlaceOf(previous + 1);
  const uint64_t stop = PlaceOf(slice.last + 1);
  if (place == stop) return slice;
  slice.entries.reserve(stop - place);
  auto chunk = std::ranges::upper_bound(chunks_, place, {}, &Chunk::place) - 1;
  for (; place < stop; ++chunk) {
    slice.entries.append(chunk->bytes, place - chunk->place, stop - place);
    place = chunk->place + chunk->bytes.size();
  }
  return slice;
}

}  // namespace firmlog::replication
