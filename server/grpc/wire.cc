// Sending records as they are stored would make a read about a fifth cheaper,
// but needs a second form of them in the API.

#include "server/grpc/wire.h"

#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "firmlog/limits.h"
#include "proto/convert.h"
#include "server/wire/known_fields.h"

namespace firmlog::server {
namespace {

using wire::BytesTag;
using wire::FieldReader;

template <typename Out>
void PutResult(const AppendResult& result, Out& out) {
  using Message = v1::AppendResponse;
  out.Number(Message::kFirstLsnFieldNumber, result.first_lsn);
  out.Number(Message::kLastLsnFieldNumber, result.last_lsn);
  out.Number(Message::kTimeUnixNanosFieldNumber, result.time_unix_nanos);
  if (result.duplicate) out.Number(Message::kDuplicateFieldNumber, 1);
  out.Number(Message::kLogIdFieldNumber, result.log_id);
}

auto RecordFields(const engine::StoredRecord& stored) {
  return [&stored](auto& out) {
    wire::PutRecord(stored.record, out);
    out.Number(v1::Record::kLsnFieldNumber, stored.lsn);
    out.Fixed64(v1::Record::kTimeUnixNanosFieldNumber, stored.time_unix_nanos);
    if (HasNulls(stored.record))
      out.Number(v1::Record::kHasNullsFieldNumber, 1);
  };
}

auto ResponseFields(const engine::AppendRequest& stored) {
  return [&stored](auto& out) {
    using Message = v1::AppendResponse;
    if (stored.commit == nullptr) return PutResult(stored.result, out);
    if (stored.result.duplicate) out.Number(Message::kDuplicateFieldNumber, 1);
    for (const engine::AppendPart& part : stored.commit->appends) {
      out.Message(Message::kPartsFieldNumber,
                  [&part](auto& inner) { PutResult(part.result, inner); });
    }
  };
}

}  // namespace

absl::Status SplitSessionRequest(std::string_view message,
                                 std::vector<std::string_view>& batches) {
  batches.clear();
  FieldReader field(message);
  while (field.Next()) {
    if (field.tag() !=
        BytesTag(v1::AppendSessionRequest::kBatchesFieldNumber)) {
      return UnknownField("a session's message", field.field_number());
    }
    if (batches.size() == kMaxSessionMessageBatches) {
      return Refusal(
          Reason::kTooLarge,
          absl::StrFormat("a message has more than the limit of %d batches",
                          kMaxSessionMessageBatches));
    }
    batches.push_back(field.bytes());
  }
  return field.status();
}

void WireWriter::AddAppendResponse(const engine::AppendRequest& stored) {
  Add(ResponseFields(stored));
}

void WireWriter::AddSessionResult(const engine::AppendRequest& answered) {
  std::string error;
  if (!answered.status.ok()) {
    v1::Error message;
    ToProto(answered.status, message);
    error = message.SerializeAsString();
  }
  const auto result = [&](auto& out) {
    if (answered.status.ok()) {
      out.Message(v1::AppendSessionResult::kStoredFieldNumber,
                  ResponseFields(answered));
    } else {
      out.Bytes(v1::AppendSessionResult::kErrorFieldNumber, error);
    }
  };
  Add([&](auto& out) {
    out.Message(v1::AppendSessionResponse::kResultsFieldNumber, result);
  });
}

[[gnu::flatten]] void WireWriter::AddReadRecord(
    const engine::StoredRecord& stored) {
  Add([&](auto& out) {
    out.Message(v1::ReadResponse::kRecordsFieldNumber, RecordFields(stored));
  });
}

void WireWriter::AddReadPosition(uint64_t next_lsn, bool caught_up,
                                 uint64_t log_id, uint64_t end_lsn) {
  Add([&](auto& out) {
    out.Number(v1::ReadResponse::kNextLsnFieldNumber, next_lsn);
    if (caught_up) out.Number(v1::ReadResponse::kCaughtUpFieldNumber, 1);
    out.Number(v1::ReadResponse::kLogIdFieldNumber, log_id);
    if (end_lsn != 0) out.Number(v1::ReadResponse::kEndLsnFieldNumber, end_lsn);
  });
}

void WireWriter::AddReadProgress(bool searching,
                                 const engine::ReadProgress& progress) {
  Add([&](auto& out) {
    if (const std::optional<int64_t> time = progress.reached_time) {
      out.Fixed64(v1::ReadResponse::kReachedUnixNanosFieldNumber, *time);
    }
    if (!searching) return;
    out.Number(v1::ReadResponse::kSearchingFieldNumber, 1);
    out.Number(v1::ReadResponse::kScannedRecordsFieldNumber,
               progress.scanned_records);
  });
}

void WireWriter::AddGreeting(uint64_t log_id, uint64_t queue_id,
                             uint64_t lease_millis) {
  Add([&](auto& out) {
    out.Number(v1::WorkResponse::kLeaseMillisFieldNumber, lease_millis);
    out.Number(v1::WorkResponse::kLogIdFieldNumber, log_id);
    out.Number(v1::WorkResponse::kQueueIdFieldNumber, queue_id);
  });
}

[[gnu::flatten]] void WireWriter::AddDelivery(
    const engine::StoredRecord& stored, uint64_t token, uint32_t attempt) {
  Add([&](auto& out) {
    out.Message(v1::WorkResponse::kDeliveriesFieldNumber, [&](auto& delivery) {
      delivery.Message(v1::Delivery::kRecordFieldNumber, RecordFields(stored));
      delivery.Fixed64(v1::Delivery::kTokenFieldNumber, token);
      delivery.Number(v1::Delivery::kAttemptFieldNumber, attempt);
    });
  });
}

void WireWriter::AddSettled(std::span<const uint64_t> tokens) {
  Add([&](auto& out) {
    out.Bytes(
        v1::WorkResponse::kSettledFieldNumber,
        {reinterpret_cast<const char*>(tokens.data()), tokens.size_bytes()});
  });
}

void WireWriter::AddLeaseRefusal(uint64_t token, const absl::Status& why) {
  v1::LeaseRefusal refusal;
  refusal.set_token(token);
  ToProto(why, *refusal.mutable_error());
  const std::string bytes = refusal.SerializeAsString();
  Add([&](auto& out) {
    out.Bytes(v1::WorkResponse::kRefusedFieldNumber, bytes);
  });
}

}  // namespace firmlog::server
