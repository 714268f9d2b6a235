// A PopLog entry: a header, the payload, and zeros up to a whole cache line.
// docs/format.md has the reasons and a worked example.

#ifndef FIRMLOG_PMEM_POPLOG_FORMAT_H_
#define FIRMLOG_PMEM_POPLOG_FORMAT_H_

#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "pmem/bytes.h"
#include "pmem/digest.h"
#include "pmem/medium.h"

namespace firmlog::pmem {

struct EntryHeader {
  // These two share a word, so they persist together or not at all.
  uint32_t size;      // Of header and payload; never 0.
  uint32_t set_bits;  // In the padded entry, this field aside; never 0.
  // Of the padded entry with this and `set_bits` zero, seeded by EntrySeed().
  uint32_t crc;
  // Entries up to `sequence - unfenced` were durable when this was written.
  uint32_t unfenced;
  uint64_t sequence;  // From 1, without gaps.
  uint64_t epoch;     // Of the leader that made it.

  uint64_t durable_sequence() const { return sequence - unfenced; }
};
static_assert(sizeof(EntryHeader) == 32);

constexpr size_t PaddedEntryBytes(size_t payload_bytes) {
  return AlignUp(sizeof(EntryHeader) + payload_bytes, kLineBytes);
}

// `position` never repeats, even when a file is reused, and `salt` is secret.
// So neither an old entry nor an image of one inside a payload passes for new.
constexpr uint32_t EntrySeed(uint64_t salt, uint64_t position) {
  return SeedFrom(salt + position);
}

// Fills in `crc` and `set_bits`, which are zero, for the padded `entry`.
inline void SealHeader(EntryHeader& header, const char* entry, uint32_t seed) {
  const Digest digest =
      SealingDigest(seed, {entry, AlignUp(header.size, kLineBytes)});
  header.crc = digest.crc;
  header.set_bits = digest.set_bits;
}

// Whether the padded `entry`, whose size has been bounded, is as it was sealed.
inline bool IsIntact(const char* entry, uint32_t seed) {
  const auto header = Load<EntryHeader>(entry);
  EntryHeader blank = header;
  blank.crc = 0;
  blank.set_bits = 0;
  const Digest digest =
      ExtendDigest(ExtendDigest({.crc = seed}, BytesOf(blank)),
                   {entry + sizeof(header),
                    AlignUp(header.size, kLineBytes) - sizeof(header)});
  return digest.crc == header.crc &&
         digest.set_bits + std::popcount(digest.crc) == header.set_bits;
}

// An intact entry. The payload is borrowed.
struct Entry {
  EntryHeader header;
  std::string_view payload;

  static Entry At(const char* entry) {
    const auto header = Load<EntryHeader>(entry);
    return {header, {entry + sizeof(header), header.size - sizeof(header)}};
  }
  size_t padded_bytes() const { return PaddedEntryBytes(payload.size()); }
};

// Takes the next entry off a run of intact entries and lines of zeros.
inline std::optional<Entry> TakeEntry(std::string_view& entries) {
  while (!entries.empty() && Load<uint32_t>(entries.data()) == 0) {
    entries.remove_prefix(kLineBytes);
  }
  if (entries.empty()) return std::nullopt;
  const Entry entry = Entry::At(entries.data());
  entries.remove_prefix(entry.padded_bytes());
  return entry;
}

}  // namespace firmlog::pmem

#endif  // FIRMLOG_PMEM_POPLOG_FORMAT_H_
