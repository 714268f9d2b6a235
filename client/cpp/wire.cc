#include "client/cpp/wire.h"

#include <cstring>

#include "absl/strings/match.h"
#include "pmem/check.h"
#include "proto/convert.h"

namespace firmlog::client {
namespace {

using wire::BytesTag;
using wire::FieldReader;
using wire::VarintTag;

absl::Status DecodeHeader(std::string_view message, Header& header) {
  FieldReader field(message);
  while (field.Next()) {
    if (field.tag() == BytesTag(v1::Header::kNameFieldNumber)) {
      header.name = field.bytes();
    } else if (field.tag() == BytesTag(v1::Header::kValueFieldNumber)) {
      header.value = field.bytes();
    }
  }
  return field.status();
}

// Cheaper than assignment, which allows for an overlap.
void CopyTo(std::string& to, std::string_view bytes) {
  if (to.size() != bytes.size()) to.resize(bytes.size());
  if (!bytes.empty()) std::memcpy(to.data(), bytes.data(), bytes.size());
}

// A part has no `parts`.
bool DecodeStored(std::string_view message, AppendResult& result,
                  std::vector<AppendResult>* parts) {
  using Message = v1::AppendResponse;
  FieldReader field(message);
  while (field.Next()) {
    switch (field.tag()) {
      case VarintTag(Message::kFirstLsnFieldNumber):
        result.first_lsn = field.number();
        break;
      case VarintTag(Message::kLastLsnFieldNumber):
        result.last_lsn = field.number();
        break;
      case VarintTag(Message::kTimeUnixNanosFieldNumber):
        result.time_unix_nanos = static_cast<int64_t>(field.number());
        break;
      case VarintTag(Message::kDuplicateFieldNumber):
        result.duplicate = field.number() != 0;
        break;
      case VarintTag(Message::kLogIdFieldNumber):
        result.log_id = field.number();
        break;
      case BytesTag(Message::kPartsFieldNumber):
        if (parts == nullptr ||
            !DecodeStored(field.bytes(), parts->emplace_back(), nullptr)) {
          return false;
        }
        break;
      default:
        break;
    }
  }
  return field.status().ok();
}

// False if it has neither a well-formed result nor such an error.
bool DeliverResult(std::string_view message, AnswerSink& sink) {
  using Message = v1::AppendSessionResult;
  for (FieldReader field(message); field.Next();) {
    if (field.tag() == BytesTag(Message::kStoredFieldNumber)) {
      AppendResult result;
      std::vector<AppendResult> parts;
      if (!DecodeStored(field.bytes(), result, &parts)) return false;
      sink.OnAnswer(result, std::move(parts));
      return true;
    }
    if (field.tag() == BytesTag(Message::kErrorFieldNumber)) {
      v1::Error error;
      if (!error.ParseFromString(std::string(field.bytes()))) return false;
      sink.OnAnswer(FromProto(error), {});
      return true;
    }
  }
  return false;
}

template <typename Out>
void PutBatch(const BatchView& batch, Out& out) {
  using Message = v1::AppendRequest;
  const auto number = [&out](int field, uint64_t value) {
    if (value != 0) out.Number(field, value);
  };
  if (const auto& numbering = batch.numbering) {
    out.Bytes(Message::kClientIdFieldNumber,
              {numbering->client_id.data(), numbering->client_id.size()});
    number(Message::kBatchNumberFieldNumber, numbering->batch_number);
    number(Message::kAnsweredBelowFieldNumber, numbering->answered_below);
    number(Message::kAfterBatchFieldNumber, numbering->after_batch);
    number(Message::kResentFieldNumber, batch.resent ? 1 : 0);
  }
  if (batch.is_commit) {
    return out.Bytes(Message::kCommitFieldNumber, batch.records);
  }
  out.Bytes(Message::kLogFieldNumber, batch.log.name);
  number(Message::kLogIdFieldNumber, batch.log.id);
  if (!batch.producer.empty()) {
    out.Bytes(Message::kProducerFieldNumber, batch.producer);
  }
  number(Message::kSequenceFieldNumber, batch.sequence);
  number(Message::kFenceTokenFieldNumber, batch.fence_token);
  number(Message::kExpectedNextLsnFieldNumber, batch.expected_next_lsn);
  if (batch.expected_key_lsn.has_value()) {
    out.Number(Message::kExpectedKeyLsnFieldNumber, *batch.expected_key_lsn);
  }
  for (std::string_view rest = batch.records; !rest.empty();) {
    const RecordView record = NextRecord(rest);
    out.Message(Message::kRecordsFieldNumber,
                [&record](auto& inner) { wire::PutRecord(record, inner); });
  }
}

}  // namespace

absl::Status Pack(const Records& records, std::string& out) {
  if (records.batch == nullptr) {
    return PackRecord(records.body, records.key, records.headers, out,
                      records.writer_time_unix_nanos)
        .status();
  }
  if (records.batch->empty()) return CheckBatch({}).status();
  out.append(records.batch->packed());
  return absl::OkStatus();
}

[[gnu::flatten]] void EncodeCommitAppend(const BatchView& part,
                                         std::string& commit) {
  const auto fields = [&](auto& out) {
    out.Message(v1::Commit::kAppendsFieldNumber,
                [&](auto& inner) { PutBatch(part, inner); });
  };
  wire::AppendFields(fields, commit);
}

absl::StatusOr<size_t> DecodeSessionResponse(std::string_view message,
                                             AnswerSink& sink) {
  size_t count = 0;
  bool well_formed = true;
  FieldReader field(message);
  while (well_formed && field.Next()) {
    if (field.tag() ==
        BytesTag(v1::AppendSessionResponse::kResultsFieldNumber)) {
      well_formed = DeliverResult(field.bytes(), sink);
      ++count;
    }
  }
  if (well_formed && field.status().ok()) return count;
  return absl::UnavailableError("the daemon sent a malformed answer");
}

absl::Status SessionFailureIn(const absl::Status& refusal) {
  if (absl::IsUnavailable(refusal)) return refusal;
  // The words of a daemon that knows no numbered batches.
  if (!absl::StartsWith(refusal.message(), "the batch has field 10,") &&
      refusal.message() != "malformed submission: unknown flags") {
    return absl::OkStatus();
  }
  return Refusal(Reason::kInvalidArgument,
                 "the daemon is too old for this client: upgrade it first");
}

[[gnu::flatten]] void EncodeSessionBatch(const BatchView& batch,
                                         wire::MessageBuffer& request) {
  request.Add([&](auto& out) {
    out.Message(v1::AppendSessionRequest::kBatchesFieldNumber,
                [&](auto& inner) { PutBatch(batch, inner); });
  });
}

absl::Status DecodeRecord(std::string_view message, Record& record) {
  using Message = v1::Record;
  record.lsn = 0;
  record.time_unix_nanos = 0;
  record.writer_time_unix_nanos.reset();
  record.has_nulls = false;
  record.headers.clear();
  std::string_view body;
  std::string_view key;
  FieldReader field(message);
  while (field.Next()) {
    switch (field.tag()) {
      case BytesTag(Message::kBodyFieldNumber):
        body = field.bytes();
        break;
      case BytesTag(Message::kKeyFieldNumber):
        key = field.bytes();
        break;
      case BytesTag(Message::kHeadersFieldNumber):
        FIRMLOG_RETURN_IF_ERROR(
            DecodeHeader(field.bytes(), record.headers.emplace_back()));
        break;
      case VarintTag(Message::kLsnFieldNumber):
        record.lsn = field.number();
        break;
      case VarintTag(Message::kHasNullsFieldNumber):
        record.has_nulls = field.number() != 0;
        break;
      case wire::Fixed64Tag(Message::kTimeUnixNanosFieldNumber):
        record.time_unix_nanos = static_cast<int64_t>(field.number());
        break;
      case wire::Fixed64Tag(Message::kWriterTimeUnixNanosFieldNumber):
        record.writer_time_unix_nanos = static_cast<int64_t>(field.number());
        break;
      default:
        break;
    }
  }
  CopyTo(record.body, body);
  CopyTo(record.key, key);
  return field.status();
}

[[gnu::flatten]] absl::Status DecodeReadResponse(std::string_view message,
                                                 ReadBatch& batch) {
  using Message = v1::ReadResponse;
  batch.next_lsn = batch.log_id = batch.end_lsn = batch.scanned_records = 0;
  batch.caught_up = batch.searching = false;
  batch.reached_unix_nanos.reset();
  size_t count = 0;
  FieldReader field(message);
  while (field.Next()) {
    switch (field.tag()) {
      case BytesTag(Message::kRecordsFieldNumber):
        if (count == batch.records.size()) batch.records.emplace_back();
        FIRMLOG_RETURN_IF_ERROR(
            DecodeRecord(field.bytes(), batch.records[count++]));
        break;
      case VarintTag(Message::kNextLsnFieldNumber):
        batch.next_lsn = field.number();
        break;
      case VarintTag(Message::kCaughtUpFieldNumber):
        batch.caught_up = field.number() != 0;
        break;
      case VarintTag(Message::kLogIdFieldNumber):
        batch.log_id = field.number();
        break;
      case VarintTag(Message::kEndLsnFieldNumber):
        batch.end_lsn = field.number();
        break;
      case VarintTag(Message::kSearchingFieldNumber):
        batch.searching = field.number() != 0;
        break;
      case wire::Fixed64Tag(Message::kReachedUnixNanosFieldNumber):
        batch.reached_unix_nanos = static_cast<int64_t>(field.number());
        break;
      case VarintTag(Message::kScannedRecordsFieldNumber):
        batch.scanned_records = field.number();
        break;
      default:
        break;
    }
  }
  batch.records.resize(count);
  return field.status();
}

}  // namespace firmlog::client
