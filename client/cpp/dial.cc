// How a Connector makes a new link.

#include <grpcpp/create_channel.h>
#include <grpcpp/create_channel_posix.h>
#include <grpcpp/support/channel_arguments.h>

#include <algorithm>
#include <list>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "client/cpp/connector.h"
#include "client/cpp/probe.h"
#include "client/cpp/tls_failure.h"
#include "client/ring/handshake.h"
#include "firmlog/names.h"
#include "pmem/check.h"

namespace firmlog::client {
namespace {

constexpr int kKeepaliveMillis = 20'000;
constexpr int kKeepaliveTimeoutMillis = 10'000;
// Each of a name's addresses has this long before the next is tried beside it.
constexpr Duration kHeadStart = std::chrono::milliseconds(250);

absl::Status CannotReach(const Endpoint& endpoint, const absl::Status& cause) {
  if (HasReason(cause, Reason::kPermissionDenied)) {
    return WithOutcome(cause, Outcome::kNotWritten);
  }
  absl::string_view why = cause.message();
  if (absl::IsDeadlineExceeded(cause)) why = "it did not answer in time";
  if (absl::StrContains(why, "an http1.x server")) {
    why =
        "it does not answer in HTTP/2: the port needs TLS, or is not for gRPC";
  }
  return Refusal(
      Reason::kUnavailable,
      absl::StrFormat("cannot reach a daemon at %s: %s",
                      endpoint.target.empty() ? "the default socket"
                                              : Quote(endpoint.target),
                      why));
}

std::shared_ptr<Link> NewLink(const Endpoint& endpoint,
                              std::shared_ptr<grpc::Channel> channel) {
  auto link = std::make_shared<Link>();
  link->stub = v1::LogService::NewStub(channel);
  link->channel = std::move(channel);
  link->endpoint = endpoint;
  return link;
}

grpc::ChannelArguments CommonArguments() {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
  return arguments;
}

grpc::ChannelArguments TcpArguments(const Endpoint& endpoint,
                                    const std::optional<TlsOptions>& tls) {
  grpc::ChannelArguments arguments = CommonArguments();
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMillis);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kKeepaliveTimeoutMillis);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // The certificate must have the name, and not the address that it led to.
  if (tls && !tls->server_name.empty()) {
    arguments.SetSslTargetNameOverride(tls->server_name);
  } else {
    arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, endpoint.target);
  }
  return arguments;
}

// Of `count` links, which `make` gives, the first on which a daemon answers.
absl::StatusOr<std::shared_ptr<Link>> Race(
    Connector& connector, const Patience& patience, size_t count,
    absl::FunctionRef<std::shared_ptr<Link>(size_t)> make) {
  const Duration head_start = std::min(
      kHeadStart, (patience.deadline - Clock::now()) / static_cast<int>(count));
  grpc::CompletionQueue events;
  std::list<Probe> probes;
  std::shared_ptr<Link> winner;
  absl::Status failure;
  for (size_t failed = 0; winner == nullptr && failed < count;) {
    if (probes.size() < count) {
      probes.emplace_back(connector, make(probes.size()), patience, events);
    }
    const Time next =
        probes.size() < count ? Clock::now() + head_start : Time::max();
    void* tag = nullptr;
    bool ok = false;
    if (events.AsyncNext(&tag, &ok, ToGrpcTime(next)) !=
        grpc::CompletionQueue::GOT_EVENT) {
      continue;
    }
    const Probe& probe = *static_cast<Probe*>(tag);
    if (absl::Status status = probe.status(); status.ok()) {
      winner = probe.link();
    } else {
      ++failed;
      if (!IsPermanent(failure)) failure = std::move(status);
    }
  }
  for (Probe& probe : probes) probe.Cancel();
  DrainEvents(events);
  if (winner == nullptr) {
    return CannotReach(probes.front().link()->endpoint, failure);
  }
  winner->last_heard = Clock::now();
  return winner;
}

}  // namespace

absl::StatusOr<std::shared_ptr<Link>> Connector::Dial(
    const Endpoint& endpoint, const Patience& patience) {
  if (endpoint.kind != Endpoint::Kind::kTcp) {
    FIRMLOG_ASSIGN_OR_RETURN(auto socket, ring::ConnectSocket(endpoint.target));
    return Race(*this, patience, 1, [&](size_t /*index*/) {
      return NewLink(endpoint,
                     grpc::CreateCustomInsecureChannelFromFd(
                         "localhost", socket.fd.Release(), CommonArguments()));
    });
  }
  const Time began = Clock::now();
  const auto lookup = resolver_.Lookup(endpoint.target);
  while (lookup.wait_for(kStopPoll) != std::future_status::ready) {
    FIRMLOG_RETURN_IF_ERROR(CheckCancelled(patience.stop));
    if (Clock::now() >= patience.deadline) {
      return CannotReach(endpoint, absl::UnavailableError(
                                       "its name was not looked up in time"));
    }
  }
  const bool slow = Clock::now() - began > (patience.deadline - began) / 4;
  const Resolver::Targets& targets = lookup.get();
  if (!targets.ok()) {
    resolver_.Forget(endpoint.target);
    return CannotReach(endpoint, targets.status());
  }
  auto link = Race(*this, patience, targets->size(), [&](size_t index) {
    return NewLink(endpoint, grpc::CreateCustomChannel(
                                 (*targets)[index], credentials_,
                                 TcpArguments(endpoint, options_.tls)));
  });
  // If the lookup left too little time, the next attempt is spared it.
  if (link.ok() || !slow) resolver_.Forget(endpoint.target);
  if (!options_.tls || link.ok() || IsPermanent(link.status())) return link;
  for (const std::string& target : *targets) {
    if (closed_ || Clock::now() >= patience.deadline) break;
    if (const auto cause =
            FindTlsFailure(endpoint, target, *options_.tls, patience)) {
      return CannotReach(endpoint, absl::UnavailableError(*cause));
    }
  }
  return link;
}

}  // namespace firmlog::client
