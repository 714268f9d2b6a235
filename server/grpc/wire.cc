// Sending records as they are stored would make a read about a fifth cheaper,
// but needs a second form of them in the API.

#include "server/grpc/wire.h"

#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "firmlog/limits.h"
#include "pmem/check.h"
#include "proto/convert.h"
#include "server/grpc/known_fields.h"

namespace firmlog::server {
namespace {

using wire::BytesTag;
using wire::FieldReader;
using wire::VarintTag;

absl::Status DecodeHeader(std::string_view message, HeaderView& header) {
  FieldReader field(message);
  while (field.Next()) {
    if (field.tag() == BytesTag(v1::Header::kNameFieldNumber)) {
      header.name = field.bytes();
    } else if (field.tag() == BytesTag(v1::Header::kValueFieldNumber)) {
      header.value = field.bytes();
    } else {
      return UnknownField("a header", field.field_number());
    }
  }
  return field.status();
}

// `headers` is scratch space.
absl::Status DecodeRecord(std::string_view message,
                          std::vector<HeaderView>& headers,
                          std::string& batch) {
  std::string_view body;
  std::string_view key;
  headers.clear();
  FieldReader field(message);
  while (field.Next()) {
    if (field.tag() == BytesTag(v1::Record::kBodyFieldNumber)) {
      body = field.bytes();
    } else if (field.tag() == BytesTag(v1::Record::kKeyFieldNumber)) {
      key = field.bytes();
    } else if (field.tag() == BytesTag(v1::Record::kHeadersFieldNumber)) {
      if (headers.size() == kMaxHeaders) {
        return Refusal(
            Reason::kTooLarge,
            absl::StrFormat("a record has more than the limit of %d headers",
                            kMaxHeaders));
      }
      FIRMLOG_RETURN_IF_ERROR(
          DecodeHeader(field.bytes(), headers.emplace_back()));
    } else if (field.tag() != VarintTag(v1::Record::kLsnFieldNumber) &&
               field.tag() !=
                   wire::Fixed64Tag(v1::Record::kTimeUnixNanosFieldNumber)) {
      return UnknownField("a record", field.field_number());
    }
  }
  FIRMLOG_RETURN_IF_ERROR(field.status());
  return PackRecord(body, key, headers, batch).status();
}

// Leaves the names in `request` pointing into `message`.
absl::Status DecodeAppendFields(std::string_view message, std::string& batch,
                                engine::AppendRequest& request) {
  using Message = v1::AppendRequest;
  thread_local std::vector<HeaderView> headers;
  absl::Status status;
  FieldReader field(message);
  while (field.Next()) {
    switch (field.tag()) {
      case BytesTag(Message::kRecordsFieldNumber):
        // Reads on after a bad record, because `resume` still counts.
        if (status.ok()) status = DecodeRecord(field.bytes(), headers, batch);
        break;
      case BytesTag(Message::kLogFieldNumber):
        request.log.name = field.bytes();
        break;
      case VarintTag(Message::kLogIdFieldNumber):
        request.log.id = field.number();
        break;
      case BytesTag(Message::kProducerFieldNumber):
        request.producer = field.bytes();
        break;
      case VarintTag(Message::kSequenceFieldNumber):
        request.sequence = field.number();
        break;
      case VarintTag(Message::kFenceTokenFieldNumber):
        request.fence_token = field.number();
        break;
      case VarintTag(Message::kExpectedNextLsnFieldNumber):
        request.expected_next_lsn = field.number();
        break;
      case VarintTag(Message::kExpectedKeyLsnFieldNumber):
        request.expected_key_lsn = field.number();
        break;
      case VarintTag(Message::kResumeFieldNumber):
        request.resume = field.number() != 0;
        break;
      default:
        status.Update(UnknownField("the batch", field.field_number()));
    }
  }
  return status.ok() ? field.status() : status;
}

std::string_view KeepIn(std::string& bytes, std::string_view text) {
  bytes.append(text);
  return std::string_view(bytes).substr(bytes.size() - text.size());
}

auto ResponseFields(const AppendResult& result) {
  return [&result](auto& out) {
    using Message = v1::AppendResponse;
    out.Number(Message::kFirstLsnFieldNumber, result.first_lsn);
    out.Number(Message::kLastLsnFieldNumber, result.last_lsn);
    out.Number(Message::kTimeUnixNanosFieldNumber, result.time_unix_nanos);
    if (result.duplicate) out.Number(Message::kDuplicateFieldNumber, 1);
    out.Number(Message::kLogIdFieldNumber, result.log_id);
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

void DecodeAppend(std::string_view message, std::string& bytes,
                  engine::AppendRequest& request) {
  const char* const base = bytes.data();
  const size_t start = bytes.size();
  request.status = DecodeAppendFields(message, bytes, request);
  request.records = std::string_view(bytes).substr(start);
  request.log.name = KeepIn(bytes, request.log.name);
  request.producer = KeepIn(bytes, request.producer);
  FIRMLOG_CHECK(bytes.data() == base);
}

void WireWriter::AddAppendResponse(const AppendResult& result) {
  Add(ResponseFields(result));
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
                  ResponseFields(answered.result));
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
    out.Message(v1::ReadResponse::kRecordsFieldNumber, [&](auto& record) {
      wire::PutRecord(stored.record, record);
      record.Number(v1::Record::kLsnFieldNumber, stored.lsn);
      record.Fixed64(v1::Record::kTimeUnixNanosFieldNumber,
                     stored.time_unix_nanos);
    });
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

}  // namespace firmlog::server
