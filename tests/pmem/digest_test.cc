#include "pmem/digest.h"

#include <bit>
#include <numeric>
#include <string>

#include "tests/pmem/harness.h"

namespace firmlog::pmem {
namespace {

// The definitions, one bit at a time.
Digest BitwiseDigest(Digest digest, std::string_view bytes) {
  uint32_t crc = ~digest.crc;
  for (const unsigned char byte : bytes) {
    digest.set_bits += std::popcount(byte);
    crc ^= byte;
    for (int i = 0; i < 8; ++i) crc = (crc >> 1) ^ ((crc & 1) * 0x82f63b78);
  }
  return {~crc, digest.set_bits};
}

TEST(Crc32c, MatchesPublishedVectors) {
  std::string ascending(32, '\0');
  std::iota(ascending.begin(), ascending.end(), 0);
  const std::string descending(ascending.rbegin(), ascending.rend());
  EXPECT_EQ(Crc32c(0, {}), 0U);
  EXPECT_EQ(Crc32c(0, "123456789"), 0xe3069283);
  EXPECT_EQ(Crc32c(0, std::string(32, '\0')), 0x8a9136aa);
  EXPECT_EQ(Crc32c(0, std::string(32, '\xff')), 0x62a8ab43U);
  EXPECT_EQ(Crc32c(0, ascending), 0x46dd794eU);
  EXPECT_EQ(Crc32c(0, descending), 0x113fdb5cU);
}

TEST(Crc32c, MatchesTheDefinitionAtEverySizeAndWhenSplit) {
  std::mt19937_64 random(1);
  const std::string data = RandomBytes(random, 1300);
  for (size_t size = 0; size < 1200; ++size) {
    const auto bytes = std::string_view(data).substr(size % 61, size);
    const uint32_t expected = BitwiseDigest({}, bytes).crc;
    ASSERT_EQ(Crc32c(0, bytes), expected) << size;
    const size_t split = random() % (size + 1);
    ASSERT_EQ(Crc32c(Crc32c(0, bytes.substr(0, split)), bytes.substr(split)),
              expected)
        << size;
  }
}

TEST(Digest, EveryFormMatchesTheDefinition) {
  std::mt19937_64 random(2);
  ASSERT_FALSE(SupportedDigestFunctions().empty());
  // All ones is what would overflow a vector's lanes.
  for (const std::string& data :
       {RandomBytes(random, 70000), std::string(70000, '\xff'),
        std::string(70000, '\0')}) {
    for (size_t size = 0; size < 69000; size += size < 4200 ? 32 : 32 * 997) {
      const auto words = std::string_view(data).substr(random() % 64, size);
      const Digest start{static_cast<uint32_t>(random()), 7};
      const Digest expected = BitwiseDigest(start, words);
      ASSERT_EQ(ExtendDigest(start, words), expected) << size;
      for (const DigestFunction extend : SupportedDigestFunctions()) {
        ASSERT_EQ(extend(start, words), expected) << size;
      }
    }
  }
}

TEST(Digest, ASealCountsTheBitsOfItsCrcToo) {
  std::mt19937_64 random(3);
  for (size_t size = 0; size <= 1024; size += 32) {
    const std::string words = RandomBytes(random, size);
    const auto seed = static_cast<uint32_t>(random());
    Digest expected = BitwiseDigest({.crc = seed}, words);
    expected.set_bits += std::popcount(expected.crc);
    ASSERT_EQ(SealingDigest(seed, words), expected) << size;
  }
}

}  // namespace
}  // namespace firmlog::pmem
