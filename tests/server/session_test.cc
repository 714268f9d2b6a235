#include <random>
#include <thread>

#include "absl/strings/str_format.h"
#include "firmlog/limits.h"
#include "tests/server/rpc.h"

namespace firmlog::test {
namespace {

using SessionTest = DaemonTest;

TEST_F(SessionTest, AnswersInOrderAcrossLogsAndMessages) {
  constexpr size_t kBatches = 20'000;
  rpc_.Create("other");
  SessionStream session(rpc_);
  const std::jthread sender([&] {
    std::mt19937 random(1);
    std::vector<v1::AppendRequest> message;
    for (size_t i = 0; i < kBatches; ++i) {
      message.push_back(
          BatchOf(i % 2 == 0 ? "log" : "other", {std::to_string(i)}));
      if (random() % 20 == 0) session.Send(std::exchange(message, {}));
    }
    session.Send(message);
    session.EndInput();
  });
  Bodies even;
  for (size_t i = 0; i < kBatches; ++i) {
    EXPECT_EQ(Must(session.Next()).first_lsn(), i / 2 + 1);
    if (i % 2 == 0) even.push_back(std::to_string(i));
  }
  EXPECT_OK(session.Finish());
  EXPECT_EQ(Must(rpc_.Read("log: 'log'")), even);
}

TEST_F(SessionTest, NothingCommitsAfterAFailureUntilResume) {
  // The engine refuses the first, and the transport the second.
  const std::string oversized(kMaxRecordBytes + 1, 'x');
  const std::vector<std::pair<v1::AppendRequest, Reason>> failures = {
      {BatchOf("absent", {"bad"}), Reason::kLogNotFound},
      {BatchOf("log", {oversized}), Reason::kTooLarge}};
  v1::AppendRequest resumed = BatchOf("log", {"resumed"});
  resumed.set_resume(true);

  SessionStream session(rpc_);
  for (const auto& [bad, reason] : failures) {
    session.Send({BatchOf("log", {"before"}), bad, BatchOf("log", {"after"})});
    session.Send({BatchOf("log", {"later"})});
    EXPECT_OK(session.Next());
    EXPECT_TRUE(FailsWith(session.Next(), reason));
    EXPECT_TRUE(Refused(session.Next(), Reason::kAborted));
    EXPECT_TRUE(Refused(session.Next(), Reason::kAborted));
    EXPECT_OK(rpc_.Append("log", {"outside"}));
    session.Send({resumed});
    EXPECT_OK(session.Next());
  }
  EXPECT_EQ(
      Must(rpc_.Read("log: 'log'")),
      (Bodies{"before", "outside", "resumed", "before", "outside", "resumed"}));
}

v1::AppendRequest Numbered(v1::AppendRequest batch, uint64_t client,
                           uint64_t number) {
  batch.set_client_id(absl::StrFormat("%16d", client));
  batch.set_batch_number(number);
  return batch;
}

TEST_F(SessionTest, ABatchWithBadNumbersOrPartsFailsAlone) {
  const std::string id = "client_id: 'sixteen bytes...' ";
  const std::string plain = "log: 'log' records {} ";
  const std::string commit = "commit { appends { " + plain + "} } ";
  const std::vector<std::pair<std::string, const char*>> faults = {
      {plain + "batch_number: 1", "goes with a batch_number"},
      {plain + "client_id: 'short' batch_number: 1", "5 bytes"},
      {plain + id + "batch_number: 1 answered_below: 2", "answered_below"},
      {plain + id + "batch_number: 1 after_batch: 1", "after_batch"},
      {plain + id + "batch_number: 4611686018427387904", "2^62"},
      {commit + id + "batch_number: 1 log: 'log'", "belong in its parts"},
      {commit + id + "batch_number: 1 records {}", "belong in its parts"},
      {id + "batch_number: 1 commit { appends { producer: 'p' } }", "field 4"},
      {id + "batch_number: 1 commit { appends { commit {} } }", "field 15"},
      {id + "batch_number: 1 commit {}", "no parts"}};
  SessionStream session(rpc_);
  uint64_t lsn = 0;
  for (const auto& [text, problem] : faults) {
    session.Send({FromText<v1::AppendRequest>(text),
                  Numbered(BatchOf("log", {"x"}), 1, ++lsn)});
    EXPECT_TRUE(FailsWith(session.Next(), Reason::kInvalidArgument, problem));
    EXPECT_EQ(Must(session.Next()).first_lsn(), lsn);
  }
  EXPECT_TRUE(FailsWith(
      rpc_.Call(&Stub::Append, plain + id + "batch_number: 2 after_batch: 1"),
      Reason::kInvalidArgument, "needs a session"));
  for (const bool duplicate : {false, true}) {
    const auto stored =
        Must(rpc_.Call(&Stub::Append, commit + id + "batch_number: 2"));
    EXPECT_EQ(stored.duplicate(), duplicate);
    EXPECT_EQ(stored.parts(0).first_lsn(), lsn + 1);
  }
}

// None ever says that it has its answers, which costs the most.
TEST_F(SessionTest, NeitherManyLogsNorManyClientsBlockAWriter) {
  constexpr uint64_t kThousand = 1000;
  std::vector<v1::AppendRequest> to_each_log;
  for (uint64_t log = 0; log < kThousand; ++log) {
    to_each_log.push_back(BatchOf("log" + std::to_string(log), {""}));
    rpc_.Create(to_each_log.back().log());
  }
  SessionStream session(rpc_);
  std::vector<v1::AppendRequest> message(kThousand, BatchOf("log", {""}));
  const auto store = [&session](const std::vector<v1::AppendRequest>& batches) {
    session.Send(batches);
    for (size_t i = 0; i < batches.size(); ++i) Must(session.Next());
  };
  uint64_t client = 1;
  for (; client <= kThousand; ++client) {
    uint64_t number = 0;
    for (auto& batch : to_each_log)
      batch = Numbered(std::move(batch), client, ++number);
    store(to_each_log);
  }
  // A thousand each second, for as long as one can be remembered.
  for (int second = 0; second < 360; ++second) {
    for (auto& batch : message) batch = Numbered(std::move(batch), ++client, 1);
    store(message);
  }
  EXPECT_EQ(rpc_.NextLsn("log999"), kThousand + 1);
  EXPECT_EQ(rpc_.NextLsn("log"), 360 * kThousand + 1);
}

TEST_F(SessionTest, TheResultsOfManyLargeCommitsFitInItsResponses) {
  v1::AppendRequest commit;
  for (size_t log = 0; log < kMaxCommitParts; ++log) {
    rpc_.Create(std::to_string(log));
    *commit.mutable_commit()->add_appends() =
        BatchOf(std::to_string(log), {""});
  }
  SessionStream session(rpc_);
  session.Send({700, commit});
  for (uint64_t lsn = 1; lsn <= 700; ++lsn) {
    ASSERT_EQ(Must(session.Next()).parts(kMaxCommitParts - 1).first_lsn(), lsn);
  }
}

TEST_F(SessionTest, TooManyBatchesEndItAfterEarlierAnswers) {
  SessionStream session(rpc_);
  const v1::AppendRequest batch = BatchOf("log", {"x"});
  session.Send({kMaxSessionMessageBatches, batch});
  session.Send({kMaxSessionMessageBatches + 1, batch});
  for (size_t i = 0; i < kMaxSessionMessageBatches; ++i) {
    ASSERT_OK(session.Next());
  }
  EXPECT_TRUE(Refused(session.Finish(), Reason::kTooLarge));
  EXPECT_EQ(rpc_.NextLsn("log"), kMaxSessionMessageBatches + 1);
}

// On `block`, so that a barrier lasts long enough to be cancelled in.
TEST(CancelTest, RacingACommitLeavesWholeBatchesInOrder) {
  TestDaemon daemon({.medium = "block"});
  Rpc rpc(daemon.address());
  rpc.Create("log");
  std::mt19937 random(2);
  const auto pause = [&] {
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 400));
  };
  constexpr int kRounds = 300;
  for (int round = 0; round < kRounds; ++round) {
    const ReadStream tail(rpc, "log: 'log' last: 0 follow: true");
    SessionStream session(rpc);
    for (int step = 0; step < 4; ++step) {
      const std::string body = std::to_string(round * 10 + step);
      session.Send({BatchOf("log", {body, body})});
    }
    pause();
    session.Cancel();

    grpc::ClientContext hasty;
    hasty.set_deadline(std::chrono::system_clock::now() +
                       std::chrono::microseconds(random() % 1500));
    v1::AppendResponse ignored;
    rpc.stub().Append(&hasty, BatchOf("log", {"unary", "unary"}), &ignored);
  }
  // It stops in time only if every cancelled call was freed.
  ASSERT_EQ(daemon.Stop(), 0);
  EXPECT_EQ(daemon.process().err().find("cut off"), std::string::npos);

  daemon.Start();
  const Bodies bodies = Must(Rpc(daemon.address()).Read("log: 'log'"));
  ASSERT_GT(bodies.size(), 0);
  ASSERT_EQ(bodies.size() % 2, 0);
  std::vector<int> steps(kRounds);
  for (size_t i = 0; i < bodies.size(); i += 2) {
    ASSERT_EQ(bodies[i], bodies[i + 1]);
    if (bodies[i] == "unary") continue;
    const int number = std::stoi(bodies[i]);
    ASSERT_EQ(number % 10, steps.at(number / 10)++);
  }
}

}  // namespace
}  // namespace firmlog::test
