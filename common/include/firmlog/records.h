// The packed form of records, used in the ring, the journal and the archive.
// A batch is its records end to end. Integers are little-endian.
//
//   record  = u32 word, [i64 writer's time], [key], [headers], body
//   word    : bits 0-23 size of what follows, and the flags below
//   key     = (u16 size | u16 0, u32 size), bytes
//   headers = (u8 count | u8 0, u24 count), header...
//   header  = (u8 name size, u16 value size | u8 0, u24, u24), name, value
//
// Each second form is only for what the first cannot hold. Those of headers are
// beyond the API's limits, and a value's size of kNullValue says it is null.
//
// Only HeaderView is API. The rest is for firmlog itself and may change, and
// NextHeader() and NextRecord() trust their input.

#ifndef FIRMLOG_RECORDS_H_
#define FIRMLOG_RECORDS_H_

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace firmlog {

inline constexpr size_t kRecordWordBytes = 4;
inline constexpr uint32_t kRecordSizeMask = (1U << 24) - 1;
inline constexpr uint32_t kRecordHasKey = 1U << 24;
inline constexpr uint32_t kRecordHasHeaders = 1U << 25;
inline constexpr uint32_t kRecordHasTime = 1U << 27;
// The API reads both of these as empty, and makes neither.
inline constexpr uint32_t kRecordHasNullBody = 1U << 28;
inline constexpr uint32_t kRecordHasEmptyKey = 1U << 29;
inline constexpr uint32_t kNullValue = (1U << 24) - 1;

// No key of format 1 is longer.
inline constexpr size_t kShortKeyBytes = 256;

struct HeaderView {
  std::string_view name;
  std::string_view value;
};

struct NullableHeader {
  std::string_view name;
  std::optional<std::string_view> value;
};

// The little-endian number in `size` bytes.
inline uint32_t LoadSize(const char* from, size_t size) {
  uint32_t number = 0;
  std::memcpy(&number, from, size);
  return number;
}

// One packed record. It borrows the bytes that it was parsed from.
struct RecordView {
  bool Has(uint32_t flag) const {
    return (LoadSize(packed.data(), kRecordWordBytes) & flag) != 0;
  }
  // In nanoseconds since the Unix epoch.
  std::optional<int64_t> writer_time() const {
    if (!Has(kRecordHasTime)) return std::nullopt;
    int64_t time = 0;
    std::memcpy(&time, packed.data() + kRecordWordBytes, sizeof(time));
    return time;
  }
  std::optional<std::string_view> nullable_key() const {
    if (key.empty() && !Has(kRecordHasEmptyKey)) return std::nullopt;
    return key;
  }
  std::optional<std::string_view> nullable_body() const {
    if (Has(kRecordHasNullBody)) return std::nullopt;
    return body;
  }

  std::string_view packed;  // All of it.
  std::string_view key;
  std::string_view headers;  // Without the count; take them with NextHeader.
  std::string_view body;
};

// All that a stored record can be made of.
struct RecordParts {
  std::optional<std::string_view> body;
  std::optional<std::string_view> key;
  std::span<const NullableHeader> headers;  // With names in UTF-8.
  std::optional<int64_t> writer_time;
};

enum class RecordRules : uint8_t {
  kApi,
  // What the daemon itself may pack: any headers, kStoredSlackBytes more in a
  // record, and kMaxStoredBatchRecords in a batch.
  kStored,
};
// So that any record has room for the headers of a dead letter.
inline constexpr size_t kStoredSlackBytes = 1024;
inline constexpr size_t kMaxStoredBatchRecords = 65535;

// Appends a record to `batch`, or leaves `batch` alone and says which limit of
// the API the record breaks. Returns the size that counts towards
// kMaxBatchBytes.
absl::StatusOr<size_t> PackRecord(
    std::string_view body, std::string_view key,
    std::span<const HeaderView> headers, std::string& batch,
    std::optional<int64_t> writer_time = std::nullopt);
// The same, with no limit but that on its size, which `slack_bytes` raises.
absl::StatusOr<size_t> PackRecord(const RecordParts& record, std::string& batch,
                                  size_t slack_bytes = 0);

struct BatchShape {
  uint32_t records = 0;
  bool is_extended = false;  // It has something that format 1 lacks.
};

// Checks the form and every limit of untrusted bytes.
absl::StatusOr<BatchShape> CheckBatch(std::string_view batch,
                                      RecordRules rules = RecordRules::kApi);

// For records that were stored, and so may be a repair's fillers.
inline bool IsExtended(std::string_view records) {
  return CheckBatch(records, RecordRules::kStored)
      .value_or(BatchShape{})
      .is_extended;
}

// What a checked batch counts for towards kMaxBatchBytes.
size_t CountedBytes(std::string_view batch);

// Takes the first header off the non-empty headers of a checked record.
inline NullableHeader NextNullableHeader(std::string_view& headers) {
  const char* const start = headers.data();
  const bool is_short = start[0] != 0;
  const size_t name_size =
      is_short ? LoadSize(start, 1) : LoadSize(start + 1, 3);
  const size_t value_size =
      is_short ? LoadSize(start + 1, 2) : LoadSize(start + 4, 3);
  headers.remove_prefix(is_short ? 3 : 7);
  NullableHeader header{{headers.data(), name_size}, std::nullopt};
  headers.remove_prefix(name_size);
  if (value_size == kNullValue) return header;
  header.value.emplace(headers.data(), value_size);
  headers.remove_prefix(value_size);
  return header;
}

inline HeaderView NextHeader(std::string_view& headers) {
  const NullableHeader header = NextNullableHeader(headers);
  return {header.name, header.value.value_or("")};
}

// Whether the API's view of a checked record leaves something out. See
// firmlog.v1.Record.has_nulls.
inline bool HasNulls(const RecordView& record) {
  if (record.Has(kRecordHasNullBody | kRecordHasEmptyKey)) return true;
  for (std::string_view rest = record.headers; !rest.empty();) {
    if (!NextNullableHeader(rest).value.has_value()) return true;
  }
  return false;
}

// Takes the first record off a non-empty, checked batch.
inline RecordView NextRecord(std::string_view& batch) {
  const uint32_t word = LoadSize(batch.data(), kRecordWordBytes);
  RecordView record;
  record.packed = batch.substr(0, kRecordWordBytes + (word & kRecordSizeMask));
  batch.remove_prefix(record.packed.size());
  std::string_view rest = record.packed;
  rest.remove_prefix(kRecordWordBytes);
  const auto take = [&rest](size_t bytes) {
    const uint32_t size = LoadSize(rest.data(), bytes);
    rest.remove_prefix(bytes);
    return size;
  };
  if ((word & kRecordHasTime) != 0) rest.remove_prefix(sizeof(int64_t));
  if ((word & kRecordHasKey) != 0) {
    size_t key_size = take(2);
    if (key_size == 0) key_size = take(4);
    record.key = {rest.data(), key_size};
    rest.remove_prefix(key_size);
  }
  if ((word & kRecordHasHeaders) != 0) {
    size_t count = take(1);
    if (count == 0) count = take(3);
    const char* const begin = rest.data();
    for (size_t i = 0; i < count; ++i) NextNullableHeader(rest);
    record.headers = {begin, static_cast<size_t>(rest.data() - begin)};
  }
  record.body = rest;
  return record;
}

}  // namespace firmlog

#endif  // FIRMLOG_RECORDS_H_
