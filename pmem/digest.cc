// Copying in the same pass would save only a few percent of an append.

#include "pmem/digest.h"

#include <isa-l/crc.h>

#include <array>
#include <bit>

#include "pmem/bytes.h"

#ifdef __x86_64__
#include <immintrin.h>
#define FIRMLOG_WITH_CRC gnu::target("sse4.2,popcnt")
#else
#include <arm_neon.h>
#include <sys/auxv.h>
#define FIRMLOG_WITH_CRC gnu::target("+crc")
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

// Below this, one chain of CRC instructions beats ISA-L's set-up.
constexpr size_t kWideCrcBytes = 512;

// `crc` has 32 bits, but x86 would spend an instruction on saying so.
template <typename Word>
[[FIRMLOG_WITH_CRC]] inline uint64_t CrcStep(uint64_t crc, Word word) {
#ifdef __x86_64__
  if constexpr (sizeof(Word) == 8) return _mm_crc32_u64(crc, word);
  if constexpr (sizeof(Word) == 4) return _mm_crc32_u32(crc, word);
  return _mm_crc32_u8(crc, word);
#else
  if constexpr (sizeof(Word) == 8) {
    asm("crc32cx %w0, %w0, %x1" : "+r"(crc) : "r"(word));
  } else if constexpr (sizeof(Word) == 4) {
    asm("crc32cw %w0, %w0, %w1" : "+r"(crc) : "r"(word));
  } else {
    asm("crc32cb %w0, %w0, %w1" : "+r"(crc) : "r"(word));
  }
  return crc;
#endif
}

[[FIRMLOG_WITH_CRC]] uint32_t ShortCrc32c(uint32_t seed,
                                          std::string_view bytes) {
  const char* next = bytes.data();
  size_t left = bytes.size();
  uint64_t crc = ~seed;
  // With fewer instructions, the processor overlaps one record with the next.
  for (; left >= 32; left -= 32, next += 32) {
#pragma GCC unroll 4
    for (int i = 0; i < 32; i += 8) {
      crc = CrcStep(crc, Load<uint64_t>(next + i));
    }
  }
  for (; left >= 8; left -= 8, next += 8) {
    crc = CrcStep(crc, Load<uint64_t>(next));
  }
  if (left >= 4) {
    crc = CrcStep(crc, Load<uint32_t>(next));
    left -= 4;
    next += 4;
  }
  for (; left > 0; --left) crc = CrcStep(crc, Load<uint8_t>(next++));
  return ~static_cast<uint32_t>(crc);
}

[[FIRMLOG_WITH_CRC]] inline Digest ScalarDigest(Digest digest,
                                                std::string_view words) {
  uint64_t crc = ~digest.crc;
  uint64_t bits = digest.set_bits;
  for (const char* next = words.data(); next != words.data() + words.size();
       next += 32) {
#pragma GCC unroll 4
    for (int i = 0; i < 32; i += 8) {
      const auto word = Load<uint64_t>(next + i);
      crc = CrcStep(crc, word);
      bits += __builtin_popcountll(word);
    }
  }
  return {~static_cast<uint32_t>(crc), static_cast<uint32_t>(bits)};
}

// All in one call: std::popcount elsewhere would be a call to libgcc.
[[FIRMLOG_WITH_CRC]] Digest ShortSealingDigest(uint32_t seed,
                                               std::string_view words) {
  const Digest digest = ScalarDigest({.crc = seed}, words);
  return {digest.crc, digest.set_bits + __builtin_popcount(digest.crc)};
}

template <uint32_t (*kPopcount)(std::string_view)>
Digest VectorDigest(Digest digest, std::string_view words) {
  if (words.size() < kWideCrcBytes) return ScalarDigest(digest, words);
  return {LibraryCrc32c(digest.crc, words), digest.set_bits + kPopcount(words)};
}

#ifdef __x86_64__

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

uint32_t VectorPopcount(std::string_view words) {
  const auto* const bytes = reinterpret_cast<const uint8_t*>(words.data());
  uint32x4_t totals = vdupq_n_u32(0);
  for (size_t i = 0; i < words.size(); i += 32) {
    const uint8x16_t counts = vaddq_u8(vcntq_u8(vld1q_u8(bytes + i)),
                                       vcntq_u8(vld1q_u8(bytes + i + 16)));
    totals = vpadalq_u16(totals, vpaddlq_u8(counts));
  }
  return vaddvq_u32(totals);
}

constexpr std::array<DigestFunction, 3> kDigestFunctions = {
    PortableDigest, ScalarDigest, VectorDigest<VectorPopcount>};

size_t BestDigestFunction() {
  return (getauxval(AT_HWCAP) & HWCAP_CRC32) != 0 ? 2 : 0;
}

#endif

// Zero, the portable form, for a caller that runs before this is initialized.
const size_t kBestDigest = BestDigestFunction();

}  // namespace

uint32_t Crc32c(uint32_t crc, std::string_view bytes) {
  if (kBestDigest > 0 && bytes.size() < kWideCrcBytes) {
    return ShortCrc32c(crc, bytes);
  }
  return LibraryCrc32c(crc, bytes);
}

Digest ExtendDigest(Digest digest, std::string_view words) {
  return kDigestFunctions[kBestDigest](digest, words);
}

Digest SealingDigest(uint32_t seed, std::string_view words) {
  if (kBestDigest > 0 && words.size() < kWideCrcBytes) {
    return ShortSealingDigest(seed, words);
  }
  Digest digest = ExtendDigest({.crc = seed}, words);
  digest.set_bits += std::popcount(digest.crc);
  return digest;
}

std::span<const DigestFunction> SupportedDigestFunctions() {
  return {kDigestFunctions.data(), kBestDigest + 1};
}

}  // namespace firmlog::pmem
