// The table of calls, and the one call that lists it.

#include <algorithm>
#include <array>

#include "server/kafka/calls/calls.h"

namespace firmlog::kafka {
namespace {

using Workers = net::WorkerPool Commons::*;

template <typename Call, Workers kWorkers>
net::Routine ParseAndServe(Exchange& exchange) {
  typename Call::Request request;
  if (!exchange.Parse(request)) co_return Malformed();
  if constexpr (std::is_same_v<decltype(Serve(exchange, request)),
                               net::Routine>) {
    net::Routine served = Serve(exchange, request);
    co_return co_await served;
  } else {
    if constexpr (kWorkers != nullptr)
      co_await exchange.MoveTo(&(exchange.commons().*kWorkers));
    exchange.Respond(Serve(exchange, request));
    co_return absl::OkStatus();
  }
}

// With no workers, it is served on the loop.
template <typename Call, Workers kWorkers = nullptr>
constexpr Exchange::Service Row() {
  return {Call::kApi, ParseAndServe<Call, kWorkers>};
}

net::Routine ServeApiVersions(Exchange& exchange) {
  ApiVersions::Response response;
  if (exchange.version() > ApiVersions::kApi.max_version) {
    exchange.RespondInVersion0();
    response.error = Error::kUnsupportedVersion;
  } else if (ApiVersions::Request request; !exchange.Parse(request)) {
    co_return Malformed();
  }
  for (const Exchange::Service& service : Services())
    response.apis.push_back({service.api.key, service.api.max_version});
  exchange.Respond(response);
  co_return absl::OkStatus();
}

constexpr Workers kControl = &Commons::control_workers;
constexpr Workers kAdmin = &Commons::admin_workers;

constexpr auto kServices = std::to_array<Exchange::Service>({
    Row<Produce>(),
    Row<Fetch>(),
    Row<ListOffsets>(),
    Row<Metadata, kControl>(),
    Row<OffsetCommit>(),
    Row<OffsetFetch, kControl>(),
    Row<FindCoordinator>(),
    Row<JoinGroup>(),
    Row<Heartbeat>(),
    Row<LeaveGroup>(),
    Row<SyncGroup>(),
    Row<DescribeGroups, kControl>(),
    Row<ListGroups, kAdmin>(),
    Row<SaslHandshake>(),
    {ApiVersions::kApi, ServeApiVersions},
    Row<CreateTopics, kAdmin>(),
    Row<DeleteTopics, kAdmin>(),
    Row<DeleteRecords, kAdmin>(),
    Row<InitProducerId>(),
    Row<DescribeConfigs, kControl>(),
    Row<AlterConfigs, kAdmin>(),
    Row<DescribeLogDirs, kAdmin>(),
    Row<SaslAuthenticate>(),
    Row<CreatePartitions, kAdmin>(),
    Row<DeleteGroups, kAdmin>(),
    Row<IncrementalAlterConfigs, kAdmin>(),
    Row<OffsetDelete, kAdmin>(),
    Row<DescribeCluster>(),
});
static_assert(kServices.back().api.key < Counters::kKeys);

}  // namespace

std::span<const Exchange::Service> Services() { return kServices; }

const Exchange::Service* ServiceFor(int16_t key, int16_t version) {
  const auto* const service = std::ranges::find(
      kServices, key, [](const auto& each) { return each.api.key; });
  if (service == kServices.end() || version < 0) return nullptr;
  return version <= service->api.max_version || key == ApiVersions::kApi.key
             ? service
             : nullptr;
}

}  // namespace firmlog::kafka
