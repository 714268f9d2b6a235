#include "firmlog/records.h"

#include <random>
#include <vector>

#include "firmlog/limits.h"
#include "gtest/gtest.h"
#include "tests/support/status_macros.h"

namespace firmlog::test {
namespace {

using namespace std::string_literals;

std::string Packed(std::string_view body, std::string_view key = "",
                   const std::vector<HeaderView>& headers = {}) {
  std::string batch;
  Must(PackRecord(body, key, headers, batch));
  return batch;
}

// A record that PackRecord might refuse to make.
std::string Forged(uint32_t flags, const std::string& rest) {
  const uint32_t word = flags | static_cast<uint32_t>(rest.size());
  return std::string(reinterpret_cast<const char*>(&word), sizeof(word)) + rest;
}

// Unpacks a checked batch and packs it again.
std::string Repacked(std::string_view batch, uint32_t& count) {
  std::string again;
  for (count = 0; !batch.empty(); ++count) {
    RecordView record = NextRecord(batch);
    std::vector<HeaderView> headers;
    while (!record.headers.empty()) {
      headers.push_back(NextHeader(record.headers));
    }
    again += Packed(record.body, record.key, headers);
  }
  return again;
}

void ExpectPackRefused(std::string_view body, std::string_view key,
                       const std::vector<HeaderView>& headers, Reason reason,
                       std::string_view text) {
  std::string batch = "earlier";
  EXPECT_TRUE(FailsWith(PackRecord(body, key, headers, batch), reason, text));
  EXPECT_EQ(batch, "earlier");
}

TEST(RecordsTest, ThePackedFormIsPinned) {
  EXPECT_EQ(Packed(""), "\0\0\0\0"s);
  EXPECT_EQ(Packed("xy", "k", {{"n", "vw"}}),
            "\x0c\0\0\x03\x01\0k\x01\x01\x02\0nvwxy"s);
}

TEST(RecordsTest, ARecordMayBeAtEachLimit) {
  const std::string name(kMaxHeaderNameBytes, 'n');
  const std::string value(kMaxHeaderValueBytes, '\xff');
  const size_t surcharged = 3 + kHeaderSurchargeBytes;
  for (const std::string& batch :
       {Packed(std::string(kMaxRecordBytes, 'b')),
        Packed(std::string(kMaxRecordBytes - surcharged, 'b'), "k",
               {{"n", "v"}}),
        Packed("", std::string(kMaxKeyBytes, 'k')),
        Packed("", "", {{name, value}}),
        Packed("", "", std::vector<HeaderView>(kMaxHeaders, {"n", ""}))}) {
    EXPECT_EQ(Must(CheckBatch(batch)), 1U);
    uint32_t count = 0;
    EXPECT_TRUE(Repacked(batch, count) == batch);
  }
}

TEST(RecordsTest, PackRefusesARecordPastEachLimit) {
  constexpr Reason kTooLarge = Reason::kTooLarge;
  const std::string big(kMaxRecordBytes + 1, 'x');
  const auto bytes = [&](size_t size) {
    return std::string_view(big).substr(0, size);
  };
  ExpectPackRefused(big, "", {}, kTooLarge, "1048577 bytes");
  ExpectPackRefused(bytes(kMaxRecordBytes - 2 - kHeaderSurchargeBytes), "k",
                    {{"n", "v"}}, kTooLarge, "1048577 bytes");
  ExpectPackRefused("", bytes(kMaxKeyBytes + 1), {}, kTooLarge, "a key");
  ExpectPackRefused("", "", {{bytes(kMaxHeaderNameBytes + 1), ""}}, kTooLarge,
                    "header name");
  ExpectPackRefused("", "", {{"n", bytes(kMaxHeaderValueBytes + 1)}}, kTooLarge,
                    "header value");
  ExpectPackRefused("", "", std::vector<HeaderView>(kMaxHeaders + 1, {"n", ""}),
                    kTooLarge, "65 headers");
  for (const char* name : {"", "a\n", "\x7f", "\xc3\xa9"}) {
    ExpectPackRefused("", "", {{name, ""}}, Reason::kInvalidArgument, "ASCII");
  }
}

TEST(RecordsTest, CheckRefusesARecordPastEachLimit) {
  std::string headers(1, static_cast<char>(kMaxHeaders + 1));
  for (size_t i = 0; i <= kMaxHeaders; ++i) headers += "\x01\0\0n"s;
  for (const std::string& batch :
       {Forged(0, std::string(kMaxRecordBytes + 1, 'b')),
        Forged(kRecordHasKey, "\x01\0k"s + std::string(kMaxRecordBytes, 'b')),
        Forged(kRecordHasKey, "\x01\x01" + std::string(257, 'k')),
        Forged(kRecordHasHeaders, headers)}) {
    EXPECT_TRUE(FailsWith(CheckBatch(batch), Reason::kTooLarge));
  }
}

TEST(RecordsTest, CheckRefusesMalformedBatches) {
  for (const std::string& batch :
       {""s, "\0\0\0"s, "\x01\0\0\0"s, Forged(1U << 26, ""),
        Forged(kRecordHasKey, ""), Forged(kRecordHasKey, "\0\0"s),
        Forged(kRecordHasKey, "\x02\0k"s), Forged(kRecordHasHeaders, "\0"s),
        Forged(kRecordHasHeaders, "\x01\x01\x01\0n"s),
        Forged(kRecordHasHeaders, "\x01\x01\0\0\n"s)}) {
    EXPECT_TRUE(FailsWith(CheckBatch(batch), Reason::kInvalidArgument));
  }
}

TEST(RecordsTest, TheFullestBatchIsAtBothLimitsAndFitsItsBound) {
  const std::string record =
      Packed(std::string(kMaxBatchBytes / kMaxBatchRecords - 1, 'b'), "k");
  std::string batch;
  for (size_t i = 1; i < kMaxBatchRecords; ++i) batch += record;
  EXPECT_EQ(Must(CheckBatch(batch + record)), kMaxBatchRecords);
  EXPECT_LE(batch.size() + record.size(), kMaxPackedBatchBytes);
  EXPECT_TRUE(FailsWith(CheckBatch(batch + record + Packed("")),
                        Reason::kTooLarge, "32769 records"));
  EXPECT_TRUE(FailsWith(CheckBatch(batch + Packed(std::string(97, 'b'))),
                        Reason::kTooLarge, "3145729 bytes"));
}

// What passes the check is parsed with no further checks, so it must be exactly
// what PackRecord would have made.
TEST(RecordsTest, AMutatedBatchIsRefusedOrWellFormed) {
  const std::string original =
      Packed("body") + Packed("", "key") +
      Packed("b", "k", {{"name", "value"}, {"n", ""}}) + Packed("") +
      Packed("x", "", {{"a", "b"}});
  std::mt19937 random(1);
  int accepted = 0;
  constexpr int kRounds = 50'000;
  for (int round = 0; round < kRounds; ++round) {
    std::string mutant = original;
    for (size_t edits = 1 + random() % 3; edits > 0; --edits) {
      const size_t at = random() % mutant.size();
      switch (random() % 4) {
        case 0:
          mutant[at] = static_cast<char>(mutant[at] ^ (1 << random() % 8));
          break;
        case 1:
          mutant[at] = static_cast<char>(random() % 8);
          break;
        case 2:
          mutant.insert(at, 1, static_cast<char>(random()));
          break;
        default:
          mutant.resize(at + 1);
      }
    }
    // An allocation of the exact size lets ASan see a read past the end.
    const std::vector<char> exact(mutant.begin(), mutant.end());
    const std::string_view batch(exact.data(), exact.size());
    const absl::StatusOr<uint32_t> checked = CheckBatch(batch);
    if (!checked.ok()) continue;
    ++accepted;
    uint32_t count = 0;
    ASSERT_EQ(Repacked(batch, count), mutant) << "round " << round;
    ASSERT_EQ(count, *checked);
  }
  EXPECT_GT(accepted, kRounds / 20);
  EXPECT_LT(accepted, kRounds / 2);
}

}  // namespace
}  // namespace firmlog::test
