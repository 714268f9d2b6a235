#include "server/wire/append_decoder.h"

#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "firmlog/limits.h"
#include "pmem/check.h"
#include "proto/wire_fields.h"
#include "server/wire/known_fields.h"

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
  std::optional<int64_t> writer_time;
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
    } else if (field.tag() ==
               wire::Fixed64Tag(v1::Record::kWriterTimeUnixNanosFieldNumber)) {
      writer_time = static_cast<int64_t>(field.number());
    } else if (field.tag() != VarintTag(v1::Record::kLsnFieldNumber) &&
               field.tag() != VarintTag(v1::Record::kHasNullsFieldNumber) &&
               field.tag() !=
                   wire::Fixed64Tag(v1::Record::kTimeUnixNanosFieldNumber)) {
      return UnknownField("a record", field.field_number());
    }
  }
  FIRMLOG_RETURN_IF_ERROR(field.status());
  return PackRecord(body, key, headers, batch, writer_time).status();
}

absl::Status DecodeClientId(std::string_view bytes, engine::ClientId& id) {
  if (bytes.size() == sizeof(id)) {
    id = pmem::Load<engine::ClientId>(bytes.data());
  } else if (bytes.empty()) {
    id = {};
  } else {
    return Refusal(Reason::kInvalidArgument,
                   absl::StrFormat("the client_id has %d bytes, and not %d",
                                   bytes.size(), sizeof(id)));
  }
  return absl::OkStatus();
}

absl::Status CheckCommitIsAlone(const engine::AppendRequest& request) {
  if (request.commit == nullptr ||
      (request.log.name.empty() && request.producer.empty() &&
       !request.expected_key_lsn.has_value() &&
       (request.log.id | request.record_count | request.sequence |
        request.fence_token | request.expected_next_lsn) == 0)) {
    return absl::OkStatus();
  }
  return Refusal(Reason::kInvalidArgument,
                 "a commit's logs, records and conditions belong in its parts");
}

absl::Status NotInCommit(const FieldReader& field) {
  constexpr std::string_view kWhere = "an append of the commit";
  if (field.field_number() > v1::AppendRequest::kCommitFieldNumber) {
    return UnknownField(kWhere, field.field_number());
  }
  return Refusal(Reason::kInvalidArgument,
                 absl::StrFormat("%s has field %d, which only a whole batch "
                                 "may have",
                                 kWhere.data(), field.field_number()));
}

}  // namespace

void AppendDecoder::Reset(size_t message_bytes) {
  bytes_.clear();
  // An empty record takes 2 bytes there, and 4 here.
  bytes_.reserve(2 * message_bytes);
  used_commits_ = 0;
}

std::string_view AppendDecoder::Keep(std::string_view text) {
  bytes_.append(text);
  return std::string_view(bytes_).substr(bytes_.size() - text.size());
}

template <typename Other>
absl::Status AppendDecoder::DecodePart(std::string_view message,
                                       engine::AppendPart& part, Other other) {
  using Message = v1::AppendRequest;
  thread_local std::vector<HeaderView> headers;
  const char* const base = bytes_.data();
  const size_t start = bytes_.size();
  absl::Status status;
  FieldReader field(message);
  // It reads on after a fault, because `resume` and the numbers still count.
  while (field.Next()) {
    switch (field.tag()) {
      case BytesTag(Message::kRecordsFieldNumber):
        ++part.record_count;
        if (status.ok()) status = DecodeRecord(field.bytes(), headers, bytes_);
        break;
      case BytesTag(Message::kLogFieldNumber):
        part.log.name = field.bytes();
        break;
      case VarintTag(Message::kLogIdFieldNumber):
        part.log.id = field.number();
        break;
      case VarintTag(Message::kFenceTokenFieldNumber):
        part.fence_token = field.number();
        break;
      case VarintTag(Message::kExpectedNextLsnFieldNumber):
        part.expected_next_lsn = field.number();
        break;
      case VarintTag(Message::kExpectedKeyLsnFieldNumber):
        part.expected_key_lsn = field.number();
        break;
      default:
        status.Update(other(field));
    }
  }
  part.records = std::string_view(bytes_).substr(start);
  part.log.name = Keep(part.log.name);
  part.producer = Keep(part.producer);
  FIRMLOG_CHECK(bytes_.data() == base);
  return status.ok() ? field.status() : status;
}

void AppendDecoder::DecodeAppend(std::string_view message,
                                 engine::AppendRequest& request) {
  using Message = v1::AppendRequest;
  const auto decode_field = [&](const FieldReader& field) {
    switch (field.tag()) {
      case BytesTag(Message::kProducerFieldNumber):
        request.producer = field.bytes();
        break;
      case VarintTag(Message::kSequenceFieldNumber):
        request.sequence = field.number();
        break;
      case VarintTag(Message::kResumeFieldNumber):
        request.resume = field.number() != 0;
        break;
      case BytesTag(Message::kClientIdFieldNumber):
        return DecodeClientId(field.bytes(), request.stamp.client);
      case VarintTag(Message::kBatchNumberFieldNumber):
        request.stamp.number = field.number();
        break;
      case VarintTag(Message::kAnsweredBelowFieldNumber):
        request.stamp.answered_below = field.number();
        break;
      case VarintTag(Message::kAfterBatchFieldNumber):
        request.after_batch = field.number();
        break;
      case VarintTag(Message::kResentFieldNumber):
        request.resent = field.number() != 0;
        break;
      case BytesTag(Message::kCommitFieldNumber):
        return AddParts(field.bytes(), request);
      default:
        return UnknownField("the batch", field.field_number());
    }
    return absl::OkStatus();
  };
  request.status = DecodePart(message, request, decode_field);
  request.status.Update(CheckCommitIsAlone(request));
}

void AppendDecoder::DecodeCommit(std::string_view message,
                                 engine::AppendRequest& request) {
  request.status = AddParts(message, request);
  request.status.Update(CheckCommitIsAlone(request));
}

absl::Status AppendDecoder::AddParts(std::string_view message,
                                     engine::AppendRequest& request) {
  if (request.commit == nullptr) {
    if (used_commits_ == commits_.size()) {
      commits_.push_back(std::make_unique<engine::Commit>());
    }
    request.commit = commits_[used_commits_++].get();
    request.commit->appends.clear();
    request.commit->cursors.clear();
  }
  auto& [appends, cursors] = *request.commit;
  FieldReader field(message);
  while (field.Next()) {
    if (appends.size() + cursors.size() == kMaxCommitParts) {
      return Refusal(
          Reason::kTooLarge,
          absl::StrFormat("the commit has more than the limit of %d parts",
                          kMaxCommitParts));
    }
    if (field.tag() == BytesTag(v1::Commit::kAppendsFieldNumber)) {
      FIRMLOG_RETURN_IF_ERROR(
          DecodePart(field.bytes(), appends.emplace_back(), NotInCommit));
    } else if (field.tag() == BytesTag(v1::Commit::kCursorsFieldNumber)) {
      FIRMLOG_RETURN_IF_ERROR(
          DecodeCursor(field.bytes(), cursors.emplace_back()));
    } else {
      return UnknownField("the commit", field.field_number());
    }
  }
  return field.status();
}

absl::Status AppendDecoder::DecodeCursor(std::string_view message,
                                         engine::CursorMove& move) {
  using Message = v1::SetCursorRequest;
  std::string_view log;
  std::string_view name;
  FieldReader field(message);
  while (field.Next()) {
    switch (field.tag()) {
      case BytesTag(Message::kLogFieldNumber):
        log = field.bytes();
        break;
      case VarintTag(Message::kLogIdFieldNumber):
        move.log.id = field.number();
        break;
      case BytesTag(Message::kCursorFieldNumber):
        name = field.bytes();
        break;
      case VarintTag(Message::kNextLsnFieldNumber):
        move.update.next_lsn = field.number();
        break;
      case VarintTag(Message::kExpectedNextLsnFieldNumber):
        move.update.expected_next_lsn = field.number();
        break;
      case VarintTag(Message::kHoldsFieldNumber):
        move.update.holds = field.number() != 0;
        break;
      case VarintTag(Message::kFenceTokenFieldNumber):
        move.update.fence_token = field.number();
        break;
      default:
        return UnknownField("a cursor of the commit", field.field_number());
    }
  }
  move.log.name = Keep(log);
  move.name = Keep(name);
  return field.status();
}

size_t AppendDecoder::PartBytes(size_t commits) const {
  size_t bytes = 0;
  for (const auto& commit : std::span(commits_).first(commits)) {
    bytes += sizeof(*commit) +
             commit->appends.capacity() * sizeof(engine::AppendPart) +
             commit->cursors.capacity() * sizeof(engine::CursorMove);
  }
  return bytes;
}

}  // namespace firmlog::server
