#include "client/cpp/connector.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/create_channel_posix.h>
#include <grpcpp/support/channel_arguments.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <sstream>
#include <system_error>
#include <thread>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "client/ring/handshake.h"
#include "firmlog/names.h"
#include "pmem/check.h"
#include "proto/convert.h"

namespace firmlog::client {
namespace {

// An endpoint that stays silent holds up the next for this long.
constexpr Duration kAttemptLimit = std::chrono::seconds(5);
// A call that cannot be retried first checks a link that has been quiet for
// longer. Otherwise every restart of the daemon would cost one unknown outcome.
constexpr Duration kFreshLink = std::chrono::milliseconds(5);
constexpr int kKeepaliveMillis = 20'000;
constexpr int kKeepaliveTimeoutMillis = 10'000;

// An empty path gives an empty text.
absl::StatusOr<std::string> ReadPem(const std::string& path) {
  if (path.empty()) return "";
  const std::ifstream file(path);
  std::string problem = std::generic_category().message(errno);
  if (file.is_open()) {
    std::ostringstream text;
    text << file.rdbuf();
    if (text.view().find("-----BEGIN ") != std::string::npos) return text.str();
    problem = "it is not in PEM form";
  }
  return Refusal(
      Reason::kInvalidArgument,
      absl::StrFormat("cannot use the TLS file %s: %s", Quote(path), problem));
}

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> NewCredentials(
    const std::optional<TlsOptions>& tls) {
  if (!tls) return grpc::InsecureChannelCredentials();
  if (tls->cert_file.empty() != tls->key_file.empty()) {
    return Refusal(Reason::kInvalidArgument,
                   "a client certificate and its key must be given together");
  }
  grpc::SslCredentialsOptions ssl;
  FIRMLOG_ASSIGN_OR_RETURN(ssl.pem_root_certs, ReadPem(tls->ca_file));
  FIRMLOG_ASSIGN_OR_RETURN(ssl.pem_cert_chain, ReadPem(tls->cert_file));
  FIRMLOG_ASSIGN_OR_RETURN(ssl.pem_private_key, ReadPem(tls->key_file));
  return grpc::SslCredentials(ssl);
}

}  // namespace

gpr_timespec ToGrpcTime(Time time) {
  if (time == Time::max()) return gpr_inf_future(GPR_CLOCK_MONOTONIC);
  return gpr_time_add(
      gpr_now(GPR_CLOCK_MONOTONIC),
      gpr_time_from_nanos((time - Clock::now()).count(), GPR_TIMESPAN));
}

Connector::Context::Context(Connector& connector, const Patience& patience)
    : connector_(connector), on_stop_(patience.stop, Canceller{this}) {
  set_deadline(ToGrpcTime(patience.deadline));
  if (const std::string& token = connector.options_.token; !token.empty()) {
    AddMetadata("authorization", "Bearer " + token);
  }
  const std::lock_guard lock(connector.mutex_);
  connector.contexts_.insert(this);
  if (connector.closed_) TryCancel();
}

Connector::Context::~Context() {
  const std::lock_guard lock(connector_.mutex_);
  connector_.contexts_.erase(this);
}

absl::StatusOr<std::shared_ptr<Connector>> Connector::Create(
    std::string_view address, const ClientOptions& options) {
  FIRMLOG_ASSIGN_OR_RETURN(auto endpoints, ParseAddress(address));
  if (!std::ranges::all_of(options.token, absl::ascii_isgraph)) {
    return Refusal(Reason::kInvalidArgument,
                   "the token must be printable ASCII, without spaces");
  }
  InitGrpcProcess();
  FIRMLOG_ASSIGN_OR_RETURN(auto credentials, NewCredentials(options.tls));
  return std::shared_ptr<Connector>(
      new Connector(std::move(endpoints), options, std::move(credentials)));
}

Connector::Connector(std::vector<Endpoint> endpoints, ClientOptions options,
                     std::shared_ptr<grpc::ChannelCredentials> credentials)
    : endpoints_(std::move(endpoints)),
      options_(std::move(options)),
      credentials_(std::move(credentials)) {}

absl::StatusOr<std::unique_ptr<Transport>> Connector::Start() {
  std::unique_ptr<Transport> ring;
  const auto reach = [&](size_t index, const Patience& limit) -> absl::Status {
    const Endpoint& endpoint = endpoints_[index];
    if (endpoint.kind != Endpoint::Kind::kRing) {
      return LinkTo(index, limit, Duration::max()).status();
    }
    FIRMLOG_ASSIGN_OR_RETURN(
        ring, OpenRingTransport(endpoint.target, limit.deadline));
    return absl::OkStatus();
  };
  const Time give_up = After(Clock::now(), options_.connect_wait);
  for (Backoff backoff;;) {
    const absl::Status status = TryEndpoints(PatienceOf({}), reach);
    if (status.ok()) return ring;
    const Time now = Clock::now();
    if (IsPermanent(status) || now >= give_up) return status;
    std::this_thread::sleep_until(std::min(give_up, now + backoff.Next()));
  }
}

absl::Status Connector::TryEndpoints(
    const Patience& patience,
    absl::FunctionRef<absl::Status(size_t, const Patience&)> attempt) {
  absl::Status failure;
  const size_t first = current_;
  for (size_t tried = 0; tried < endpoints_.size(); ++tried) {
    FIRMLOG_RETURN_IF_ERROR(CheckCancelled(patience.stop));
    const size_t index = (first + tried) % endpoints_.size();
    absl::Status status = attempt(
        index, {std::min(patience.deadline, Clock::now() + kAttemptLimit),
                patience.stop});
    if (status.ok()) {
      current_ = index;
      return status;
    }
    // The round is worth repeating if any one endpoint is.
    if (failure.ok() || IsPermanent(failure)) failure = std::move(status);
  }
  FIRMLOG_RETURN_IF_ERROR(CheckCancelled(patience.stop));
  return failure;
}

absl::StatusOr<std::shared_ptr<grpc::Channel>> Connector::NewChannel(
    const Endpoint& endpoint) const {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
  if (endpoint.kind != Endpoint::Kind::kTcp) {
    FIRMLOG_ASSIGN_OR_RETURN(auto socket, ring::ConnectSocket(endpoint.target));
    return grpc::CreateCustomInsecureChannelFromFd(
        "localhost", socket.fd.Release(), arguments);
  }
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMillis);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kKeepaliveTimeoutMillis);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  if (options_.tls && !options_.tls->server_name.empty()) {
    arguments.SetSslTargetNameOverride(options_.tls->server_name);
  }
  return grpc::CreateCustomChannel("dns:///" + endpoint.target, credentials_,
                                   arguments);
}

absl::Status Connector::Probe(Link& link, const Patience& patience) {
  Context context(*this, patience);
  v1::GetInfoResponse info;
  const absl::Status status =
      FromGrpcStatus(link.stub->GetInfo(&context, {}, &info));
  if (status.ok()) {
    link.last_heard = Clock::now();
    return status;
  }
  if (HasReason(status, Reason::kPermissionDenied)) {
    return WithOutcome(status, Outcome::kNotWritten);
  }
  return Refusal(Reason::kUnavailable,
                 absl::StrFormat("cannot reach a daemon at %s: %s",
                                 Quote(endpoints_[link.endpoint].target),
                                 status.message()));
}

absl::StatusOr<std::shared_ptr<Link>> Connector::LinkTo(
    size_t endpoint, const Patience& patience, Duration max_silence) {
  std::unique_lock lock(mutex_);
  std::shared_ptr<Link> link = link_;
  lock.unlock();
  if (link != nullptr && link->endpoint == endpoint) {
    if (Clock::now() - link->last_heard.load() <= max_silence ||
        Probe(*link, patience).ok()) {
      return link;
    }
    FIRMLOG_RETURN_IF_ERROR(CheckCancelled(patience.stop));
    Drop(*link);
  }
  FIRMLOG_ASSIGN_OR_RETURN(const auto channel,
                           NewChannel(endpoints_[endpoint]));
  link = std::make_shared<Link>();
  link->stub = v1::LogService::NewStub(channel);
  link->endpoint = endpoint;
  FIRMLOG_RETURN_IF_ERROR(Probe(*link, patience));
  lock.lock();
  // Of several threads that connected at once, the first wins.
  if (link_ == nullptr || link_->endpoint != endpoint) link_ = link;
  return link_;
}

absl::StatusOr<std::shared_ptr<Link>> Connector::GetLink(
    const Patience& patience) {
  return GetLink(patience, Duration::max());
}

absl::StatusOr<std::shared_ptr<Link>> Connector::GetLink(
    const Patience& patience, Duration max_silence) {
  std::shared_ptr<Link> link;
  FIRMLOG_RETURN_IF_ERROR(TryEndpoints(
      patience, [&](size_t index, const Patience& limit) -> absl::Status {
        FIRMLOG_ASSIGN_OR_RETURN(link, LinkTo(index, limit, max_silence));
        return absl::OkStatus();
      }));
  return link;
}

void Connector::Drop(const Link& link) {
  const std::lock_guard lock(mutex_);
  if (link_.get() == &link) link_.reset();
}

Patience Connector::PatienceOf(const CallOptions& call) const {
  return {DeadlineIn(call.timeout.value_or(options_.timeout)), call.stop};
}

absl::Status Connector::Call(Effect effect, const Patience& patience,
                             Attempt attempt) {
  const bool changes = effect == Effect::kChanges;
  for (Backoff backoff;;) {
    const auto link = GetLink(patience, changes ? kFreshLink : Duration::max());
    absl::Status status = link.status();
    if (link.ok()) {
      Context context(*this, patience);
      status = FromGrpcStatus(attempt(*(*link)->stub, context));
      const bool lost = IsConnectionLoss(status);
      if (!changes && !status.ok()) {
        status = WithOutcome(status, Outcome::kNotWritten);
      }
      if (!lost) {
        (*link)->last_heard = Clock::now();
        return status;
      }
      if (patience.stop.stop_requested()) {
        return WithOutcome(CallCancelled(), DetailOf(status).outcome);
      }
      Drop(**link);
      if (DetailOf(status).outcome == Outcome::kUnknown) return status;
    } else if (IsPermanent(status)) {
      return status;
    }
    FIRMLOG_RETURN_IF_ERROR(Pause(backoff.Next(), patience, status));
  }
}

absl::StatusOr<std::unique_ptr<Transport>> Connector::OpenTransport(
    Time deadline) {
  std::unique_ptr<Transport> transport;
  const auto open = [&](size_t index, const Patience& limit) -> absl::Status {
    const Endpoint& endpoint = endpoints_[index];
    if (endpoint.kind == Endpoint::Kind::kRing) {
      FIRMLOG_ASSIGN_OR_RETURN(
          transport, OpenRingTransport(endpoint.target, limit.deadline));
    } else {
      FIRMLOG_ASSIGN_OR_RETURN(auto link, LinkTo(index, limit, kFreshLink));
      FIRMLOG_ASSIGN_OR_RETURN(
          transport, OpenGrpcTransport(*this, std::move(link), limit.deadline));
    }
    return absl::OkStatus();
  };
  FIRMLOG_RETURN_IF_ERROR(TryEndpoints({.deadline = deadline}, open));
  return transport;
}

absl::StatusOr<uint64_t> Connector::FindLog(LogRef log,
                                            const Patience& patience) {
  v1::DescribeLogRequest request;
  SetLogRef(log, request);
  v1::DescribeLogResponse response;
  FIRMLOG_RETURN_IF_ERROR(Call(
      Effect::kReads, patience, [&](Stub& stub, grpc::ClientContext& context) {
        return stub.DescribeLog(&context, request, &response);
      }));
  return response.log().id();
}

absl::Status Connector::Pause(Duration pause, const Patience& patience,
                              const absl::Status& cause) {
  std::unique_lock lock(mutex_);
  wake_.wait_until(lock, patience.stop,
                   std::min(patience.deadline, Clock::now() + pause),
                   [this] { return closed_.load(); });
  FIRMLOG_RETURN_IF_ERROR(CheckCancelled(patience.stop));
  return Clock::now() < patience.deadline ? absl::OkStatus() : TimedOut(cause);
}

absl::Status Connector::CheckCancelled(const std::stop_token& stop) const {
  if (stop.stop_requested()) return CallCancelled();
  return closed_ ? ClientClosed() : absl::OkStatus();
}

void Connector::Close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  for (Context* context : contexts_) context->TryCancel();
  link_.reset();
  wake_.notify_all();
}

}  // namespace firmlog::client
