// What the daemon refuses of a search, and what it says while it searches.

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <algorithm>
#include <random>
#include <string>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "firmlog/client.h"
#include "firmlog/limits.h"
#include "tests/server/rpc.h"
#include "tests/support/eventually.h"

namespace firmlog::test {
namespace {

class DaemonSearchTest : public DaemonTest {
 protected:
  // Each of its records takes RE2 milliseconds.
  static constexpr char kDearFilter[] = "filters {regex: 'a[ab]{900}[^ab]'}";

  absl::StatusOr<Bodies> Search(const std::string& fields) {
    return rpc_.Read("log: 'log' " + fields);
  }
  void AppendNoise(int records) {
    std::mt19937 random(1);
    Bodies bodies(records, std::string(1000, 'a'));
    for (std::string& body : bodies) {
      for (char& letter : body) letter += random() % 2;
    }
    ASSERT_OK(rpc_.Append("log", bodies));
  }
};

TEST_F(DaemonSearchTest, BadFiltersAreRefusedWithTheirCause) {
  const auto refused = [this](const std::string& fields, const char* cause,
                              Reason reason = Reason::kInvalidArgument) {
    return FailsWith(Search(fields), reason, cause);
  };
  EXPECT_TRUE(refused("filters {regex: 'a(b'}", "missing )"));
  EXPECT_TRUE(refused(R"(filters {regex: '(a)\\1'})", "invalid escape"));
  EXPECT_TRUE(refused(R"(filters {regex: 'a\nb'})", "has a newline"));
  EXPECT_TRUE(refused("filters {negate: true}", "a filter needs"));
  EXPECT_TRUE(refused("filters {header {value: 'v'}}", "the header's name"));
  EXPECT_TRUE(refused("filters {key: 'k' ignore_case: true}", "ignore case"));
  EXPECT_TRUE(refused("reverse: true follow: true", "cannot follow"));
  EXPECT_TRUE(refused("reverse: true end_lsn: 2", "", Reason::kOutOfRange));
  EXPECT_TRUE(refused(R"(filters {regex: '\\pL{500}'})", "20000 instructions",
                      Reason::kTooLarge));

  const auto regex_of = [](size_t bytes) {
    return "filters {regex: '" + std::string(bytes, 'x') + "'}";
  };
  EXPECT_OK(Search(regex_of(kMaxRegexBytes)));
  EXPECT_TRUE(refused(regex_of(kMaxRegexBytes + 1), "8192", Reason::kTooLarge));
  std::string most;
  for (size_t i = 1; i <= kMaxFilters; ++i) most += regex_of(i);
  EXPECT_OK(Search(most));
  EXPECT_TRUE(refused(most + regex_of(1), "17 filters", Reason::kTooLarge));
}

TEST_F(DaemonSearchTest, AFilterFromALaterVersionIsRefused) {
  auto request = FromText<v1::ReadRequest>("log: 'log' filters {regex: 'a'}");
  v1::Filter& filter = *request.mutable_filters(0);
  filter.GetReflection()->MutableUnknownFields(&filter)->AddVarint(99, 1);
  PatientContext context;
  const auto reader = rpc_.stub().Read(&context, request);
  v1::ReadResponse response;
  ASSERT_FALSE(reader->Read(&response));
  EXPECT_TRUE(FailsWith(FromGrpcStatus(reader->Finish()),
                        Reason::kInvalidArgument, "99"));
}

TEST_F(DaemonSearchTest, ARecordTooDearToMatchEndsTheReadAndIsNamed) {
  ASSERT_OK(rpc_.Append("log", {"a", std::string(kMiB, 'a')}));
  EXPECT_TRUE(FailsWith(Search(kDearFilter), Reason::kTooLarge, "LSN 2"));
  EXPECT_OK(Search(absl::StrCat(kDearFilter, " filters {regex: 'other'}")));
}

TEST_F(DaemonSearchTest, TheLastMatchesAreFollowedByNewOnes) {
  ASSERT_OK(rpc_.Append("log", {"e1", "x", "e2", "x", "e3", "x"}));
  ReadStream stream(rpc_,
                    "log: 'log' last: 2 follow: true filters {regex: '^e'}");
  EXPECT_EQ(Must(stream.CatchUpTo(7)), (Bodies{"e2", "e3"}));
  ASSERT_OK(rpc_.Append("log", {"x", "e4", "x"}));
  EXPECT_EQ(Must(stream.CatchUpTo(10)), Bodies{"e4"});
}

TEST_F(DaemonSearchTest, LongSearchesReportProgressAndHoldNothingUp) {
  constexpr int kRecords = 3000;
  AppendNoise(kRecords);
  ASSERT_OK(rpc_.Append("log", {"needle"}));
  // More than there are threads, and minutes of work in all.
  std::vector<std::unique_ptr<ReadStream>> searches;
  searches.reserve(20);
  for (int i = 0; i < 20; ++i) {
    searches.push_back(std::make_unique<ReadStream>(
        rpc_, absl::StrCat("log: 'log' ", kDearFilter,
                           i % 2 == 0 ? "" : " reverse: true")));
  }
  for (const auto& search : searches) {
    EXPECT_FALSE(Must(search->Next()).has_reached_unix_nanos());
    const v1::ReadResponse progress = Must(search->Next());
    EXPECT_TRUE(progress.has_reached_unix_nanos());
    EXPECT_GT(progress.scanned_records(), 0);
    EXPECT_LT(progress.scanned_records(), kRecords);
  }
  ASSERT_OK(rpc_.Append("log", {"more"}));
  EXPECT_EQ(Must(Search("last: 1")), Bodies{"more"});
  EXPECT_EQ(Must(Search("filters {regex: 'needle'}")), Bodies{"needle"});

  searches.clear();
  const auto searched = [this] {
    const std::string text = Must(rpc_.Call(&Stub::GetMetrics, "")).text();
    constexpr std::string_view kName = "\nfirmlog_searched_bytes_total ";
    return std::stod(text.substr(text.find(kName) + kName.size()));
  };
  // The work stops with the calls, long before they would have ended.
  double bytes = 0;
  ASSERT_TRUE(Eventually([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    const double before = std::exchange(bytes, searched());
    return bytes == before;
  }));
  EXPECT_LT(bytes, 20 * kRecords * 1000);
}

// Each takes many steps of a quiet daemon, and so has scouts.
TEST(ScoutTest, LongSearchesGiveEachMatchOnceAndEndWhereTheyShould) {
  TestDaemon daemon({.flags = {"--seal-after=1s"}});
  const auto client = Must(Client::Connect(daemon.address()));
  Must(client->CreateLog("log"));
  const auto body_of = [](uint64_t lsn) {
    return absl::StrCat(std::string(lsn % 300, 'x'), 1000 + lsn, " ");
  };
  std::vector<AppendResult> batches;
  for (uint64_t lsn = 1; lsn <= 200'000;) {
    RecordBatch batch;
    for (int i = 0; i < 1000; ++i) ASSERT_OK(batch.Add(body_of(lsn++)));
    batches.push_back(Must(client->Append("log", batch)));
    if (batches.size() != 150) continue;
    ASSERT_TRUE(Eventually([&client] {
      return Must(client->DescribeLog("log")).disk_bytes < (4 << 20);
    }));
  }
  std::mt19937 random(1);
  for (int i = 0; i < 24; ++i) {
    ReadOptions read{.from_lsn = 1 + random() % 10'000};
    read.filters = {
        {.test = Filter::Test::kRegex, .value = R"([3-9]\d[89]\s)"}};
    const AppendResult& cut = batches[100 + random() % 100];
    uint64_t end = 200'001;
    if (i % 4 == 1) end = read.end_lsn = cut.first_lsn + random() % 1000;
    if (i % 4 == 2) read.limit = 10'000 + random() % 15'000;
    if (i % 4 == 3) {
      read.until_unix_nanos = cut.time_unix_nanos;
      end = cut.first_lsn;
    }
    std::vector<uint64_t> expected;
    for (uint64_t lsn = read.from_lsn; lsn < end; ++lsn) {
      if (lsn % 1000 >= 300 && lsn % 10 >= 8) expected.push_back(lsn);
    }
    if (read.limit != 0) expected.resize(read.limit);
    std::vector<uint64_t> found;
    const auto reader = client->Read("log", read);
    for (ReadBatch batch; reader->Next(batch);) {
      for (const Record& record : batch.records) {
        ASSERT_EQ(record.body, body_of(record.lsn));
        found.push_back(record.lsn);
      }
    }
    ASSERT_OK(reader->status());
    ASSERT_EQ(found, expected) << i;
  }
}

TEST_F(DaemonSearchTest, TheClientResumesASearchAfterARestart) {
  Bodies matches;
  for (int i = 0; i < 40; ++i) {
    matches.push_back(absl::StrCat("e", i, std::string(kMiB / 2, '.')));
    ASSERT_OK(rpc_.Append("log", {"x", matches.back()}));
  }
  matches.erase(matches.begin());
  const auto client =
      Must(Client::Connect(daemon_.address(), {.timeout = kPatience}));
  for (const bool reverse : {false, true}) {
    const auto reader = client->Read(
        "log", {.last = 39, .filters = {{.value = "^e"}}, .reverse = reverse});
    Bodies found;
    for (ReadBatch batch; reader->Next(batch);) {
      for (const Record& record : batch.records) found.push_back(record.body);
      if (found.size() == 1 && !batch.records.empty()) daemon_.Restart();
    }
    EXPECT_OK(reader->status());
    if (reverse) std::ranges::reverse(found);
    EXPECT_TRUE(found == matches) << found.size();
  }
}

// Answers as a daemon does that knows neither filters nor reverse.
class DaemonWithoutSearch final : public v1::LogService::Service {
  grpc::Status GetInfo(grpc::ServerContext*, const v1::GetInfoRequest*,
                       v1::GetInfoResponse*) override {
    return grpc::Status::OK;
  }
  grpc::Status Read(grpc::ServerContext*, const v1::ReadRequest*,
                    grpc::ServerWriter<v1::ReadResponse>* writer) override {
    for (const char* text : {"next_lsn: 1", "records {lsn: 1} next_lsn: 2"}) {
      writer->Write(FromText<v1::ReadResponse>(text));
    }
    return grpc::Status::OK;
  }
};

TEST(OldDaemonTest, TheClientTakesNoRecordsThatWereNotSearched) {
  DaemonWithoutSearch service;
  int port = 0;
  const auto server =
      grpc::ServerBuilder()
          .AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(),
                            &port)
          .RegisterService(&service)
          .BuildAndStart();
  const auto client = Must(Client::Connect(absl::StrCat("127.0.0.1:", port),
                                           {.timeout = kPatience}));
  ReadBatch batch;
  EXPECT_TRUE(client->Read("log")->Next(batch));
  for (const ReadOptions& search : {ReadOptions{.filters = {{.value = "a"}}},
                                    ReadOptions{.reverse = true}}) {
    const auto reader = client->Read("log", search);
    EXPECT_FALSE(reader->Next(batch));
    EXPECT_TRUE(
        FailsWith(reader->status(), Reason::kInvalidArgument, "too old"));
  }
}

}  // namespace
}  // namespace firmlog::test
