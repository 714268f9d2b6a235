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
#include "firmlog/limits.h"
#include "firmlog/names.h"
#include "pmem/check.h"
#include "proto/wire_fields.h"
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

// Before it is parsed, since other fields can take far more memory than bytes.
absl::Status CheckOnlyKeyIsLong(std::string_view request, int key_field) {
  size_t rest = request.size();
  for (wire::FieldReader field(request); field.Next();) {
    if (field.tag() == wire::BytesTag(key_field)) {
      rest = request.size() - field.bytes().size();
    }
  }
  if (rest <= kMaxOtherMessageBytes) return absl::OkStatus();
  return Refusal(Reason::kTooLarge,
                 absl::StrFormat("the request has %d bytes besides its key, "
                                 "and the limit is %d",
                                 rest, kMaxOtherMessageBytes));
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
  Define(logs + "Work", kWork, kOwnInput, ServeWork);
  Define(logs + "Read", kRead, kMaxOtherMessageBytes, ServeRead);
  AllowLongKey(logs + "Read", v1::ReadRequest::kKeyFieldNumber);
  AllowLongKey(logs + "GetLatest", v1::GetLatestRequest::kKeyFieldNumber);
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

void Dispatcher::AllowLongKey(const std::string& path, int key_field) {
  Method& method = methods_.at(path);
  method.max_request_bytes += kMaxKeyBytes;
  method.key_field = key_field;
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
  std::optional<Seat> long_key;
  if (status.ok() && method.key_field != 0)
    status = AdmitLongKey(rpc, long_key);
  // A client that takes no answer must not keep what was refused in memory.
  if (!status.ok()) std::string().swap(rpc.request);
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
       {kMaxStreams, "workers"},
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
  if (method.key_field != 0) {
    FIRMLOG_RETURN_IF_ERROR(CheckOnlyKeyIsLong(rpc.request, method.key_field));
  }
  if (!rpc.commons.guard.restricts()) return absl::OkStatus();
  return AuthorizeRequest(method.access, rpc.caller, rpc.request);
}

// A stream's bounds do not cover a request that it has given up, or inflated.
absl::Status Dispatcher::AdmitLongKey(const Rpc& rpc,
                                      std::optional<Seat>& seat) {
  const size_t bytes = rpc.request.size();
  if (bytes <= kMaxOtherMessageBytes ||
      seat.emplace(long_request_bytes_, bytes).number() <=
          kLongRequestsBudgetBytes) {
    return absl::OkStatus();
  }
  seat.reset();
  return Refusal(Reason::kLimitReached,
                 absl::StrFormat("the daemon is at its limit of %d bytes of "
                                 "long keys in reads and lookups",
                                 kLongRequestsBudgetBytes),
                 kLongRequestsBudgetBytes);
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
