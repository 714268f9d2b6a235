// Copying in the same pass would save only a few percent of an append.

#include "pmem/digest.h"

#include <isa-l/crc.h>

#include <array>
#include <bit>

#include "pmem/bytes.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace firmlog::pmem {
namespace {

uint32_t LibraryCrc32c(uint32_t crc, std::string_view bytes) {
  // ISA-L's signature lacks const, and it leaves the inversions to its caller.
  auto* data =
      reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data()));
  return ~crc32_iscsi(data, static_cast<int>(bytes.size()), ~crc);
}

Digest PortableDigest(Digest digest, std::string_view words) {
  for (size_t i = 0; i < words.size(); i += 8) {
    digest.set_bits += std::popcount(Load<uint64_t>(words.data() + i));
  }
  digest.crc = LibraryCrc32c(digest.crc, words);
  return digest;
}

#ifdef __x86_64__

// Below this, one chain of CRC instructions beats ISA-L's set-up.
constexpr size_t kWideCrcBytes = 512;

[[gnu::target("sse4.2")]] uint32_t ShortCrc32c(uint32_t crc,
                                               std::string_view bytes) {
  const char* next = bytes.data();
  size_t left = bytes.size();
  uint64_t wide = ~crc;
  // With fewer instructions, the processor overlaps one record with the next.
  for (; left >= 32; left -= 32, next += 32) {
#pragma GCC unroll 4
    for (int i = 0; i < 32; i += 8) {
      wide = _mm_crc32_u64(wide, Load<uint64_t>(next + i));
    }
  }
  for (; left >= 8; left -= 8, next += 8) {
    wide = _mm_crc32_u64(wide, Load<uint64_t>(next));
  }
  crc = static_cast<uint32_t>(wide);
  if (left >= 4) {
    crc = _mm_crc32_u32(crc, Load<uint32_t>(next));
    left -= 4;
    next += 4;
  }
  for (; left > 0; --left) crc = _mm_crc32_u8(crc, Load<uint8_t>(next++));
  return ~crc;
}

[[gnu::target("sse4.2,popcnt")]] inline Digest ScalarDigest(
    Digest digest, std::string_view words) {
  uint64_t crc = ~digest.crc;
  uint64_t bits = digest.set_bits;
  for (const char* next = words.data(); next != words.data() + words.size();
       next += 32) {
#pragma GCC unroll 4
    for (int i = 0; i < 32; i += 8) {
      const auto word = Load<uint64_t>(next + i);
      crc = _mm_crc32_u64(crc, word);
      bits += _mm_popcnt_u64(word);
    }
  }
  return {~static_cast<uint32_t>(crc), static_cast<uint32_t>(bits)};
}

// Looks each nibble's count up with a byte shuffle.
[[gnu::target("avx2")]] uint32_t VectorPopcount(std::string_view words) {
  const __m256i nibble_counts = _mm256_broadcastsi128_si256(
      _mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
  const __m256i low_nibbles = _mm256_set1_epi8(0x0f);
  const __m256i zero = _mm256_setzero_si256();
  __m256i totals = zero;
  while (!words.empty()) {
    // A byte lane gains at most 8 a step, so 31 steps cannot overflow it.
    const std::string_view run = words.substr(0, size_t{31} * 32);
    __m256i lanes = zero;
    for (size_t i = 0; i < run.size(); i += 32) {
      const __m256i bytes =
          _mm256_loadu_si256(reinterpret_cast<const __m256i*>(run.data() + i));
      const __m256i low = _mm256_and_si256(bytes, low_nibbles);
      const __m256i high =
          _mm256_and_si256(_mm256_srli_epi16(bytes, 4), low_nibbles);
      lanes = _mm256_add_epi8(
          lanes, _mm256_add_epi8(_mm256_shuffle_epi8(nibble_counts, low),
                                 _mm256_shuffle_epi8(nibble_counts, high)));
    }
    totals = _mm256_add_epi64(totals, _mm256_sad_epu8(lanes, zero));
    words.remove_prefix(run.size());
  }
  return static_cast<uint32_t>(totals[0] + totals[1] + totals[2] + totals[3]);
}

[[gnu::target("avx512f,avx512vpopcntdq")]] uint32_t WidePopcount(
    std::string_view words) {
  __m512i totals = _mm512_setzero_si512();
  size_t i = 0;
#pragma GCC unroll 4
  for (; i + 64 <= words.size(); i += 64) {
    totals += _mm512_popcnt_epi64(_mm512_loadu_si512(words.data() + i));
  }
  if (i < words.size()) {
    totals +=
        _mm512_popcnt_epi64(_mm512_maskz_loadu_epi64(0x0f, words.data() + i));
  }
  uint32_t total = 0;
  for (int lane = 0; lane < 8; ++lane) total += totals[lane];
  return total;
}

template <uint32_t (*kPopcount)(std::string_view)>
Digest VectorDigest(Digest digest, std::string_view words) {
  if (words.size() < kWideCrcBytes) return ScalarDigest(digest, words);
  return {LibraryCrc32c(digest.crc, words), digest.set_bits + kPopcount(words)};
}

// All in one call: std::popcount elsewhere would be a call to libgcc.
[[gnu::target("sse4.2,popcnt")]] Digest ShortSealingDigest(
    uint32_t seed, std::string_view words) {
  const Digest digest = ScalarDigest({.crc = seed}, words);
  return {digest.crc, digest.set_bits + _mm_popcnt_u32(digest.crc)};
}

constexpr std::array<DigestFunction, 4> kDigestFunctions = {
    PortableDigest, ScalarDigest, VectorDigest<VectorPopcount>,
    VectorDigest<WidePopcount>};

size_t BestDigestFunction() {
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("sse4.2") || !__builtin_cpu_supports("popcnt")) {
    return 0;
  }
  if (!__builtin_cpu_supports("avx2")) return 1;
  return __builtin_cpu_supports("avx512vpopcntdq") ? 3 : 2;
}

#else

constexpr std::array<DigestFunction, 1> kDigestFunctions = {PortableDigest};

size_t BestDigestFunction() { return 0; }

#endif

// Zero, the portable form, for a caller that runs before this is initialized.
const size_t kBestDigest = BestDigestFunction();

}  // namespace

uint32_t Crc32c(uint32_t crc, std::string_view bytes) {
#ifdef __x86_64__
  if (kBestDigest > 0 && bytes.size() < kWideCrcBytes) {
    return ShortCrc32c(crc, bytes);
  }
#endif
  return LibraryCrc32c(crc, bytes);
}

Digest ExtendDigest(Digest digest, std::string_view words) {
  return kDigestFunctions[kBestDigest](digest, words);
}

Digest SealingDigest(uint32_t seed, std::string_view words) {
#ifdef __x86_64__
  if (kBestDigest > 0 && words.size() < kWideCrcBytes) {
    return ShortSealingDigest(seed, words);
  }
#endif
  Digest digest = ExtendDigest({.crc = seed}, words);
  digest.set_bits += std::popcount(digest.crc);
  return digest;
}

std::span<const DigestFunction> SupportedDigestFunctions() {
  return {kDigestFunctions.data(), kBestDigest + 1};
}

}  // namespace firmlog::pmem
