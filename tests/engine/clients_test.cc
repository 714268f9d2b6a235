// What the store remembers of clients, and for how long. The simulation checks
// the rules for their retries.

#include <list>

#include "firmlog/limits.h"
#include "tests/engine/simulated_store.h"

namespace firmlog::test {
namespace {

class ClientsTest : public StoreTest {
 protected:
  static Operation Numbered(Numbering numbering, const char* log = "log") {
    return {log, AppendOp{{{"", "x"}}}, numbering};
  }
  static std::string FirstWord(const std::string& answer) {
    return answer.substr(0, answer.find(' '));
  }
  std::string Send(const Operation& batch) { return FirstWord(Submit(batch)); }
  std::string Send(Numbering numbering, const char* log = "log") {
    return Send(Numbered(numbering, log));
  }
  uint64_t Rows() {
    uint64_t rows = 0;
    EXPECT_OK(core_->Read([&rows](engine::Turn& turn) {
      rows = turn.state().clients().rows();
      return absl::OkStatus();
    }));
    return rows;
  }
  void PassSeconds(int seconds) {
    while (seconds-- > 0) core_->janitor().Step();
  }
  void Restart() {
    LosePower();
    ASSERT_OK(Open());
  }
};

TEST_P(ClientsTest, TheLast2048AnswersAreKeptAndNoMore) {
  for (uint64_t number = 1; number <= 3000; ++number) {
    ASSERT_EQ(Send({1, 2 * number}), "stored");
    if (number == 2500) Checkpoint();
  }
  Restart();
  EXPECT_LE(Rows(), kClientWindowBatches / engine::kReceiptsInRow + 2);
  for (uint64_t number = 3000 - kClientWindowBatches + 1; number <= 3000;
       ++number) {
    ASSERT_TRUE(Submit(Numbered({1, 2 * number}))
                    .starts_with(absl::StrCat("duplicate ", number, " ")));
  }
  EXPECT_EQ(Send({1, 1800}), "sequence_expired");
  EXPECT_EQ(Send({1, 5999}), "aborted");
  EXPECT_EQ(Send({1, 6001, 6001}), "stored");
  EXPECT_EQ(Rows(), 1U);
}

TEST_P(ClientsTest, OneIsForgottenAfterFiveQuietMinutesOfUptime) {
  for (uint64_t client = 1; client <= 1100; ++client) {
    ASSERT_EQ(Send({client, 1}), "stored");
  }
  PassSeconds(200);
  now_ += 86'400 * kNanosInSecond;
  Restart();
  PassSeconds(kTemporaryProducerSeconds);
  EXPECT_EQ(Send({1100, 1}), "duplicate");
  EXPECT_EQ(Send({7, 2}), "stored");
  PassSeconds(60);
  EXPECT_EQ(Rows(), 1U);
  Restart();
  EXPECT_EQ(Rows(), 1U);
  EXPECT_EQ(Send({7, 1}), "duplicate");
  // It goes on from any number, even one that it has sent before.
  EXPECT_EQ(Send({8, 50, 50, /*resent=*/true}), "stored");
}

TEST_P(ClientsTest, NoLogsCallersTakeAllTheRows) {
  Stop();
  options_.limits.client_rows = 16;
  ASSERT_OK(Open());
  ASSERT_OK(engine_->CreateLog("other", {}).Wait());
  const CommitOp move{.cursors = {{"log", {"c"}}}};
  for (uint64_t client = 1; client <= 5; ++client) {
    EXPECT_EQ(Send({client, 1}), client <= 4 ? "stored" : "limit_reached");
    EXPECT_EQ(Send({"", move, {10 + client, 1}}),
              client <= 2 ? "stored" : "limit_reached");
    // To say "not written" takes a row as well.
    OwnedAppend refused(Numbered({20 + client, 1, 1, true}, "none"));
    refused.SubmitTo(*engine_);
    while (!refused.done()) core_->Pump();
    EXPECT_EQ(DetailOf(refused.status).outcome,
              client <= 2 ? Outcome::kNotWritten : Outcome::kUnknown);
  }
  // Nor do the readers of many logs.
  for (uint64_t client = 40; client < 60; ++client) {
    const std::string log = std::to_string(client);
    ASSERT_OK(engine_->CreateLog(log, {}).Wait());
    EXPECT_EQ(Send({"", CommitOp{{}, {{log, {"c"}}}}, {client, 1}}),
              client < 44 ? "stored" : "limit_reached");
  }
  EXPECT_EQ(Send({30, 1}, "other"), "stored");
  for (uint64_t number = 2; number < 30; ++number) {
    EXPECT_EQ(Send({1, number, number}), "stored");
  }
}

TEST_P(ClientsTest, ACommitsPartsCountTogetherAgainstLimits) {
  Stop();
  options_.limits.keys = options_.limits.cursors = 1;
  ASSERT_OK(Open());
  for (const char* const log : {"a", "b"}) {
    ASSERT_OK(engine_->CreateLog(log, {.index_keys = true}).Wait());
  }
  const AppendOp keyed{{{"k", ""}}};
  EXPECT_EQ(Send({"", CommitOp{{{"a", keyed}, {"b", keyed}}}}),
            "limit_reached");
  EXPECT_EQ(Send({"", CommitOp{{}, {{"a", {"c"}}, {"b", {"c"}}}}}),
            "limit_reached");
  EXPECT_EQ(Send({"", CommitOp{{{"a", keyed}}, {{"b", {"c"}}}}}), "stored");
}

TEST_P(ClientsTest, OnAFullDiskACommitMayStillMoveCursors) {
  EXPECT_EQ(Send({1, 1}), "stored");
  medium_.SetFreeBytes(0);
  core_->checkpointer().Step();
  while (!core_->signals().health.disk_full()) core_->Pump();
  EXPECT_EQ(Send({1, 2, 2, /*resent=*/true}), "disk_full");
  EXPECT_EQ(Must(DumpClients(*core_)), "client 1 2 2\n");
  medium_.SetFreeBytes(uint64_t{1} << 40);
  while (core_->signals().health.disk_full()) core_->Pump();
  // A delayed copy must not belie that answer.
  EXPECT_EQ(Send({1, 2, 2}), "aborted");

  ASSERT_OK(engine_->SetCursor("log", "c", {}).Wait());
  medium_.SetFreeBytes(0);
  while (!core_->signals().health.disk_full()) core_->Pump();
  const CommitOp move{.cursors = {{"log", {"c", {.next_lsn = 2}}}}};
  EXPECT_EQ(Send({"", move, {1, 3, 3}}), "stored");
}

TEST_P(ClientsTest, ARefusalStopsOnlyTheBatchesThatNameIt) {
  engine::Session session;
  std::list<OwnedAppend> sent;
  const auto send = [&](uint64_t number, const char* log, uint64_t after) {
    OwnedAppend& append = sent.emplace_back(Numbered({1, number, 1}, log));
    append.session = &session;
    append.after_batch = after;
    append.SubmitTo(*engine_);
    while (!append.done()) core_->Pump();
    return FirstWord(TextOf(append.Answer()));
  };
  EXPECT_EQ(send(1, "none", 0), "log_not_found");
  EXPECT_EQ(send(2, "log", 0), "stored");
  EXPECT_EQ(send(3, "log", 1), "aborted");
  EXPECT_EQ(send(4, "log", 3), "aborted");
  EXPECT_EQ(send(5, "log", 2), "stored");
  // More refusals than a session remembers.
  for (uint64_t number = 6; number < 2100; ++number) send(number, "none", 0);
  EXPECT_EQ(send(2100, "log", 1), "aborted");
  EXPECT_EQ(send(2101, "log", 0), "stored");
  EXPECT_EQ(Describe().next_lsn, 4U);
}

FIRMLOG_ON_BOTH_MEDIA(ClientsTest);

}  // namespace
}  // namespace firmlog::test
