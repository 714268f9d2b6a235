// Between the values of firmlog/queue_types.h and the messages of firmlog.v1,
// in the manner of convert.h.

#ifndef FIRMLOG_PROTO_CONVERT_QUEUES_H_
#define FIRMLOG_PROTO_CONVERT_QUEUES_H_

#include "firmlog/queue_types.h"
#include "firmlog/v1/firmlog.pb.h"

namespace firmlog {

void ToProto(const QueueSettings& settings, v1::QueueSettings& out);
QueueSettings FromProto(const v1::QueueSettings& settings);

void ToProto(const QueueInfo& queue, v1::Queue& out);
QueueInfo FromProto(const v1::Queue& queue);

void ToProto(const PendingPage& page, v1::ListPendingResponse& out);
PendingPage FromProto(const v1::ListPendingResponse& page);

void ToProto(const RedriveResult& result, v1::RedriveResponse& out);
RedriveResult FromProto(const v1::RedriveResponse& result);

}  // namespace firmlog

#endif  // FIRMLOG_PROTO_CONVERT_QUEUES_H_
