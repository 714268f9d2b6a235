#include <random>
#include <thread>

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
