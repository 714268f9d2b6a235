#include "client/cpp/connector.h"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <sstream>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "firmlog/names.h"
#include "pmem/check.h"
#include "proto/convert.h"

namespace firmlog::client {
namespace {

// How long an attempt waits for an endpoint that stays silent.
constexpr Duration kAttemptLimit = std::chrono::seconds(5);
// The same, if there are other endpoints. A daemon in use that has been quiet
// for the period is asked for a sign of life, and has as long to give it.
constexpr Duration kSilenceLimit = std::chrono::seconds(2);
constexpr Duration kWatchPeriod = std::chrono::milliseconds(500);
// With a short timeout the endpoints share it, but none gets less than this.
constexpr Duration kLeastShare = std::chrono::milliseconds(250);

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

Connector::Context::Context(Connector& connector, const Patience& patience,
                            const Link* link)
    : connector_(connector),
      link_(link),
      on_stop_(patience.stop, Canceller{this}) {
  set_deadline(ToGrpcTime(patience.deadline));
  if (const std::string& token = connector.options_.token; !token.empty()) {
    AddMetadata("authorization", "Bearer " + token);
  }
  const std::lock_guard lock(connector.mutex_);
  connector.contexts_.insert(this);
  if (connector.closed_ || (link != nullptr && link->silent)) TryCancel();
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
    : route_(std::move(endpoints)),
      options_(std::move(options)),
      credentials_(std::move(credentials)) {}

absl::StatusOr<std::unique_ptr<Transport>> Connector::Start() {
  std::unique_ptr<Transport> ring;
  const auto reach = [&](const Endpoint& endpoint,
                         const Patience& limit) -> absl::Status {
    if (!endpoint.is_ring()) {
      return LinkTo(endpoint, limit, Duration::max()).status();
    }
    FIRMLOG_ASSIGN_OR_RETURN(ring, OpenTransport(endpoint, limit));
    return absl::OkStatus();
  };
  const Time give_up = After(Clock::now(), options_.connect_wait);
  const Time deadline = std::max(give_up, PatienceOf({}).deadline);
  absl::Status cause;
  for (Backoff backoff;;) {
    const absl::Status status = TryEndpoints({.deadline = deadline}, reach);
    if (status.ok()) return ring;
    if (IsPermanent(status)) return status;
    const Time now = Clock::now();
    // An attempt that the deadline cut short says little.
    if (cause.ok() || now < deadline) cause = status;
    // An endpoint has not been tried until its name has been looked up.
    const Time end = resolver_.idle() ? give_up : deadline;
    if (now >= end) return cause;
    std::this_thread::sleep_until(
        std::min(end, now + backoff.Next(route_.max_pause())));
  }
}

absl::Status Connector::TryEndpoints(
    const Patience& patience,
    absl::FunctionRef<absl::Status(const Endpoint&, const Patience&)> attempt) {
  FIRMLOG_RETURN_IF_ERROR(CheckCancelled(patience.stop));
  absl::Status failure;
  const Duration limit = route_.has_choice() ? kSilenceLimit : kAttemptLimit;
  for (size_t left = route_.round_size(); left > 0; --left) {
    const Endpoint endpoint = route_.current();
    const Time now = Clock::now();
    const Duration share = std::clamp(
        (patience.deadline - now) / static_cast<int>(left), kLeastShare, limit);
    absl::Status status = attempt(
        endpoint, {std::min(patience.deadline, now + share), patience.stop});
    if (status.ok()) return status;
    FIRMLOG_RETURN_IF_ERROR(CheckCancelled(patience.stop));
    route_.Leave(endpoint, status);
    // The round is worth repeating if any one endpoint is.
    if (failure.ok() || IsPermanent(failure)) failure = std::move(status);
    if (Clock::now() >= patience.deadline) break;
  }
  return failure;
}

bool Connector::Answers(Link& link, const Patience& patience) {
  Context context(*this, patience, &link);
  v1::GetInfoResponse info;
  if (!link.stub->GetInfo(&context, {}, &info).ok()) return false;
  link.last_heard = Clock::now();
  return true;
}

absl::StatusOr<std::shared_ptr<Link>> Connector::LinkTo(
    const Endpoint& endpoint, const Patience& patience, Duration max_silence) {
  std::unique_lock lock(mutex_);
  std::shared_ptr<Link> link = link_;
  lock.unlock();
  if (link != nullptr && link->endpoint == endpoint) {
    if (Clock::now() - link->last_heard.load() <= max_silence ||
        Answers(*link, patience)) {
      return link;
    }
    FIRMLOG_RETURN_IF_ERROR(CheckCancelled(patience.stop));
    Drop(*link);
  }
  FIRMLOG_ASSIGN_OR_RETURN(link, Dial(endpoint, patience));
  lock.lock();
  // Of several threads that connected at once, the first wins.
  if (link_ != nullptr && link_->endpoint == endpoint) return link_;
  link_ = link;
  if (route_.has_choice()) {
    watched_.push_back(link);
    if (!watcher_.joinable()) {
      watcher_ =
          std::jthread([this](const std::stop_token& stop) { Watch(stop); });
    }
  }
  return link;
}

// gRPC's own pings would need a thread that reads the socket all the time.
void Connector::Watch(const std::stop_token& stop) {
  const auto closed = [this] { return closed_.load(); };
  std::unique_lock lock(mutex_);
  while (!wake_.wait_for(lock, stop, kWatchPeriod, closed) &&
         !stop.stop_requested()) {
    std::erase_if(watched_, [](const auto& link) { return link.expired(); });
    const std::vector<std::weak_ptr<Link>> links = watched_;
    lock.unlock();
    for (const std::weak_ptr<Link>& watched : links) {
      const std::shared_ptr<Link> link = watched.lock();
      if (link == nullptr || link->silent) continue;
      const Time heard = link->last_heard;
      const Time asked = Clock::now();
      if (asked - heard < kWatchPeriod / 2) continue;
      // A broken link fails early, and its calls find out by themselves.
      if (!Answers(*link, {asked + kSilenceLimit, stop}) &&
          Clock::now() - asked > kSilenceLimit / 2 &&
          link->last_heard.load() == heard) {
        CutOff(*link);
      }
    }
    lock.lock();
  }
}

void Connector::CutOff(Link& link) {
  Reroute(link, WentSilent());
  const std::lock_guard lock(mutex_);
  link.silent = true;
  for (Context* context : contexts_) {
    if (context->link_ == &link) context->TryCancel();
  }
}

absl::StatusOr<std::shared_ptr<Link>> Connector::GetLink(
    const Patience& patience, Duration max_silence) {
  std::shared_ptr<Link> link;
  FIRMLOG_RETURN_IF_ERROR(TryEndpoints(
      patience,
      [&](const Endpoint& endpoint, const Patience& limit) -> absl::Status {
        FIRMLOG_ASSIGN_OR_RETURN(link, LinkTo(endpoint, limit, max_silence));
        return absl::OkStatus();
      }));
  return link;
}

void Connector::Drop(const Link& link) {
  const std::lock_guard lock(mutex_);
  if (link_.get() == &link) link_.reset();
}

bool Connector::Reroute(const Link& link, const absl::Status& failure) {
  if (IsConnectionLoss(failure)) {
    Drop(link);
  } else if (!IsGroupRefusal(failure)) {
    return false;
  }
  route_.Leave(link.endpoint, failure);
  return !route_.IsFinal(failure);
}

Patience Connector::PatienceOf(const CallOptions& call) const {
  return {DeadlineIn(call.timeout.value_or(options_.timeout)), call.stop};
}

absl::Status Connector::Call(Effect effect, const Patience& patience,
                             Attempt attempt) {
  const bool changes = effect == Effect::kChanges;
  absl::Status cause;
  for (Backoff backoff;;) {
    const auto link = GetLink(patience, changes ? kFreshLink : Duration::max());
    absl::Status status = link.status();
    if (link.ok()) {
      Context context(*this, patience, link->get());
      status = FromGrpcStatus(attempt(*(*link)->stub, context));
      if (status.ok()) {
        (*link)->last_heard = Clock::now();
        return status;
      }
      const bool lost = IsConnectionLoss(status);
      if (lost && (*link)->silent) status = WentSilent();
      const Outcome outcome =
          changes ? DetailOf(status).outcome : Outcome::kNotWritten;
      if (lost && patience.stop.stop_requested()) {
        return WithOutcome(CallCancelled(), outcome);
      }
      if (HasReason(status, Reason::kDeadlineExceeded) &&
          (!HasDetail(status) || IsGroupRefusal(cause))) {
        return WithOutcome(TimedOut(cause), outcome);
      }
      if (!Reroute(**link, status) || outcome == Outcome::kUnknown) {
        return changes ? status : WithOutcome(status, outcome);
      }
    } else if (IsPermanent(status)) {
      return status;
    }
    // An attempt that the deadline cut short says little.
    if (cause.ok() || Clock::now() < patience.deadline) {
      cause = Blame(cause, status);
    }
    FIRMLOG_RETURN_IF_ERROR(Pause(backoff, patience, cause));
  }
}

absl::StatusOr<std::unique_ptr<Transport>> Connector::OpenTransport(
    Time deadline) {
  std::unique_ptr<Transport> transport;
  FIRMLOG_RETURN_IF_ERROR(TryEndpoints(
      {.deadline = deadline},
      [&](const Endpoint& endpoint, const Patience& limit) -> absl::Status {
        FIRMLOG_ASSIGN_OR_RETURN(transport, OpenTransport(endpoint, limit));
        return absl::OkStatus();
      }));
  return transport;
}

absl::StatusOr<std::unique_ptr<Transport>> Connector::OpenTransport(
    const Endpoint& endpoint, const Patience& patience) {
  {
    const std::lock_guard lock(mutex_);
    transport_endpoint_ = endpoint;
  }
  if (endpoint.is_ring() && !route_.has_choice()) {
    return OpenRingTransport(endpoint.target, patience.deadline, nullptr);
  }
  FIRMLOG_ASSIGN_OR_RETURN(auto link, LinkTo(endpoint, patience, kFreshLink));
  if (endpoint.is_ring()) {
    return OpenRingTransport(endpoint.target, patience.deadline,
                             {link, &link->silent});
  }
  return OpenGrpcTransport(*this, std::move(link), patience.deadline);
}

void Connector::OnTransportEnd(const absl::Status& failure) {
  const std::lock_guard lock(mutex_);
  route_.Leave(transport_endpoint_, failure);
}

absl::Status Connector::Pause(Backoff& backoff, const Patience& patience,
                              const absl::Status& cause) {
  const Duration pause = backoff.Next(route_.max_pause());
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
