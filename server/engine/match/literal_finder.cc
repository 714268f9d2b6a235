#include "server/engine/match/literal_finder.h"

#ifdef __x86_64__
#include <immintrin.h>
#define FIRMLOG_WITH_LANES gnu::target("avx2")
#else
#include <arm_neon.h>
#define FIRMLOG_WITH_LANES
#endif

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "absl/strings/ascii.h"
#include "pmem/check.h"

namespace firmlog::engine {
namespace {

// The start of a literal rules out as much as all of it would.
constexpr size_t kMaxLiteralBytes = 32;

// The only letters beyond ASCII that are another case of one within it.
constexpr std::string_view kKelvinSign = "\u212a";
constexpr std::string_view kLongS = "\u017f";

// In each form, LookUp() takes indexes under 16, and PlacesIn() gives a bit for
// each byte of a comparison.
#ifdef __x86_64__

using Lane [[gnu::vector_size(32)]] = uint8_t;

bool HasLanes() { return __builtin_cpu_supports("avx2"); }

[[FIRMLOG_WITH_LANES]] Lane LookUp(const std::array<uint8_t, 16>& table,
                                   Lane indexes) {
  return reinterpret_cast<Lane>(_mm256_shuffle_epi8(
      _mm256_broadcastsi128_si256(
          _mm_loadu_si128(reinterpret_cast<const __m128i*>(table.data()))),
      reinterpret_cast<__m256i>(indexes)));
}

[[FIRMLOG_WITH_LANES]] uint32_t PlacesIn(Lane comparison) {
  return _mm256_movemask_epi8(reinterpret_cast<__m256i>(comparison));
}

#else

using Lane = uint8x16_t;

bool HasLanes() { return true; }

Lane LookUp(const std::array<uint8_t, 16>& table, Lane indexes) {
  return vqtbl1q_u8(vld1q_u8(table.data()), indexes);
}

uint32_t PlacesIn(Lane comparison) {
  if (vmaxvq_u8(comparison) == 0) return 0;
  const Lane bits = comparison & Lane{1, 2, 4, 8, 16, 32, 64, 128,
                                      1, 2, 4, 8, 16, 32, 64, 128};
  return vaddv_u8(vget_low_u8(bits)) | vaddv_u8(vget_high_u8(bits)) << 8;
}

#endif

constexpr size_t kLaneBytes = sizeof(Lane);

[[FIRMLOG_WITH_LANES]] Lane LoadLane(const char* bytes) {
  Lane lane;
  std::memcpy(&lane, bytes, sizeof(lane));
  return lane;
}

}  // namespace

bool LiteralFinder::IsSupported() { return HasLanes(); }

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

[[FIRMLOG_WITH_LANES]] size_t LiteralFinder::Find(std::string_view text) const {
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
    Lane fits = ~Lane{};
#pragma GCC unroll 3
    for (const Probe& probe : probes_) {
      const Lane bytes = LoadLane(lane + probe.offset);
      fits &= LookUp(probe.by_low_half, bytes & 0x0f) &
              LookUp(probe.by_high_half, bytes >> 4);
    }
    const Lane first = LoadLane(lane);
    uint32_t places = PlacesIn(reinterpret_cast<Lane>(
        (fits != 0) | (first == static_cast<uint8_t>(kKelvinSign[0])) |
        (first == static_cast<uint8_t>(kLongS[0]))));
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
