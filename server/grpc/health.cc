// grpc.health.v1.Health.

#include <string>
#include <utility>

#include "firmlog/names.h"
#include "health.pb.h"
#include "pmem/check.h"
#include "server/grpc/calls.h"
#include "server/grpc/server_stream_call.h"

namespace firmlog::server {
namespace {

using HealthResponse = grpc::health::v1::HealthCheckResponse;

std::string EncodeHealth(HealthResponse::ServingStatus status) {
  HealthResponse response;
  response.set_status(status);
  return response.SerializeAsString();
}

// Fails with kNotFound for an unknown service. A call that was admitted finds
// the daemon serving.
absl::StatusOr<std::string> CheckHealth(std::string_view bytes) {
  grpc::health::v1::HealthCheckRequest request;
  FIRMLOG_RETURN_IF_ERROR(ParseRequest(bytes, request));
  if (!request.service().empty() && request.service() != kLogServiceName) {
    return absl::NotFoundError("unknown service " + Quote(request.service()));
  }
  return EncodeHealth(HealthResponse::SERVING);
}

class HealthWatchCall final : public ServerStreamCall {
 public:
  HealthWatchCall(Lane& lane, const Method& method)
      : ServerStreamCall(lane, method) {}

 private:
  void Start() override {
    const auto request = TakeRequest();
    if (!request.ok()) return Finish(request.status());
    const absl::StatusOr<std::string> health = CheckHealth(*request);
    serving_ = health.ok();
    if (!serving_ && !absl::IsNotFound(health.status()))
      return Finish(health.status());
    Write(health.value_or(EncodeHealth(HealthResponse::SERVICE_UNKNOWN)));
  }

  void OnWritten() override {
    idle_ = true;
    if (stopped()) OnStopped();
  }

  void OnStopped() override {
    if (!std::exchange(idle_, false)) return;
    if (std::exchange(serving_, false)) {
      Write(EncodeHealth(HealthResponse::NOT_SERVING));
    } else {
      Finish(StoppingError());
    }
  }

  bool serving_ = false;  // As the client last heard.
  bool idle_ = false;
};

}  // namespace

UnaryMethod HealthCheckMethod() {
  const auto check = [](std::string_view bytes, security::Caller& /*caller*/) {
    return CheckHealth(bytes);
  };
  return {.name = "Check", .handler = check, .blocks = false};
}

std::unique_ptr<Call> NewHealthWatchCall(Lane& lane, const Method& method) {
  return std::make_unique<HealthWatchCall>(lane, method);
}

}  // namespace firmlog::server
