// The server and the client against each other, with routines that change
// threads.

#include "net/grpc/server.h"

#include <arpa/inet.h>
#include <sys/socket.h>

#include <array>
#include <atomic>
#include <deque>
#include <random>
#include <thread>

#include "net/grpc/client_call.h"
#include "tests/support/eventually.h"
#include "tests/support/status_macros.h"

namespace firmlog::net {

constexpr size_t kLargestMessage = size_t{6} << 20;

// Sends its messages, and quits the loop once the call has ended.
class Conversation {
 public:
  Conversation(Loop& loop, const std::string& address, const std::string& path,
               std::vector<std::string> messages, int& unended,
               Millis patience = Millis(60'000))
      : loop_(loop),
        messages_(std::move(messages)),
        unended_(++unended),
        call_(loop, {address, nullptr, path, patience}, advance_) {
    call_.Start();
  }

  // It then hangs up.
  size_t wanted_answers = SIZE_MAX;
  std::vector<std::string> answers;
  std::optional<absl::Status> outcome;

 private:
  void Advance() {
    if (outcome.has_value()) return;
    if (Stream* const stream = call_.stream()) {
      if (!std::exchange(sent_, true)) {
        for (const std::string& message : messages_) stream->Write(message);
        stream->Finish({});
      }
      while (stream->HasInput(kLargestMessage)) {
        const auto answer = stream->Take(kLargestMessage);
        if (!answer.ok()) break;
        answers.emplace_back(*answer);
      }
    }
    outcome = answers.size() >= wanted_answers ? absl::CancelledError()
                                               : call_.outcome();
    if (!outcome.has_value()) return;
    call_.Reset();
    if (--unended_ == 0) loop_.Quit();
  }

  Loop& loop_;
  const std::vector<std::string> messages_;
  int& unended_;
  bool sent_ = false;
  Event advance_ = Event::To<&Conversation::Advance>(this);
  ClientCall call_;
};

class ServerTest : public testing::Test {
 protected:
  ServerTest() {
    sockaddr_in where{.sin_family = AF_INET,
                      .sin_addr = {htonl(INADDR_LOOPBACK)}};
    auto* const generic = reinterpret_cast<sockaddr*>(&where);
    socklen_t size = sizeof(where);
    EXPECT_EQ(bind(listener_.get(), generic, size), 0);
    EXPECT_EQ(getsockname(listener_.get(), generic, &size), 0);
    address_ = "localhost:" + std::to_string(ntohs(where.sin_port));
  }
  ~ServerTest() override { shutdown(listener_.get(), SHUT_RDWR); }

  void Accept(const absl::Status& refusal = absl::OkStatus()) {
    ASSERT_EQ(listen(listener_.get(), SOMAXCONN), 0);
    acceptor_ = std::jthread([this, refusal] {
      for (int fd = 0; (fd = accept4(listener_.get(), nullptr, nullptr,
                                     SOCK_NONBLOCK)) >= 0;) {
        server_.Adopt(pmem::UniqueFd(fd), nullptr, refusal);
      }
    });
  }

  // "/echo" answers each message from a worker, and "/wait" does not answer.
  Routine Serve(Call& call) {
    const std::shared_ptr<const int> counted = serving_;
    Stream& stream = call.stream();
    while (stream.headers().path == "/wait" && !call.stopped()) {
      ++waiting_;
      co_await call.Progress();
    }
    for (;;) {
      while (!stream.HasInput(kLargestMessage)) co_await call.Progress();
      if (call.stopped()) co_return absl::UnavailableError(" 100% stopped");
      if (stream.exhausted()) co_return absl::OkStatus();
      const auto taken = stream.Take(kLargestMessage);
      if (!taken.ok()) co_return taken.status();
      const std::string message(*taken);
      co_await call.MoveTo(workers_);
      const bool sent = call.loop().TryBorrow([&] { stream.Lend(message); });
      co_await call.MoveToLoop();
      if (!sent) stream.Lend(message);
      while (!stream.Drained()) co_await call.Progress();
    }
  }

  absl::Status OutcomeOf(const std::string& path,
                         std::vector<std::string> messages = {},
                         Millis patience = Millis(60'000)) {
    const auto loop = Loop::Create().value();
    int unended = 0;
    const Conversation one(*loop, address_, path, std::move(messages), unended,
                           patience);
    loop->Run();
    return one.outcome.value();
  }

  const pmem::UniqueFd listener_{socket(AF_INET, SOCK_STREAM, 0)};
  std::string address_;
  const std::shared_ptr<const int> serving_ = std::make_shared<int>();
  std::atomic<int> waiting_ = 0;
  const std::unique_ptr<Loop> loop_ = Loop::Create().value();
  WorkerPool workers_{"workers", 3};
  Server server_{*loop_,
                 {.thread_name = "server",
                  .patience = Millis(60'000),
                  .max_calls = 1,
                  .serve = std::bind_front(&ServerTest::Serve, this),
                  .refuse = [](std::string_view, const absl::Status& why) {
                    return Trailers{why.code(), std::string(why.message())};
                  }}};
  std::jthread acceptor_;
};

TEST_F(ServerTest, MessagesComeBackWholeAndInOrderWhileOthersHangUp) {
  Accept();
  std::mt19937 random(1);
  std::vector<std::string> messages;
  messages.reserve(100);
  for (int i = 0; i < 100; ++i) {
    messages.emplace_back(random() % (size_t{1} << random() % 17),
                          'a' + i % 26);
  }
  std::vector<std::string> with_largest = messages;
  with_largest[50].assign(kLargestMessage, '.');

  const auto loop = Loop::Create().value();
  int unended = 0;
  std::deque<Conversation> all;
  for (size_t i = 0; i < 16; ++i) {
    all.emplace_back(*loop, address_, "/echo", i < 2 ? with_largest : messages,
                     unended);
    if (i % 2 == 1) all.back().wanted_answers = 50 - i;
  }
  loop->Run();
  for (size_t i = 0; i < all.size(); i += 2) {
    EXPECT_OK(all[i].outcome.value());
    EXPECT_TRUE(all[i].answers == (i < 2 ? with_largest : messages));
  }
  EXPECT_TRUE(test::Eventually([&] { return serving_.use_count() == 1; }));
}

TEST_F(ServerTest, AMessageOverTheLimitEndsItsCall) {
  Accept();
  EXPECT_TRUE(absl::IsResourceExhausted(
      OutcomeOf("/echo", {std::string(kLargestMessage + 1, '.')})));
}

TEST_F(ServerTest, ARefusedClientIsToldWhyAndReachesNoRoutine) {
  Accept(absl::PermissionDeniedError("not you"));
  EXPECT_EQ(OutcomeOf("/wait"), absl::PermissionDeniedError("not you"));
  EXPECT_EQ(waiting_, 0);
}

TEST_F(ServerTest, PingsKeepAQuietCallOpenUntilTheServerStops) {
  Accept();
  const std::jthread stopper([this] {
    EXPECT_TRUE(test::Eventually([&] { return waiting_ > 0; }));
    std::this_thread::sleep_for(Millis(1500));
    server_.BeginStop(Millis(60'000));
  });
  EXPECT_EQ(OutcomeOf("/wait", {}, Millis(600)),
            absl::UnavailableError(" 100% stopped"));
  server_.AwaitStop();
}

TEST_F(ServerTest, AClientSaysWhyItHasNoServer) {
  EXPECT_EQ(OutcomeOf("/echo").code(), absl::StatusCode::kUnavailable);
  ASSERT_EQ(listen(listener_.get(), 1), 0);
  EXPECT_EQ(OutcomeOf("/echo", {}, Millis(20)),
            absl::UnavailableError("it did not greet in time"));
}

TEST(ConnectionTest, WhatStalledPeersLeaveUntakenIsCountedAndBounded) {
  using std::string_view_literals::operator""sv;
  // SETTINGS and WINDOW_UPDATE, each for a window of 16 MiB.
  constexpr std::string_view kWideOpen =
      "\0\0\6\4\0\0\0\0\0\0\4\1\0\0\0\0\0\4\10\0\0\0\0\0\1\0\0\0"sv;
  const std::string message(kLargestMessage, '.');
  const auto loop = Loop::Create().value();
  const Pool pool = NewPool();
  std::vector<pmem::UniqueFd> peers(100);
  std::deque<Connection> all;
  for (pmem::UniqueFd& peer : peers) {
    std::array<int, 2> ends{};
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()),
              0);
    peer = pmem::UniqueFd(ends[1]);
    ASSERT_GT(send(ends[1], kWideOpen.data(), kWideOpen.size(), 0), 0);
    all.emplace_back(
           *loop, pmem::UniqueFd(ends[0]), nullptr,
           Connection::Options{.patience = Millis(60'000), .pool = pool})
        .Open("host", "/echo")
        ->Lend(message);
    loop->Poll();
    loop->Poll();
  }
  EXPECT_GE(*pool, kSpareBufferBytes);
  EXPECT_LE(*pool, kSpareBufferBytes + (size_t{1} << 20));
  EXPECT_LE(all.back().socket().kept_bytes(), size_t{144} << 10);
  all.clear();
  EXPECT_EQ(*pool, 0);
}

}  // namespace firmlog::net
