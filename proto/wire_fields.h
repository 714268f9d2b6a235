// Protobuf's wire form, field by field, for the messages that carry records.
// Generated classes would allocate for each record, and could be made to take
// forty times the size of a message.

#ifndef FIRMLOG_PROTO_WIRE_FIELDS_H_
#define FIRMLOG_PROTO_WIRE_FIELDS_H_

#include <grpcpp/support/byte_buffer.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "firmlog/error.h"
#include "firmlog/records.h"
#include "firmlog/v1/firmlog.pb.h"

namespace firmlog::wire {

inline constexpr uint32_t kVarintType = 0;
inline constexpr uint32_t kFixed64Type = 1;
inline constexpr uint32_t kBytesType = 2;
inline constexpr uint32_t kFixed32Type = 5;

constexpr uint32_t VarintTag(int field) { return field << 3 | kVarintType; }
constexpr uint32_t Fixed64Tag(int field) { return field << 3 | kFixed64Type; }
constexpr uint32_t BytesTag(int field) { return field << 3 | kBytesType; }

// Walks the fields of an untrusted message, which it borrows.
class FieldReader {
 public:
  explicit FieldReader(std::string_view message)
      : next_(message.data()), end_(next_ + message.size()) {}

  // False at the end, or at a malformed field.
  [[gnu::always_inline]] bool Next() {
    if (next_ == end_) return false;
    malformed_ = !TakeVarint(tag_) || tag_ < 8 || !TakeValue();
    return !malformed_;
  }
  [[gnu::always_inline]] absl::Status status() const {
    return malformed_ ? Malformed() : absl::OkStatus();
  }

  uint64_t tag() const { return tag_; }
  uint64_t field_number() const { return tag_ >> 3; }
  uint64_t number() const { return number_; }
  std::string_view bytes() const { return {next_ - number_, number_}; }

 private:
  [[gnu::cold]] static absl::Status Malformed() {
    return Refusal(Reason::kInvalidArgument,
                   "the message is not well-formed protobuf");
  }

  [[gnu::always_inline]] bool TakeVarint(uint64_t& value) {
    if (next_ != end_ && static_cast<uint8_t>(*next_) < 0x80) {  // As tags are.
      value = static_cast<uint8_t>(*next_++);
      return true;
    }
    value = 0;
    for (int shift = 0; shift < 64 && next_ != end_; shift += 7) {
      const auto byte = static_cast<uint8_t>(*next_++);
      value |= uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return true;
    }
    return false;
  }

  bool Skip(uint64_t size) {
    if (size > static_cast<uint64_t>(end_ - next_)) return false;
    next_ += size;
    return true;
  }

  [[gnu::always_inline]] bool TakeValue() {
    switch (tag_ & 7) {
      case kVarintType:
        return TakeVarint(number_);
      case kBytesType:
        return TakeVarint(number_) && Skip(number_);
      case kFixed64Type:
        if (!Skip(8)) return false;
        std::memcpy(&number_, next_ - 8, 8);
        return true;
      case kFixed32Type:
        return Skip(4);
      default:
        return false;
    }
  }

  const char* next_;
  const char* const end_;
  bool malformed_ = false;
  uint64_t tag_ = 0;
  uint64_t number_ = 0;  // For bytes, their size.
};

// Each message is written twice: to a SizeCounter, and then to a FieldWriter.
// Every field's number is below 16, so that its tag is one byte.
class SizeCounter {
 public:
  void Number(int /*field*/, uint64_t value) {
    size_ += 1 + (std::bit_width(value | 1) * 9 + 64) / 64;
  }
  void Fixed64(int /*field*/, uint64_t /*value*/) { size_ += 9; }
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
  void Fixed64(int field, uint64_t value) {
    *out_ = static_cast<char>(Fixed64Tag(field));
    std::memcpy(out_ + 1, &value, 8);
    out_ += 9;
  }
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

template <typename Fields>
void AppendFields(const Fields& fields, std::string& message) {
  const size_t start = message.size();
  message.resize(start + SizeCounter::Of(fields));
  FieldWriter writer(&message[start]);
  fields(writer);
}

// Holds a message as it is encoded, and keeps its memory for the next.
class MessageBuffer {
 public:
  std::string_view bytes() const { return {buffer_.data(), size_}; }
  void Clear() { size_ = 0; }
  // Gives up the message with its memory.
  std::string Release() {
    buffer_.resize(std::exchange(size_, 0));
    return std::exchange(buffer_, {});
  }

  // `fields` puts them to its argument, a SizeCounter or a FieldWriter.
  template <typename Fields>
  void Add(const Fields& fields) {
    const size_t start = size_;
    size_ += SizeCounter::Of(fields);
    if (size_ > buffer_.size()) buffer_.resize(2 * size_);
    FieldWriter writer(buffer_.data() + start);
    fields(writer);
  }

 private:
  std::string buffer_;
  size_t size_ = 0;
};

// The fields of a firmlog.v1.Record that its writer gives.
template <typename Out>
void PutRecord(const RecordView& record, Out& out) {
  using Message = v1::Record;
  out.Bytes(Message::kBodyFieldNumber, record.body);
  if (!record.key.empty()) out.Bytes(Message::kKeyFieldNumber, record.key);
  for (std::string_view rest = record.headers; !rest.empty();) {
    const HeaderView header = NextHeader(rest);
    out.Message(Message::kHeadersFieldNumber, [&header](auto& inner) {
      inner.Bytes(v1::Header::kNameFieldNumber, header.name);
      inner.Bytes(v1::Header::kValueFieldNumber, header.value);
    });
  }
  if (const auto time = record.writer_time()) {
    out.Fixed64(Message::kWriterTimeUnixNanosFieldNumber, *time);
  }
}

// Puts a received message in one piece.
class Flattener {
 public:
  // Empties `message`. The bytes live until the next call.
  std::string_view Take(grpc::ByteBuffer& message) {
    bytes_.clear();
    if (!message.Dump(&slices_).ok()) return {};
    for (const grpc::Slice& slice : slices_) {
      bytes_.append(reinterpret_cast<const char*>(slice.begin()), slice.size());
    }
    slices_.clear();
    message.Clear();
    return bytes_;
  }

 private:
  std::vector<grpc::Slice> slices_;
  std::string bytes_;
};

inline grpc::ByteBuffer ToByteBuffer(std::string_view bytes) {
  const grpc::Slice slice(bytes.data(), bytes.size());
  return {&slice, 1};
}

}  // namespace firmlog::wire

#endif  // FIRMLOG_PROTO_WIRE_FIELDS_H_
