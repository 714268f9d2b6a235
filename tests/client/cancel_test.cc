// Stop tokens.

#include <csignal>
#include <future>
#include <stop_token>

#include "tests/client/client_fixture.h"

namespace firmlog::test {
namespace {

using namespace std::chrono_literals;

// Checks that `call` blocks, and returns what it gives once it is stopped.
absl::Status StopWhileBlocked(
    const std::function<absl::Status(const std::stop_token&)>& call) {
  std::stop_source source;
  auto result = std::async(std::launch::async, call, source.get_token());
  EXPECT_EQ(result.wait_for(50ms), std::future_status::timeout);
  source.request_stop();
  return result.get();
}

absl::Status StopAnAppend(Client& client, LogRef log) {
  return StopWhileBlocked([&](const std::stop_token& stop) {
    return client.Append(log, "stopped", {.stop = stop}).status();
  });
}

TEST_P(ClientTest, ACallThatIsStoppedBeforehandChangesNothing) {
  std::stop_source source;
  const std::stop_token stop = source.get_token();
  ASSERT_OK(client_->Append("log", "1", {.stop = stop}));
  source.request_stop();
  EXPECT_TRUE(Rejected(client_->Append("log", "2", {.stop = stop}),
                       Reason::kCancelled));
  EXPECT_TRUE(Rejected(client_->DeleteLog("log", 0, {.stop = stop}),
                       Reason::kCancelled));
  EXPECT_EQ(Bodies("log"), Strings{"1"});
}

TEST_P(ClientTest, AStopEndsEveryKindOfWaitForAStalledDaemon) {
  const auto client = Connect({.timeout = 1h, .max_buffered_bytes = 1000});
  ASSERT_OK(client->Append("log", "1"));
  Freeze(daemon_);
  EXPECT_TRUE(Uncertain(StopAnAppend(*client, "log"), Reason::kCancelled));
  EXPECT_TRUE(Rejected(StopWhileBlocked([&](const std::stop_token& stop) {
                         return client->DeleteLog("log", 0, {.stop = stop});
                       }),
                       Reason::kCancelled));
  // It is waiting for room.
  AppendFuture large = client->AppendAsync("log", std::string(2000, 'x'));
  EXPECT_TRUE(Rejected(StopAnAppend(*client, "log"), Reason::kCancelled));

  daemon_.process().Signal(SIGCONT);
  EXPECT_EQ(Must(large.Wait()).first_lsn, 3U);
  EXPECT_EQ(NextLsn("log"), 4U);
}

TEST_P(ClientTest, AStopWithdrawsAnUnsentAppendAndSparesItsNeighbours) {
  const auto client = Connect({.timeout = 1h});
  const auto writer = Must(client->OpenWriter("log"));
  ASSERT_OK(client->Append("log", "1"));
  daemon_.Kill();
  // This one finds out that the connection has gone.
  ASSERT_FALSE(client->Append("log", "lost", {.timeout = 200ms}).ok());
  EXPECT_TRUE(Rejected(StopWhileBlocked([&](const std::stop_token& stop) {
                         return client->GetInfo({.stop = stop}).status();
                       }),
                       Reason::kCancelled));

  std::stop_source source;
  client->AppendAsync("log", "2");
  AppendFuture stopped =
      client->AppendAsync("log", "stopped", {.stop = source.get_token()});
  AppendFuture spared = client->AppendAsync("log", "3");
  writer->AppendAsync("stopped", {.stop = source.get_token()});
  AppendFuture behind = writer->AppendAsync("behind");
  source.request_stop();
  EXPECT_TRUE(Rejected(behind.Wait(), Reason::kAborted));
  EXPECT_TRUE(Rejected(stopped.Wait(), Reason::kCancelled));
  daemon_.Start();
  EXPECT_OK(spared.Wait());
  EXPECT_EQ(Bodies("log"), Numbers(1, 3));
}

}  // namespace
}  // namespace firmlog::test
