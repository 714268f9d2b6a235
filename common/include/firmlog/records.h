// The packed form of records, used in the ring, the journal and the archive.
// A batch is its records end to end. Integers are little-endian.
//
//   record  = u32 word, [key], [headers], body
//   word    : bits 0-23 size of what follows, bit 24 key, bit 25 headers
//   key     = u16 size, bytes
//   headers = u8 count, count * (u8 name size, u16 value size, name, value)
//
// Only HeaderView is API. The rest is for firmlog itself and may change, and
// NextHeader() and NextRecord() trust their input.

#ifndef FIRMLOG_RECORDS_H_
#define FIRMLOG_RECORDS_H_

#include <cstddef>
#include <cstdint>
#include <cstring>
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

struct HeaderView {
  std::string_view name;
  std::string_view value;
};

// One packed record. It borrows the bytes that it was parsed from.
struct RecordView {
  std::string_view packed;  // All of it.
  std::string_view key;
  std::string_view headers;  // Without the count; take them with NextHeader.
  std::string_view body;
};

// Appends a record to `batch`, or leaves `batch` alone and says which limit the
// record breaks. Returns the size that counts towards kMaxBatchBytes.
absl::StatusOr<size_t> PackRecord(std::string_view body, std::string_view key,
                                  std::span<const HeaderView> headers,
                                  std::string& batch);

// Checks the form and every limit of untrusted bytes. Returns the record count.
absl::StatusOr<uint32_t> CheckBatch(std::string_view batch);

// What a checked batch counts for towards kMaxBatchBytes.
size_t CountedBytes(std::string_view batch);

// Takes the first header off the non-empty headers of a checked record.
inline HeaderView NextHeader(std::string_view& headers) {
  const size_t name_size = static_cast<uint8_t>(headers[0]);
  uint16_t value_size = 0;
  std::memcpy(&value_size, headers.data() + 1, sizeof(value_size));
  const HeaderView header{{headers.data() + 3, name_size},
                          {headers.data() + 3 + name_size, value_size}};
  headers.remove_prefix(3 + name_size + value_size);
  return header;
}

// Takes the first record off a non-empty, checked batch.
inline RecordView NextRecord(std::string_view& batch) {
  uint32_t word = 0;
  std::memcpy(&word, batch.data(), sizeof(word));
  RecordView record;
  record.packed = batch.substr(0, kRecordWordBytes + (word & kRecordSizeMask));
  batch.remove_prefix(record.packed.size());
  std::string_view rest = record.packed;
  rest.remove_prefix(kRecordWordBytes);
  if ((word & kRecordHasKey) != 0) {
    uint16_t key_size = 0;
    std::memcpy(&key_size, rest.data(), sizeof(key_size));
    record.key = {rest.data() + sizeof(key_size), key_size};
    rest.remove_prefix(sizeof(key_size) + key_size);
  }
  if ((word & kRecordHasHeaders) != 0) {
    const size_t count = static_cast<uint8_t>(rest[0]);
    rest.remove_prefix(1);
    const char* const begin = rest.data();
    for (size_t i = 0; i < count; ++i) NextHeader(rest);
    record.headers = {begin, static_cast<size_t>(rest.data() - begin)};
  }
  record.body = rest;
  return record;
}

}  // namespace firmlog

#endif  // FIRMLOG_RECORDS_H_
