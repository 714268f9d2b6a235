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
                   const std::vector<HeaderView>& headers = {},
                   std::optional<int64_t> writer_time = std::nullopt) {
  std::string batch;
  Must(PackRecord(body, key, headers, batch, writer_time));
  return batch;
}

std::string Stored(const RecordParts& record) {
  std::string batch;
  Must(PackRecord(record, batch, kStoredSlackBytes));
  return batch;
}

std::string WithHeaders(const std::vector<NullableHeader>& headers) {
  return Stored({.body = "", .headers = headers});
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
    std::vector<NullableHeader> headers;
    while (!record.headers.empty()) {
      headers.push_back(NextNullableHeader(record.headers));
    }
    again += Stored({record.nullable_body(), record.nullable_key(), headers,
                     record.writer_time()});
  }
  return again;
}

bool IsExtended(std::string_view batch) {
  return Must(CheckBatch(batch, RecordRules::kStored)).is_extended;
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
  EXPECT_EQ(Packed("x", "k", {}, -2),
            "\x0c\0\0\x09\xfe\xff\xff\xff\xff\xff\xff\xff\x01\0kx"s);
  EXPECT_EQ(Packed("", std::string(65535, 'k')).substr(0, 7),
            "\x01\0\x01\x01\xff\xffk"s);
  EXPECT_EQ(Packed("", std::string(65536, 'k')).substr(0, 11),
            "\x06\0\x01\x01\0\0\0\0\x01\0k"s);
  EXPECT_EQ(Stored({}), "\0\0\0\x10"s);
  EXPECT_EQ(Stored({.body = "", .key = ""}), "\0\0\0\x20"s);
  EXPECT_EQ(WithHeaders({{"n", std::nullopt}, {"", "v"}}),
            "\x11\0\0\x02\x02\0\x01\0\0\xff\xff\xffn\0\0\0\0\x01\0\0v"s);
  EXPECT_EQ(WithHeaders({65, {"n", ""}}).substr(0, 12),
            "\x08\x01\0\x02\0\x41\0\0\x01\0\0n"s);
}

TEST(RecordsTest, AWritersTimeMayBeAnyAndCountsEightBytes) {
  for (const int64_t time : {INT64_MIN, int64_t{0}, INT64_MAX}) {
    std::string batch;
    EXPECT_EQ(Must(PackRecord("body", "k", {}, batch, time)), 13U);
    EXPECT_EQ(CountedBytes(batch), 13U);
    std::string_view rest = batch;
    const RecordView record = NextRecord(rest);
    EXPECT_EQ(record.writer_time(), time);
    EXPECT_EQ(record.key, "k");
    EXPECT_EQ(record.body, "body");
  }
  std::string batch;
  EXPECT_TRUE(FailsWith(
      PackRecord(std::string(kMaxRecordBytes - 7, 'b'), "", {}, batch, 0),
      Reason::kTooLarge, "1048577 bytes"));
}

TEST(RecordsTest, NullIsKeptApartFromEmptyAndReadsAsEmpty) {
  const std::vector<NullableHeader> headers = {{"n", std::nullopt}, {"e", ""}};
  const std::string batch =
      Stored({.key = "", .headers = headers}) + Stored({.body = ""});
  std::string_view rest = batch;
  const RecordView first = NextRecord(rest);
  const RecordView second = NextRecord(rest);
  EXPECT_TRUE(!first.nullable_body() && first.nullable_key() == "");
  EXPECT_TRUE(second.nullable_body() == "" && !second.nullable_key());
  EXPECT_TRUE(first.body.empty() && first.key.empty() && !first.writer_time());
  rest = first.headers;
  EXPECT_FALSE(NextNullableHeader(rest).value.has_value());
  EXPECT_EQ(NextNullableHeader(rest).value, "");
  rest = first.headers;
  EXPECT_EQ(NextHeader(rest).value, "");
  EXPECT_EQ(NextHeader(rest).name, "e");
}

TEST(RecordsTest, OnlyAStoredRecordMayHaveAnyHeaders) {
  const std::string name(kMaxHeaderNameBytes + 1, 'n');
  const std::string value(kMaxHeaderValueBytes + 1, 'v');
  const std::string longest(kMaxRecordBytes - kHeaderSurchargeBytes, 'v');
  for (const std::string& batch :
       {WithHeaders({{"", ""}}), WithHeaders({{"\xc3\xa9\n", ""}}),
        WithHeaders({{name, ""}}), WithHeaders({{"n", value}}),
        WithHeaders({{"", longest}}), WithHeaders({{"n", std::nullopt}}),
        WithHeaders({kMaxHeaders + 1, {"n", ""}}),
        WithHeaders({kMaxRecordBytes / kHeaderSurchargeBytes, {"", ""}})}) {
    EXPECT_FALSE(CheckBatch(batch).ok());
    EXPECT_TRUE(IsExtended(batch));
    uint32_t count = 0;
    EXPECT_TRUE(Repacked(batch, count) == batch);
  }
}

TEST(RecordsTest, AStoredBatchHasWiderLimits) {
  constexpr RecordRules kStored = RecordRules::kStored;
  const std::string body(kMaxRecordBytes + kStoredSlackBytes, 'b');
  EXPECT_OK(CheckBatch(Stored({.body = body}), kStored));
  EXPECT_TRUE(
      FailsWith(CheckBatch(Forged(0, body + "b"), kStored), Reason::kTooLarge));
  std::string batch;
  EXPECT_TRUE(FailsWith(
      PackRecord({.body = body, .key = "k"}, batch, kStoredSlackBytes),
      Reason::kTooLarge));
  batch.assign(kMaxStoredBatchRecords * kRecordWordBytes, '\0');
  EXPECT_EQ(Must(CheckBatch(batch, kStored)).records, kMaxStoredBatchRecords);
  EXPECT_TRUE(FailsWith(CheckBatch(batch + Packed(""), kStored),
                        Reason::kTooLarge, "65536 records"));
}

TEST(RecordsTest, ABatchIsExtendedByWhatFormatOneLacks) {
  const std::string plain =
      Packed("b") + Packed("", std::string(kShortKeyBytes, 'k'),
                           std::vector<HeaderView>(kMaxHeaders, {"n", ""}));
  EXPECT_FALSE(IsExtended(plain));
  for (const std::string& record :
       {Packed("", "", {}, 0), Packed("", "k", {}, 0),
        Packed("", std::string(kShortKeyBytes + 1, 'k')), Stored({}),
        Stored({.body = "", .key = ""})}) {
    EXPECT_TRUE(IsExtended(plain + record));
    EXPECT_TRUE(IsExtended(record + plain));
  }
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
        Packed(std::string(kMaxRecordBytes - 8, 'b'), "", {}, 0),
        Packed("", "", {{name, value}}),
        Packed("", "", std::vector<HeaderView>(kMaxHeaders, {"n", ""}))}) {
    EXPECT_EQ(Must(CheckBatch(batch)).records, 1U);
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
  ExpectPackRefused("", bytes(kMaxKeyBytes + 1), {}, kTooLarge,
                    "1048577 bytes");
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
        Forged(kRecordHasKey,
               "\0\0\x01\0\x10\0"s + std::string(kMaxKeyBytes + 1, 'k')),
        Forged(kRecordHasTime, std::string(kMaxRecordBytes + 1, 'b')),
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
        Forged(kRecordHasHeaders, "\x01\x01\0\0\n"s), Forged(1U << 30, ""),
        Forged(kRecordHasTime, "1234567"), Forged(kRecordHasNullBody, "b"),
        Forged(kRecordHasKey | kRecordHasEmptyKey, "\x01\0k"s),
        Forged(kRecordHasHeaders, "\x01\0\0\0\0\x01\0\0"s),
        // Second forms of what the first can hold.
        Forged(kRecordHasKey, "\0\0\x01\0\0\0k"s),
        Forged(kRecordHasHeaders, "\0\x01\0\0\x01\0\0n"s)}) {
    for (const RecordRules rules : {RecordRules::kApi, RecordRules::kStored}) {
      EXPECT_TRUE(
          FailsWith(CheckBatch(batch, rules), Reason::kInvalidArgument));
    }
  }
}

TEST(RecordsTest, TheFullestBatchIsAtBothLimitsAndFitsItsBound) {
  const std::string record =
      Packed(std::string(kMaxBatchBytes / kMaxBatchRecords - 1, 'b'), "k");
  std::string batch;
  for (size_t i = 1; i < kMaxBatchRecords; ++i) batch += record;
  EXPECT_EQ(Must(CheckBatch(batch + record)).records, kMaxBatchRecords);
  EXPECT_LE(batch.size() + record.size(), kMaxPackedBatchBytes);
  EXPECT_TRUE(FailsWith(CheckBatch(batch + record + Packed("")),
                        Reason::kTooLarge, "32769 records"));
  EXPECT_TRUE(FailsWith(CheckBatch(batch + Packed(std::string(97, 'b'))),
                        Reason::kTooLarge, "3145729 bytes"));
}

TEST(RecordsTest, TheFullestBatchWithLongKeysFitsItsBound) {
  constexpr size_t kLongKeyBytes = 65536;
  const std::string keyed = Packed("", "k");
  const std::string large = Packed("", std::string(kLongKeyBytes, 'k'));
  std::string batch;
  const size_t large_count = kMaxBatchBytes / kLongKeyBytes - 1;
  for (size_t i = 0; i < kMaxBatchRecords; ++i)
    batch += i < large_count ? large : keyed;
  EXPECT_OK(CheckBatch(batch));
  EXPECT_LE(batch.size() + kMaxBatchBytes - CountedBytes(batch),
            kMaxPackedBatchBytes);
}

// What passes the check is parsed with no further checks, so it must be exactly
// what PackRecord would have made.
void ExpectMutantsRefusedOrWellFormed(const std::string& original,
                                      RecordRules rules) {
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
    const absl::StatusOr<BatchShape> checked = CheckBatch(batch, rules);
    if (!checked.ok()) continue;
    ++accepted;
    uint32_t count = 0;
    ASSERT_EQ(Repacked(batch, count), mutant) << "round " << round;
    ASSERT_EQ(count, checked->records);
  }
  EXPECT_GT(accepted, kRounds / 20);
  EXPECT_LT(accepted, kRounds / 2);
}

TEST(RecordsTest, AMutatedBatchIsRefusedOrWellFormed) {
  ExpectMutantsRefusedOrWellFormed(
      Packed("body") + Packed("", "key") +
          Packed("b", "k", {{"name", "value"}, {"n", ""}}, -1) + Packed("") +
          Packed("x", "", {{"a", "b"}}) + Packed("t", "", {}, 1),
      RecordRules::kApi);
}

TEST(RecordsTest, AMutatedStoredBatchIsRefusedOrWellFormed) {
  ExpectMutantsRefusedOrWellFormed(
      Stored({.key = "", .writer_time = 1}) + Packed("body", "key") +
          WithHeaders({{"", "value"}, {"n", std::nullopt}, {"\xc3\xa9", ""}}) +
          WithHeaders({kMaxHeaders + 1, {"n", "v"}}),
      RecordRules::kStored);
}

}  // namespace
}  // namespace firmlog::test
