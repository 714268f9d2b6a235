// grpc.health.v1.Health.

#include <string>

#include "firmlog/names.h"
#include "health.pb.h"
#include "pmem/check.h"
#include "server/grpc/calls.h"

namespace firmlog::server {
namespace {

using HealthResponse = grpc::health::v1::HealthCheckResponse;
using ServingStatus = HealthResponse::ServingStatus;

constexpr net::Millis kHealthWatchInterval{250};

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
  if (service == "in-sync") return Probe::kInSync;
  if (service == "leader") return Probe::kLeader;
  return absl::NotFoundError("unknown service " + Quote(service));
}

ServingStatus ServingStatusOf(const Health& health, Probe probe) {
  return health.Passes(probe) ? HealthResponse::SERVING
                              : HealthResponse::NOT_SERVING;
}

}  // namespace

net::Routine ServeHealthCheck(Rpc& rpc) {
  const absl::StatusOr<Probe> probe = ProbeOf(rpc.request);
  if (probe.ok()) {
    rpc.stream.Write(
        EncodeHealth(ServingStatusOf(rpc.commons.health(), *probe)));
  }
  co_return probe.status();
}

net::Routine ServeHealthWatch(Rpc& rpc) {
  const absl::StatusOr<Probe> probe = ProbeOf(rpc.request);
  if (!probe.ok() && !absl::IsNotFound(probe.status())) {
    co_return probe.status();
  }
  for (ServingStatus told = HealthResponse::UNKNOWN;;) {
    const bool stopped = rpc.call.stopped();
    ServingStatus now = HealthResponse::SERVICE_UNKNOWN;
    if (probe.ok()) {
      now = stopped && *probe != Probe::kLive
                ? HealthResponse::NOT_SERVING
                : ServingStatusOf(rpc.commons.health(), *probe);
    }
    if (now != told && (stopped || rpc.stream.Drained())) {
      rpc.stream.Write(EncodeHealth(told = now));
    }
    if (stopped) co_return StoppingError();
    co_await rpc.call.Progress(kHealthWatchInterval);
  }
}

}  // namespace firmlog::server
