// Random searches of the real daemon, against a model that looks at every
// record. Each is cut off at random, and resumed by the API's rule.

#include <algorithm>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "firmlog/client.h"
#include "tests/server/rpc.h"
#include "tests/support/eventually.h"

namespace firmlog::test {
namespace {

// Its expressions are words, or two with "|" between them.
bool ModelHas(const Record& record, const Filter& filter) {
  if (filter.test == Filter::Test::kKey) return record.key == filter.value;
  if (filter.test == Filter::Test::kRegex) {
    const std::string body =
        filter.ignore_case ? absl::AsciiStrToLower(record.body) : record.body;
    const size_t bar = filter.value.find('|');
    return body.find(filter.value.substr(0, bar)) != std::string::npos ||
           body.find(filter.value.substr(bar + 1)) != std::string::npos;
  }
  return std::ranges::any_of(record.headers, [&filter](const Header& header) {
    return header.name == filter.name &&
           (filter.test == Filter::Test::kHeaderName ||
            header.value == filter.value);
  });
}

std::vector<uint64_t> ModelSearch(const std::vector<Record>& log,
                                  const ReadOptions& read) {
  const bool counts_matches = read.last && !read.filters.empty();
  std::vector<uint64_t> lsns;
  for (const Record& record : log) {
    const int64_t time = record.time_unix_nanos;
    if (record.lsn >= read.from_lsn &&
        (read.end_lsn == 0 || record.lsn < read.end_lsn) &&
        (!read.last || counts_matches ||
         record.lsn + *read.last > log.back().lsn) &&
        time >= read.since_unix_nanos.value_or(0) &&
        time >= read.min_time_unix_nanos.value_or(0) &&
        time < read.until_unix_nanos.value_or(INT64_MAX) &&
        (read.key.empty() || record.key == read.key) &&
        std::ranges::all_of(
            read.filters,
            [&record](const Filter& filter) {
              return ModelHas(record, filter) != filter.negate;
            })) {
      lsns.push_back(record.lsn);
    }
  }
  if (counts_matches && lsns.size() > *read.last) {
    lsns.erase(lsns.begin(), lsns.end() - *read.last);
  }
  if (read.reverse) std::ranges::reverse(lsns);
  if (read.limit != 0 && lsns.size() > read.limit) lsns.resize(read.limit);
  return lsns;
}

// The parameter says whether the log indexes keys.
class SearchModelTest : public testing::TestWithParam<bool> {
 protected:
  bool OneIn(unsigned count) { return random_() % count == 0; }
  std::string OneOf(const std::vector<std::string>& choices) {
    return choices[random_() % choices.size()];
  }
  const Record& SomeRecord() { return log_[random_() % log_.size()]; }

  Record RandomRecord() {
    Record record{.key = OneOf({"", "", "k1", "k2"})};
    while (!OneIn(3)) {
      record.body += OneOf({"error", "ERROR", "warn", "err", "or", "\n", "\xff",
                            std::string(random_() % 900, '.')});
    }
    if (OneIn(300)) record.body += "needle";
    if (OneIn(1000)) record.body += std::string(300'000, ' ');
    while (OneIn(2)) {
      record.headers.push_back({OneOf({"app", "host"}), OneOf({"", "a", "b"})});
    }
    return record;
  }

  void AppendBatches(Client& client) {
    for (int i = 0; i < 50; ++i) {
      RecordBatch batch;
      do {
        ASSERT_OK(batch.AddRecord(RandomRecord()));
      } while (!OneIn(30));
      Must(client.Append("log", batch));
    }
  }

  // Two thirds of it are compressed.
  void FillLog() {
    const auto client = Must(Client::Connect(daemon_.address()));
    Must(client->CreateLog("log", {.index_keys = GetParam()}));
    for (int i = 0; i < 2; ++i) {
      AppendBatches(*client);
      ASSERT_TRUE(Eventually([&client] {
        const LogInfo log = Must(client->DescribeLog("log"));
        return log.disk_bytes < log.stored_bytes / 4;
      }));
    }
    ASSERT_EQ(daemon_.Stop(), 0);
    daemon_.Start(daemon_.Command({"--compress=off"}));
    AppendBatches(*client);
    Must(client->Trim("log", 100));
    const auto reader = client->Read("log");
    for (ReadBatch batch; reader->Next(batch);) {
      log_.insert(log_.end(), batch.records.begin(), batch.records.end());
    }
    ASSERT_OK(reader->status());
  }

  Filter RandomFilter() {
    Filter filter{.test = static_cast<Filter::Test>(random_() % 4),
                  .name = OneOf({"app", "host", "none"}),
                  .value = OneOf({"", "a", "k1"}),
                  .negate = OneIn(3)};
    if (filter.test == Filter::Test::kRegex || OneIn(3)) {
      filter.test = Filter::Test::kRegex;
      filter.value = OneOf({"error", "needle", "warn|needle", "absent", ""});
      filter.ignore_case = OneIn(2);
    }
    return filter;
  }

  ReadOptions RandomSearch() {
    ReadOptions read{.reverse = OneIn(2)};
    const auto time = [&] { return SomeRecord().time_unix_nanos + OneIn(2); };
    if (OneIn(4)) {
      read.from_lsn = SomeRecord().lsn;
    } else if (OneIn(3)) {
      read.since_unix_nanos = time();
    } else if (OneIn(2)) {
      read.last = random_() % (OneIn(2) ? 5 : 6000);
    }
    if (OneIn(4)) read.until_unix_nanos = time();
    if (OneIn(4)) read.end_lsn = SomeRecord().lsn;
    if (OneIn(6)) read.min_time_unix_nanos = time();
    if (OneIn(3)) read.limit = 1 + random_() % (OneIn(2) ? 5 : 3000);
    if (OneIn(4)) read.key = OneOf({"k1", "k2", "k3"});
    while (read.filters.size() < 4 && (!read.searches() || OneIn(3))) {
      read.filters.push_back(RandomFilter());
    }
    return read;
  }

  // Takes some responses of one call. Returns whether the read has ended.
  bool TakeSome(v1::ReadRequest& request, std::vector<uint64_t>& lsns) {
    ReadStream stream(rpc_, request.DebugString());
    // The times of what is yet to come, as if it went forwards.
    const auto rising = [&](int64_t time) {
      return request.reverse() ? -time : time;
    };
    int64_t reached = INT64_MIN;
    do {
      const absl::StatusOr<v1::ReadResponse> response = stream.Next();
      if (!response.ok()) {
        EXPECT_EQ(response.status().message(), "the read is over");
        return true;
      }
      EXPECT_TRUE(response->searching());
      for (const v1::Record& record : response->records()) {
        lsns.push_back(record.lsn());
        EXPECT_EQ(record.body(), log_.at(record.lsn() - log_[0].lsn).body);
        EXPECT_GE(rising(record.time_unix_nanos()), reached);
      }
      if (response->has_reached_unix_nanos()) {
        reached = std::max(reached, rising(response->reached_unix_nanos()));
      }
      if (response->next_lsn() != 0) {
        if (request.has_since_unix_nanos()) {
          request.set_min_time_unix_nanos(std::max(
              request.since_unix_nanos(), request.min_time_unix_nanos()));
        }
        request.set_from_lsn(response->next_lsn());
      }
      request.set_end_lsn(response->end_lsn());
      if (request.limit() != 0) {
        request.set_limit(request.limit() - response->records_size());
        if (request.limit() == 0) return true;
      }
    } while (!OneIn(4));
    return false;
  }

  std::mt19937 random_{GetParam() ? 1U : 2U};
  TestDaemon daemon_{{.flags = {"--seal-after=1s"}}};
  Rpc rpc_{daemon_.address()};
  std::vector<Record> log_;
};

TEST_P(SearchModelTest, EverySearchGivesWhatTheModelDoes) {
  FillLog();
  int fruitful = 0;
  for (int i = 0; i < 400 && !HasFailure(); ++i) {
    const ReadOptions read = RandomSearch();
    v1::ReadRequest request;
    request.set_log("log");
    ToProto(read, request);
    SCOPED_TRACE(request.ShortDebugString());
    std::vector<uint64_t> lsns;
    while (!TakeSome(request, lsns)) {
    }
    EXPECT_EQ(lsns, ModelSearch(log_, read));
    fruitful += lsns.empty() ? 0 : 1;
  }
  EXPECT_GT(fruitful, 150);
}

INSTANTIATE_TEST_SUITE_P(KeyIndex, SearchModelTest, testing::Bool());

}  // namespace
}  // namespace firmlog::test
