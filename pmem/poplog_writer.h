// Appending to a PopLog.

#ifndef FIRMLOG_PMEM_POPLOG_WRITER_H_
#define FIRMLOG_PMEM_POPLOG_WRITER_H_

#include <cstdint>
#include <cstring>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "pmem/check.h"
#include "pmem/mapping.h"
#include "pmem/medium.h"
#include "pmem/poplog_format.h"
#include "pmem/prefetch.h"

namespace firmlog::pmem {

// Entries that share one barrier. It borrows the writer's buffer.
struct Group {
  Region* region = nullptr;
  uint64_t offset = 0;
  std::string_view bytes;
  uint64_t last_sequence = 0;
  // The writer's buffered_end() after this group.
  uint64_t buffered_end = 0;

  // Copies the group out and waits for the barrier. Any one thread may call it,
  // after the group before has been persisted.
  absl::Status Persist() const { return region->Persist(offset, bytes); }
};

// Builds entries in a circular buffer in DRAM, and hands them out in groups.
// The buffer keeps them afterwards, so another thread can read recent entries
// without going to the medium. One thread, apart from Buffered().
class PopLogWriter {
 public:
  struct Options {
    size_t unit_bytes = kLineBytes;  // The medium's.
    // The most that a group holds, and so what recovery must zero.
    size_t window_bytes = 0;
    size_t buffer_bytes = 0;  // A power of two, at least `window_bytes`.
    uint64_t salt = 0;
    uint64_t epoch = 0;
    uint64_t durable_sequence = 0;  // That of the last entry so far.
  };

  // `buffer` is Mapping::Mirrored(options.buffer_bytes).
  PopLogWriter(const Options& options, Mapping buffer)
      : options_(options),
        buffer_(std::move(buffer)),
        last_sequence_(options.durable_sequence),
        durable_sequence_(options.durable_sequence),
        closed_sequence_(options.durable_sequence),
        epoch_(options.epoch) {}

  // Before any Append(), puts entries that are durable already in the buffer.
  void Preload(std::string_view entries) {
    FIRMLOG_CHECK(buffered_end() == 0 &&
                  entries.size() <= options_.buffer_bytes);
    StoreBytes(entries, At(0));
    group_start_ = AlignUp(entries.size(), options_.unit_bytes);
  }
  void SetEpoch(uint64_t epoch) { epoch_ = epoch; }

  // Goes on at `offset` in `region`, whose first byte has `base_position`. On a
  // byte-addressable medium the rest of it must be durably zero.
  void MoveTo(Region& region, uint64_t base_position, uint64_t offset) {
    FIRMLOG_CHECK(group_bytes_ == 0 && offset % options_.unit_bytes == 0);
    region_ = &region;
    region_bytes_ = region.size();
    base_position_ = base_position;
    group_offset_ = offset;
  }

  bool FitsRegion(size_t payload_bytes) const {
    return group_offset_ + group_bytes_ + PaddedEntryBytes(payload_bytes) <=
           region_bytes_;
  }
  bool FitsGroup(size_t payload_bytes) const {
    return group_bytes_ + PaddedEntryBytes(payload_bytes) <=
           options_.window_bytes;
  }
  // Whether it would leave the buffer's bytes from `oldest_needed` on intact.
  bool FitsBuffer(size_t payload_bytes, uint64_t oldest_needed) const {
    return AlignUp(buffered_end() + PaddedEntryBytes(payload_bytes),
                   options_.unit_bytes) <=
           oldest_needed + options_.buffer_bytes;
  }

  // Adds an entry that fits to the open group, with no barrier. `fill` is given
  // where to put the payload. Returns the entry's sequence number.
  template <typename Fill>
  uint64_t Append(size_t payload_bytes, Fill&& fill) {
    FIRMLOG_CHECK(FitsRegion(payload_bytes) && FitsGroup(payload_bytes));
    const size_t padded = PaddedEntryBytes(payload_bytes);
    char* const entry = At(buffered_end());
    std::memset(entry + padded - kLineBytes, 0, kLineBytes);
    ++last_sequence_;
    EntryHeader header{
        .size = static_cast<uint32_t>(sizeof(EntryHeader) + payload_bytes),
        // Earlier groups are durable by the time that this one is written.
        .unfenced = static_cast<uint32_t>(last_sequence_ - closed_sequence_),
        .sequence = last_sequence_,
        .epoch = epoch_};
    StoreWords(header, entry);
    std::forward<Fill>(fill)(entry + sizeof(EntryHeader));
    SealHeader(header, entry, EntrySeed(options_.salt, position()));
    StoreWords(header, entry);
    group_bytes_ += padded;
    return last_sequence_;
  }

  // Ends the open group. It is padded to the medium's unit, so that the next
  // one never rewrites a block with acknowledged entries in it.
  Group CloseGroup() {
    const size_t padded = AlignUp(group_bytes_, options_.unit_bytes);
    char* const begin = At(group_start_);
    if (padded != group_bytes_) {
      std::memset(begin + group_bytes_, 0, padded - group_bytes_);
    }
    const Group group{region_,
                      group_offset_,
                      {begin, padded},
                      last_sequence_,
                      group_start_ + padded};
    group_start_ += padded;
    group_offset_ += padded;
    group_bytes_ = 0;
    closed_sequence_ = last_sequence_;
    return group;
  }

  // Call when a group has been persisted.
  void MarkDurable(const Group& group) {
    durable_sequence_ = group.last_sequence;
  }

  // Readies the buffer for a small entry. Its reader may have those lines.
  void Prefetch() const {
    PrefetchForWrite(At(buffered_end()), 4 * kLineBytes);
  }

  size_t group_bytes() const { return group_bytes_; }
  uint64_t last_sequence() const { return last_sequence_; }
  uint64_t durable_sequence() const { return durable_sequence_; }
  // Where the next entry would go.
  uint64_t position() const {
    return base_position_ + group_offset_ + group_bytes_;
  }
  // How many bytes have ever gone into the buffer.
  uint64_t buffered_end() const { return group_start_ + group_bytes_; }

  // Part of what closed groups put in the buffer: entries, and lines of zeros.
  // Any thread.
  std::string_view Buffered(uint64_t begin, uint64_t end) const {
    return {At(begin), end - begin};
  }

 private:
  char* At(uint64_t buffered) const {
    return buffer_.data() + (buffered & (options_.buffer_bytes - 1));
  }

  // As whole words, because the digest loads them back at once, and a load
  // that spans two stores stalls.
  static void StoreWords(const EntryHeader& header, char* to) {
    to = Store(header.size | uint64_t{header.set_bits} << 32, to);
    to = Store(header.crc | uint64_t{header.unfenced} << 32, to);
    Store(header.epoch, Store(header.sequence, to));
  }

  const Options options_;
  const Mapping buffer_;

  // On lines of their own: Buffered() reads the above from another thread.
  alignas(kLineBytes) Region* region_ = nullptr;
  uint64_t region_bytes_ = 0;
  uint64_t base_position_ = 0;
  uint64_t group_offset_ = 0;  // In the region.
  uint64_t group_start_ = 0;   // In the buffer.
  size_t group_bytes_ = 0;
  uint64_t last_sequence_;
  uint64_t durable_sequence_;
  uint64_t closed_sequence_;
  uint64_t epoch_;
};

}  // namespace firmlog::pmem

#endif  // FIRMLOG_PMEM_POPLOG_WRITER_H_
