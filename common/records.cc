#include "firmlog/records.h"

#include <algorithm>
#include <array>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "firmlog/limits.h"

namespace firmlog {
namespace {

constexpr uint32_t kExtendedFlags =
    kRecordHasTime | kRecordHasNullBody | kRecordHasEmptyKey;
constexpr uint32_t kKnownBits =
    kRecordSizeMask | kRecordHasKey | kRecordHasHeaders | kExtendedFlags;

absl::Status TooLarge(std::string_view what, size_t size, size_t limit,
                      std::string_view unit = "bytes") {
  return Refusal(Reason::kTooLarge,
                 absl::StrFormat("%s has %d %s, and the limit is %d", what,
                                 size, unit, limit));
}

absl::Status Malformed(std::string_view problem) {
  return Refusal(Reason::kInvalidArgument,
                 absl::StrFormat("malformed batch: %s", problem));
}

void Put(uint64_t value, size_t bytes, std::string& out) {
  out.append(reinterpret_cast<const char*>(&value), bytes);
}

bool Take(std::string_view& in, size_t bytes, size_t& value) {
  if (in.size() < bytes) return false;
  value = LoadSize(in.data(), bytes);
  in.remove_prefix(bytes);
  return true;
}

// Readers get header names as protobuf strings, which stock clients refuse
// unless they are UTF-8. ASCII is the rule that every language checks cheaply.
bool IsPrintable(std::string_view name) {
  return !name.empty() &&
         std::ranges::all_of(name, [](char c) { return c >= ' ' && c <= '~'; });
}

absl::Status CheckHeader(const HeaderView& header) {
  if (header.name.size() > kMaxHeaderNameBytes) {
    return TooLarge("a header name", header.name.size(), kMaxHeaderNameBytes);
  }
  if (!IsPrintable(header.name)) {
    return Refusal(Reason::kInvalidArgument,
                   "a header name must be printable ASCII, and not empty");
  }
  if (header.value.size() <= kMaxHeaderValueBytes) return absl::OkStatus();
  return TooLarge("a header value", header.value.size(), kMaxHeaderValueBytes);
}

size_t CountedSize(const NullableHeader& header) {
  return header.name.size() + header.value.value_or("").size() +
         kHeaderSurchargeBytes;
}

void PackHeader(const NullableHeader& header, std::string& batch) {
  const std::string_view value = header.value.value_or("");
  if (header.value && header.name.size() <= kMaxHeaderNameBytes &&
      value.size() <= kMaxHeaderValueBytes && IsPrintable(header.name)) {
    Put(header.name.size() | value.size() << 8, 3, batch);
  } else {
    Put(header.name.size() << 8, 4, batch);
    Put(header.value ? value.size() : kNullValue, 3, batch);
  }
  batch.append(header.name).append(value);
}

// Goes through what follows a record's word.
class RecordChecker {
 public:
  RecordChecker(RecordRules rules, std::string_view rest, BatchShape& shape)
      : is_stored_(rules == RecordRules::kStored), rest_(rest), shape_(shape) {}

  // Returns the size that counts towards the limits.
  absl::StatusOr<size_t> Check(uint32_t word) {
    shape_.is_extended |= (word & kExtendedFlags) != 0;
    if ((word & kRecordHasTime) != 0 && !Pass(sizeof(int64_t))) {
      return Malformed("a time runs past its record");
    }
    if ((word & kRecordHasKey) != 0 &&
        ((word & kRecordHasEmptyKey) != 0 || !PassKey())) {
      return Malformed("a key is empty or runs past its record");
    }
    if ((word & kRecordHasHeaders) != 0) {
      if (absl::Status status = PassHeaders(); !status.ok()) return status;
    }
    if ((word & kRecordHasNullBody) != 0 && !rest_.empty()) {
      return Malformed("a null body has bytes");
    }
    return size_ + rest_.size();
  }

 private:
  bool Pass(size_t bytes) {
    if (bytes > rest_.size()) return false;
    rest_.remove_prefix(bytes);
    size_ += bytes;
    return true;
  }

  bool PassKey() {
    size_t size = 0;
    if (!Take(rest_, 2, size) ||
        (size == 0 && (!Take(rest_, 4, size) || size <= UINT16_MAX))) {
      return false;
    }
    shape_.is_extended |= size > kShortKeyBytes;
    return Pass(size);
  }

  absl::Status PassHeaders() {
    size_t count = 0;
    if (!Take(rest_, 1, count)) return Malformed("no header count");
    if (count > kMaxHeaders) {
      return TooLarge("a record", count, kMaxHeaders, "headers");
    }
    if (count == 0) {
      if (!is_stored_ || !Take(rest_, 3, count) || count <= kMaxHeaders) {
        return Malformed("no header count");
      }
      shape_.is_extended = true;
    }
    for (; count > 0; --count) {
      const bool is_long = is_stored_ && rest_.starts_with('\0');
      shape_.is_extended |= is_long;
      rest_.remove_prefix(is_long ? 1 : 0);
      size_t name_size = 0;
      size_t value_size = 0;
      const bool has_sizes = Take(rest_, is_long ? 3 : 1, name_size) &&
                             Take(rest_, is_long ? 3 : 2, value_size);
      const std::string_view name = rest_.substr(0, name_size);
      if (!has_sizes ||
          !Pass(name_size + (value_size == kNullValue ? 0 : value_size))) {
        return Malformed("a header runs past its record");
      }
      if (!is_long && !IsPrintable(name)) return CheckHeader({name, {}});
      size_ += kHeaderSurchargeBytes;
    }
    return absl::OkStatus();
  }

  const bool is_stored_;
  std::string_view rest_;
  BatchShape& shape_;
  size_t size_ = 0;
};

}  // namespace

absl::StatusOr<size_t> PackRecord(const RecordParts& record, std::string& batch,
                                  size_t slack_bytes) {
  const std::string_view body = record.body.value_or("");
  const std::string_view key = record.key.value_or("");
  const size_t time_bytes = record.writer_time ? sizeof(int64_t) : 0;
  size_t size = body.size() + key.size() + time_bytes;
  for (const NullableHeader& each : record.headers) size += CountedSize(each);
  if (size > kMaxRecordBytes + slack_bytes) {
    return TooLarge("a record", size, kMaxRecordBytes);
  }

  uint32_t word = record.writer_time ? kRecordHasTime : 0;
  if (!record.body) word |= kRecordHasNullBody;
  if (record.key) word |= key.empty() ? kRecordHasEmptyKey : kRecordHasKey;
  if (!record.headers.empty()) word |= kRecordHasHeaders;
  const size_t start = batch.size();
  const std::array<int64_t, 2> head{0, record.writer_time.value_or(0)};
  batch.append(reinterpret_cast<const char*>(head.data()) + kRecordWordBytes,
               kRecordWordBytes + time_bytes);
  if (!key.empty()) {
    const bool is_long = key.size() > UINT16_MAX;
    Put(key.size() << (is_long ? 16 : 0), is_long ? 6 : 2, batch);
    batch.append(key);
  }
  if (const size_t count = record.headers.size(); count != 0) {
    const bool is_long = count > kMaxHeaders;
    Put(count << (is_long ? 8 : 0), is_long ? 4 : 1, batch);
    for (const NullableHeader& each : record.headers) PackHeader(each, batch);
  }
  batch.append(body);
  word |= batch.size() - start - kRecordWordBytes;
  std::memcpy(&batch[start], &word, sizeof(word));
  return size;
}

absl::StatusOr<size_t> PackRecord(std::string_view body, std::string_view key,
                                  std::span<const HeaderView> headers,
                                  std::string& batch,
                                  std::optional<int64_t> writer_time) {
  if (headers.size() > kMaxHeaders) {
    return TooLarge("a record", headers.size(), kMaxHeaders, "headers");
  }
  absl::InlinedVector<NullableHeader, 8> nullable;
  for (const HeaderView& header : headers) {
    if (absl::Status status = CheckHeader(header); !status.ok()) return status;
    nullable.push_back({header.name, header.value});
  }
  RecordParts record{
      .body = body, .headers = nullable, .writer_time = writer_time};
  if (!key.empty()) record.key = key;
  return PackRecord(record, batch);
}

size_t CountedBytes(std::string_view batch) {
  size_t bytes = 0;
  while (!batch.empty()) {
    RecordView record = NextRecord(batch);
    bytes += record.body.size() + record.key.size() +
             (record.Has(kRecordHasTime) ? sizeof(int64_t) : 0);
    while (!record.headers.empty()) {
      bytes += CountedSize(NextNullableHeader(record.headers));
    }
  }
  return bytes;
}

absl::StatusOr<BatchShape> CheckBatch(std::string_view batch,
                                      RecordRules rules) {
  if (batch.empty()) {
    return Refusal(Reason::kInvalidArgument, "the batch has no records");
  }
  const bool is_stored = rules == RecordRules::kStored;
  const size_t max_size = kMaxRecordBytes + (is_stored ? kStoredSlackBytes : 0);
  BatchShape shape;
  size_t total = 0;
  while (!batch.empty()) {
    size_t word = 0;
    if (!Take(batch, kRecordWordBytes, word) ||
        (word & kRecordSizeMask) > batch.size()) {
      return Malformed("a record runs past the end");
    }
    if ((word & ~kKnownBits) != 0)
      return Malformed("a record has unknown flags");
    const size_t packed_size = word & kRecordSizeMask;
    size_t size = packed_size;
    if (word == (packed_size | kRecordHasTime) && size >= sizeof(int64_t)) {
      shape.is_extended = true;
    } else if (word != packed_size) {
      const auto checked =
          RecordChecker(rules, batch.substr(0, size), shape).Check(word);
      if (!checked.ok()) return checked.status();
      size = *checked;
    }
    if (size > max_size) return TooLarge("a record", size, kMaxRecordBytes);
    batch.remove_prefix(packed_size);
    total += size;
    ++shape.records;
  }
  if (const size_t most = is_stored ? kMaxStoredBatchRecords : kMaxBatchRecords;
      shape.records > most) {
    return TooLarge("the batch", shape.records, most, "records");
  }
  if (total > kMaxBatchBytes) {
    return TooLarge("the batch", total, kMaxBatchBytes);
  }
  return shape;
}

}  // namespace firmlog
