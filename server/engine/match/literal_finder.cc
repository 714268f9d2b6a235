#include "server/engine/match/literal_finder.h"

#include <immintrin.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "absl/strings/ascii.h"
#include "pmem/check.h"

namespace firmlog::engine {
namespace {

constexpr size_t kLaneBytes = sizeof(__m256i);
// The start of a literal rules out as much as all of it would.
constexpr size_t kMaxLiteralBytes = 32;

// The only letters beyond ASCII that are another case of one within it.
constexpr std::string_view kKelvinSign = "\u212a";
constexpr std::string_view kLongS = "\u017f";

[[gnu::target("avx2")]] __m256i LoadLane(const char* bytes) {
  return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(bytes));
}

[[gnu::target("avx2")]] __m256i LookUpHalves(
    const std::array<uint8_t, 16>& table, __m256i bytes) {
  return _mm256_shuffle_epi8(
      _mm256_broadcastsi128_si256(
          _mm_loadu_si128(reinterpret_cast<const __m128i*>(table.data()))),
      _mm256_and_si256(bytes, _mm256_set1_epi8(0x0f)));
}

[[gnu::target("avx2")]] uint32_t PlacesOf(char byte, __m256i bytes) {
  return _mm256_movemask_epi8(_mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(byte)));
}

}  // namespace

bool LiteralFinder::IsSupported() { return __builtin_cpu_supports("avx2"); }

LiteralFinder::LiteralFinder(std::vector<std::string> literals)
    : literals_(std::move(literals)) {
  FIRMLOG_CHECK(!literals_.empty() && literals_.size() <= kMaxLiterals);
  size_t shortest = kMaxLiteralBytes;
  for (std::string& literal : literals_) {
    literal.resize(std::min(literal.size(), kMaxLiteralBytes));
    absl::AsciiStrToLower(&literal);
    shortest = std::min(shortest, literal.size());
  }
  FIRMLOG_CHECK(shortest != 0);
  // Bytes that lie far apart say the least about each other.
  probes_[1].offset = shortest / 2;
  probes_[2].offset = shortest - 1;
  for (Probe& probe : probes_) {
    for (size_t i = 0; i < literals_.size(); ++i) {
      const char lower = literals_[i][probe.offset];
      for (const char byte : {lower, absl::ascii_toupper(lower)}) {
        probe.by_low_half.at(byte & 0x0f) |= 1 << i % kBuckets;
        probe.by_high_half.at(byte >> 4) |= 1 << i % kBuckets;
      }
    }
  }
}

[[gnu::target("avx2")]] size_t LiteralFinder::Find(
    std::string_view text) const {
  const size_t reach = kLaneBytes + shortest() - 1;
  std::array<char, kLaneBytes + kMaxLiteralBytes> padded;
  size_t misses = 0;
  for (size_t at = 0; at < text.size(); at += kLaneBytes) {
    const char* lane = text.data() + at;
    if (const size_t left = text.size() - at; left < reach) [[unlikely]] {
      padded.fill(0);
      std::memcpy(padded.data(), lane, left);
      lane = padded.data();
    }
    __m256i fits = _mm256_set1_epi8(-1);
#pragma GCC unroll 3
    for (const Probe& probe : probes_) {
      const __m256i bytes = LoadLane(lane + probe.offset);
      fits = _mm256_and_si256(
          _mm256_and_si256(fits, LookUpHalves(probe.by_low_half, bytes)),
          LookUpHalves(probe.by_high_half, _mm256_srli_epi16(bytes, 4)));
    }
    uint32_t places = ~PlacesOf(0, fits) |
                      PlacesOf(kKelvinSign[0], LoadLane(lane)) |
                      PlacesOf(kLongS[0], LoadLane(lane));
    if (places == 0) [[likely]] {
      continue;
    }
    const auto buckets = std::bit_cast<std::array<uint8_t, kLaneBytes>>(fits);
    for (; places != 0; places &= places - 1) {
      const size_t place = at + std::countr_zero(places);
      if (place >= text.size()) break;
      // Text that nearly fits everywhere is left to the caller.
      if (StartsWithLiteral(text.substr(place), buckets[place - at]) ||
          ++misses > 16 + place / 8) {
        return place;
      }
    }
  }
  return std::string_view::npos;
}

bool LiteralFinder::StartsWithLiteral(std::string_view text,
                                      unsigned buckets) const {
  for (; buckets != 0; buckets &= buckets - 1) {
    for (size_t i = std::countr_zero(buckets); i < literals_.size();
         i += kBuckets) {
      if (std::ranges::equal(literals_[i], text.substr(0, literals_[i].size()),
                             {}, {}, absl::ascii_tolower)) {
        return true;
      }
    }
  }
  return text.starts_with(kKelvinSign) || text.starts_with(kLongS);
}

}  // namespace firmlog::engine
