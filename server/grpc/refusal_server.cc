#include "server/grpc/refusal_server.h"

#include <grpcpp/impl/server_builder_option.h>
#include <grpcpp/server_builder.h>
#include <pthread.h>

#include <list>
#include <utility>
#include <vector>

#include "firmlog/error.h"
#include "pmem/check.h"
#include "proto/convert.h"
#include "server/grpc/access.h"

namespace firmlog::server {
namespace {

// Together they bound the descriptors that strangers can hold.
constexpr int kMaxRefusalsPerSecond = 32;
constexpr int kRefusalPatienceMs = 2000;
constexpr int kMaxRefusedCallsPerConnection = 16;

constexpr char kHowToGrantAccess[] =
    "permission denied: over TCP, this daemon admits only those users of its "
    "host who may open its Unix socket. To grant access, add the user to the "
    "group that firmlogd's --socket-group names, or give firmlogd an access "
    "file (--access) or require client certificates (--tls-client-ca)";

// Reflection adds itself to every server of the process.
class NoPlugins final : public grpc::ServerBuilderOption {
 public:
  void UpdateArguments(grpc::ChannelArguments* /*arguments*/) override {}
  void UpdatePlugins(std::vector<std::unique_ptr<grpc::ServerBuilderPlugin>>*
                         plugins) override {
    plugins->clear();
  }
};

// Its address is the tag of both its operations.
struct RefusedCall {
  grpc::GenericServerContext context;
  grpc::GenericServerAsyncReaderWriter stream{&context};
  bool arrived = false;
};

}  // namespace

RefusalServer::~RefusalServer() {
  if (server_ == nullptr) return;
  server_->Shutdown(std::chrono::system_clock::now());
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    queue_->Shutdown();
  }
  thread_.join();
}

void RefusalServer::Adopt(int listener, pmem::UniqueFd connection) {
  const std::lock_guard lock(mutex_);
  if (const auto now = std::chrono::steady_clock::now(); now >= second_ends_) {
    second_ends_ = now + std::chrono::seconds(1);
    adopted_this_second_ = 0;
  }
  if (++adopted_this_second_ > kMaxRefusalsPerSecond) return;
  if (server_ == nullptr) Start();
  Enter(*entrance_, listener, std::move(connection));
}

void RefusalServer::Start() {
  grpc::ServerBuilder builder;
  builder.SetOption(std::make_unique<NoPlugins>());
  for (const char* const limit :
       {GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, GRPC_ARG_MAX_CONNECTION_AGE_MS,
        GRPC_ARG_MAX_CONNECTION_AGE_GRACE_MS}) {
    builder.AddChannelArgument(limit, kRefusalPatienceMs);
  }
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS,
                             kMaxRefusedCallsPerConnection);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  builder.RegisterAsyncGenericService(&service_);
  entrance_ = AddTcpEntrance(builder, tls_);
  queue_ = builder.AddCompletionQueue();
  server_ = builder.BuildAndStart();
  FIRMLOG_CHECK(server_ != nullptr);
  thread_ = std::thread(&RefusalServer::Run, this);
}

void RefusalServer::Run() {
  pthread_setname_np(pthread_self(), "grpc-refusals");
  const absl::Status refusal =
      Refusal(Reason::kPermissionDenied, kHowToGrantAccess);
  std::list<RefusedCall> calls;
  const auto await_call = [&] {
    RefusedCall& call = calls.emplace_back();
    service_.RequestCall(&call.context, &call.stream, queue_.get(),
                         queue_.get(), &call);
  };
  if (const std::lock_guard lock(mutex_); !stopping_) await_call();
  void* tag = nullptr;
  for (bool ok = false; queue_->Next(&tag, &ok);) {
    RefusedCall& call = *static_cast<RefusedCall*>(tag);
    const std::lock_guard lock(mutex_);
    if (ok && !stopping_ && !std::exchange(call.arrived, true)) {
      if (IsAppendMethod(call.context.method())) engine_.CountRefusal(refusal);
      call.stream.Finish(ToGrpcStatus(refusal), &call);
      await_call();
    } else {
      calls.remove_if([tag](const RefusedCall& each) { return &each == tag; });
    }
  }
}

}  // namespace firmlog::server
