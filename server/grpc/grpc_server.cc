#include "server/grpc/grpc_server.h"

#include <google/protobuf/descriptor.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <pthread.h>

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "pmem/check.h"
#include "proto/convert.h"
#include "server/grpc/bounds.h"
#include "server/grpc/calls.h"
#include "server/grpc/entrances.h"
#include "server/grpc/refusal_server.h"

namespace firmlog::server {
namespace {

using CallFactories = std::map<std::string, decltype(Method::new_call)>;

// For the calls that block, or whose turn on the sequencer is long.
constexpr size_t kControlWorkers = 16;
// Reflection is the only service that runs on gRPC's own threads.
constexpr int kMaxReflectionThreads = 16;

size_t CoresPer(size_t share, size_t least, size_t most) {
  return std::clamp<size_t>(std::thread::hardware_concurrency() / share, least,
                            most);
}

void Configure(grpc::ServerBuilder& builder) {
  grpc::ResourceQuota quota;
  quota.Resize(kGrpcBufferBytes).SetMaxThreads(kMaxReflectionThreads);
  builder.SetResourceQuota(quota);
  builder.SetMaxReceiveMessageSize(kMaxReceivedMessageBytes);

  // Above our own limits, so that a client gets a typed refusal.
  const int calls = 2 * (kMaxStreams + kMaxUnaryCalls);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, calls);
  builder.AddChannelArgument("grpc.server.max_pending_requests", calls);
  builder.AddChannelArgument("grpc.server.max_pending_requests_hard_limit",
                             calls);

  // Finds dead peers, and lets an idle following read ping to find a dead
  // daemon.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 60'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(
      GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 1000);

  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
}

grpc::internal::RpcMethod::RpcType TypeOf(
    const google::protobuf::MethodDescriptor& method) {
  using grpc::internal::RpcMethod;
  if (method.client_streaming()) return RpcMethod::BIDI_STREAMING;
  return method.server_streaming() ? RpcMethod::SERVER_STREAMING
                                   : RpcMethod::NORMAL_RPC;
}

// It uses completion queues, the fastest of gRPC's three APIs, which need no
// thread for each stream. Its threads leave barriers to the sequencer: running
// them here is no faster on a disk, and on `emulated` answers so soon that a
// client stops merging its calls.
class QueueServer final : public GrpcServer {
 public:
  QueueServer(engine::Engine& engine, security::Security& security)
      : security_(security),
        commons_{.engine = engine,
                 .guard = security.guard(),
                 .control_workers{"grpc-control", kControlWorkers},
                 .read_workers{"grpc-read", CoresPer(2, 4, 16)}} {}

  ~QueueServer() override {
    if (server_ == nullptr) return;
    // A client that is still sending would otherwise meet a closed socket
    // before it has read its last answers.
    constexpr std::chrono::milliseconds kFarewell{200};
    server_->Shutdown(std::chrono::system_clock::now() + kFarewell);
    for (Lane& lane : lanes_) lane.Close();
    threads_.clear();
  }

  absl::Status Build(const GrpcOptions& options) {
    commons_.quick_barrier = options.quick_barrier;
    commons_.health = options.health;
    DefineMethods(options);
    grpc::ServerBuilder builder;
    Configure(builder);
    builder.RegisterService(&log_service_).RegisterService(&health_service_);
    entrances_.emplace(builder, security_);
    for (size_t i = CoresPer(4, 1, 8); i > 0; --i) {
      lanes_.emplace_back(commons_, builder.AddCompletionQueue(), options.spin);
    }
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) return absl::InternalError("gRPC did not start");
    for (Lane& lane : lanes_) {
      for (const Method& method : methods_) lane.Serve(method);
      threads_.emplace_back([&lane] {
        pthread_setname_np(pthread_self(), "grpc-loop");
        lane.loop().Run();
      });
    }
    return absl::OkStatus();
  }

  void AdoptTcp(int listener, pmem::UniqueFd connection) override {
    entrances_->AdoptTcp(listener, std::move(connection));
  }

  void RefuseTcp(int listener, pmem::UniqueFd connection) override {
    refusals_.Adopt(listener, std::move(connection));
  }

  absl::Status AdoptUnix(int listener, pmem::UniqueFd connection) override {
    return entrances_->AdoptUnix(*server_, listener, std::move(connection));
  }

  bool Drain(std::chrono::milliseconds timeout) override {
    for (Lane& lane : lanes_) lane.Drain();
    const auto deadline = std::chrono::steady_clock::now() + timeout;
    while (commons_.sessions + commons_.streams + commons_.unary_calls > 0) {
      if (std::chrono::steady_clock::now() >= deadline) return false;
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return true;
  }

 private:
  void DefineMethods(const GrpcOptions& options) {
    DefineService(
        kLogServiceName, log_service_,
        LogServiceUnaryMethods(commons_.engine, options.metrics, options.group),
        {{"Append", NewAppendCall},
         {"AppendSession", NewSessionCall},
         {"Backup", NewBackupCall},
         {"Read", NewReadCall}});
    DefineService(kHealthServiceName, health_service_,
                  {HealthCheckMethod(options.health)},
                  {{"Watch", NewHealthWatchCall}});
  }

  // Every method that the proto declares must be in `unary` or `factories`.
  void DefineService(const char* name, RawService& service,
                     const std::vector<UnaryMethod>& unary,
                     CallFactories factories) {
    for (const UnaryMethod& each : unary) {
      factories[each.name] = [each](Lane& lane, const Method& method) {
        return NewUnaryCall(lane, method, each);
      };
    }
    const auto* const declared =
        google::protobuf::DescriptorPool::generated_pool()->FindServiceByName(
            name);
    FIRMLOG_CHECK(declared != nullptr);
    for (int i = 0; i < declared->method_count(); ++i) {
      const google::protobuf::MethodDescriptor& descriptor =
          *declared->method(i);
      const std::string method_name(descriptor.name());
      FIRMLOG_CHECK(factories.contains(method_name));
      const std::string path = std::string("/") + name + "/" + method_name;
      const Method& method =
          methods_.emplace_back(Method{.path = path,
                                       .service = &service,
                                       .index = i,
                                       .streams = descriptor.server_streaming(),
                                       .appends = IsAppendMethod(path),
                                       .access = AccessOf(path),
                                       .new_call = factories[method_name]});
      // With no handler, gRPC leaves the method's calls to the queues.
      service.AddMethod(new grpc::internal::RpcServiceMethod(
          method.path.c_str(), TypeOf(descriptor), nullptr));
    }
  }

  security::Security& security_;
  std::deque<Method> methods_;
  RawService log_service_;
  RawService health_service_;
  std::deque<Lane> lanes_;
  LaneCommons commons_;  // Its workers post to the lanes, so they stop first.
  RefusalServer refusals_{security_.tls(), commons_.engine};
  std::optional<Entrances> entrances_;
  std::unique_ptr<grpc::Server> server_;
  std::vector<std::jthread> threads_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(
    engine::Engine& engine, security::Security& security,
    const GrpcOptions& options) {
  InitGrpcProcess();
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  auto server = std::make_unique<QueueServer>(engine, security);
  FIRMLOG_RETURN_IF_ERROR(server->Build(options));
  return server;
}

}  // namespace firmlog::server
