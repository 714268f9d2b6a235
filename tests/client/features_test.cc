// Producers, conditions, keys, fences, cursors and retention.

#include <array>
#include <filesystem>
#include <future>

#include "firmlog/limits.h"
#include "tests/client/client_fixture.h"

namespace firmlog::test {
namespace {

uintmax_t BytesUnder(const std::string& directory) {
  uintmax_t total = 0;
  // The daemon may be removing files meanwhile.
  std::error_code gone;
  for (std::filesystem::recursive_directory_iterator entry(directory, gone),
       end;
       entry != end; entry.increment(gone)) {
    const uintmax_t size = entry->file_size(gone);
    if (!gone) total += size;
  }
  return total;
}

TEST_P(ClientTest, ARetryIsRecognizedAfterATrimAndARestartOnEitherTransport) {
  const auto writer =
      Must(client_->OpenWriter("log", {.producer = "p", .sequence = 1}));
  ASSERT_OK(writer->Append(BatchOf(Numbers(1, 6))));
  const AppendResult stored =
      Must(writer->Append("7", {.expected_next_lsn = 7}));
  ASSERT_OK(client_->Trim("log", 8));
  for (const std::string& via : {address(), other_address()}) {
    // First recovered from the journal, then from a checkpoint.
    if (via != address()) daemon_.Stop();
    daemon_.Restart();
    const auto client = Must(Client::Connect(via));
    const auto again =
        Must(client->OpenWriter("log", {.producer = "p", .sequence = 7}));
    const AppendResult retry =
        Must(again->Append("7", {.expected_next_lsn = 7}));
    EXPECT_TRUE(retry.duplicate);
    EXPECT_EQ(retry.first_lsn, 7U);
    EXPECT_EQ(retry.time_unix_nanos, stored.time_unix_nanos);
    EXPECT_EQ(NextLsn("log"), 8U);
  }
}

TEST_P(ClientTest, AWrongSequenceIsAnErrorAndNeverAFreshAppend) {
  const auto append = [&](uint64_t sequence, const std::string& body) {
    return Must(client_->OpenWriter("log", {"p", sequence}))->Append(body);
  };
  constexpr uint64_t kNext = kProducerWindowBatches + 2;
  const auto writer = Must(client_->OpenWriter("log", {"p", 1}));
  for (const std::string& body : Numbers(1, kNext - 1)) {
    writer->AppendAsync(body);
  }
  ASSERT_OK(writer->Flush());
  EXPECT_TRUE(Rejected(append(1, "1"), Reason::kSequenceExpired, kNext));
  EXPECT_TRUE(Must(append(2, "2")).duplicate);
  EXPECT_TRUE(Rejected(append(2, "other"), Reason::kSequenceReused, kNext));
  EXPECT_TRUE(Rejected(append(kNext + 1, "x"), Reason::kSequenceGap, kNext));
  EXPECT_EQ(Must(append(0, "next")).first_lsn, kNext);
  EXPECT_EQ(Must(client_->GetProducer("log", "p")).last_lsn, kNext);
  ASSERT_OK(client_->DeleteProducer("log", "p"));
  EXPECT_FALSE(Must(append(1, "1")).duplicate);
}

TEST_P(ClientTest, ConditionalAppendsSerializeRivalClients) {
  InParallel(4, [&](int rival) {
    const auto client =
        Must(Client::Connect(rival == 0 ? other_address() : address()));
    uint64_t next = 1;
    for (int won = 0; won < 50;) {
      const auto result = client->Append("log", std::to_string(next),
                                         {.expected_next_lsn = next});
      if (result.ok()) {
        ++won;
        ++next;
      } else {
        ASSERT_TRUE(Rejected(result, Reason::kConflict));
        next = DetailOf(result.status()).actual;
      }
    }
  });
  EXPECT_EQ(Bodies("log"), Numbers(1, 200));
}

TEST_P(ClientTest, AKeyKeepsItsVersionAndHistoryOverATrimAndARestart) {
  ASSERT_OK(client_->CreateLog("keyed", {.index_keys = true}));
  const auto append = [&](const char* body, const char* key, uint64_t version) {
    return client_->Append("keyed", {body, key}, {.expected_key_lsn = version});
  };
  ASSERT_OK(append("a1", "a", 0));
  ASSERT_OK(append("b1", "b", 0));
  ASSERT_OK(append("a2", "a", 1));
  ASSERT_OK(append("a3", "a", 3));
  EXPECT_TRUE(Rejected(append("stale", "a", 1), Reason::kConflict, 4));
  EXPECT_TRUE(Rejected(append("not new", "b", 0), Reason::kConflict, 2));
  EXPECT_EQ(Bodies("keyed", {.key = "a"}), (Strings{"a1", "a2", "a3"}));

  ASSERT_OK(client_->Trim("keyed", 3));
  daemon_.Restart();
  EXPECT_EQ(Bodies("keyed", {.key = "a"}), (Strings{"a2", "a3"}));
  EXPECT_EQ(Must(client_->GetLatest("keyed", "a")).record.value().body, "a3");
  const LatestRecord trimmed = Must(client_->GetLatest("keyed", "b"));
  EXPECT_EQ(trimmed.lsn, 2U);
  EXPECT_FALSE(trimmed.record.has_value());
  EXPECT_EQ(Must(client_->GetLatest("keyed", "c")).lsn, 0U);
  EXPECT_TRUE(Rejected(append("not new", "b", 0), Reason::kConflict, 2));
  EXPECT_OK(append("b2", "b", 2));
}

TEST_P(ClientTest, NothingQueuedOnEitherTransportCommitsAfterAFence) {
  const uint64_t old_token = Must(client_->Fence("log", 0)).fence_token;
  const std::array deposed = {Connect(),
                              Must(Client::Connect(other_address()))};
  std::array<WriterProgress, 2> progress;
  auto load = std::async(std::launch::async, InParallel, 2, [&](int i) {
    const auto writer =
        Must(deposed[i]->OpenWriter("log", {.fence_token = old_token}));
    std::array<AppendFuture, 200> window;
    for (int round = 0; round < 10000; ++round) {
      for (AppendFuture& future : window) {
        future = writer->AppendAsync({"old", std::to_string(i)});
      }
      if (!window.front().Wait().ok()) break;
    }
    EXPECT_TRUE(Rejected(writer->Flush(), Reason::kFenced));
    progress[i] = writer->progress();
  });
  for (const char* key : {"0", "1"}) {
    Take(*client_->Read("log", {.limit = 1, .key = key, .follow = true}));
  }
  const FenceResult fence = Must(client_->Fence("log", old_token));
  load.get();
  for (const WriterProgress& writer : progress) {
    EXPECT_LT(writer.last_lsn, fence.next_lsn);
    EXPECT_EQ(writer.unknown, 0U);
  }
  EXPECT_EQ(progress[0].durable + progress[1].durable, fence.next_lsn - 1);

  daemon_.Restart();
  const uint64_t token = fence.fence_token;
  for (const uint64_t stale : {uint64_t{0}, old_token}) {
    for (const auto& client : deposed) {
      EXPECT_TRUE(Rejected(client->Append("log", "old", {.fence_token = stale}),
                           Reason::kFenced, token));
    }
    EXPECT_TRUE(Rejected(client_->Trim("log", 2, stale), Reason::kFenced));
    EXPECT_TRUE(Rejected(client_->DeleteLog("log", stale), Reason::kFenced));
  }
  EXPECT_EQ(
      Must(client_->Append("log", "new", {.fence_token = token})).first_lsn,
      fence.next_lsn);
}

TEST_P(ClientTest, ACursorIsComparedSetAndKeptOverARestart) {
  AppendNumbers("log", 1, 9);
  EXPECT_TRUE(
      Rejected(client_->GetCursor("log", "c"), Reason::kCursorNotFound));
  ASSERT_OK(client_->SetCursor("log", "c", {4, 0}));
  EXPECT_TRUE(
      Rejected(client_->SetCursor("log", "c", {6, 5}), Reason::kConflict, 4));
  EXPECT_TRUE(
      Rejected(client_->SetCursor("log", "c", {11}), Reason::kOutOfRange, 10));
  ASSERT_OK(client_->SetCursor("log", "c", {7, 4}));
  daemon_.Restart();
  EXPECT_EQ(Bodies("log", {.cursor = "c"}), Numbers(7, 9));
  const std::vector<CursorInfo> cursors = Must(client_->ListCursors("log"));
  ASSERT_EQ(cursors.size(), 1U);
  EXPECT_EQ(cursors[0].lag, 3U);
  ASSERT_OK(client_->DeleteCursor("log", "c"));
  EXPECT_TRUE(Rejected(EndOf(*client_->Read("log", {.cursor = "c"})),
                       Reason::kCursorNotFound));
}

TEST_P(ClientTest, ConsumedRecordsGoAsFarAsTheSlowestHoldingCursor) {
  AppendNumbers("log", 1, 1000);
  ASSERT_OK(client_->SetCursor("log", "idle", {.next_lsn = 10}));
  ASSERT_OK(
      client_->SetCursor("log", "slow", {.next_lsn = 100, .holds = true}));
  ASSERT_OK(
      client_->SetCursor("log", "fast", {.next_lsn = 900, .holds = true}));
  ASSERT_OK(client_->UpdateLog("log", {.trim_consumed = true}));
  ASSERT_TRUE(Eventually([&] { return FirstLsn("log") > 1; }));
  EXPECT_EQ(Bodies("log"), Numbers(100, 1000));
  EXPECT_EQ(Must(client_->DescribeLog("log")).held_by, "slow");

  EXPECT_TRUE(Rejected(EndOf(*client_->Read("log", {.cursor = "idle"})),
                       Reason::kTrimmed, 100));
  ASSERT_OK(client_->SetCursor("log", "idle", {}));
  EXPECT_EQ(Bodies("log", {.cursor = "idle"}), Numbers(100, 1000));

  ASSERT_OK(client_->SetCursor("log", "slow", {.next_lsn = 1001}));
  ASSERT_TRUE(Eventually([&] { return FirstLsn("log") > 100; }));
  EXPECT_EQ(Bodies("log"), Numbers(900, 1000));
}

TEST_P(ClientTest, AQuotaRefusesOrDropsTheOldestAndTheSpaceReturns) {
  constexpr uint64_t kQuota = 20'000'000;
  const std::string body(1'000'000, 'x');
  ASSERT_OK(client_->UpdateLog(
      "log", {.max_bytes = kQuota, .when_full = WhenFull::kRefuse}));
  for (int i = 0; i < 19; ++i) ASSERT_OK(client_->Append("log", body));
  EXPECT_TRUE(Rejected(client_->Append("log", body), Reason::kQuotaExceeded));

  ASSERT_OK(client_->UpdateLog("log", {.when_full = WhenFull::kDropOldest}));
  for (int i = 0; i < 3; ++i) ASSERT_OK(client_->Append("log", body));
  EXPECT_TRUE(Eventually([&] {
    return Must(client_->DescribeLog("log")).stored_bytes <= kQuota;
  }));
  EXPECT_GT(FirstLsn("log"), 3U);
  EXPECT_LT(FirstLsn("log"), 10U);

  // Nothing is appended from here on.
  const std::string archive = daemon_.data_dir() + "/archive";
  ASSERT_GT(BytesUnder(archive), body.size());
  ASSERT_OK(client_->Trim("log", 23));
  EXPECT_TRUE(Eventually([&] { return BytesUnder(archive) < body.size(); }));
  daemon_.Restart();
  EXPECT_EQ(Must(client_->Append("log", "next")).first_lsn, 23U);
}

TEST_P(ClientTest, LogsAreListedAPageAtATime) {
  for (const char* name : {"b.2", "b.1", "c", "b.3"}) {
    ASSERT_OK(client_->CreateLog(name));
  }
  EXPECT_TRUE(Rejected(client_->CreateLog("c"), Reason::kLogExists));
  Strings names;
  LogPage page;
  do {
    page = Must(client_->ListLogs("b.", page.next_page_token, 2));
    EXPECT_LE(page.logs.size(), 2U);
    for (const LogInfo& log : page.logs) names.push_back(log.name);
  } while (!page.next_page_token.empty());
  EXPECT_EQ(names, (Strings{"b.1", "b.2", "b.3"}));
}

}  // namespace
}  // namespace firmlog::test
