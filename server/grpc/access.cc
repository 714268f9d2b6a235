#include "server/grpc/access.h"

#include <algorithm>
#include <array>

#include "firmlog/v1/firmlog.pb.h"
#include "pmem/check.h"
#include "server/grpc/unary_methods.h"

namespace firmlog::server {

MethodAccess AccessOf(std::string_view path) {
  using enum MethodAccess::Scope;
  using enum security::Rights;
  struct Row {
    std::string_view name;
    MethodAccess access;
  };
  // docs/security.md has this table too.
  static constexpr auto kLogService = std::to_array<Row>({
      {"GetInfo", {kKnownCaller}},
      {"ListLogs", {kKnownCaller}},
      {"Append", {kKnownCaller}},
      {"AppendSession", {kKnownCaller}},
      {"Work", {kKnownCaller}},
      {"ListQueues", {kKnownCaller}},
      // A writer asks for its log's id.
      {"DescribeLog", {kNamedLog, kAnyRight}},
      {"Fence", {kNamedLog, kAppend}},
      {"GetProducer", {kNamedLog, kAppend}},
      {"Read", {kNamedLog, kRead}},
      {"GetLatest", {kNamedLog, kRead}},
      {"SetCursor", {kNamedLog, kRead}},
      {"GetCursor", {kNamedLog, kRead}},
      {"ListCursors", {kNamedLog, kRead}},
      {"DescribeQueue", {kNamedLog, kRead}},
      {"ListPending", {kNamedLog, kRead}},
      {"CreateLog", {kNamedLog, kAdmin}},
      {"UpdateLog", {kNamedLog, kAdmin}},
      {"DeleteLog", {kNamedLog, kAdmin}},
      {"Trim", {kNamedLog, kAdmin}},
      {"DeleteProducer", {kNamedLog, kAdmin}},
      {"DeleteCursor", {kNamedLog, kAdmin}},
      {"CreateQueue", {kNamedLog, kAdmin}},
      {"UpdateQueue", {kNamedLog, kAdmin}},
      {"DeleteQueue", {kNamedLog, kAdmin}},
      {"Redrive", {kNamedLog, kAdmin}},
      {"GetMetrics", {kEveryLog, kRead}},
      {"Backup", {kEveryLog, kAdmin}},
      {"GetGroup", {kKnownCaller}},
      {"HandOver", {kEveryLog, kAdmin}},
      {"RemoveMember", {kEveryLog, kAdmin}},
      {"SetMinInSync", {kEveryLog, kAdmin}},
  });
  if (path.starts_with("/grpc.health.v1.Health/") ||
      path.starts_with("/grpc.reflection.")) {
    return {kAnybody};
  }
  constexpr std::string_view kPrefix = "/firmlog.v1.LogService/";
  if (!path.starts_with(kPrefix)) return {};
  const auto* const row =
      std::ranges::find(kLogService, path.substr(kPrefix.size()), &Row::name);
  return row == kLogService.end() ? MethodAccess() : row->access;
}

bool IsAppendMethod(std::string_view path) {
  return path == "/firmlog.v1.LogService/Append" ||
         path == "/firmlog.v1.LogService/AppendSession";
}

absl::Status AuthorizeCall(const MethodAccess& access,
                           security::Caller& caller) {
  using enum MethodAccess::Scope;
  if (access.scope == kAnybody) return absl::OkStatus();
  FIRMLOG_RETURN_IF_ERROR(caller.CheckKnown());
  if (access.scope == kEveryLog) return caller.CheckEveryLog(access.rights);
  if (access.scope != kNobody) return absl::OkStatus();
  return caller.Deny("use a method that no right covers");
}

absl::Status AuthorizeRequest(const MethodAccess& access,
                              security::Caller& caller,
                              std::string_view request) {
  if (access.scope != MethodAccess::Scope::kNamedLog) return absl::OkStatus();
  // The handler's own parser, so that both see the same name even if the field
  // is repeated.
  v1::DescribeLogRequest named;
  FIRMLOG_RETURN_IF_ERROR(ParseRequest(request, named));
  return caller.Check(access.rights, named.log());
}

}  // namespace firmlog::server
