#include "firmlog/records.h"

#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "firmlog/limits.h"

namespace firmlog {
namespace {

constexpr size_t kHeaderPrefixBytes = 3;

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

template <typename Integer>
void Put(size_t value, std::string& out) {
  const auto narrow = static_cast<Integer>(value);
  out.append(reinterpret_cast<const char*>(&narrow), sizeof(narrow));
}

template <typename Integer>
bool Take(std::string_view& in, Integer& value) {
  if (in.size() < sizeof(value)) return false;
  std::memcpy(&value, in.data(), sizeof(value));
  in.remove_prefix(sizeof(value));
  return true;
}

// Readers get header names as protobuf strings, which stock clients refuse
// unless they are UTF-8. ASCII is the rule that every language checks cheaply.
absl::Status CheckHeaderName(std::string_view name) {
  if (name.size() > kMaxHeaderNameBytes) {
    return TooLarge("a header name", name.size(), kMaxHeaderNameBytes);
  }
  bool printable = !name.empty();
  for (const char c : name) printable = printable && c >= ' ' && c <= '~';
  if (printable) return absl::OkStatus();
  return Refusal(Reason::kInvalidArgument,
                 "a header name must be printable ASCII, and not empty");
}

// Checks the key and headers at the start of `rest`, the bytes after a record's
// word. Returns the size that counts towards the limits.
absl::StatusOr<size_t> CheckKeyAndHeaders(uint32_t word,
                                          std::string_view rest) {
  size_t size = 0;
  if ((word & kRecordHasKey) != 0) {
    uint16_t key_size = 0;
    if (!Take(rest, key_size) || key_size == 0 || key_size > rest.size()) {
      return Malformed("a key is empty or runs past its record");
    }
    if (key_size > kMaxKeyBytes) {
      return TooLarge("a key", key_size, kMaxKeyBytes);
    }
    rest.remove_prefix(key_size);
    size += key_size;
  }
  if ((word & kRecordHasHeaders) != 0) {
    uint8_t count = 0;
    if (!Take(rest, count) || count == 0) return Malformed("no header count");
    if (count > kMaxHeaders) {
      return TooLarge("a record", count, kMaxHeaders, "headers");
    }
    for (size_t i = 0; i < count; ++i) {
      uint8_t name_size = 0;
      uint16_t value_size = 0;
      if (!Take(rest, name_size) || !Take(rest, value_size) ||
          size_t{name_size} + value_size > rest.size()) {
        return Malformed("a header runs past its record");
      }
      absl::Status status = CheckHeaderName(rest.substr(0, name_size));
      if (!status.ok()) return status;
      rest.remove_prefix(size_t{name_size} + value_size);
      size += size_t{name_size} + value_size + kHeaderSurchargeBytes;
    }
  }
  return size + rest.size();
}

}  // namespace

absl::StatusOr<size_t> PackRecord(std::string_view body, std::string_view key,
                                  std::span<const HeaderView> headers,
                                  std::string& batch) {
  if (key.size() > kMaxKeyBytes) {
    return TooLarge("a key", key.size(), kMaxKeyBytes);
  }
  if (headers.size() > kMaxHeaders) {
    return TooLarge("a record", headers.size(), kMaxHeaders, "headers");
  }
  size_t content = body.size() + key.size();
  for (const HeaderView& header : headers) {
    absl::Status status = CheckHeaderName(header.name);
    if (!status.ok()) return status;
    if (header.value.size() > kMaxHeaderValueBytes) {
      return TooLarge("a header value", header.value.size(),
                      kMaxHeaderValueBytes);
    }
    content += header.name.size() + header.value.size();
  }
  const size_t size = content + headers.size() * kHeaderSurchargeBytes;
  if (size > kMaxRecordBytes) {
    return TooLarge("a record", size, kMaxRecordBytes);
  }

  size_t word = content;
  if (!key.empty()) word += kRecordHasKey + sizeof(uint16_t);
  if (!headers.empty()) {
    word += kRecordHasHeaders + 1 + headers.size() * kHeaderPrefixBytes;
  }
  Put<uint32_t>(word, batch);
  if (!key.empty()) {
    Put<uint16_t>(key.size(), batch);
    batch.append(key);
  }
  if (!headers.empty()) Put<uint8_t>(headers.size(), batch);
  for (const HeaderView& header : headers) {
    Put<uint8_t>(header.name.size(), batch);
    Put<uint16_t>(header.value.size(), batch);
    batch.append(header.name).append(header.value);
  }
  batch.append(body);
  return size;
}

size_t CountedBytes(std::string_view batch) {
  size_t bytes = 0;
  while (!batch.empty()) {
    RecordView record = NextRecord(batch);
    bytes += record.body.size() + record.key.size();
    while (!record.headers.empty()) {
      const HeaderView header = NextHeader(record.headers);
      bytes += header.name.size() + header.value.size() + kHeaderSurchargeBytes;
    }
  }
  return bytes;
}

absl::StatusOr<uint32_t> CheckBatch(std::string_view batch) {
  if (batch.empty()) {
    return Refusal(Reason::kInvalidArgument, "the batch has no records");
  }
  size_t count = 0;
  size_t total = 0;
  while (!batch.empty()) {
    uint32_t word = 0;
    if (!Take(batch, word) || (word & kRecordSizeMask) > batch.size()) {
      return Malformed("a record runs past the end");
    }
    if (word > (kRecordSizeMask | kRecordHasKey | kRecordHasHeaders)) {
      return Malformed("a record has unknown flags");
    }
    const size_t packed_size = word & kRecordSizeMask;
    size_t size = packed_size;
    if (word != packed_size) {
      const auto checked = CheckKeyAndHeaders(word, batch.substr(0, size));
      if (!checked.ok()) return checked.status();
      size = *checked;
    }
    if (size > kMaxRecordBytes) {
      return TooLarge("a record", size, kMaxRecordBytes);
    }
    batch.remove_prefix(packed_size);
    total += size;
    ++count;
  }
  if (count > kMaxBatchRecords) {
    return TooLarge("the batch", count, kMaxBatchRecords, "records");
  }
  if (total > kMaxBatchBytes) {
    return TooLarge("the batch", total, kMaxBatchBytes);
  }
  return static_cast<uint32_t>(count);
}

}  // namespace firmlog
