#include "server/grpc/unary_methods.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "firmlog/error.h"
#include "firmlog/limits.h"
#include "pmem/check.h"
#include "proto/convert.h"
#include "proto/convert_queues.h"
#include "server/wire/append_rights.h"
#include "server/wire/known_fields.h"

namespace firmlog::server {
namespace {

using engine::Engine;

// Only a call that changes nothing may ignore a field that it does not know.
enum class Effect : uint8_t { kChanges, kReads };

// A method's work, which ends with its response filled.
using Work = engine::Pending<absl::Status>;

template <typename Value, typename Message>
absl::Status Fill(const absl::StatusOr<Value>& value, Message& out) {
  if (value.ok()) ToProto(*value, out);
  return value.status();
}

template <typename Value, typename Message>
Work Fill(engine::PendingOr<Value> pending, Message& out) {
  return std::move(pending).Then(
      [&out](const absl::StatusOr<Value>& value) { return Fill(value, out); });
}

Work CreateLog(Engine& engine, const v1::CreateLogRequest& in,
               v1::CreateLogResponse& out) {
  return Fill(engine.CreateLog(in.log(), FromProto(in.settings())),
              *out.mutable_log());
}

Work UpdateLog(Engine& engine, const v1::UpdateLogRequest& in,
               v1::UpdateLogResponse& out) {
  return Fill(engine.UpdateLog(LogRefOf(in), FromProto(in)),
              *out.mutable_log());
}

Work DeleteLog(Engine& engine, const v1::DeleteLogRequest& in,
               v1::DeleteLogResponse& /*out*/) {
  return engine.DeleteLog(LogRefOf(in), in.fence_token());
}

Work DescribeLog(Engine& engine, const v1::DescribeLogRequest& in,
                 v1::DescribeLogResponse& out) {
  return Fill(engine.DescribeLog(LogRefOf(in)), *out.mutable_log());
}

// Not even the page's token may name a log that the caller has no right to.
Work ListLogs(Engine& engine, const v1::ListLogsRequest& in,
              v1::ListLogsResponse& out, security::Caller& caller) {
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
  ToProto(shown, out);
  return absl::OkStatus();
}

Work Fence(Engine& engine, const v1::FenceRequest& in, v1::FenceResponse& out) {
  std::optional<uint64_t> expected_token;
  if (in.has_expected_token()) expected_token = in.expected_token();
  return Fill(engine.Fence(LogRefOf(in), expected_token), out);
}

Work Trim(Engine& engine, const v1::TrimRequest& in, v1::TrimResponse& out) {
  return Fill(engine.Trim(LogRefOf(in), in.before_lsn(), in.fence_token()),
              out);
}

Work GetProducer(Engine& engine, const v1::GetProducerRequest& in,
                 v1::GetProducerResponse& out) {
  return Fill(engine.GetProducer(LogRefOf(in), in.producer()), out);
}

Work DeleteProducer(Engine& engine, const v1::DeleteProducerRequest& in,
                    v1::DeleteProducerResponse& /*out*/) {
  return engine.DeleteProducer(LogRefOf(in), in.producer());
}

Work GetLatest(Engine& engine, const v1::GetLatestRequest& in,
               v1::GetLatestResponse& out) {
  const auto keep = [&out](const engine::StoredRecord& stored) {
    v1::Record& record = *out.mutable_record();
    ToProto(stored.record, record);
    record.set_lsn(stored.lsn);
    record.set_time_unix_nanos(stored.time_unix_nanos);
  };
  return engine.GetLatest(LogRefOf(in), in.key(), keep)
      .Then([&out](const absl::StatusOr<uint64_t>& lsn) {
        out.set_lsn(lsn.value_or(0));
        return lsn.status();
      });
}

Work SetCursor(Engine& engine, const v1::SetCursorRequest& in,
               v1::SetCursorResponse& out, security::Caller& caller) {
  FIRMLOG_ASSIGN_OR_RETURN(const engine::CursorRights rights,
                           CursorRightsOf(caller, in.log()));
  return Fill(
             engine.SetCursor(LogRefOf(in), in.cursor(), FromProto(in), rights),
             *out.mutable_cursor())
      .Then([&caller](const absl::Status& status) {
        if (!HasReason(status, Reason::kPermissionDenied)) return status;
        return caller.Deny("set the cursor: " + std::string(status.message()));
      });
}

Work GetCursor(Engine& engine, const v1::GetCursorRequest& in,
               v1::GetCursorResponse& out) {
  return Fill(engine.GetCursor(LogRefOf(in), in.cursor()),
              *out.mutable_cursor());
}

Work DeleteCursor(Engine& engine, const v1::DeleteCursorRequest& in,
                  v1::DeleteCursorResponse& /*out*/) {
  return engine.DeleteCursor(LogRefOf(in), in.cursor());
}

Work ListCursors(Engine& engine, const v1::ListCursorsRequest& in,
                 v1::ListCursorsResponse& out) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto cursors,
                           engine.ListCursors(LogRefOf(in)));
  for (const CursorInfo& cursor : cursors) ToProto(cursor, *out.add_cursors());
  return absl::OkStatus();
}

// A queue appends its dead letters with the rights of whoever set it up.
absl::Status AuthorizeSettings(const v1::QueueSettings& settings,
                               security::Caller& caller) {
  const std::string& log = settings.dead_letter_log();
  return log.empty() ? absl::OkStatus() : caller.Check(security::kAppend, log);
}

Work CreateQueue(Engine& engine, const v1::CreateQueueRequest& in,
                 v1::CreateQueueResponse& out, security::Caller& caller) {
  FIRMLOG_RETURN_IF_ERROR(AuthorizeSettings(in.settings(), caller));
  return Fill(
      engine.CreateQueue(LogRefOf(in), in.queue(), FromProto(in.settings()),
                         {in.from_lsn(), in.only_new()}),
      *out.mutable_queue());
}

Work UpdateQueue(Engine& engine, const v1::UpdateQueueRequest& in,
                 v1::UpdateQueueResponse& out, security::Caller& caller) {
  FIRMLOG_RETURN_IF_ERROR(AuthorizeSettings(in.settings(), caller));
  return Fill(
      engine.UpdateQueue(LogRefOf(in), in.queue(), FromProto(in.settings())),
      *out.mutable_queue());
}

Work DeleteQueue(Engine& engine, const v1::DeleteQueueRequest& in,
                 v1::DeleteQueueResponse& /*out*/) {
  return engine.DeleteQueue(LogRefOf(in), in.queue());
}

Work DescribeQueue(Engine& engine, const v1::DescribeQueueRequest& in,
                   v1::DescribeQueueResponse& out) {
  return Fill(engine.DescribeQueue(LogRefOf(in), in.queue()),
              *out.mutable_queue());
}

Work ListQueues(Engine& engine, const v1::ListQueuesRequest& in,
                v1::ListQueuesResponse& out, security::Caller& caller) {
  if (!in.log().empty() || in.log_id() != 0)
    FIRMLOG_RETURN_IF_ERROR(caller.Check(security::kRead, in.log()));
  FIRMLOG_ASSIGN_OR_RETURN(const auto queues, engine.ListQueues(LogRefOf(in)));
  for (const QueueInfo& queue : queues) {
    if (caller.May(security::kRead, queue.log))
      ToProto(queue, *out.add_queues());
  }
  return absl::OkStatus();
}

Work ListPending(Engine& engine, const v1::ListPendingRequest& in,
                 v1::ListPendingResponse& out) {
  return Fill(engine.ListPending(LogRefOf(in), in.queue(), in.from_lsn(),
                                 in.page_size()),
              out);
}

// It copies from the dead-letter log, which may have others' records.
Work Redrive(Engine& engine, const v1::RedriveRequest& in,
             v1::RedriveResponse& out, security::Caller& caller) {
  const auto may_read = [&caller](std::string_view log) {
    return caller.Check(security::kRead, log);
  };
  return Fill(engine.Redrive(LogRefOf(in), in.queue(), in.limit(), may_read),
              out);
}

// What the methods that describe the daemon need.
struct SelfReport {
  Engine& engine;
  std::function<std::string()> metrics;
  const GroupControl* group;
};

Work GetInfo(SelfReport& daemon, const v1::GetInfoRequest& /*in*/,
             v1::GetInfoResponse& out) {
  ServerInfo info = daemon.engine.GetInfo();
  if (daemon.group != nullptr) daemon.group->Describe(info);
  ToProto(info, out);
  return absl::OkStatus();
}

Work GetMetrics(SelfReport& daemon, const v1::GetMetricsRequest& /*in*/,
                v1::GetMetricsResponse& out) {
  out.set_text(daemon.metrics());
  return absl::OkStatus();
}

Work GetGroup(GroupControl& group, const v1::GetGroupRequest& /*in*/,
              v1::GetGroupResponse& out) {
  return Fill(group.GetGroup(), out);
}

Work HandOver(GroupControl& group, const v1::HandOverRequest& in,
              v1::HandOverResponse& out) {
  FIRMLOG_ASSIGN_OR_RETURN(*out.mutable_leader(), group.HandOver(in.member()));
  return absl::OkStatus();
}

Work RemoveMember(GroupControl& group, const v1::RemoveMemberRequest& in,
                  v1::RemoveMemberResponse& /*out*/) {
  return group.RemoveMember(in.member());
}

Work SetMinInSync(GroupControl& group, const v1::SetMinInSyncRequest& in,
                  v1::SetMinInSyncResponse& /*out*/) {
  return group.SetMinInSync(in.count());
}

// `target` is a pointer, which is null for the group of a single node. `handle`
// may take the caller too.
template <typename Pointer, typename Target, typename Request,
          typename Response, typename... Caller>
UnaryMethod::Handler Bind(const Pointer& target,
                          Work (*handle)(Target&, const Request&, Response&,
                                         Caller&...),
                          Effect effect = Effect::kChanges) {
  return [=](std::string_view bytes, [[maybe_unused]] security::Caller& caller)
             -> engine::PendingOr<std::string> {
    if (target == nullptr) {
      return Refusal(
          Reason::kInvalidArgument,
          "this daemon is a single node: it was started without --group");
    }
    const auto messages = std::make_shared<std::pair<Request, Response>>();
    auto& [request, response] = *messages;
    FIRMLOG_RETURN_IF_ERROR(ParseRequest(bytes, request));
    if (effect == Effect::kChanges) {
      FIRMLOG_RETURN_IF_ERROR(CheckFieldsAreKnown(request));
    }
    return handle(*target, request, response, static_cast<Caller&>(caller)...)
        .Then([messages](
                  const absl::Status& status) -> absl::StatusOr<std::string> {
          FIRMLOG_RETURN_IF_ERROR(status);
          return messages->second.SerializeAsString();
        });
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
  using enum Effect;
  using enum UnaryMethod::Blocks;
  const auto daemon = std::make_shared<SelfReport>(
      SelfReport{engine, std::move(metrics), group});
  // A call whose turn may be long, as it walks a log's cursors or sweeps its
  // keys, always takes a worker. That bounds how many an append waits behind.
  return {
      {"GetInfo", Bind(daemon, GetInfo, kReads)},
      {"GetMetrics", Bind(daemon, GetMetrics, kReads), kAlways},
      {"GetGroup", Bind(group, GetGroup, kReads), kAlways},
      {"HandOver", Bind(group, HandOver), kAlways},
      {"RemoveMember", Bind(group, RemoveMember), kAlways},
      {"SetMinInSync", Bind(group, SetMinInSync), kAlways},
      {"CreateLog", Bind(&engine, CreateLog)},
      {"UpdateLog", Bind(&engine, UpdateLog), kAlways},
      {"DeleteLog", Bind(&engine, DeleteLog), kAlways},
      {"DescribeLog", Bind(&engine, DescribeLog, kReads), kAlways},
      {"ListLogs", Bind(&engine, ListLogs, kReads), kAlways},
      {"Fence", Bind(&engine, Fence)},
      {"Trim", Bind(&engine, Trim), kAlways},
      {"GetProducer", Bind(&engine, GetProducer, kReads)},
      {"DeleteProducer", Bind(&engine, DeleteProducer)},
      {"GetLatest", Bind(&engine, GetLatest, kReads), kTakingItsResult},
      {"SetCursor", Bind(&engine, SetCursor)},
      {"GetCursor", Bind(&engine, GetCursor, kReads)},
      {"DeleteCursor", Bind(&engine, DeleteCursor)},
      {"ListCursors", Bind(&engine, ListCursors, kReads), kAlways},
      {"CreateQueue", Bind(&engine, CreateQueue), kAlways},
      {"UpdateQueue", Bind(&engine, UpdateQueue), kAlways},
      {"DeleteQueue", Bind(&engine, DeleteQueue), kAlways},
      {"DescribeQueue", Bind(&engine, DescribeQueue, kReads), kAlways},
      {"ListQueues", Bind(&engine, ListQueues, kReads), kAlways},
      {"ListPending", Bind(&engine, ListPending, kReads), kAlways},
      {"Redrive", Bind(&engine, Redrive), kAlways},
  };
}

}  // namespace firmlog::server
