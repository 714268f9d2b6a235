// grpc.health.v1.Health.

#include <grpcpp/alarm.h>

#include <optional>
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
using ServingStatus = HealthResponse::ServingStatus;

constexpr int kHealthWatchMillis = 250;

std::string EncodeHealth(ServingStatus status) {
  HealthResponse response;
  response.set_status(status);
  return response.SerializeAsString();
}

// Fails with kNotFound for an unknown service.
absl::StatusOr<Probe> ProbeOf(std::string_view bytes) {
  grpc::health::v1::HealthCheckRequest request;
  FIRMLOG_RETURN_IF_ERROR(ParseRequest(bytes, request));
  const std::string& service = request.service();
  if (service.empty() || service == kLogServiceName) return Probe::kReady;
  if (service == "live") return Probe::kLive;
  if (service == "leader") return Probe::kLeader;
  return absl::NotFoundError("unknown service " + Quote(service));
}

ServingStatus ServingStatusOf(const Health& health, Probe probe) {
  return health.Passes(probe) ? HealthResponse::SERVING
                              : HealthResponse::NOT_SERVING;
}

// Always has either a write or its alarm under way.
class HealthWatchCall final : public ServerStreamCall {
 public:
  HealthWatchCall(Lane& lane, const Method& method)
      : ServerStreamCall(lane, method) {}

 private:
  void Start() override {
    const auto request = TakeRequest();
    if (!request.ok()) return Finish(request.status());
    const absl::StatusOr<Probe> probe = ProbeOf(*request);
    if (probe.ok()) {
      probe_ = *probe;
    } else if (!absl::IsNotFound(probe.status())) {
      return Finish(probe.status());
    }
    Look();
  }

  void OnWritten() override { Look(); }

  void OnStopped() override {
    if (asleep_) alarm_.Cancel();
  }

  void Look() {
    asleep_ = false;
    if (const ServingStatus now = Now(); std::exchange(told_, now) != now) {
      return Write(EncodeHealth(now));
    }
    if (stopped()) return Finish(StoppingError());
    asleep_ = true;
    alarm_.Set(lane().loop().queue(),
               gpr_time_from_millis(kHealthWatchMillis, GPR_TIMESPAN), &look_);
  }

  ServingStatus Now() {
    if (!probe_) return HealthResponse::SERVICE_UNKNOWN;
    if (stopped() && probe_ != Probe::kLive) return HealthResponse::NOT_SERVING;
    return ServingStatusOf(lane().commons().health(), *probe_);
  }

  std::optional<Probe> probe_;
  ServingStatus told_ = HealthResponse::UNKNOWN;
  bool asleep_ = false;
  grpc::Alarm alarm_;
  Event look_ = Event::To<&HealthWatchCall::Look>(this);
};

}  // namespace

UnaryMethod HealthCheckMethod(HealthSource health) {
  const auto check =
      [health = std::move(health)](
          std::string_view bytes,
          security::Caller& /*caller*/) -> absl::StatusOr<std::string> {
    FIRMLOG_ASSIGN_OR_RETURN(const Probe probe, ProbeOf(bytes));
    return EncodeHealth(ServingStatusOf(health(), probe));
  };
  return {"Check", check};
}

std::unique_ptr<Call> NewHealthWatchCall(Lane& lane, const Method& method) {
  return std::make_unique<HealthWatchCall>(lane, method);
}

}  // namespace firmlog::server
