#include "pmem/fam.h"

#include "pmem/check.h"

namespace firmlog::pmem {
namespace {

constexpr int kChunkBits = 31;
constexpr uint64_t kChunkMask = (uint64_t{1} << kChunkBits) - 1;

uint64_t NewChunk(uint64_t word) { return word & kChunkMask; }
uint64_t OldChunk(uint64_t word) { return (word >> kChunkBits) & kChunkMask; }
uint64_t Version(uint64_t word) { return word >> (2 * kChunkBits); }

// The version wraps at 4 by falling off the top.
uint64_t MakeWord(uint64_t version, uint64_t old_chunk, uint64_t new_chunk) {
  return version << (2 * kChunkBits) | old_chunk << kChunkBits | new_chunk;
}

}  // namespace

void FamUpdate(std::span<uint64_t> words, std::string_view value) {
  FIRMLOG_CHECK(words.size() == FamWords(value.size()));
  uint64_t bits = 0;
  int bit_count = 0;
  size_t next = 0;
  for (uint64_t& word : words) {
    for (; bit_count < kChunkBits && next < value.size(); bit_count += 8) {
      bits |= uint64_t{static_cast<uint8_t>(value[next++])} << bit_count;
    }
    word = MakeWord(Version(word) + 1, NewChunk(word), bits & kChunkMask);
    bits >>= kChunkBits;
    bit_count -= kChunkBits;
  }
}

bool FamRollBack(std::span<uint64_t> words) {
  unsigned versions_seen = 0;
  for (const uint64_t word : words) versions_seen |= 1U << Version(word);
  for (unsigned behind = 0; behind < 4; ++behind) {
    const unsigned ahead = (behind + 1) % 4;
    if (versions_seen == 1U << behind) return true;
    if (versions_seen != (1U << behind | 1U << ahead)) continue;
    for (uint64_t& word : words) {
      if (Version(word) == ahead) {
        word = MakeWord(behind, OldChunk(word), OldChunk(word));
      }
    }
    return true;
  }
  return false;
}

void FamRead(std::span<const uint64_t> words, std::span<char> value) {
  FIRMLOG_CHECK(words.size() == FamWords(value.size()));
  uint64_t bits = 0;
  int bit_count = 0;
  size_t next = 0;
  for (char& byte : value) {
    if (bit_count < 8) {
      bits |= NewChunk(words[next++]) << bit_count;
      bit_count += kChunkBits;
    }
    byte = static_cast<char>(bits);
    bits >>= 8;
    bit_count -= 8;
  }
}

}  // namespace firmlog::pmem
