#include <algorithm>
#include <bit>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "tests/pmem/test_log.h"

namespace firmlog::pmem {
namespace {

using PopLogTest = UnitTestCase;
INSTANTIATE_TEST_SUITE_P(, PopLogTest, BothUnits(), UnitName);

// Many laps of the writer's buffer, so that old bytes lie under new padding.
TEST_P(PopLogTest, ReturnsWhatWasAppended) {
  TestLog log(GetParam(), 2 << 20);
  std::mt19937_64 random(1);
  std::vector<std::string> payloads;
  for (size_t size = 0; size < 300; ++size) {
    payloads.push_back(RandomBytes(random, size));
    payloads.push_back(RandomBytes(random, random() % 3000));
  }
  payloads.push_back(
      RandomBytes(random, TestLog::kWindowBytes - sizeof(EntryHeader)));
  for (size_t i = 0; i < payloads.size(); ++i) {
    if (!log.writer.FitsGroup(payloads[i].size()) || random() % 8 == 0) {
      ASSERT_OK(log.Commit());
    }
    ASSERT_EQ(log.Append(payloads[i]), i + 1);
  }
  ASSERT_OK(log.Commit());
  log.LosePower();
  EXPECT_TRUE(log.ReadAll() == payloads);
}

TEST_P(PopLogTest, KeepsEmptyAndZeroPayloads) {
  TestLog log(GetParam());
  EXPECT_FALSE(log.HasEntryAt(0));
  const std::vector<std::string> payloads = {"", std::string(1, '\0'),
                                             std::string(32, '\0'),
                                             std::string(5000, '\0'), ""};
  for (const std::string& payload : payloads) log.Append(payload);
  ASSERT_OK(log.Commit());
  log.LosePower();
  EXPECT_EQ(log.ReadAll(), payloads);
}

TEST_P(PopLogTest, PowerLossKeepsAcknowledgedEntriesAndInventsNone) {
  int partial_groups = 0;
  for (uint64_t seed = 0; seed < 1000; ++seed) {
    TestLog log(GetParam(), 32 << 10, seed);
    std::mt19937_64 random(seed);
    CrashAfter(*log.medium, random() % 6);
    std::vector<std::string> sent;
    do {
      for (int i = 0; i < 4; ++i) {
        log.Append(sent.emplace_back(RandomBytes(random, random() % 900)));
      }
    } while (log.Commit().ok());
    log.LosePower();
    const std::vector<std::string> found = log.ReadAll();
    ASSERT_GE(found.size(), log.writer.durable_sequence()) << seed;
    ASSERT_LE(found.size(), sent.size()) << seed;
    ASSERT_TRUE(std::equal(found.begin(), found.end(), sent.begin())) << seed;
    partial_groups += found.size() % 4 != 0;
  }
  EXPECT_GT(partial_groups, 50);
}

TEST_P(PopLogTest, EntriesSayWhatWasDurable) {
  TestLog log(GetParam());
  log.Append("a");
  ASSERT_OK(log.Commit());
  const uint64_t offset = log.writer.position();
  EXPECT_EQ(offset, GetParam());  // Never back into an acknowledged unit.
  log.Append("b");
  log.Append("c");
  ASSERT_OK(log.Commit());
  log.reader.MoveTo(*log.region, 0);
  const auto third = Must(log.reader.EntryAt(offset + kLineBytes, 3, 3));
  ASSERT_TRUE(third.has_value());
  EXPECT_EQ(third->header.durable_sequence(), 1U);
  EXPECT_EQ(third->header.epoch, TestLog::kEpoch);
}

TEST_P(PopLogTest, FillsARegionToItsLastByte) {
  TestLog log(GetParam(), 2 * kBlockBytes);
  const std::string payload(2 * kBlockBytes - sizeof(EntryHeader), 'x');
  EXPECT_FALSE(log.writer.FitsRegion(payload.size() + 1));
  ASSERT_TRUE(log.writer.FitsRegion(payload.size()));
  log.Append(payload);
  ASSERT_OK(log.Commit());
  EXPECT_FALSE(log.writer.FitsRegion(0));
  EXPECT_EQ(log.ReadAll(), std::vector{payload});
}

TEST_P(PopLogTest, GuardsTheBufferForItsReader) {
  TestLog log(GetParam());
  log.Append("kept");
  ASSERT_OK(log.Commit());
  const size_t used = GetParam() + sizeof(EntryHeader);
  const size_t room = WholePages(TestLog::kWindowBytes) - used;
  EXPECT_FALSE(log.writer.FitsBuffer(room + 1, 0));
  EXPECT_TRUE(log.writer.FitsBuffer(room + 1, GetParam()));
  ASSERT_TRUE(log.writer.FitsBuffer(room, 0));
  log.Append(std::string(TestLog::kWindowBytes - used, 'x'));
  ASSERT_OK(log.Commit());
  EXPECT_EQ(Entry::At(log.writer.Buffered(0, kLineBytes).data()).payload,
            "kept");
}

TEST(PopLog, StoresTheseBytes) {
  TestLog log(kLineBytes);
  log.Append("hello");
  ASSERT_OK(log.Commit());
  EXPECT_EQ(absl::BytesToHexString(
                log.medium->Contents(TestLog::kPath).substr(0, 64)),
            "250000002a000000167c1d840100000001000000000000000300000000000000"
            "68656c6c6f" +
                std::string(54, '0'));
}

TEST(PopLog, RefusesEveryTornSubsetOfWords) {
  constexpr size_t kWords = 2 * kLineBytes / 8;
  constexpr uint32_t kWhole = (1 << kWords) - 1;
  TestLog log(kLineBytes, kBlockBytes);
  std::mt19937_64 random(1);
  log.Append(RandomBytes(random, kWords * 8 - sizeof(EntryHeader)));
  ASSERT_OK(log.Commit());
  const std::string whole = log.medium->Contents(TestLog::kPath);

  for (uint32_t kept = 0; kept <= kWhole; ++kept) {
    std::string torn(kBlockBytes, '\0');
    int bits = 0;
    for (size_t i = 0; i < kWords; ++i) {
      if ((kept >> i & 1) == 0) continue;
      whole.copy(&torn[i * 8], 8, i * 8);
      bits += std::popcount(Load<uint64_t>(&torn[i * 8]));
    }
    // The count must tell by itself, since a CRC can collide.
    const uint32_t count = Load<EntryHeader>(torn.data()).set_bits;
    const bool count_holds =
        count != 0 && count + std::popcount(count) == static_cast<size_t>(bits);
    ASSERT_EQ(count_holds, kept == kWhole) << kept;
    log.medium->SetContents(TestLog::kPath, std::move(torn));
    ASSERT_EQ(log.HasEntryAt(0), kept == kWhole) << kept;
  }
}

TEST(PopLog, RefusesEveryFlippedBit) {
  TestLog log(kLineBytes, kBlockBytes);
  log.Append(std::string(70, 'x'));
  ASSERT_OK(log.Commit());
  for (size_t bit = 0; bit < PaddedEntryBytes(70) * 8; ++bit) {
    FlipBit(*log.medium, TestLog::kPath, bit);
    ASSERT_FALSE(log.HasEntryAt(0)) << bit;
    FlipBit(*log.medium, TestLog::kPath, bit);
  }
  EXPECT_TRUE(log.HasEntryAt(0));
}

TEST(PopLog, RefusesSwappedWordsThoughTheCountHolds) {
  TestLog log(kLineBytes);
  log.Append("11111111abcdefgh");
  ASSERT_OK(log.Commit());
  std::string contents = log.medium->Contents(TestLog::kPath);
  contents.replace(sizeof(EntryHeader), 16, "abcdefgh11111111");
  log.medium->SetContents(TestLog::kPath, contents);
  EXPECT_FALSE(log.HasEntryAt(0));
}

TEST(PopLog, RefusesAnEntryOfAnotherLapStoreOrSequence) {
  TestLog log(kLineBytes);
  log.Append("old");
  ASSERT_OK(log.Commit());
  EXPECT_TRUE(log.HasEntryAt(0));
  EXPECT_FALSE(Must(log.reader.EntryAt(0, 2, 9)).has_value());
  EXPECT_FALSE(Must(log.reader.EntryAt(0, 0, 0)).has_value());
  for (uint64_t lap = 1; lap < 100; ++lap) {
    EXPECT_FALSE(log.HasEntryAt(0, lap * log.region->size()));
    EXPECT_FALSE(log.HasEntryAt(0, lap << 32));
  }
  PopLogReader stranger(TestLog::kWindowBytes, TestLog::kSalt + 1);
  stranger.MoveTo(*log.region, 0);
  EXPECT_FALSE(Must(stranger.EntryAt(0, 1, 1)).has_value());
}

TEST(PopLog, RefusesAnEntryPlantedInAPayload) {
  TestLog log(kLineBytes);
  log.Append("genuine");
  ASSERT_OK(log.Commit());
  const std::string image = log.medium->Contents(TestLog::kPath).substr(0, 64);
  log.Append(std::string(kLineBytes - sizeof(EntryHeader), 'x') + image);
  ASSERT_OK(log.Commit());
  ASSERT_EQ(log.medium->Contents(TestLog::kPath).substr(128, 64), image);
  EXPECT_FALSE(log.HasEntryAt(128));
}

TEST(PopLog, BoundsASizeBeforeUsingIt) {
  TestLog log(kLineBytes);
  const uint64_t last_line = log.region->size() - kLineBytes;
  for (const uint32_t size : {1U, 31U, 65U, 16385U, 1U << 31, UINT32_MAX}) {
    std::string contents(log.region->size(), '\0');
    const EntryHeader header{.size = size, .set_bits = 1, .sequence = 1};
    Store(header, contents.data());
    Store(header, contents.data() + last_line);
    log.medium->SetContents(TestLog::kPath, contents);
    EXPECT_FALSE(log.HasEntryAt(0)) << size;
    EXPECT_FALSE(log.HasEntryAt(last_line)) << size;
  }
}

TEST(PopLog, AReadErrorIsNotTheEndOfTheLog) {
  TestLog log(kLineBytes);
  log.medium->SetHook([](Operation, const auto&) { return Verdict::kFail; });
  log.reader.MoveTo(*log.region, 0);
  EXPECT_TRUE(Fails(log.reader.EntryAt(0, 1, 1), absl::StatusCode::kInternal));
}

}  // namespace
}  // namespace firmlog::pmem
