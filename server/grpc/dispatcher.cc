#include "server/grpc/dispatcher.h"

#include <google/protobuf/descriptor.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "firmlog/error.h"
#include "firmlog/names.h"
#include "pmem/check.h"
#include "server/engine/snapshot/snapshot_format.h"
#include "server/grpc/bounds.h"
#include "server/grpc/calls.h"

namespace firmlog::server {
namespace {

security::Credentials CredentialsOf(const net::Call& call) {
  security::Credentials credentials;
  std::vector<std::string>& identities = credentials.identities;
  if (const auto user = call.peer().user) {
    identities.push_back(security::UserIdentity(*user));
  }
  for (const std::string& name : call.peer().names) {
    std::string identity = security::CertificateIdentity(name);
    if (identities.empty() || identity != identities.front())
      identities.push_back(std::move(identity));
  }
  if (const auto& sent = call.stream().headers().authorization) {
    constexpr absl::string_view kScheme = "Bearer ";
    // No rule can name the empty token, so any other scheme is refused.
    credentials.token =
        security::TokenIdentity(absl::StartsWithIgnoreCase(*sent, kScheme)
                                    ? sent->substr(kScheme.size())
                                    : "");
  }
  return credentials;
}

}  // namespace

Dispatcher::Dispatcher(Commons& commons, std::vector<UnaryMethod> unary)
    : commons_(commons), unary_(std::move(unary)) {
  constexpr size_t kOwnInput = 0;
  const std::string logs = absl::StrCat("/", kLogServiceName, "/");
  for (const UnaryMethod& each : unary_) {
    Define(logs + each.name, kUnary, kMaxOtherMessageBytes,
           std::bind_front(ServeUnary, std::cref(each)));
  }
  Define(logs + "Append", kUnary, kOwnInput, ServeAppend);
  Define(logs + "AppendSession", kSession, kOwnInput, ServeSession);
  Define(logs + "Read", kRead, kMaxOtherMessageBytes, ServeRead);
  Define(logs + "Backup", kRead,
         engine::kMaxHeldFilesBytes + kMaxOtherMessageBytes, ServeBackup);
  Define("/grpc.health.v1.Health/Check", kHealth, kMaxHealthMessageBytes,
         ServeHealthCheck);
  Define("/grpc.health.v1.Health/Watch", kHealth, kMaxHealthMessageBytes,
         ServeHealthWatch);
  for (const char* const version : {"v1", "v1alpha"}) {
    Define(absl::StrFormat(
               "/grpc.reflection.%s.ServerReflection/ServerReflectionInfo",
               version),
           kReflection, kOwnInput, ServeReflection);
  }
  size_t declared = 0;
  for (const char* const name : kServiceNames) {
    declared += google::protobuf::DescriptorPool::generated_pool()
                    ->FindServiceByName(name)
                    ->method_count();
  }
  FIRMLOG_CHECK(methods_.size() == declared);
}

void Dispatcher::Define(const std::string& path, Kind kind,
                        size_t max_request_bytes,
                        std::function<net::Routine(Rpc&)> serve) {
  const auto* const declared =
      google::protobuf::DescriptorPool::generated_pool()->FindMethodByName(
          absl::StrReplaceAll(path.substr(1), {{"/", "."}}));
  const MethodAccess access = AccessOf(path);
  FIRMLOG_CHECK(declared != nullptr);
  // Or nothing would check the log that its request names.
  FIRMLOG_CHECK(access.scope != MethodAccess::Scope::kNamedLog ||
                max_request_bytes != 0);
  methods_[path] = {kind, IsAppendMethod(path), access, max_request_bytes,
                    std::move(serve)};
}

net::Routine Dispatcher::Serve(AppendGate& gate, net::Call& call) {
  net::Stream& stream = call.stream();
  const auto found = methods_.find(stream.headers().path);
  if (found == methods_.end()) {
    co_return absl::UnimplementedError("the daemon has no method " +
                                       Quote(stream.headers().path));
  }
  const Method& method = found->second;
  Rpc rpc{call, stream, commons_, gate, {commons_.guard, {}}};
  std::optional<Seat> seat;
  absl::Status status = Admit(method, rpc, seat);
  if (!status.ok() && method.appends) commons_.engine.CountRefusal(status);
  if (status.ok() && method.max_request_bytes != 0) {
    stream.LimitInput(method.max_request_bytes, /*is_due=*/true);
    while (!stream.HasInput(method.max_request_bytes) && !call.stopped()) {
      co_await call.Progress();
    }
    status = TakeRequest(method, rpc);
  }
  if (status.ok()) {
    net::Routine served = method.serve(rpc);
    status = co_await served;
  }
  net::Trailers trailers = ToTrailers(status);
  if (rpc.failed_in_transport) trailers.details.clear();
  // It keeps its seat for as long as its client leaves an answer untaken.
  net::Routine end = call.Conclude(std::move(trailers));
  co_return co_await end;
}

absl::Status Dispatcher::Admit(const Method& method, Rpc& rpc,
                               std::optional<Seat>& seat) {
  if (rpc.call.stopped()) return StoppingError();
  if (commons_.guard.restricts()) {
    rpc.caller = security::Caller(commons_.guard, CredentialsOf(rpc.call));
    FIRMLOG_RETURN_IF_ERROR(AuthorizeCall(method.access, rpc.caller));
  }
  constexpr std::array<std::pair<size_t, const char*>, kKinds> kLimits = {
      {{kMaxUnaryCalls, "calls in progress"},
       {kMaxStreams, "append sessions"},
       {kMaxStreams, "open reads"},
       {kMaxHealthCalls, "health checks and watches"},
       {kMaxReflections, "reflection calls"}}};
  const auto [limit, what] = kLimits[method.kind];
  const bool modest = rpc.call.neighbours() < kFewCalls;
  if (seat.emplace(calls_[method.kind]).number() <= (modest ? 2 : 1) * limit) {
    return absl::OkStatus();
  }
  seat.reset();
  return Refusal(
      Reason::kLimitReached,
      absl::StrFormat("the daemon is at its limit of %d %s", limit, what),
      limit);
}

absl::Status Dispatcher::TakeRequest(const Method& method, Rpc& rpc) {
  if (rpc.call.stopped()) return StoppingError();
  FIRMLOG_ASSIGN_OR_RETURN(rpc.request, rpc.Take(method.max_request_bytes));
  if (!rpc.commons.guard.restricts()) return absl::OkStatus();
  return AuthorizeRequest(method.access, rpc.caller, rpc.request);
}

net::Trailers Dispatcher::Refuse(std::string_view path,
                                 const absl::Status& why) {
  if (IsAppendMethod(path)) commons_.engine.CountRefusal(why);
  return ToTrailers(why);
}

bool Dispatcher::idle() const {
  return std::ranges::all_of(calls_, [](size_t count) { return count == 0; });
}

}  // namespace firmlog::server
