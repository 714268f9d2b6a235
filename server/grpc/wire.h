// A session's messages, and the answers that carry results or records, in
// protobuf's wire form.

#ifndef FIRMLOG_SERVER_GRPC_WIRE_H_
#define FIRMLOG_SERVER_GRPC_WIRE_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "proto/wire_fields.h"
#include "server/engine/base/reader.h"
#include "server/engine/sequencer/request.h"

namespace firmlog::server {

// The batches of a firmlog.v1.AppendSessionRequest, still encoded, or why the
// whole message is refused.
absl::Status SplitSessionRequest(std::string_view message,
                                 std::vector<std::string_view>& batches);

// Encodes the daemon's answers.
class WireWriter : public wire::MessageBuffer {
 public:
  // The fields of a firmlog.v1.AppendResponse.
  void AddAppendResponse(const engine::AppendRequest& stored);
  // One result of a firmlog.v1.AppendSessionResponse.
  void AddSessionResult(const engine::AppendRequest& answered);

  // One record of a firmlog.v1.ReadResponse, and its other fields.
  void AddReadRecord(const engine::StoredRecord& stored);
  void AddReadPosition(uint64_t next_lsn, bool caught_up, uint64_t log_id,
                       uint64_t end_lsn);
  void AddReadProgress(bool searching, const engine::ReadProgress& progress);

  // The fields of a firmlog.v1.WorkResponse.
  void AddGreeting(uint64_t log_id, uint64_t queue_id, uint64_t lease_millis);
  void AddDelivery(const engine::StoredRecord& stored, uint64_t token,
                   uint32_t attempt);
  void AddSettled(std::span<const uint64_t> tokens);
  void AddLeaseRefusal(uint64_t token, const absl::Status& why);
};

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_GRPC_WIRE_H_
