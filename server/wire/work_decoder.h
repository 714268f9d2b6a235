// A worker's messages, from protobuf's wire form to the engine's.

#ifndef FIRMLOG_SERVER_WIRE_WORK_DECODER_H_
#define FIRMLOG_SERVER_WIRE_WORK_DECODER_H_

#include <cstddef>
#include <optional>
#include <string_view>

#include "absl/status/status.h"
#include "server/engine/queue/work.h"
#include "server/security/guard.h"
#include "server/wire/append_decoder.h"

namespace firmlog::server {

// A firmlog.v1.WorkRequest. It borrows nothing. One thread at a time.
class WorkRequest : public engine::WorkerMessage {
 public:
  // Call it once. A commit that is wrong, or that the caller has no right to,
  // fails only its settlement.
  absl::Status Decode(std::string_view message, security::Caller& caller);

  const std::optional<engine::WorkerIdentity>& worker() const {
    return worker_;
  }
  size_t held_bytes() const;

 private:
  absl::Status DecodeSettlement(std::string_view message,
                                security::Caller& caller);

  std::optional<engine::WorkerIdentity> worker_;
  AppendDecoder commits_;
  size_t message_bytes_ = 0;
  bool has_commits_ = false;
};

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_WIRE_WORK_DECODER_H_
