// CRC32C and bit counting, with the instructions chosen at run time.

#ifndef FIRMLOG_PMEM_DIGEST_H_
#define FIRMLOG_PMEM_DIGEST_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace firmlog::pmem {

// The standard CRC32C of whatever gave `crc` (0 for nothing), then `bytes`.
uint32_t Crc32c(uint32_t crc, std::string_view bytes);

// Folds a 64-bit value into a CRC seed, so that a checksum holds in one place.
constexpr uint32_t SeedFrom(uint64_t value) {
  value = (value ^ (value >> 32)) * 0x9e3779b97f4a7c15;
  return static_cast<uint32_t>(value >> 32);
}

struct Digest {
  uint32_t crc = 0;
  uint32_t set_bits = 0;

  bool operator==(const Digest&) const = default;
};

// Extends `digest` over `words`, whose size is a multiple of 32.
Digest ExtendDigest(Digest digest, std::string_view words);

// The digest of `words` from `seed`, whose count includes the CRC's own bits.
Digest SealingDigest(uint32_t seed, std::string_view words);

using DigestFunction = Digest (*)(Digest, std::string_view);

// The forms of ExtendDigest that this CPU can run, the fastest last.
std::span<const DigestFunction> SupportedDigestFunctions();

}  // namespace firmlog::pmem

#endif  // FIRMLOG_PMEM_DIGEST_H_
