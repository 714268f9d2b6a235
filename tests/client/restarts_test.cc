// A daemon that is absent, stalled, killed or restarted.

#include <atomic>
#include <csignal>
#include <future>
#include <random>

#include "client/cpp/pipeline.h"
#include "tests/client/client_fixture.h"

namespace firmlog::test {
namespace {

using namespace std::chrono_literals;

// Longer than a test may run, so a call that waits it out fails the test.
constexpr auto kForEver = 1h;

TEST_P(ClientTest, EveryRecordIsStoredOnceAndInOrderAcrossKillsUnderLoad) {
  constexpr int kThreads = 4;
  std::atomic<bool> stop = false;
  // For each thread, the LSN that each of its records was given.
  std::vector<std::vector<uint64_t>> lsns(kThreads);
  const auto append = [&](int thread) {
    const auto writer = Must(
        client_->OpenWriter("log", {.producer = thread == 0 ? "named" : ""}));
    const bool independent = thread >= 2;
    const std::string key = std::to_string(thread);
    std::vector<AppendFuture> window(thread == 3 ? 1 : 100);
    for (uint64_t sent = 0; !stop;) {
      for (AppendFuture& future : window) {
        const std::string body = std::to_string(sent++);
        future = independent ? client_->AppendAsync("log", {body, key})
                             : writer->AppendAsync({body, key});
      }
      for (AppendFuture& future : window) {
        lsns[thread].push_back(Must(future.Wait()).first_lsn);
      }
    }
  };
  auto load = std::async(std::launch::async, InParallel, kThreads, append);
  for (int round = 0; round < 6; ++round) {
    const uint64_t goal = NextLsn("log") + 3000;
    EXPECT_TRUE(Eventually([&] { return NextLsn("log") >= goal; }));
    // One stop is a clean one.
    if (round == 3) {
      EXPECT_EQ(daemon_.Stop(), 0);
    }
    daemon_.Restart();
  }
  stop = true;
  load.get();

  std::vector<std::vector<uint64_t>> stored(kThreads);
  for (const Record& record : ReadAll("log")) {
    std::vector<uint64_t>& own = stored.at(std::stoi(record.key));
    ASSERT_EQ(record.body, std::to_string(own.size())) << record.lsn;
    own.push_back(record.lsn);
  }
  EXPECT_TRUE(stored == lsns);
}

TEST_P(ClientTest, ReadersResumeOverRestartsWithNoGapOrRepeat) {
  // Far more than a connection buffers, so that the kill interrupts the read.
  constexpr uint64_t kRecords = 400;
  const std::string padding(100'000, 'x');
  for (const std::string& key : Numbers(1, kRecords)) {
    client_->AppendAsync("log", {padding, key});
  }
  ASSERT_OK(client_->Flush());
  for (const ReadOptions& options :
       {ReadOptions{}, ReadOptions{.last = kRecords - 10, .limit = 380}}) {
    const auto reader = client_->Read("log", options);
    uint64_t next = options.last ? 11 : 1;
    for (const size_t count : {size_t{1}, SIZE_MAX}) {
      for (const Record& record : Take(*reader, count)) {
        ASSERT_EQ(record.lsn, next);
        ASSERT_EQ(record.key, std::to_string(next++));
      }
      if (count == 1) daemon_.Restart();
    }
    EXPECT_EQ(next, options.last ? 391 : kRecords + 1);
  }
}

TEST_P(ClientTest,
       AFollowingReadOutwaitsTheClientsTimeoutAndAPlainReaderDoesNot) {
  AppendNumbers("log", 1, 3);
  const auto impatient = Connect({.timeout = 100ms});
  const auto tail = impatient->Read("log", {.last = 0, .follow = true});
  ReadBatch start;
  ASSERT_TRUE(tail->Next(start));
  EXPECT_EQ(start.next_lsn, 4U);
  auto followed =
      std::async(std::launch::async, [&] { return Take(*tail, 3); });

  EXPECT_EQ(daemon_.Stop(), 0);
  EXPECT_TRUE(
      Rejected(EndOf(*impatient->Read("log")), Reason::kDeadlineExceeded));
  EXPECT_TRUE(Rejected(impatient->GetInfo(), Reason::kDeadlineExceeded));
  daemon_.Start();
  AppendNumbers("log", 4, 6);
  EXPECT_EQ(BodiesOf(followed.get()), Numbers(4, 6));

  auto end = std::async(std::launch::async, [&] { return EndOf(*tail); });
  tail->Cancel();
  EXPECT_TRUE(Rejected(end.get(), Reason::kCancelled));
}

TEST_P(ClientTest, TheDaemonsDeathIsNoticedWithoutWaitingForADeadline) {
  for (const std::chrono::nanoseconds spin : {0h, kForEver}) {
    const auto client =
        Connect({.timeout = kForEver, .spin = spin, .exactly_once = false});
    ASSERT_OK(client->Append("log", "answered"));
    Freeze(daemon_);
    AppendFuture sent = client->AppendAsync("log", "unanswered");
    auto answer = std::async(std::launch::async, [&] { return sent.Wait(); });
    EXPECT_EQ(answer.wait_for(20ms), std::future_status::timeout);
    daemon_.Kill();
    EXPECT_TRUE(Uncertain(answer.get(), Reason::kUnavailable));
    EXPECT_TRUE(Rejected(client->Append("log", "unsent", {.timeout = 50ms}),
                         Reason::kDeadlineExceeded));
    daemon_.Start();
  }
  EXPECT_EQ(Bodies("log"), Strings(2, "answered"));
}

TEST_P(ClientTest, ATimeoutIsUnknownAndLaterAppendsAreUnaffected) {
  const auto writer = Must(client_->OpenWriter("log"));
  ASSERT_OK(client_->Append("log", "1"));
  Freeze(daemon_);
  EXPECT_TRUE(Uncertain(client_->Append("log", "lost", {.timeout = 30ms}),
                        Reason::kDeadlineExceeded));
  EXPECT_TRUE(Uncertain(writer->Append("lost", {.timeout = 30ms}),
                        Reason::kDeadlineExceeded));
  EXPECT_EQ(writer->progress().unknown, 1U);
  AppendFuture patient = client_->AppendAsync("log", "2");
  daemon_.Restart();
  EXPECT_EQ(Must(patient.Wait()).first_lsn, 2U);
  EXPECT_TRUE(Rejected(writer->Append("stopped"), Reason::kAborted));

  // This time the daemon gets round to it, and its late answer is set aside.
  Freeze(daemon_);
  EXPECT_TRUE(Uncertain(client_->Append("log", "3", {.timeout = 30ms}),
                        Reason::kDeadlineExceeded));
  daemon_.process().Signal(SIGCONT);
  EXPECT_EQ(Must(client_->Append("log", "4")).first_lsn, 4U);
  EXPECT_EQ(Bodies("log"), Numbers(1, 4));
}

TEST_P(ClientTest, ClosingGivesUpOnAStalledDaemonWhenAskedTo) {
  const auto client = Connect({.timeout = kForEver});
  ASSERT_OK(client->Append("log", "answered"));
  Freeze(daemon_);
  AppendFuture sent = client->AppendAsync("log", "unanswered");
  EXPECT_TRUE(Uncertain(client->Close(20ms), Reason::kCancelled));
  EXPECT_TRUE(Uncertain(sent.Wait(), Reason::kCancelled));
}

TEST_P(ClientTest, AChangeAfterARestartIsNotLeftUnknown) {
  daemon_.Restart();
  EXPECT_OK(client_->CreateLog("other"));
}

TEST_P(ClientTest, EndpointsAreTriedInTurn) {
  const ReservedPort nobody;
  const std::string absent = "ring:" + daemon_.dir() / "absent";
  EXPECT_TRUE(FailsWith(Client::Connect(nobody.address()), Reason::kUnavailable,
                        nobody.address()));
  EXPECT_TRUE(
      FailsWith(Client::Connect(absent), Reason::kUnavailable, "absent"));
  for (const std::string& live : {address(), daemon_.unix_address()}) {
    std::string list = absent;
    list.append(",").append(nobody.address()).append(", ").append(live);
    const auto client = Must(Client::Connect(list));
    EXPECT_OK(client->Append("log", live));
    daemon_.Restart();
    EXPECT_OK(client->Append("log", live));
  }
  EXPECT_EQ(NextLsn("log"), 5U);
}

TEST(ClientAddressTest, AMalformedOneIsRefused) {
  const std::pair<const char*, const char*> faults[] = {
      {"localhost", "no port"},
      {"[::1]", "no port"},
      {":1", "no host"},
      {"7420", "no host"},
      {"a:0", "from 1 to 65535"},
      {"a:65536", "from 1 to 65535"},
      {"a:1,", "entry is empty"},
      {" ", "entry is empty"},
      {"http://a:1", "URL"},
      {"unix://", "URL"},
      {"/run/a.sock", "needs unix:"},
      {"ring:~/a.sock", "not expanded"},
      {"::1:7", "brackets"},
      {"a b:1", "only commas"},
      {"a:1;b:2", "only commas"},
      {"a:1\u00a0", "not ASCII"}};
  for (const auto& [address, fault] : faults) {
    const auto client = Client::Connect(address);
    EXPECT_TRUE(FailsWith(client, Reason::kInvalidArgument, fault)) << address;
    EXPECT_TRUE(FailsWith(client, Reason::kInvalidArgument, "HOST:PORT"));
  }
  EXPECT_TRUE(FailsWith(Client::Connect("ring:/" + std::string(107, 'x')),
                        Reason::kInvalidArgument, "107 bytes"));
}

// A real ring that breaks at random, losing the answers that it has not handed
// over. A kill seldom falls between a commit and its answer; this often does.
class BreakingTransport final : public client::Transport {
 public:
  BreakingTransport(std::unique_ptr<Transport> ring, uint32_t polls)
      : ring_(std::move(ring)), polls_left_(polls) {}

  bool Send(const client::BatchView& batch) override {
    return ring_->Send(batch);
  }
  void Flush() override { ring_->Flush(); }
  absl::Status Poll(client::AnswerSink& sink) override {
    if (polls_left_-- > 0) return ring_->Poll(sink);
    return MakeError({Reason::kUnavailable, Outcome::kUnknown}, "broken");
  }
  void Wait(client::Duration timeout, client::Duration spin) override {
    ring_->Wait(timeout, spin);
  }
  bool spins() const override { return true; }

 private:
  const std::unique_ptr<Transport> ring_;
  uint32_t polls_left_;
};

class BreakingBackend final : public client::Backend {
 public:
  explicit BreakingBackend(std::string socket) : socket_(std::move(socket)) {}

  absl::StatusOr<std::unique_ptr<client::Transport>> OpenTransport(
      client::Time deadline) override {
    return std::make_unique<BreakingTransport>(
        Must(client::OpenRingTransport(socket_, deadline, nullptr)),
        2 + random_() % 20);
  }
  void OnTransportEnd(const absl::Status& /*failure*/) override {}
  const client::Route& route() const override { return route_; }
  void Close() override {}

 private:
  const std::string socket_;
  const client::Route route_{{client::Endpoint{}}};
  std::mt19937 random_{1};
};

TEST(ClientRetryTest, LostAnswersAmongConflictsStoreEachRecordOnce) {
  const TestDaemon daemon;
  const auto reader = Must(Client::Connect(daemon.address()));
  ASSERT_OK(reader->CreateLog("log"));
  client::Pipeline pipeline(
      std::make_shared<BreakingBackend>(daemon.socket_path()), nullptr, {});
  std::mt19937 random(2);
  uint64_t sent = 0;
  uint64_t answered = 0;
  uint64_t duplicates = 0;
  for (int round = 0; round < 500; ++round) {
    std::vector<std::pair<AppendFuture, bool>> calls(1 + random() % 30);
    for (auto& [future, doomed] : calls) {
      doomed = random() % 10 == 0;
      future = pipeline.Append(
          nullptr, "log",
          {.records = doomed ? "doomed" : std::to_string(++sent),
           .options = {.expected_next_lsn = doomed ? UINT32_MAX : 0},
           .asynchronous = true});
    }
    for (auto& [future, doomed] : calls) {
      const absl::StatusOr<AppendResult> answer = future.Wait();
      if (doomed) {
        EXPECT_TRUE(Rejected(answer, Reason::kConflict));
      } else if (answer.ok()) {
        EXPECT_EQ(answer->first_lsn, ++answered);
        duplicates += answer->duplicate ? 1 : 0;
      } else {
        ADD_FAILURE() << answer.status().message();
      }
    }
  }
  pipeline.Close(client::Time::max()).IgnoreError();
  EXPECT_GT(duplicates, 0U);
  EXPECT_TRUE(BodiesOf(Take(*reader->Read("log"))) == Numbers(1, sent));
}

}  // namespace
}  // namespace firmlog::test
