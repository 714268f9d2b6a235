// What docs/ring.md promises a client.

#include <sys/resource.h>
#include <sys/socket.h>

#include <cstring>
#include <deque>
#include <random>

#include "firmlog/limits.h"
#include "server/ring/switchboard.h"
#include "tests/ring/ring_clients.h"
#include "tests/ring/ring_host.h"
#include "tests/support/eventually.h"
#include "tests/support/status_macros.h"

namespace firmlog::test {
namespace {

using namespace std::string_literals;

class RingProtocolTest : public testing::Test {
 protected:
  // Fails the test unless a refusal is followed by a hang-up.
  ring::Welcome Greet(const ring::Hello& hello) {
    const auto socket = Must(ring::ConnectSocket(host_.socket_path()));
    send(socket.fd.get(), &hello, sizeof(hello), MSG_NOSIGNAL);
    ring::Welcome welcome{};
    const auto receive = [&] {
      pollfd readable{socket.fd.get(), POLLIN};
      ring::PollUntil({&readable, 1}, ring::Clock::now() + kPatience);
      return recv(socket.fd.get(), &welcome, sizeof(welcome), 0);
    };
    EXPECT_EQ(receive(), sizeof(welcome));
    if (welcome.reason != 0) {
      EXPECT_EQ(receive(), 0);
    }
    return welcome;
  }

  RingHost host_;
};

TEST_F(RingProtocolTest, TheDocumentedExampleIsStored) {
  const uint64_t log_id = Must(host_.engine().CreateLog("app", {}).Wait()).id;
  RawRing raw(host_.socket_path());
  EXPECT_TRUE(raw.daemon_sleeping());
  const std::string header = "\x40\x10\0\0\x06\0\0\0\x03"s;
  header.copy(raw.bytes() + 4104, header.size());
  "app\x02\0\0\0hi"s.copy(raw.bytes() + 4160, 9);
  raw.Publish(1);
  ASSERT_OK(raw.Await(1));

  std::array<uint64_t, 8> words{};
  std::memcpy(words.data(), raw.bytes() + 135'168, sizeof(words));
  EXPECT_GT(words[4], 0);
  EXPECT_EQ(words, (std::array<uint64_t, 8>{1, 0, 1, 1, words[4], log_id}));
  EXPECT_EQ(host_.BodiesOf("app"), std::vector{"hi"s});
}

TEST_F(RingProtocolTest, AgreesOnAVersionOrNamesBoth) {
  const ring::Welcome agreed = Greet({ring::kMagic, 1, 9});
  EXPECT_EQ(agreed.reason, 0);
  EXPECT_EQ(agreed.version, 1);

  const ring::Welcome refused = Greet({ring::kMagic, 2, 9});
  EXPECT_EQ(Reason{refused.reason}, Reason::kInvalidArgument);
  EXPECT_EQ(refused.version, 1);
  EXPECT_EQ(std::string(refused.message.data(), refused.message_size),
            "the client speaks ring versions 2 to 9, and the daemon only "
            "version 1");
  EXPECT_NE(Greet({ring::kMagic, 0, 0}).reason, 0);
  EXPECT_NE(Greet({{'G', 'E', 'T'}, 1, 1}).reason, 0);
}

TEST_F(RingProtocolTest, CarriesEveryConditionAndItsError) {
  const uint64_t id =
      Must(host_.engine().CreateLog("keys", {.index_keys = true}).Wait()).id;
  const uint64_t token =
      Must(host_.engine().Fence("keys", {}).Wait()).fence_token;
  const std::string record = Packed("body", "key");
  const ring::BatchView good{.log = {"keys", id},
                             .records = record,
                             .producer = "p",
                             .sequence = 1,
                             .fence_token = token,
                             .expected_next_lsn = 1,
                             .expected_key_lsn = 0,
                             .resume = true};
  RingClient client(host_.socket_path());
  const auto expect = [&](Reason reason, uint64_t actual, const auto& spoil) {
    ring::BatchView batch = good;
    spoil(batch);
    const absl::Status status = client.Append(batch).status();
    EXPECT_TRUE(FailsWith(status, reason));
    EXPECT_EQ(DetailOf(status).actual, actual);
    EXPECT_EQ(DetailOf(status).outcome, Outcome::kNotWritten);
  };
  using enum Reason;
  expect(kLogNotFound, 0, [](auto& b) { b.log = "absent"; });
  expect(kInvalidArgument, 0, [](auto& b) { b.log = "../x"; });
  expect(kInvalidArgument, 0, [](auto& b) { b.records.remove_suffix(1); });
  expect(kLogReplaced, id, [](auto& b) { --b.log.id; });
  expect(kSequenceGap, 1, [](auto& b) { b.sequence = 2; });
  expect(kFenced, token, [](auto& b) { b.fence_token = 0; });
  expect(kConflict, 1, [](auto& b) { b.expected_next_lsn = 2; });
  expect(kConflict, 0, [](auto& b) { b.expected_key_lsn = 1; });
  expect(kAborted, 0, [](auto& b) { b.resume = false; });

  EXPECT_FALSE(Must(client.Append(good)).duplicate);
  const AppendResult retry = Must(client.Append(good));
  EXPECT_TRUE(retry.duplicate);
  EXPECT_EQ(retry.first_lsn, 1);
  EXPECT_EQ(retry.log_id, id);
}

TEST_F(RingProtocolTest, TakesTheLargestBatchesFromSeveralRingsAtOnce) {
  std::string batch;
  const std::string key(kMaxBatchBytes / kMaxBatchRecords, 'k');
  for (size_t i = 0; i < kMaxBatchRecords; ++i) batch += Packed("", key);
  std::deque<RingClient> clients;
  for (int i = 0; i < 6; ++i) clients.emplace_back(host_.socket_path());
  for (RingClient& client : clients) {
    ASSERT_TRUE(
        client.connection().TrySubmit({.log = "log", .records = batch}));
  }
  for (RingClient& client : clients) ASSERT_OK(client.Reap());
  EXPECT_EQ(host_.BodiesOf("log").size(), 6 * kMaxBatchRecords);
}

TEST_F(RingProtocolTest, AFullRingIsBackPressure) {
  RingClient client(host_.socket_path());
  std::vector<std::string> sent;
  for (size_t i = 0; i < ring::kSlots; ++i) {
    ASSERT_TRUE(client.TrySubmit("log", sent.emplace_back(std::to_string(i))));
  }
  ASSERT_FALSE(client.TrySubmit("log", "one too many"));

  // Sizes up to the limit, so that the arena fills and wraps too.
#ifdef FIRMLOG_THREAD_SANITIZER
  constexpr int kRecords = 500;  // It takes long over every byte.
#else
  constexpr int kRecords = 2000;
#endif
  std::mt19937 random(4);
  uint64_t reaped = 0;
  for (int i = 0; i < kRecords; ++i) {
    const size_t bound = size_t{1} << (random() % 21);
    const size_t size = i % 200 == 0 ? kMaxRecordBytes : random() % bound;
    sent.emplace_back(size, static_cast<char>(i));
    while (!client.TrySubmit("log", sent.back())) {
      ASSERT_EQ(Must(client.Reap()).first_lsn, ++reaped);
    }
  }
  while (reaped < sent.size()) {
    ASSERT_EQ(Must(client.Reap()).first_lsn, ++reaped);
  }
  EXPECT_TRUE(host_.BodiesOf("log") == sent);
}

TEST_F(RingProtocolTest, PastTheLimitOfRingsOneMustLeaveFirst) {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &files), 0);
  const auto attach = [this] {
    return ring::Connection::Attach(host_.socket_path(),
                                    ring::Clock::now() + kPatience);
  };
  std::vector<std::unique_ptr<ring::Connection>> rings(server::kMaxRings);
  for (auto& each : rings) each = Must(attach());
  EXPECT_TRUE(FailsWith(attach(), Reason::kLimitReached, "1024"));
  rings.pop_back();
  EXPECT_TRUE(Eventually([&] { return attach().ok(); }));
}

TEST_F(RingProtocolTest, StoppingAnswersExactlyWhatItStored) {
  RingClient client(host_.socket_path());
  std::atomic<uint64_t> answered = 0;
  std::jthread writer([&] {
    for (;; ++answered) {
      while (client.TrySubmit("log", "x")) {
      }
      if (!client.Reap().ok()) return;
    }
  });
  EXPECT_TRUE(Eventually([&] { return answered > 1000; }));
  host_.StopRings();
  writer.join();
  EXPECT_EQ(host_.BodiesOf("log").size(), answered);
}

}  // namespace
}  // namespace firmlog::test
