// Rings of the real daemon, where either process can die.

#include <grp.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <fstream>
#include <functional>
#include <thread>

#include "tests/ring/ring_clients.h"
#include "tests/server/rpc.h"
#include "tests/support/eventually.h"

namespace firmlog::test {
namespace {

// Returns the child's wait status. It exits with 0 if `body` returns true.
int RunInChild(const std::function<bool()>& body) {
  const pid_t child = fork();
  if (child == 0) {
    try {
      _exit(body() ? 0 : 1);
    } catch (const std::exception&) {
      _exit(2);
    }
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

int CountMappedRings(TestDaemon& daemon) {
  std::ifstream maps("/proc/" + std::to_string(daemon.process().pid()) +
                     "/maps");
  int count = 0;
  for (std::string line; std::getline(maps, line);) {
    if (line.find("firmlog-ring") != std::string::npos) ++count;
  }
  return count;
}

using RingDaemonTest = DaemonTest;

TEST_F(RingDaemonTest, AThousandKilledClientsLeaveNothingBehind) {
  // Dies at one of four points: attached, mid-record, unanswered or answered.
  const std::string published(300, 'x');
  const std::string unpublished(300, 'u');
  const auto attach_and_die = [&](int cycle) {
    const int status = RunInChild([&] {
      RawRing raw(daemon_.socket_path());
      if (cycle % 4 > 0) raw.Prepare(1, "log", unpublished);
      if (cycle % 4 > 1) {
        raw.Prepare(1, "log", published);
        raw.Publish(1);
      }
      if (cycle % 4 > 2) Must(raw.Await(1));
      return raise(SIGKILL) == 0;
    });
    return WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
  };
  {
    const RawRing seen(daemon_.socket_path());
    ASSERT_EQ(CountMappedRings(daemon_), 1);
  }
  const auto no_rings = [this] { return CountMappedRings(daemon_) == 0; };
  for (int cycle = 0; cycle < 20; ++cycle) ASSERT_TRUE(attach_and_die(cycle));
  ASSERT_TRUE(Eventually(no_rings));
  const int64_t descriptors = daemon_.CountDescriptors();
  const int64_t resident = daemon_.ResidentBytes();

  for (int cycle = 0; cycle < 1000; ++cycle) ASSERT_TRUE(attach_and_die(cycle));
  EXPECT_TRUE(Eventually(no_rings));
  EXPECT_TRUE(
      Eventually([&] { return daemon_.CountDescriptors() <= descriptors; }));
  // The records themselves pass through the daemon's buffers.
  EXPECT_LT(daemon_.ResidentBytes() - resident, 2 * kMiB);

  // Of the clients, 255 were answered, and 255 more had published.
  const Bodies stored = Must(rpc_.Read("log: 'log'"));
  EXPECT_GE(stored.size(), 255);
  EXPECT_LE(stored.size(), 510);
  for (const std::string& body : stored) ASSERT_EQ(body, published);
}

TEST_F(RingDaemonTest, SaturatedRingsLeaveRoomForGrpcAndForEachOther) {
  rpc_.Create("flood", "max_bytes: 10000000");
  std::array<std::atomic<uint64_t>, 4> answered{};
  const auto flood = [&](const std::stop_token& stop, size_t id) {
    RingClient client(daemon_.socket_path());
    for (; !stop.stop_requested(); ++answered[id]) {
      while (client.TrySubmit("flood", "x")) {
      }
      Must(client.Reap());
    }
  };
  std::vector<std::jthread> flooders(answered.size());
  for (size_t id = 0; id < answered.size(); ++id) {
    flooders[id] = std::jthread(flood, id);
  }
  for (const auto& count : answered) {
    ASSERT_TRUE(Eventually([&] { return count > 10'000; }));
  }

  // Counted, not timed: the rings' records that go ahead of each gRPC append.
  constexpr uint64_t kAppends = 100;
  std::vector<uint64_t> overtaken;
  uint64_t last_lsn = rpc_.NextLsn("flood");
  Rpc over_socket(daemon_.unix_address());
  for (uint64_t i = 0; i < kAppends; ++i) {
    const uint64_t lsn = Must(over_socket.Append("flood", {"y"})).first_lsn();
    overtaken.push_back(lsn - std::exchange(last_lsn, lsn));
  }
  std::ranges::sort(overtaken);
  EXPECT_LT(overtaken[kAppends / 2], 100'000);
}

TEST_F(RingDaemonTest, AClientSeesTheDaemonDieAndRetriesOnce) {
  const std::string record = Packed("once");
  const ring::BatchView batch{
      .log = "log", .records = record, .producer = "p", .sequence = 1};
  RingClient client(daemon_.socket_path());
  ASSERT_OK(client.Append(batch));
  daemon_.Restart();
  EXPECT_TRUE(FailsWith(client.Append(batch), Reason::kUnavailable));
  EXPECT_TRUE(Must(RingClient(daemon_.socket_path()).Append(batch)).duplicate);
  EXPECT_EQ(Must(Rpc(daemon_.unix_address()).Read("log: 'log'")),
            Bodies{"once"});
}

TEST_F(RingDaemonTest, SigtermAnswersExactlyWhatItStored) {
  RingClient client(daemon_.socket_path());
  std::atomic<uint64_t> answered = 0;
  std::jthread writer([&] {
    for (;; ++answered) {
      while (client.TrySubmit("log", "x")) {
      }
      if (!client.Reap().ok()) return;
    }
  });
  EXPECT_TRUE(Eventually([&] { return answered > 1000; }));
  EXPECT_EQ(daemon_.Stop(), 0);
  writer.join();
  daemon_.Start();
  EXPECT_EQ(Rpc(daemon_.address()).NextLsn("log"), answered + 1);
}

TEST_F(RingDaemonTest, AHalfSaidHelloHoldsUpNobody) {
  const auto slow = Must(ring::ConnectSocket(daemon_.socket_path()));
  const ring::Hello hello{ring::kMagic, ring::kVersion, ring::kVersion};
  const auto* const bytes = reinterpret_cast<const char*>(&hello);
  ASSERT_EQ(send(slow.fd.get(), bytes, 5, 0), 5);
  EXPECT_OK(RingClient(daemon_.socket_path()).Append("log", "x"));

  ASSERT_EQ(send(slow.fd.get(), bytes + 5, sizeof(hello) - 5, 0), 11);
  ring::Welcome welcome{.reason = 1};
  ASSERT_TRUE(Eventually(
      [&] { return recv(slow.fd.get(), &welcome, sizeof(welcome), 0) > 0; }));
  EXPECT_EQ(welcome.reason, 0);
}

TEST_F(RingDaemonTest, AVersionMismatchIsLoggedWithThePeer) {
  const auto socket = Must(ring::ConnectSocket(daemon_.socket_path()));
  const ring::Hello hello{ring::kMagic, 7, 8};
  ASSERT_EQ(send(socket.fd.get(), &hello, sizeof(hello), 0), sizeof(hello));
  EXPECT_TRUE(daemon_.process().WaitForErr(
      "refused a ring to process " + std::to_string(getpid()) + " of user " +
      std::to_string(geteuid()) + ": the client speaks ring versions 7 to 8"));
}

TEST(RingPermissionTest, OnlyTheSocketsGroupMayAttach) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can become another user";
  constexpr gid_t kGroup = 54321;
  constexpr uid_t kUser = 54322;
  const TestDaemon daemon({.flags = {"--socket-group=54321"}});
  ASSERT_EQ(chmod(daemon.dir().path().c_str(), 0755), 0);
  const auto attach_in = [&](gid_t group) {
    if (setgroups(0, nullptr) != 0 || setgid(group) != 0 ||
        setuid(kUser) != 0) {
      throw std::runtime_error("cannot change user");
    }
    return ring::Connection::Attach(daemon.socket_path(),
                                    ring::Clock::now() + kPatience)
        .status();
  };
  EXPECT_EQ(RunInChild([&] { return attach_in(kGroup).ok(); }), 0);
  EXPECT_EQ(RunInChild([&]() -> bool {
              return FailsWith(attach_in(kGroup + 1), Reason::kPermissionDenied,
                               "firmlog.sock\": it belongs to group \"54321\"");
            }),
            0);
}

}  // namespace
}  // namespace firmlog::test
