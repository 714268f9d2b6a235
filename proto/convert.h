// Between the values of firmlog/types.h and the messages of firmlog.v1.
//
// ToProto(value, message) fills an empty message. FromProto(message) returns
// the value; any view in it borrows from the message.

#ifndef FIRMLOG_PROTO_CONVERT_H_
#define FIRMLOG_PROTO_CONVERT_H_

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "firmlog/records.h"
#include "firmlog/types.h"
#include "firmlog/v1/firmlog.pb.h"

namespace grpc {
class Status;
}  // namespace grpc

namespace firmlog {

// Call before any other use of gRPC. Thread-safe.
void InitGrpcProcess();

// For any request with `log` and `log_id`.
template <typename Request>
LogRef LogRefOf(const Request& request) {
  return {request.log(), request.log_id()};
}
template <typename Request>
void SetLogRef(LogRef log, Request& request) {
  request.set_log(log.name.data(), log.name.size());
  request.set_log_id(log.id);
}

// FromProto() passes on a `when_full` that this build does not know.
void ToProto(const LogSettings& settings, v1::LogSettings& out);
LogSettings FromProto(const v1::LogSettings& settings);

void ToProto(const LogInfo& log, v1::Log& out);
LogInfo FromProto(const v1::Log& log);

void ToProto(const LogPage& page, v1::ListLogsResponse& out);
LogPage FromProto(const v1::ListLogsResponse& page);

void ToProto(const ServerInfo& info, v1::GetInfoResponse& out);
ServerInfo FromProto(const v1::GetInfoResponse& info);
void ToProto(const GroupInfo& group, v1::GetGroupResponse& out);
GroupInfo FromProto(const v1::GetGroupResponse& group);

void ToProto(const FenceResult& result, v1::FenceResponse& out);
FenceResult FromProto(const v1::FenceResponse& result);

void ToProto(const TrimResult& result, v1::TrimResponse& out);
TrimResult FromProto(const v1::TrimResponse& result);

void ToProto(const ProducerInfo& producer, v1::GetProducerResponse& out);
ProducerInfo FromProto(const v1::GetProducerResponse& producer);

void ToProto(const CursorInfo& cursor, v1::Cursor& out);
CursorInfo FromProto(const v1::Cursor& cursor);

// These three leave the request's log and cursor names alone.
void ToProto(const SettingsUpdate& update, v1::UpdateLogRequest& out);
SettingsUpdate FromProto(const v1::UpdateLogRequest& request);

void ToProto(const CursorUpdate& update, v1::SetCursorRequest& out);
CursorUpdate FromProto(const v1::SetCursorRequest& request);

void ToProto(const ReadOptions& options, v1::ReadRequest& out);
ReadOptions FromProto(const v1::ReadRequest& request);

// Sets the body, key and headers of a checked record.
void ToProto(const RecordView& record, v1::Record& out);

// `status` is a failure. Bytes of its message that are not ASCII are escaped.
void ToProto(const absl::Status& status, v1::Error& out);
absl::Status FromProto(const v1::Error& error);

// A failure carries its Error as StatusDetails.
grpc::Status ToGrpcStatus(const absl::Status& status);
// A failure that carries no Error has an unknown outcome.
absl::Status FromGrpcStatus(const grpc::Status& status);

}  // namespace firmlog

#endif  // FIRMLOG_PROTO_CONVERT_H_
