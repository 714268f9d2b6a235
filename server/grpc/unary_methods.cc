#include "server/grpc/unary_methods.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "firmlog/error.h"
#include "firmlog/limits.h"
#include "pmem/check.h"
#include "proto/convert.h"
#include "server/grpc/known_fields.h"

namespace firmlog::server {
namespace {

using engine::Engine;

// Only a call that changes nothing may ignore a field that it does not know.
enum class Effect : uint8_t { kChanges, kReads };

template <typename Value, typename Message>
absl::Status Fill(const absl::StatusOr<Value>& value, Message& out) {
  if (value.ok()) ToProto(*value, out);
  return value.status();
}

absl::Status CreateLog(Engine& engine, const v1::CreateLogRequest& in,
                       v1::CreateLogResponse& out) {
  return Fill(engine.CreateLog(in.log(), FromProto(in.settings())),
              *out.mutable_log());
}

absl::Status UpdateLog(Engine& engine, const v1::UpdateLogRequest& in,
                       v1::UpdateLogResponse& out) {
  return Fill(engine.UpdateLog(LogRefOf(in), FromProto(in)),
              *out.mutable_log());
}

absl::Status DeleteLog(Engine& engine, const v1::DeleteLogRequest& in,
                       v1::DeleteLogResponse& /*out*/) {
  return engine.DeleteLog(LogRefOf(in), in.fence_token());
}

absl::Status DescribeLog(Engine& engine, const v1::DescribeLogRequest& in,
                         v1::DescribeLogResponse& out) {
  return Fill(engine.DescribeLog(LogRefOf(in)), *out.mutable_log());
}

// Not even the page's token may name a log that the caller has no right to.
absl::StatusOr<std::string> ListLogs(Engine& engine, std::string_view bytes,
                                     security::Caller& caller) {
  v1::ListLogsRequest in;
  FIRMLOG_RETURN_IF_ERROR(ParseRequest(bytes, in));
  const size_t size = in.page_size() == 0
                          ? kMaxListPageLogs
                          : std::min<size_t>(in.page_size(), kMaxListPageLogs);
  LogPage shown;
  LogPage found{.next_page_token = in.page_token()};
  size_t wanted = size + 1;
  do {
    FIRMLOG_ASSIGN_OR_RETURN(
        found,
        engine.ListLogs(in.prefix(), std::exchange(wanted, kMaxListPageLogs),
                        found.next_page_token));
    for (LogInfo& log : found.logs) {
      if (!caller.May(security::kAnyRight, log.name)) continue;
      if (shown.logs.size() == size) {
        shown.next_page_token = log.name;
        break;
      }
      shown.logs.push_back(std::move(log));
    }
  } while (shown.next_page_token.empty() && !found.next_page_token.empty());
  v1::ListLogsResponse out;
  ToProto(shown, out);
  return out.SerializeAsString();
}

absl::Status Fence(Engine& engine, const v1::FenceRequest& in,
                   v1::FenceResponse& out) {
  std::optional<uint64_t> expected_token;
  if (in.has_expected_token()) expected_token = in.expected_token();
  return Fill(engine.Fence(LogRefOf(in), expected_token), out);
}

absl::Status Trim(Engine& engine, const v1::TrimRequest& in,
                  v1::TrimResponse& out) {
  return Fill(engine.Trim(LogRefOf(in), in.before_lsn(), in.fence_token()),
              out);
}

absl::Status GetProducer(Engine& engine, const v1::GetProducerRequest& in,
                         v1::GetProducerResponse& out) {
  return Fill(engine.GetProducer(LogRefOf(in), in.producer()), out);
}

absl::Status DeleteProducer(Engine& engine, const v1::DeleteProducerRequest& in,
                            v1::DeleteProducerResponse& /*out*/) {
  return engine.DeleteProducer(LogRefOf(in), in.producer());
}

absl::Status GetLatest(Engine& engine, const v1::GetLatestRequest& in,
                       v1::GetLatestResponse& out) {
  const auto keep = [&out](const engine::StoredRecord& stored) {
    v1::Record& record = *out.mutable_record();
    ToProto(stored.record, record);
    record.set_lsn(stored.lsn);
    record.set_time_unix_nanos(stored.time_unix_nanos);
  };
  FIRMLOG_ASSIGN_OR_RETURN(const uint64_t lsn,
                           engine.GetLatest(LogRefOf(in), in.key(), keep));
  out.set_lsn(lsn);
  return absl::OkStatus();
}

absl::StatusOr<std::string> SetCursor(Engine& engine, std::string_view bytes,
                                      security::Caller& caller) {
  v1::SetCursorRequest in;
  FIRMLOG_RETURN_IF_ERROR(ParseRequest(bytes, in));
  FIRMLOG_RETURN_IF_ERROR(CheckFieldsAreKnown(in));
  engine::CursorRights rights;
  if (!caller.May(security::kAdmin, in.log())) {
    using enum engine::CursorRights::Level;
    rights = {caller.May(security::kHold, in.log()) ? kHold : kRead,
              caller.OwnerDigests(in.log())};
    // The rules may have changed since the call was admitted.
    if (rights.identities.empty()) return caller.Deny("set this cursor");
  }
  const absl::StatusOr<CursorInfo> cursor =
      engine.SetCursor(LogRefOf(in), in.cursor(), FromProto(in), rights);
  if (HasReason(cursor.status(), Reason::kPermissionDenied)) {
    return caller.Deny("set the cursor: " +
                       std::string(cursor.status().message()));
  }
  v1::SetCursorResponse out;
  FIRMLOG_RETURN_IF_ERROR(Fill(cursor, *out.mutable_cursor()));
  return out.SerializeAsString();
}

absl::Status GetCursor(Engine& engine, const v1::GetCursorRequest& in,
                       v1::GetCursorResponse& out) {
  return Fill(engine.GetCursor(LogRefOf(in), in.cursor()),
              *out.mutable_cursor());
}

absl::Status DeleteCursor(Engine& engine, const v1::DeleteCursorRequest& in,
                          v1::DeleteCursorResponse& /*out*/) {
  return engine.DeleteCursor(LogRefOf(in), in.cursor());
}

absl::Status ListCursors(Engine& engine, const v1::ListCursorsRequest& in,
                         v1::ListCursorsResponse& out) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto cursors,
                           engine.ListCursors(LogRefOf(in)));
  for (const CursorInfo& cursor : cursors) ToProto(cursor, *out.add_cursors());
  return absl::OkStatus();
}

template <typename Target, typename Request, typename Response>
UnaryMethod::Handler Bind(Target& target,
                          absl::Status (*handle)(Target&, const Request&,
                                                 Response&),
                          Effect effect = Effect::kChanges) {
  return [&target, handle, effect](
             std::string_view bytes,
             security::Caller& /*caller*/) -> absl::StatusOr<std::string> {
    Request request;
    FIRMLOG_RETURN_IF_ERROR(ParseRequest(bytes, request));
    if (effect == Effect::kChanges) {
      FIRMLOG_RETURN_IF_ERROR(CheckFieldsAreKnown(request));
    }
    Response response;
    FIRMLOG_RETURN_IF_ERROR(handle(target, request, response));
    return response.SerializeAsString();
  };
}

UnaryMethod::Handler BindGetInfo(Engine& engine, const GroupControl* group) {
  return [&engine, group](
             std::string_view bytes,
             security::Caller& /*caller*/) -> absl::StatusOr<std::string> {
    v1::GetInfoRequest request;
    FIRMLOG_RETURN_IF_ERROR(ParseRequest(bytes, request));
    ServerInfo info = engine.GetInfo();
    if (group != nullptr) group->Describe(info);
    v1::GetInfoResponse response;
    ToProto(info, response);
    return response.SerializeAsString();
  };
}

absl::Status GetGroup(GroupControl& group, const v1::GetGroupRequest& /*in*/,
                      v1::GetGroupResponse& out) {
  return Fill(group.GetGroup(), out);
}

absl::Status HandOver(GroupControl& group, const v1::HandOverRequest& in,
                      v1::HandOverResponse& out) {
  FIRMLOG_ASSIGN_OR_RETURN(*out.mutable_leader(), group.HandOver(in.member()));
  return absl::OkStatus();
}

absl::Status RemoveMember(GroupControl& group,
                          const v1::RemoveMemberRequest& in,
                          v1::RemoveMemberResponse& /*out*/) {
  return group.RemoveMember(in.member());
}

absl::Status SetMinInSync(GroupControl& group,
                          const v1::SetMinInSyncRequest& in,
                          v1::SetMinInSyncResponse& /*out*/) {
  return group.SetMinInSync(in.count());
}

template <typename Method>
UnaryMethod::Handler BindToGroup(GroupControl* group, Method method,
                                 Effect effect = Effect::kChanges) {
  if (group != nullptr) return Bind(*group, method, effect);
  return [](std::string_view, security::Caller&) {
    return Refusal(
        Reason::kInvalidArgument,
        "this daemon is a single node: it was started without --group");
  };
}

UnaryMethod::Handler BindGetMetrics(std::function<std::string()> metrics) {
  return [metrics = std::move(metrics)](
             std::string_view bytes,
             security::Caller& /*caller*/) -> absl::StatusOr<std::string> {
    v1::GetMetricsRequest request;
    FIRMLOG_RETURN_IF_ERROR(ParseRequest(bytes, request));
    v1::GetMetricsResponse response;
    response.set_text(metrics());
    return response.SerializeAsString();
  };
}

}  // namespace

absl::Status ParseRequest(std::string_view bytes,
                          google::protobuf::MessageLite& request) {
  if (request.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    return absl::OkStatus();
  }
  return Refusal(Reason::kInvalidArgument,
                 "the request is not a well-formed protobuf message, or has a "
                 "name that is not UTF-8");
}

std::vector<UnaryMethod> LogServiceUnaryMethods(
    Engine& engine, std::function<std::string()> metrics, GroupControl* group) {
  return {
      {.name = "GetInfo",
       .handler = BindGetInfo(engine, group),
       .blocks = false},
      {"GetMetrics", BindGetMetrics(std::move(metrics))},
      {"GetGroup", BindToGroup(group, GetGroup, Effect::kReads)},
      {"HandOver", BindToGroup(group, HandOver)},
      {"RemoveMember", BindToGroup(group, RemoveMember)},
      {"SetMinInSync", BindToGroup(group, SetMinInSync)},
      {"CreateLog", Bind(engine, CreateLog)},
      {"UpdateLog", Bind(engine, UpdateLog)},
      {"DeleteLog", Bind(engine, DeleteLog)},
      {"DescribeLog", Bind(engine, DescribeLog, Effect::kReads)},
      {"ListLogs", std::bind_front(ListLogs, std::ref(engine))},
      {"Fence", Bind(engine, Fence)},
      {"Trim", Bind(engine, Trim)},
      {"GetProducer", Bind(engine, GetProducer, Effect::kReads)},
      {"DeleteProducer", Bind(engine, DeleteProducer)},
      {"GetLatest", Bind(engine, GetLatest, Effect::kReads)},
      {"SetCursor", std::bind_front(SetCursor, std::ref(engine))},
      {"GetCursor", Bind(engine, GetCursor, Effect::kReads)},
      {"DeleteCursor", Bind(engine, DeleteCursor)},
      {"ListCursors", Bind(engine, ListCursors, Effect::kReads)},
  };
}

}  // namespace firmlog::server
