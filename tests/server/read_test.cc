#include <random>

#include "firmlog/limits.h"
#include "tests/server/rpc.h"

namespace firmlog::test {
namespace {

using ReadTest = DaemonTest;

std::vector<v1::Record> ReadRecords(Rpc& rpc, const std::string& request) {
  std::vector<v1::Record> records;
  ReadStream stream(rpc, request);
  for (auto next = stream.Next(); next.ok(); next = stream.Next()) {
    records.insert(records.end(), next->records().begin(),
                   next->records().end());
  }
  EXPECT_OK(stream.ReadToEnd());
  return records;
}

// Appends `batch` to an empty log, and reads it back.
void ExpectRoundTrip(Rpc& rpc, v1::AppendRequest batch) {
  const auto stored = Must(rpc.Call(&Stub::Append, batch));
  const auto records = ReadRecords(rpc, "log: '" + batch.log() + "'");
  ASSERT_EQ(records.size(), batch.records_size());
  for (int i = 0; i < batch.records_size(); ++i) {
    v1::Record& sent = *batch.mutable_records(i);
    sent.set_lsn(i + 1);
    sent.set_time_unix_nanos(stored.time_unix_nanos());
    ASSERT_TRUE(records[i].SerializeAsString() == sent.SerializeAsString())
        << "record " << i;
  }
}

TEST_F(ReadTest, KeepsEveryByteOfRandomRecords) {
  std::mt19937 random(3);
  const auto bytes = [&](unsigned most_bits) {
    const unsigned bound = 1U << (random() % (most_bits + 1));
    std::string text(random() % bound, '\0');
    for (char& byte : text) byte = static_cast<char>(random());
    return text;
  };
  v1::AppendRequest batch = BatchOf("log", {});
  for (int i = 0; i < 500; ++i) {
    v1::Record& record = *batch.add_records();
    record.set_body(bytes(15));
    record.set_key(bytes(8));
    record.set_lsn(random());  // Ignored.
    for (unsigned count = random() % 4; count > 0; --count) {
      v1::Header& header = *record.add_headers();
      header.set_name("h" + std::to_string(random() % 3));
      header.set_value(bytes(9));
    }
  }
  ExpectRoundTrip(rpc_, batch);
}

TEST_F(ReadTest, AStockClientReadsTheLargestRecordsAndBatches) {
  ExpectRoundTrip(rpc_,
                  BatchOf("log", Bodies(3, std::string(kMaxRecordBytes, 'x'))));

  // The most records, with all the bytes that a batch may have.
  rpc_.Create("many");
  const std::string body(kMaxBatchBytes / kMaxBatchRecords - 1, 'y');
  v1::AppendRequest many = BatchOf("many", Bodies(kMaxBatchRecords, body));
  for (v1::Record& record : *many.mutable_records()) record.set_key("k");
  ExpectRoundTrip(rpc_, many);

  // Empty records grow the most when they are encoded.
  rpc_.Create("empty");
  for (int i = 0; i < 10; ++i) {
    ASSERT_OK(rpc_.Append("empty", Bodies(kMaxBatchRecords)));
  }
  EXPECT_EQ(Must(rpc_.Read("log: 'empty'")).size(), 10 * kMaxBatchRecords);
}

TEST_F(ReadTest, StartsAndEndsWhereItIsAsked) {
  ASSERT_OK(rpc_.Append("log", {"a", "b"}));
  const auto second = Must(
      rpc_.Call(&Stub::Append,
                "log: 'log' records {body: 'c' key: 'k'} records {body: 'd'}"));
  const std::string time = std::to_string(second.time_unix_nanos());
  ASSERT_OK(rpc_.Call(&Stub::SetCursor, "log: 'log' cursor: 'c' next_lsn: 4"));

  const std::vector<std::pair<std::string, Bodies>> cases = {
      {"", {"a", "b", "c", "d"}},
      {"from_lsn: 2 limit: 2", {"b", "c"}},
      {"from_lsn: 5", {}},
      {"last: 1", {"d"}},
      {"last: 0", {}},
      {"last: 9", {"a", "b", "c", "d"}},
      {"since_unix_nanos: " + time, {"c", "d"}},
      {"until_unix_nanos: " + time, {"a", "b"}},
      {"cursor: 'c'", {"d"}},
      {"key: 'k'", {"c"}},
      {"follow: true limit: 1", {"a"}}};
  for (const auto& [options, expected] : cases) {
    EXPECT_EQ(Must(rpc_.Read("log: 'log' " + options)), expected) << options;
  }

  ASSERT_OK(rpc_.Call(&Stub::Trim, "log: 'log' before_lsn: 3"));
  EXPECT_TRUE(
      Refused(rpc_.Read("log: 'log' from_lsn: 2"), Reason::kTrimmed, 3));
  EXPECT_TRUE(
      Refused(rpc_.Read("log: 'log' from_lsn: 6"), Reason::kOutOfRange, 5));
  EXPECT_TRUE(
      Refused(rpc_.Read("log: 'log' cursor: 'no'"), Reason::kCursorNotFound));
}

TEST_F(ReadTest, AFollowingReadSaysWhereItStartsAndWhenItHasCaughtUp) {
  const uint64_t id = Must(rpc_.Append("log", {"a", "b"})).log_id();
  ReadStream tail(rpc_, "log: 'log' last: 1 follow: true");
  const auto first = Must(tail.Next());
  EXPECT_EQ(first.records_size(), 0);
  EXPECT_EQ(first.next_lsn(), 2);
  EXPECT_EQ(first.log_id(), id);
  EXPECT_FALSE(first.caught_up());
  EXPECT_EQ(Must(tail.CatchUpTo(3)), Bodies{"b"});
  for (uint64_t lsn = 3; lsn < 500; ++lsn) {
    const Bodies bodies = {std::to_string(lsn)};
    ASSERT_OK(rpc_.Append("log", bodies));
    ASSERT_EQ(Must(tail.CatchUpTo(lsn + 1)), bodies);
  }
}

TEST_F(ReadTest, AFollowingReadIsToldThatItsLogWasDeleted) {
  ReadStream tail(rpc_, "log: 'log' follow: true");
  ASSERT_EQ(Must(tail.CatchUpTo(1)), Bodies{});
  ASSERT_OK(rpc_.Call(&Stub::DeleteLog, "log: 'log'"));
  EXPECT_TRUE(Refused(tail.ReadToEnd(), Reason::kLogNotFound));
}

}  // namespace
}  // namespace firmlog::test
