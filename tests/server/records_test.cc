// Long keys in requests, and stored records that no append of the API can make.

#include "firmlog/records.h"

#include <latch>
#include <list>

#include "absl/strings/str_cat.h"
#include "firmlog/limits.h"
#include "server/engine/engine.h"
#include "server/grpc/bounds.h"
#include "tests/engine/test_worker.h"
#include "tests/server/work_stream.h"
#include "tests/support/eventually.h"

namespace firmlog::test {
namespace {

using server::kLongRequestsBudgetBytes;
using server::kMaxOtherMessageBytes;

using LongKeyTest = DaemonTest;

TEST_F(LongKeyTest, OnlyTheKeyMayMakeARequestLong) {
  const std::string text(kMaxOtherMessageBytes, 'x');
  EXPECT_OK(rpc_.Read("log: 'log' key: '" + text + "'"));
  EXPECT_TRUE(FailsWith(rpc_.Read("log: 'log' cursor: '" + text + "'"),
                        Reason::kTooLarge, "besides its key"));
  EXPECT_TRUE(
      FailsWith(rpc_.Call(&Stub::GetLatest, "key: 'k' log: '" + text + "'"),
                Reason::kTooLarge, "besides its key"));
}

TEST_F(LongKeyTest, CallsWithLongKeysShareABudget) {
  rpc_.Create("keyed", "index_keys: true");
  // Each request takes just under 1 MiB.
  const std::string request =
      "log: 'keyed' key: '" + std::string(kMiB - 100, 'k') + "'";
  std::list<ReadStream> reads;
  while (reads.size() < kLongRequestsBudgetBytes / kMiB) {
    ASSERT_OK(reads.emplace_back(rpc_, request + " follow: true").Next());
  }
  EXPECT_TRUE(Refused(rpc_.Read(request), Reason::kLimitReached,
                      kLongRequestsBudgetBytes));
  EXPECT_TRUE(Refused(rpc_.Call(&Stub::GetLatest, request),
                      Reason::kLimitReached, kLongRequestsBudgetBytes));
  EXPECT_OK(rpc_.Read("log: 'keyed' key: '" + std::string(9999, 'k') + "'"));
  reads.pop_back();
  EXPECT_TRUE(
      Eventually([&] { return rpc_.Call(&Stub::GetLatest, request).ok(); }));
}

// The store has the logs "log", which indexes keys, and "dead".
class StoredRecordsTest : public testing::Test {
 protected:
  StoredRecordsTest() {
    const auto engine = Open();
    Must(engine->CreateLog("log", {.index_keys = true}).Wait());
    Must(engine->CreateLog("dead", {}).Wait());
  }

  // These two need the daemon to be down.
  std::unique_ptr<engine::Engine> Open() {
    return Must(engine::Engine::Open(*medium_, {.data_dir = daemon_.data_dir(),
                                                .journal_bytes = 16 * kMiB}));
  }
  void Store(const RecordParts& record, size_t copies = 1) {
    struct Append final : engine::AppendRequest {
      void Done() override { done.count_down(); }
      std::latch done{1};
    };
    std::string packed;
    Must(PackRecord(record, packed));
    std::vector<Append> appends(copies);
    const auto engine = Open();
    for (Append& append : appends) {
      append.log = "log";
      append.records = packed;
      append.rules = RecordRules::kStored;
      engine->Submit(std::array<engine::AppendRequest*, 1>{&append});
      append.done.wait();
      EXPECT_OK(append.status);
    }
  }

  TestDaemon daemon_{{.start = false}};
  const std::unique_ptr<pmem::Medium> medium_ =
      Must(pmem::OpenMedium(pmem::MediumKind::kEmulated, daemon_.dir().path()));
};

TEST_F(StoredRecordsTest, TheMostAndTheLongestHeadersFitEveryResponse) {
  constexpr size_t kCopies =
      5;  // Of each, which is more than a response takes.
  const std::vector<NullableHeader> most(
      (kMaxRecordBytes - 1) / kHeaderSurchargeBytes, {"", std::nullopt});
  const std::string value(kMaxRecordBytes - 16, '\xff');
  const std::vector<NullableHeader> longest = {{"\xc3\xa9", value}};
  Store({.key = "k", .headers = most}, kCopies);
  Store({.headers = longest}, kCopies);
  const auto expect_whole = [&](const v1::Record& record) {
    const auto& headers = record.lsn() <= kCopies ? most : longest;
    ASSERT_EQ(record.headers_size(), headers.size());
    EXPECT_EQ(record.headers(0).name(), headers[0].name);
    EXPECT_TRUE(record.headers(0).value() == headers[0].value.value_or(""));
  };

  daemon_.Start();
  Rpc rpc(daemon_.address());
  expect_whole(
      Must(rpc.Call(&Stub::GetLatest, "log: 'log' key: 'k'")).record());
  ReadStream read(rpc, "log: 'log'");
  for (size_t count = 0; count < 2 * kCopies;) {
    const v1::ReadResponse response = Must(read.Next());
    std::ranges::for_each(response.records(), expect_whole);
    count += response.records_size();
  }
  ASSERT_OK(rpc.Call(&Stub::CreateQueue, "log: 'log' queue: 'q'"));
  WorkStream worker(rpc, "capacity: 100");
  for (size_t i = 0; i < 2 * kCopies; ++i)
    expect_whole(Must(worker.Take()).record());
}

TEST_F(StoredRecordsTest, ADeadLetterKeepsItsWritersTimeAndNulls) {
  const std::vector<NullableHeader> headers = {{"", std::nullopt}, {"e", ""}};
  Store({.key = "", .headers = headers, .writer_time = -7});
  daemon_.Start();
  {
    Rpc rpc(daemon_.address());
    ASSERT_OK(
        rpc.Call(&Stub::CreateQueue,
                 "log: 'log' queue: 'q' settings { dead_letter_log: 'dead' }"));
    WorkStream worker(rpc, "capacity: 1 worker { until_empty: true }");
    ASSERT_OK(worker.Settle(Must(worker.Take()), "verdict: VERDICT_REJECT"));
    ASSERT_OK(worker.Finish());
    // With the original gone, a redrive makes it anew from the letter.
    ASSERT_OK(rpc.Call(&Stub::Trim, "log: 'log' before_lsn: 2"));
    ASSERT_OK(rpc.Call(&Stub::Redrive, "log: 'log' queue: 'q'"));
  }
  ASSERT_EQ(daemon_.Stop(), 0);

  const auto engine = Open();
  for (const char* const log : {"dead", "log"}) {
    const std::string packed = Must(PackedRecords(*engine, log)).at(0);
    std::string_view rest = packed;
    RecordView record = NextRecord(rest);
    EXPECT_EQ(record.writer_time(), -7);
    EXPECT_FALSE(record.nullable_body().has_value());
    EXPECT_EQ(record.nullable_key(), "");
    for (const NullableHeader& header : headers) {
      ASSERT_FALSE(record.headers.empty());
      const NullableHeader kept = NextNullableHeader(record.headers);
      EXPECT_TRUE(kept.name == header.name && kept.value == header.value);
    }
  }
}

TEST_F(StoredRecordsTest, TheCommandLinePrintsAnyHeaderNameSafely) {
  const std::vector<NullableHeader> headers = {
      {"", std::nullopt}, {"\xc3\xa9\"\n\x1b[2J\xc2\x9b", "v"}};
  Store({.key = "k", .headers = headers, .writer_time = 1});
  const auto expect_printed = [](const Flags& arguments) {
    const std::string out =
        RunProcess(Joined({BinaryPath("firmlog"), "--json"}, arguments)).out;
    EXPECT_EQ(out.substr(std::min(out.find("\"writer_time"), out.size())),
              R"("writer_time":"1970-01-01T00:00:00.000000001Z",)"
              R"("has_nulls":true,"body":"",)"
              R"("key":"k","headers":[{"name":"","value":""},)"
              R"({"name":"é\"\n\u001b[2J\u009b","value":"v"}]})"
              "\n")
        << arguments[0];
  };
  expect_printed({"dump", "log", "--data", daemon_.data_dir()});
  daemon_.Start();
  expect_printed({"read", "log", "--server", daemon_.address()});
  expect_printed({"latest", "log", "k", "--server", daemon_.address()});
}

}  // namespace
}  // namespace firmlog::test
