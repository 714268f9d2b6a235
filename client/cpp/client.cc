#include "firmlog/client.h"

#include <type_traits>
#include <utility>

#include "client/cpp/connector.h"
#include "client/cpp/pipeline.h"
#include "client/cpp/wire.h"
#include "firmlog/limits.h"
#include "firmlog/names.h"
#include "pmem/check.h"
#include "proto/convert.h"
#include "proto/convert_queues.h"

namespace firmlog {
namespace {

using client::Connector;
using client::Stub;

constexpr auto kReads = Connector::Effect::kReads;
constexpr auto kChanges = Connector::Effect::kChanges;

template <typename Request, typename Response>
using Method = grpc::Status (Stub::*)(grpc::ClientContext*, const Request&,
                                      Response*);

// Protobuf cannot even send a name that is not UTF-8, so they are checked here.
template <typename Request>
absl::Status CheckNames(const Request& request) {
  if constexpr (requires { request.log(); }) {
    const bool names_no_log =
        std::is_same_v<Request, v1::ListQueuesRequest> && request.log().empty();
    if (!names_no_log) FIRMLOG_RETURN_IF_ERROR(CheckLogName(request.log()));
  }
  if constexpr (requires { request.producer(); }) {
    FIRMLOG_RETURN_IF_ERROR(CheckProducerName(request.producer()));
  }
  if constexpr (requires { request.cursor(); }) {
    FIRMLOG_RETURN_IF_ERROR(CheckCursorName(request.cursor()));
  }
  if constexpr (requires { request.queue(); }) {
    FIRMLOG_RETURN_IF_ERROR(CheckQueueName(request.queue()));
  }
  if constexpr (requires { request.settings().dead_letter_log(); }) {
    const std::string& dead_letters = request.settings().dead_letter_log();
    if (!dead_letters.empty()) return CheckLogName(dead_letters);
  }
  return absl::OkStatus();
}

template <typename Request, typename Response>
absl::StatusOr<Response> Invoke(Connector& connector,
                                Method<Request, Response> method,
                                Connector::Effect effect,
                                const Request& request,
                                const CallOptions& call) {
  FIRMLOG_RETURN_IF_ERROR(CheckNames(request));
  Response response;
  FIRMLOG_RETURN_IF_ERROR(
      connector.Call(effect, connector.PatienceOf(call),
                     [&](Stub& stub, grpc::ClientContext& context) {
                       return (stub.*method)(&context, request, &response);
                     }));
  return response;
}

template <typename Request>
Request RequestFor(LogRef log) {
  Request request;
  SetLogRef(log, request);
  return request;
}

template <typename Request>
Request RequestFor(LogRef log, std::string_view queue) {
  auto request = RequestFor<Request>(log);
  request.set_queue(std::string(queue));
  return request;
}

// The value in a response: its log, its cursor, its queue or all of it.
template <typename Response>
auto ValueOf(const Response& response) {
  if constexpr (requires { response.log(); }) {
    return FromProto(response.log());
  } else if constexpr (requires { response.cursor(); }) {
    return FromProto(response.cursor());
  } else if constexpr (requires { response.queue(); }) {
    return FromProto(response.queue());
  } else {
    return FromProto(response);
  }
}

template <typename Response>
auto Unwrap(const absl::StatusOr<Response>& response)
    -> absl::StatusOr<decltype(ValueOf(*response))> {
  if (!response.ok()) return response.status();
  return ValueOf(*response);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Client>> Client::Connect(
    std::string_view address, const ClientOptions& options) {
  FIRMLOG_ASSIGN_OR_RETURN(auto connector, Connector::Create(address, options));
  FIRMLOG_ASSIGN_OR_RETURN(auto transport, connector->Start());
  auto pipeline = std::make_shared<client::Pipeline>(
      connector, std::move(transport), options);
  return std::unique_ptr<Client>(
      new Client(std::move(connector), std::move(pipeline)));
}

Client::Client(std::shared_ptr<Connector> connector,
               std::shared_ptr<client::Pipeline> pipeline)
    : connector_(std::move(connector)), pipeline_(std::move(pipeline)) {}

Client::~Client() { Close().IgnoreError(); }

absl::StatusOr<AppendResult> Client::Append(LogRef log, const Records& records,
                                            const AppendOptions& options) {
  return pipeline_
      ->Append(nullptr, log, {.records = records, .options = options})
      .Wait();
}

AppendFuture Client::AppendAsync(LogRef log, const Records& records,
                                 const AppendOptions& options) {
  return pipeline_->Append(
      nullptr, log,
      {.records = records, .options = options, .asynchronous = true});
}

absl::StatusOr<std::vector<AppendResult>> Client::Commit(
    const CommitParts& parts, const CallOptions& call) {
  FIRMLOG_RETURN_IF_ERROR(parts.status_);
  if (parts.encoded_.size() > kMaxEncodedCommitBytes) {
    return Refusal(Reason::kTooLarge,
                   "the commit has more records than one batch may");
  }
  AppendFuture future = pipeline_->Append(
      nullptr, {},
      {.records = parts.encoded_,
       .options = {.timeout = call.timeout, .stop = call.stop},
       .is_commit = true});
  FIRMLOG_RETURN_IF_ERROR(future.Wait().status());
  return std::move(future.batch_->parts);
}

absl::StatusOr<std::unique_ptr<Writer>> Client::OpenWriter(
    LogRef log, const WriterOptions& options, const CallOptions& call) {
  const bool named = !options.producer.empty();
  if (!named && options.sequence != 0) {
    return Refusal(Reason::kInvalidArgument, "a sequence needs a producer");
  }
  const client::Patience patience = connector_->PatienceOf(call);
  FIRMLOG_ASSIGN_OR_RETURN(const LogInfo info, DescribeLog(log, call));
  log.id = info.id;
  ProducerInfo start;
  if (named) {
    FIRMLOG_ASSIGN_OR_RETURN(
        start,
        GetProducer(log, options.producer,
                    {patience.deadline - client::Clock::now(), call.stop}));
  }
  auto lane = std::make_shared<client::Lane>(client::Lane{
      .log = std::string(log.name),
      .log_id = log.id,
      .fence_token = options.fence_token,
      .is_writer = true,
      // A later run may repeat the batches of one that is given its sequence.
      .merges = options.sequence == 0,
      .window =
          options.sequence == 0 ? kClientWindowBatches : kProducerWindowBatches,
      .producer = options.producer,
      .next_sequence =
          options.sequence != 0 ? options.sequence : start.next_sequence});
  return std::unique_ptr<Writer>(new Writer(pipeline_, std::move(lane), start));
}

absl::Status Client::Flush() { return pipeline_->Flush(nullptr); }

absl::Status Client::Close(std::optional<std::chrono::nanoseconds> wait) {
  return pipeline_->Close(wait ? client::After(client::Clock::now(), *wait)
                               : client::Time::max());
}

std::unique_ptr<Reader> Client::Read(LogRef log, const ReadOptions& options) {
  return Read(log, options, {});
}

std::unique_ptr<Reader> Client::Read(LogRef log, const ReadOptions& options,
                                     OutageObserver observer) {
  return client::NewReader(connector_, log, options, std::move(observer));
}

absl::StatusOr<LatestRecord> Client::GetLatest(LogRef log, std::string_view key,
                                               const CallOptions& call) {
  auto request = RequestFor<v1::GetLatestRequest>(log);
  request.set_key(std::string(key));
  FIRMLOG_ASSIGN_OR_RETURN(auto response, Invoke(*connector_, &Stub::GetLatest,
                                                 kReads, request, call));
  LatestRecord latest{.lsn = response.lsn()};
  if (response.has_record()) {
    FIRMLOG_RETURN_IF_ERROR(client::DecodeRecord(
        response.record().SerializeAsString(), latest.record.emplace()));
  }
  return latest;
}

absl::StatusOr<ServerInfo> Client::GetInfo(const CallOptions& call) {
  return Unwrap(
      Invoke(*connector_, &Stub::GetInfo, kReads, v1::GetInfoRequest(), call));
}

absl::StatusOr<std::string> Client::GetMetrics(const CallOptions& call) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto response,
                           Invoke(*connector_, &Stub::GetMetrics, kReads,
                                  v1::GetMetricsRequest(), call));
  return response.text();
}

absl::StatusOr<LogInfo> Client::CreateLog(std::string_view name,
                                          const LogSettings& settings,
                                          const CallOptions& call) {
  v1::CreateLogRequest request;
  request.set_log(std::string(name));
  ToProto(settings, *request.mutable_settings());
  return Unwrap(Invoke(*connector_, &Stub::CreateLog, kChanges, request, call));
}

absl::StatusOr<LogInfo> Client::UpdateLog(LogRef log,
                                          const SettingsUpdate& update,
                                          const CallOptions& call) {
  auto request = RequestFor<v1::UpdateLogRequest>(log);
  ToProto(update, request);
  return Unwrap(Invoke(*connector_, &Stub::UpdateLog, kChanges, request, call));
}

absl::Status Client::DeleteLog(LogRef log, uint64_t fence_token,
                               const CallOptions& call) {
  auto request = RequestFor<v1::DeleteLogRequest>(log);
  request.set_fence_token(fence_token);
  return Invoke(*connector_, &Stub::DeleteLog, kChanges, request, call)
      .status();
}

absl::StatusOr<LogInfo> Client::DescribeLog(LogRef log,
                                            const CallOptions& call) {
  return Unwrap(Invoke(*connector_, &Stub::DescribeLog, kReads,
                       RequestFor<v1::DescribeLogRequest>(log), call));
}

absl::StatusOr<LogPage> Client::ListLogs(std::string_view prefix,
                                         std::string_view page_token,
                                         uint32_t page_size,
                                         const CallOptions& call) {
  // No log's name starts with something that is not a name itself.
  if (!prefix.empty() && !CheckLogName(prefix).ok()) return LogPage();
  v1::ListLogsRequest request;
  request.set_prefix(std::string(prefix));
  request.set_page_token(std::string(page_token));
  request.set_page_size(page_size);
  return Unwrap(Invoke(*connector_, &Stub::ListLogs, kReads, request, call));
}

absl::StatusOr<FenceResult> Client::Fence(
    LogRef log, std::optional<uint64_t> expected_token,
    const CallOptions& call) {
  auto request = RequestFor<v1::FenceRequest>(log);
  if (expected_token) request.set_expected_token(*expected_token);
  return Unwrap(Invoke(*connector_, &Stub::Fence, kChanges, request, call));
}

absl::StatusOr<TrimResult> Client::Trim(LogRef log, uint64_t before_lsn,
                                        uint64_t fence_token,
                                        const CallOptions& call) {
  auto request = RequestFor<v1::TrimRequest>(log);
  request.set_before_lsn(before_lsn);
  request.set_fence_token(fence_token);
  return Unwrap(Invoke(*connector_, &Stub::Trim, kChanges, request, call));
}

absl::StatusOr<ProducerInfo> Client::GetProducer(LogRef log,
                                                 std::string_view producer,
                                                 const CallOptions& call) {
  auto request = RequestFor<v1::GetProducerRequest>(log);
  request.set_producer(std::string(producer));
  return Unwrap(Invoke(*connector_, &Stub::GetProducer, kReads, request, call));
}

absl::Status Client::DeleteProducer(LogRef log, std::string_view producer,
                                    const CallOptions& call) {
  auto request = RequestFor<v1::DeleteProducerRequest>(log);
  request.set_producer(std::string(producer));
  return Invoke(*connector_, &Stub::DeleteProducer, kChanges, request, call)
      .status();
}

absl::StatusOr<CursorInfo> Client::SetCursor(LogRef log,
                                             std::string_view cursor,
                                             const CursorUpdate& update,
                                             const CallOptions& call) {
  auto request = RequestFor<v1::SetCursorRequest>(log);
  request.set_cursor(std::string(cursor));
  ToProto(update, request);
  return Unwrap(Invoke(*connector_, &Stub::SetCursor, kChanges, request, call));
}

absl::StatusOr<CursorInfo> Client::GetCursor(LogRef log,
                                             std::string_view cursor,
                                             const CallOptions& call) {
  auto request = RequestFor<v1::GetCursorRequest>(log);
  request.set_cursor(std::string(cursor));
  return Unwrap(Invoke(*connector_, &Stub::GetCursor, kReads, request, call));
}

absl::Status Client::DeleteCursor(LogRef log, std::string_view cursor,
                                  const CallOptions& call) {
  auto request = RequestFor<v1::DeleteCursorRequest>(log);
  request.set_cursor(std::string(cursor));
  return Invoke(*connector_, &Stub::DeleteCursor, kChanges, request, call)
      .status();
}

absl::StatusOr<std::vector<CursorInfo>> Client::ListCursors(
    LogRef log, const CallOptions& call) {
  FIRMLOG_ASSIGN_OR_RETURN(
      const auto response,
      Invoke(*connector_, &Stub::ListCursors, kReads,
             RequestFor<v1::ListCursorsRequest>(log), call));
  std::vector<CursorInfo> cursors;
  for (const v1::Cursor& cursor : response.cursors()) {
    cursors.push_back(FromProto(cursor));
  }
  return cursors;
}

absl::StatusOr<QueueInfo> Client::CreateQueue(LogRef log,
                                              std::string_view queue,
                                              const QueueSettings& settings,
                                              const QueueStart& start,
                                              const CallOptions& call) {
  auto request = RequestFor<v1::CreateQueueRequest>(log, queue);
  ToProto(settings, *request.mutable_settings());
  request.set_from_lsn(start.from_lsn);
  request.set_only_new(start.only_new);
  return Unwrap(
      Invoke(*connector_, &Stub::CreateQueue, kChanges, request, call));
}

absl::StatusOr<QueueInfo> Client::UpdateQueue(LogRef log,
                                              std::string_view queue,
                                              const QueueSettings& changes,
                                              const CallOptions& call) {
  auto request = RequestFor<v1::UpdateQueueRequest>(log, queue);
  ToProto(changes, *request.mutable_settings());
  return Unwrap(
      Invoke(*connector_, &Stub::UpdateQueue, kChanges, request, call));
}

absl::Status Client::DeleteQueue(LogRef log, std::string_view queue,
                                 const CallOptions& call) {
  return Invoke(*connector_, &Stub::DeleteQueue, kChanges,
                RequestFor<v1::DeleteQueueRequest>(log, queue), call)
      .status();
}

absl::StatusOr<QueueInfo> Client::DescribeQueue(LogRef log,
                                                std::string_view queue,
                                                const CallOptions& call) {
  return Unwrap(Invoke(*connector_, &Stub::DescribeQueue, kReads,
                       RequestFor<v1::DescribeQueueRequest>(log, queue), call));
}

absl::StatusOr<std::vector<QueueInfo>> Client::ListQueues(
    LogRef log, const CallOptions& call) {
  FIRMLOG_ASSIGN_OR_RETURN(
      const auto response,
      Invoke(*connector_, &Stub::ListQueues, kReads,
             RequestFor<v1::ListQueuesRequest>(log), call));
  std::vector<QueueInfo> queues;
  for (const v1::Queue& queue : response.queues()) {
    queues.push_back(FromProto(queue));
  }
  return queues;
}

absl::StatusOr<PendingPage> Client::ListPending(LogRef log,
                                                std::string_view queue,
                                                uint64_t from_lsn,
                                                uint32_t page_size,
                                                const CallOptions& call) {
  auto request = RequestFor<v1::ListPendingRequest>(log, queue);
  request.set_from_lsn(from_lsn);
  request.set_page_size(page_size);
  return Unwrap(Invoke(*connector_, &Stub::ListPending, kReads, request, call));
}

absl::StatusOr<RedriveResult> Client::Redrive(LogRef log,
                                              std::string_view queue,
                                              uint64_t limit,
                                              const CallOptions& call) {
  auto request = RequestFor<v1::RedriveRequest>(log, queue);
  request.set_limit(limit);
  return Unwrap(Invoke(*connector_, &Stub::Redrive, kChanges, request, call));
}

absl::StatusOr<GroupInfo> Client::GetGroup(const CallOptions& call) {
  return Unwrap(Invoke(*connector_, &Stub::GetGroup, kReads,
                       v1::GetGroupRequest(), call));
}

absl::StatusOr<std::string> Client::HandOver(std::string_view member,
                                             const CallOptions& call) {
  if (!member.empty()) FIRMLOG_RETURN_IF_ERROR(CheckMemberName(member));
  v1::HandOverRequest request;
  request.set_member(std::string(member));
  FIRMLOG_ASSIGN_OR_RETURN(
      const auto response,
      Invoke(*connector_, &Stub::HandOver, kChanges, request, call));
  return response.leader();
}

absl::Status Client::RemoveMember(std::string_view member,
                                  const CallOptions& call) {
  FIRMLOG_RETURN_IF_ERROR(CheckMemberName(member));
  v1::RemoveMemberRequest request;
  request.set_member(std::string(member));
  return Invoke(*connector_, &Stub::RemoveMember, kChanges, request, call)
      .status();
}

absl::Status Client::SetMinInSync(uint32_t count, const CallOptions& call) {
  v1::SetMinInSyncRequest request;
  request.set_count(count);
  return Invoke(*connector_, &Stub::SetMinInSync, kChanges, request, call)
      .status();
}

}  // namespace firmlog
