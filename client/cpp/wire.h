// The client's side of the messages that carry records.

#ifndef FIRMLOG_CLIENT_CPP_WIRE_H_
#define FIRMLOG_CLIENT_CPP_WIRE_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "client/cpp/transport.h"
#include "firmlog/append.h"
#include "firmlog/reader.h"
#include "proto/wire_fields.h"

namespace firmlog::client {

// What a generic stub calls a method of firmlog.v1.LogService.
inline std::string MethodPath(const char* method) {
  return std::string("/firmlog.v1.LogService/") + method;
}

// Adds the records in packed form, or changes nothing and says why.
absl::Status Pack(const Records& records, std::string& out);

// Adds an append to a firmlog.v1.Commit.
void EncodeCommitAppend(const BatchView& part, std::string& commit);
// Adds a batch to a firmlog.v1.AppendSessionRequest.
void EncodeSessionBatch(const BatchView& batch, wire::MessageBuffer& request);

// Gives `sink` the results of a firmlog.v1.AppendSessionResponse, and returns
// how many there were.
absl::StatusOr<size_t> DecodeSessionResponse(std::string_view message,
                                             AnswerSink& sink);

// What a batch's refusal says of the whole session: OK if it concerns that
// batch alone.
absl::Status SessionFailureIn(const absl::Status& refusal);

// These reuse the memory of what they overwrite.
absl::Status DecodeRecord(std::string_view message, Record& record);
absl::Status DecodeReadResponse(std::string_view message, ReadBatch& batch);

}  // namespace firmlog::client

#endif  // FIRMLOG_CLIENT_CPP_WIRE_H_
