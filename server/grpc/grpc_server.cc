#include "server/grpc/grpc_server.h"

#include <algorithm>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

#include "common/cpus.h"
#include "firmlog/error.h"
#include "net/grpc/server.h"
#include "pmem/check.h"
#include "server/grpc/bounds.h"
#include "server/grpc/dispatcher.h"

namespace firmlog::server {
namespace {

// For the calls that block, or whose turn on the sequencer is long.
constexpr size_t kControlWorkers = 16;
// For a client to take its last answers, and to learn that no more will come.
constexpr net::Millis kFarewell{200};

constexpr char kHowToGrantAccess[] =
    "permission denied: over TCP, this daemon admits only those users of its "
    "host who may open its Unix socket. To grant access, add the user to the "
    "group that firmlogd's --socket-group names, or give firmlogd an access "
    "file (--access) or require client certificates (--tls-client-ca)";

size_t CoresPer(size_t share, size_t least, size_t most) {
  return std::clamp<size_t>(UsableCpus() / share, least, most);
}

// A loop, and its share of the connections. It leaves barriers to the
// sequencer, so that neither they nor a handshake hold up the other.
struct Lane {
  Lane(std::unique_ptr<net::Loop> own_loop, engine::Engine& engine,
       Dispatcher& dispatcher, const net::Pool& pool,
       const GrpcOptions& options)
      : loop(std::move(own_loop)),
        gate(engine, *loop, options.spin),
        server(*loop,
               {.thread_name = "grpc-loop",
                .patience = kClientPatience,
                // Above our own limits, so that a client gets a typed refusal.
                .max_calls = 3 * (kMaxStreams + kMaxUnaryCalls),
                .pool = pool,
                .serve = std::bind_front(&Dispatcher::Serve, &dispatcher,
                                         std::ref(gate)),
                .refuse = std::bind_front(&Dispatcher::Refuse, &dispatcher),
                .warn = options.warn}) {}

  const std::unique_ptr<net::Loop> loop;
  AppendGate gate;
  net::Server server;
};

class LaneServer final : public GrpcServer {
 public:
  LaneServer(engine::Engine& engine, security::Security& security,
             const GrpcOptions& options)
      : security_(security),
        commons_{.engine = engine,
                 .guard = security.guard(),
                 .health = options.health,
                 .control_workers{"grpc-control", kControlWorkers},
                 .read_workers{"grpc-read", CoresPer(2, 4, 16)},
                 .search_workers{"grpc-search", CoresPer(2, 2, 16)}},
        dispatcher_(commons_, LogServiceUnaryMethods(engine, options.metrics,
                                                     options.group)) {}

  ~LaneServer() override {
    for (Lane& lane : lanes_) lane.server.BeginStop(kFarewell);
    for (Lane& lane : lanes_) lane.server.AwaitStop();
  }

  absl::Status AddLanes(const GrpcOptions& options) {
    const net::Pool pool = net::NewPool();
    for (size_t i = CoresPer(4, 1, 8); i > 0; --i) {
      FIRMLOG_ASSIGN_OR_RETURN(auto loop, net::Loop::Create());
      lanes_.emplace_back(std::move(loop), commons_.engine, dispatcher_, pool,
                          options);
    }
    return absl::OkStatus();
  }

  void AdoptTcp(pmem::UniqueFd connection) override {
    NextServer().Adopt(std::move(connection), security_.tls());
  }

  void AdoptUnix(pmem::UniqueFd connection) override {
    NextServer().Adopt(std::move(connection), nullptr);
  }

  void RefuseTcp(pmem::UniqueFd connection) override {
    const std::lock_guard lock(refusals_mutex_);
    if (const auto now = std::chrono::steady_clock::now();
        now >= second_ends_) {
      second_ends_ = now + std::chrono::seconds(1);
      refused_this_second_ = 0;
    }
    if (++refused_this_second_ > kMaxRefusalsPerSecond) return;
    NextServer().Adopt(std::move(connection), security_.tls(),
                       Refusal(Reason::kPermissionDenied, kHowToGrantAccess));
  }

  std::vector<net::Loop*> loops() override {
    std::vector<net::Loop*> all;
    all.reserve(lanes_.size());
    for (const Lane& lane : lanes_) all.push_back(lane.loop.get());
    return all;
  }

  void HangUp() override {
    for (Lane& lane : lanes_) lane.server.HangUp();
  }

  bool Drain(std::chrono::milliseconds timeout) override {
    for (Lane& lane : lanes_) lane.server.StopCalls();
    const auto deadline = std::chrono::steady_clock::now() + timeout;
    while (!dispatcher_.idle()) {
      if (std::chrono::steady_clock::now() >= deadline) return false;
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return true;
  }

 private:
  net::Server& NextServer() {
    return lanes_[adopted_++ % lanes_.size()].server;
  }

  security::Security& security_;
  std::deque<Lane> lanes_;
  Commons commons_;  // Its workers post to the lanes, so they end first.
  Dispatcher dispatcher_;
  std::atomic<size_t> adopted_ = 0;

  std::mutex refusals_mutex_;  // Guards the next two.
  std::chrono::steady_clock::time_point second_ends_;
  int refused_this_second_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(
    engine::Engine& engine, security::Security& security,
    const GrpcOptions& options) {
  auto server = std::make_unique<LaneServer>(engine, security, options);
  FIRMLOG_RETURN_IF_ERROR(server->AddLanes(options));
  return server;
}

}  // namespace firmlog::server
