// Health, and stopping.

#include <grpcpp/impl/client_unary_call.h>
#include <sys/resource.h>

#include <atomic>
#include <csignal>
#include <deque>
#include <filesystem>
#include <future>
#include <thread>

#include "firmlog/limits.h"
#include "health.pb.h"
#include "tests/server/rpc.h"
#include "tests/support/eventually.h"

namespace firmlog::test {
namespace {

using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;
using grpc::internal::RpcMethod;
using LifecycleTest = DaemonTest;

TEST_F(LifecycleTest, HealthKnowsItsServices) {
  const auto check = [this](const std::string& service) {
    PatientContext context;
    HealthCheckRequest request;
    request.set_service(service);
    HealthCheckResponse response;
    const grpc::Status status = grpc::internal::BlockingUnaryCall(
        rpc_.channel().get(),
        {"/grpc.health.v1.Health/Check", RpcMethod::NORMAL_RPC}, &context,
        request, &response);
    return std::pair(status.error_code(), response.status());
  };
  const std::pair serving(grpc::OK, HealthCheckResponse::SERVING);
  EXPECT_EQ(check(""), serving);
  EXPECT_EQ(check("firmlog.v1.LogService"), serving);
  EXPECT_EQ(check("live"), serving);
  EXPECT_EQ(check("leader"), serving);
  EXPECT_EQ(check("other").first, grpc::NOT_FOUND);
}

using HealthWatch = std::unique_ptr<grpc::ClientReader<HealthCheckResponse>>;

HealthWatch WatchHealth(Rpc& rpc, grpc::ClientContext& context) {
  return HealthWatch(
      grpc::internal::ClientReaderFactory<HealthCheckResponse>::Create(
          rpc.channel().get(),
          {"/grpc.health.v1.Health/Watch", RpcMethod::SERVER_STREAMING},
          &context, HealthCheckRequest()));
}

TEST_F(LifecycleTest, AWatchReportsEachChange) {
  PatientContext context;
  const HealthWatch watch = WatchHealth(rpc_, context);
  const auto next = [&watch] {
    HealthCheckResponse health;
    return watch->Read(&health) ? health.status()
                                : HealthCheckResponse::UNKNOWN;
  };
  ASSERT_EQ(next(), HealthCheckResponse::SERVING);
  // With no descriptor for the archive's file, it refuses appends.
  const pid_t pid = daemon_.process().pid();
  rlimit usual{};
  ASSERT_EQ(prlimit(pid, RLIMIT_NOFILE, nullptr, &usual), 0);
  const rlimit few{3, usual.rlim_max};
  ASSERT_EQ(prlimit(pid, RLIMIT_NOFILE, &few, nullptr), 0);
  ASSERT_OK(rpc_.Append("log", {std::string(kMiB, 'x')}));
  EXPECT_EQ(next(), HealthCheckResponse::NOT_SERVING);
  ASSERT_EQ(prlimit(pid, RLIMIT_NOFILE, &usual, nullptr), 0);
  EXPECT_EQ(next(), HealthCheckResponse::SERVING);
}

TEST_F(LifecycleTest, StoppingTellsEveryIdleStream) {
  PatientContext context;
  const HealthWatch watch = WatchHealth(rpc_, context);
  HealthCheckResponse health;
  ASSERT_TRUE(watch->Read(&health));
  EXPECT_EQ(health.status(), HealthCheckResponse::SERVING);
  SessionStream session(rpc_);
  session.Send({BatchOf("log", {"a"})});
  ASSERT_OK(session.Next());
  ReadStream tail(rpc_, "log: 'log' follow: true");
  ASSERT_OK(tail.CatchUpTo(2));

  daemon_.process().Signal(SIGINT);
  ASSERT_TRUE(watch->Read(&health));
  EXPECT_EQ(health.status(), HealthCheckResponse::NOT_SERVING);
  EXPECT_TRUE(Refused(tail.ReadToEnd(), Reason::kUnavailable));
  EXPECT_TRUE(Refused(session.Finish(), Reason::kUnavailable));
  EXPECT_EQ(daemon_.process().Wait().exit_code, 0);
  EXPECT_FALSE(std::filesystem::exists(daemon_.socket_path()));
  EXPECT_FALSE(std::filesystem::exists(daemon_.socket_path() + ".lock"));
}

TEST_F(LifecycleTest, StoppingKeepsEveryCursorMoveThatItAnswered) {
  struct Move {
    PatientContext context;
    v1::SetCursorRequest request;
    v1::SetCursorResponse response;
    std::promise<bool> promise;
    std::shared_future<bool> ok = promise.get_future();
  };
  std::deque<Move> moves(kMaxCursorsPerLog);
  for (size_t i = 0; i < moves.size(); ++i) {
    Move& move = moves[i];
    move.request.set_log("log");
    move.request.set_cursor(std::to_string(i));
    rpc_.stub().async()->SetCursor(&move.context, &move.request, &move.response,
                                   [&move](const grpc::Status& status) {
                                     move.promise.set_value(status.ok());
                                   });
  }
  EXPECT_TRUE(moves[100].ok.get());
  EXPECT_EQ(daemon_.Stop(), 0);
  std::vector<std::string> answered;
  for (Move& move : moves) {
    if (!move.ok.get()) continue;
    answered.push_back(move.response.cursor().name());
    EXPECT_EQ(answered.back(), move.request.cursor());
  }

  daemon_.Start();
  Rpc rpc(daemon_.address());
  for (const std::string& name : answered) {
    EXPECT_OK(rpc.Call(&Stub::GetCursor, "log: 'log' cursor: '" + name + "'"));
  }
}

TEST_F(LifecycleTest, AStalledReaderCannotKeepItRunning) {
  for (int i = 0; i < 16; ++i) {
    ASSERT_OK(rpc_.Append("log", Bodies(3, std::string(kMiB, 'x'))));
  }
  ReadStream stalled(rpc_, "log: 'log' follow: true");
  ASSERT_OK(stalled.Next());
  ASSERT_OK(stalled.Next());
  // Long enough for its window to fill.
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  EXPECT_EQ(daemon_.Stop(), 0);
}

TEST(DiskFailureTest, ItExitsWithoutAcknowledgingAndKeepsWhatItDid) {
  TestDaemon daemon({.medium = "block"});
  Rpc rpc(daemon.address());
  rpc.Create("log");
  ASSERT_OK(rpc.Append("log", {"kept"}));
  // Every write to a file now fails.
  const rlimit nothing{};
  ASSERT_EQ(prlimit(daemon.process().pid(), RLIMIT_FSIZE, &nothing, nullptr),
            0);
  EXPECT_TRUE(FailsWith(rpc.Append("log", {"lost"}), Reason::kUnavailable));
  const ProcessResult result = daemon.process().Wait();
  EXPECT_EQ(result.exit_code, 1);
  EXPECT_NE(result.err.find("File too large"), std::string::npos) << result.err;

  daemon.Start();
  EXPECT_EQ(Must(Rpc(daemon.address()).Read("log: 'log'")), Bodies{"kept"});
}

class SigtermTest : public testing::TestWithParam<const char*> {};

TEST_P(SigtermTest, UnderLoadStoresExactlyWhatItAcknowledged) {
  TestDaemon daemon({.medium = GetParam()});
  const std::array<std::string, 3> logs = {"a", "b", "c"};
  std::array<std::atomic<uint64_t>, 3> acknowledged{};
  const auto write = [&](size_t i) {
    Rpc rpc(i == 0 ? daemon.unix_address() : daemon.address());
    rpc.Create(logs[i]);
    SessionStream session(rpc);
    std::jthread sender([&] {
      for (uint64_t n = 1;
           session.Send({BatchOf(logs[i], {std::to_string(n)})});) {
        ++n;
      }
    });
    for (absl::StatusOr<v1::AppendResponse> result; session.Receive(result);) {
      EXPECT_OK(result);
      ++acknowledged[i];
    }
    sender.join();
    EXPECT_TRUE(Refused(session.Finish(), Reason::kUnavailable));
  };
  {
    std::vector<std::jthread> writers(logs.size());
    for (size_t i = 0; i < logs.size(); ++i)
      writers[i] = std::jthread(write, i);
    for (const auto& count : acknowledged) {
      EXPECT_TRUE(Eventually([&] { return count > 1000; }));
    }
    EXPECT_EQ(daemon.Stop(), 0);
  }
  EXPECT_TRUE(daemon.process().err().ends_with(" stopped\n"));

  daemon.Start();
  Rpc rpc(daemon.address());
  for (size_t i = 0; i < logs.size(); ++i) {
    const Bodies bodies = Must(rpc.Read("log: '" + logs[i] + "'"));
    ASSERT_EQ(bodies.size(), acknowledged[i]);
    for (size_t n = 1; n <= bodies.size(); ++n) {
      ASSERT_EQ(bodies[n - 1], std::to_string(n));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Media, SigtermTest,
                         testing::Values("emulated", "block"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace firmlog::test
