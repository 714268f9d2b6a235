#include "server/daemon/health_check.h"

#include <grpcpp/create_channel_posix.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/impl/codegen/proto_utils.h>

#include <cerrno>
#include <chrono>
#include <cstring>
#include <future>
#include <string>

#include "absl/strings/str_cat.h"
#include "firmlog/names.h"
#include "firmlog/socket_path.h"
#include "health.pb.h"

namespace firmlog::server {

absl::Status CheckHealth(const Settings& settings) {
  using grpc::health::v1::HealthCheckRequest;
  using grpc::health::v1::HealthCheckResponse;
  constexpr std::chrono::seconds kPatience(3);
  if (!settings.socket)
    return absl::FailedPreconditionError("the socket is off");
  const std::string path =
      settings.socket->empty() ? DefaultSocketPath() : *settings.socket;
  pmem::UniqueFd socket = ConnectToUnix(path);
  if (!socket.valid()) {
    return absl::UnavailableError(absl::StrCat(
        "no daemon answers on ", Quote(path), ": ", std::strerror(errno)));
  }

  grpc::TemplatedGenericStub<HealthCheckRequest, HealthCheckResponse> stub(
      grpc::CreateInsecureChannelFromFd("localhost", socket.Release()));
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + kPatience);
  const HealthCheckRequest request;
  HealthCheckResponse response;
  std::promise<grpc::Status> outcome;
  stub.UnaryCall(&context, "/grpc.health.v1.Health/Check", {}, &request,
                 &response,
                 [&](const grpc::Status& end) { outcome.set_value(end); });
  const grpc::Status status = outcome.get_future().get();
  if (response.status() == HealthCheckResponse::SERVING)
    return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat(
      "the daemon on ", Quote(path), " is not ready: ",
      status.ok() ? "it takes no appends" : status.error_message()));
}

}  // namespace firmlog::server
