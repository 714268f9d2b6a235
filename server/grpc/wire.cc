#include "server/grpc/wire.h"

#include <algorithm>
#include <bit>

#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "firmlog/limits.h"
#include "pmem/check.h"
#include "proto/convert.h"

namespace firmlog::server {
namespace {

constexpr uint32_t kVarintType = 0;
constexpr uint32_t kFixed64Type = 1;
constexpr uint32_t kBytesType = 2;
constexpr uint32_t kFixed32Type = 5;

constexpr uint32_t VarintTag(int field) { return field << 3 | kVarintType; }
constexpr uint32_t BytesTag(int field) { return field << 3 | kBytesType; }

// Walks the fields of an untrusted message.
class FieldReader {
 public:
  explicit FieldReader(std::string_view message) : rest_(message) {}

  // False at the end, or at a malformed field.
  bool Next() {
    if (rest_.empty()) return false;
    malformed_ = !TakeVarint(tag_) || tag_ < 8 || !TakeValue();
    return !malformed_;
  }
  absl::Status status() const {
    if (!malformed_) return absl::OkStatus();
    return Refusal(Reason::kInvalidArgument,
                   "the request is not a well-formed protobuf message");
  }

  uint64_t tag() const { return tag_; }
  uint64_t number() const { return number_; }
  std::string_view bytes() const { return bytes_; }

 private:
  bool TakeVarint(uint64_t& value) {
    value = 0;
    for (int shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
      const auto byte = static_cast<uint8_t>(rest_.front());
      rest_.remove_prefix(1);
      value |= uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return true;
    }
    return false;
  }

  bool TakeBytes(uint64_t size) {
    if (size > rest_.size()) return false;
    bytes_ = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return true;
  }

  bool TakeValue() {
    switch (tag_ & 7) {
      case kVarintType:
        return TakeVarint(number_);
      case kBytesType:
        return TakeVarint(number_) && TakeBytes(number_);
      case kFixed64Type:
        return TakeBytes(8);
      case kFixed32Type:
        return TakeBytes(4);
      default:
        return false;
    }
  }

  std::string_view rest_;
  bool malformed_ = false;
  uint64_t tag_ = 0;
  uint64_t number_ = 0;
  std::string_view bytes_;
};

absl::Status DecodeHeader(std::string_view message, HeaderView& header) {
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
        break;
    }
  }
  return status.ok() ? field.status() : status;
}

std::string_view KeepIn(std::string& bytes, std::string_view text) {
  bytes.append(text);
  return std::string_view(bytes).substr(bytes.size() - text.size());
}

// Each message is written twice: to a SizeCounter, and then to a FieldWriter.
// Every field's number is below 16, so that its tag is one byte.
class SizeCounter {
 public:
  void Number(int /*field*/, uint64_t value) {
    size_ += 1 + (std::bit_width(value | 1) + 6) / 7;
  }
  void Bytes(int field, std::string_view bytes) {
    Number(field, bytes.size());
    size_ += bytes.size();
  }
  template <typename Fields>
  void Message(int field, const Fields& fields) {
    const size_t size = Of(fields);
    Number(field, size);
    size_ += size;
  }

  template <typename Fields>
  static size_t Of(const Fields& fields) {
    SizeCounter counter;
    fields(counter);
    return counter.size_;
  }

 private:
  size_t size_ = 0;
};

class FieldWriter {
 public:
  explicit FieldWriter(char* out) : out_(out) {}

  void Number(int field, uint64_t value) { Put(VarintTag(field), value); }
  void Bytes(int field, std::string_view bytes) {
    Put(BytesTag(field), bytes.size());
    out_ = std::copy(bytes.begin(), bytes.end(), out_);
  }
  template <typename Fields>
  void Message(int field, const Fields& fields) {
    Put(BytesTag(field), SizeCounter::Of(fields));
    fields(*this);
  }

 private:
  void Put(uint32_t tag, uint64_t value) {
    char* out = out_;
    *out++ = static_cast<char>(tag);
    for (; value >= 0x80; value >>= 7) *out++ = static_cast<char>(value | 0x80);
    *out++ = static_cast<char>(value);
    out_ = out;
  }

  char* out_;
};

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

auto RecordFields(const engine::StoredRecord& stored) {
  return [&stored](auto& out) {
    using Message = v1::Record;
    const RecordView& record = stored.record;
    out.Bytes(Message::kBodyFieldNumber, record.body);
    if (!record.key.empty()) out.Bytes(Message::kKeyFieldNumber, record.key);
    for (std::string_view rest = record.headers; !rest.empty();) {
      const HeaderView header = NextHeader(rest);
      out.Message(Message::kHeadersFieldNumber, [&header](auto& inner) {
        inner.Bytes(v1::Header::kNameFieldNumber, header.name);
        inner.Bytes(v1::Header::kValueFieldNumber, header.value);
      });
    }
    out.Number(Message::kLsnFieldNumber, stored.lsn);
    out.Number(Message::kTimeUnixNanosFieldNumber, stored.time_unix_nanos);
  };
}

}  // namespace

absl::Status SplitSessionRequest(std::string_view message,
                                 std::vector<std::string_view>& batches) {
  batches.clear();
  FieldReader field(message);
  while (field.Next()) {
    if (field.tag() != BytesTag(v1::AppendSessionRequest::kBatchesFieldNumber))
      continue;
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

template <typename Fields>
void WireWriter::Add(const Fields& fields) {
  const size_t start = size_;
  size_ += SizeCounter::Of(fields);
  if (size_ > buffer_.size()) buffer_.resize(2 * size_);
  FieldWriter writer(buffer_.data() + start);
  fields(writer);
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
      out.Message(v1::AppendResult::kStoredFieldNumber,
                  ResponseFields(answered.result));
    } else {
      out.Bytes(v1::AppendResult::kErrorFieldNumber, error);
    }
  };
  Add([&](auto& out) {
    out.Message(v1::AppendSessionResponse::kResultsFieldNumber, result);
  });
}

void WireWriter::AddReadRecord(const engine::StoredRecord& stored) {
  Add([&](auto& out) {
    out.Message(v1::ReadResponse::kRecordsFieldNumber, RecordFields(stored));
  });
}

void WireWriter::AddReadPosition(uint64_t next_lsn, bool caught_up,
                                 uint64_t log_id) {
  Add([&](auto& out) {
    out.Number(v1::ReadResponse::kNextLsnFieldNumber, next_lsn);
    if (caught_up) out.Number(v1::ReadResponse::kCaughtUpFieldNumber, 1);
    out.Number(v1::ReadResponse::kLogIdFieldNumber, log_id);
  });
}

}  // namespace firmlog::server
