#include "server/kafka/protocol/record_batch.h"

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "common/utf8.h"
#include "pmem/bytes.h"
#include "pmem/check.h"
#include "pmem/digest.h"
#include "server/kafka/protocol/codecs.h"
#include "server/kafka/protocol/errors.h"

namespace firmlog::kafka {
namespace {

using NullableBytes = std::optional<std::string_view>;

constexpr int8_t kMagic = 2;
constexpr size_t kBatchHeaderBytes = 61;
// The size counts the bytes after its own field, and the CRC covers those after
// its own.
constexpr size_t kBatchSizeEnd = 12;
constexpr size_t kBatchCrcEnd = 21;
// One stays in the CPU's cache from its checksum to its use, at both ends.
constexpr size_t kFetchedBatchBytes = size_t{16} << 10;
constexpr int kCodecMask = 7;
constexpr int kGzip = 1;
constexpr int kTransactionalOrControl = 0x30;

absl::Status BadBatch(std::string_view problem) {
  return Fail(Error::kInvalidRecord, problem);
}

absl::Status BatchTooLarge() {
  return Fail(Error::kMessageTooLarge, "the batch's records take over 3 MiB");
}

NullableBytes TakeNullable(ByteReader& reader) {
  const int64_t size = reader.ZigZag();
  if (size == -1) return std::nullopt;
  return reader.Take(size);
}

absl::Status TakeHeaders(ByteReader& reader,
                         std::vector<NullableHeader>& headers) {
  const auto count = static_cast<uint64_t>(reader.ZigZag());
  if (count > reader.rest().size())
    return BadBatch("a record's headers run past it");
  if (count > kMaxRecordBytes / kHeaderSurchargeBytes) {
    return Fail(Error::kMessageTooLarge,
                "a record has more headers than fit its size");
  }
  headers.resize(count);
  for (NullableHeader& header : headers) {
    header.name = reader.Take(reader.ZigZag());
    header.value = TakeNullable(reader);
    // Native readers get it as a protobuf string.
    if (!IsUtf8(header.name)) return BadBatch("a header's name is not UTF-8");
  }
  return absl::OkStatus();
}

absl::Status UnpackRecords(std::string_view records, const BatchHeader& header,
                           bool needs_keys, std::string& packed) {
  ByteReader all(records);
  std::vector<NullableHeader> headers;
  size_t counted = 0;
  packed.reserve(packed.size() + records.size() +
                 8 * static_cast<size_t>(header.count));
  for (int32_t i = 0; i < header.count; ++i) {
    ByteReader reader(all.Take(all.ZigZag()));
    reader.Take(/*attributes*/ 1);
    const int64_t delta = reader.ZigZag();
    reader.ZigZag();  // Its offset, which follows from its place.
    RecordParts record;
    record.key = TakeNullable(reader);
    record.body = TakeNullable(reader);
    FIRMLOG_RETURN_IF_ERROR(TakeHeaders(reader, headers));
    record.headers = headers;
    if (!reader.ok() || !reader.rest().empty())
      return BadBatch("a record is malformed");
    if (int64_t millis = 0;
        __builtin_add_overflow(header.base_timestamp, delta, &millis) ||
        __builtin_mul_overflow(millis, kNanosPerMilli,
                               &record.writer_time.emplace())) {
      return Fail(
          Error::kInvalidTimestamp,
          "a timestamp, in milliseconds, is outside the years 1678 to 2261");
    }
    if (needs_keys && !record.key)
      return BadBatch("every record of a compacted topic needs a key");
    FIRMLOG_ASSIGN_OR_RETURN(const size_t size, PackRecord(record, packed));
    counted += size;
    if (counted > kMaxBatchBytes) return BatchTooLarge();
  }
  return all.rest().empty()
             ? absl::OkStatus()
             : BadBatch("the batch has more records than it says");
}

size_t ZigZagBytes(int64_t number) {
  size_t bytes = 1;
  for (auto rest = static_cast<uint64_t>(number < 0 ? ~number : number);
       rest >= 64; rest >>= 7)
    ++bytes;
  return bytes;
}

// Bytes and their length, which is -1 for null. A fetch is faster with this
// than with std::optional.
struct Field {
  Field(std::string_view bytes, bool is_null)
      : data(bytes.data()),
        size(bytes.size()),
        length(is_null ? -1 : std::ssize(bytes)) {}
  explicit Field(const NullableBytes& bytes)
      : Field(bytes.value_or(""), !bytes) {}

  size_t encoded_bytes() const { return ZigZagBytes(length) + size; }
  char* Store(char* to) const {
    return pmem::StoreBytes({data, size}, StoreZigZag(length, to));
  }

  const char* data;
  size_t size;
  int64_t length;
};

}  // namespace

bool BatchHeader::is_slow_to_unpack() const {
  return (attributes & kCodecMask) == kGzip;
}

BatchHeader HeaderOf(std::string_view batch) {
  BatchHeader header;
  ByteReader reader(batch);
  Wire(reader, {})(
      /*base offset*/ int64_t{}, header.size, /*leader epoch*/ int32_t{},
      header.magic, header.crc, header.attributes, header.last_offset_delta,
      header.base_timestamp, /*latest timestamp*/ int64_t{}, header.producer_id,
      header.epoch, header.sequence, header.count);
  return header;
}

absl::Status UnpackBatch(std::string_view batch, bool needs_keys,
                         std::string& packed) {
  const BatchHeader header = HeaderOf(batch);
  if (header.magic != kMagic && batch.size() >= kBatchCrcEnd) {
    return Fail(
        Error::kUnsupportedForMessageFormat,
        "only record batches of format 2, from Kafka 0.11 on, are taken");
  }
  if (batch.size() < kBatchHeaderBytes ||
      batch.size() != header.size + kBatchSizeEnd) {
    return BadBatch("a partition's records must be one whole batch");
  }
  if (batch.size() > kMaxDecompressedBytes) return BatchTooLarge();
  if (header.crc != pmem::Crc32c(0, batch.substr(kBatchCrcEnd))) {
    return Fail(Error::kCorruptMessage, "the batch fails its checksum");
  }
  if ((header.attributes & kTransactionalOrControl) != 0) {
    return NoTransactions();
  }
  if (header.count <= 0 || header.last_offset_delta != header.count - 1) {
    return BadBatch(
        "the batch's count of records is 0, or contradicts its last offset");
  }
  if (header.producer_id >= 0 && (header.epoch < 0 || header.sequence < 0)) {
    return BadBatch("a producer's batch needs an epoch and a sequence");
  }
  if (static_cast<size_t>(header.count) > kMaxStoredBatchRecords) {
    return Fail(Error::kMessageTooLarge, "the batch has over 65535 records");
  }
  thread_local const auto room =
      std::make_unique_for_overwrite<char[]>(kMaxDecompressedBytes);
  FIRMLOG_ASSIGN_OR_RETURN(const std::string_view records,
                           Decompress(header.attributes & kCodecMask,
                                      batch.substr(kBatchHeaderBytes),
                                      {room.get(), kMaxDecompressedBytes}));
  return UnpackRecords(records, header, needs_keys, packed);
}

int64_t TimestampOf(const engine::StoredRecord& stored) {
  const int64_t nanos =
      stored.record.writer_time().value_or(stored.time_unix_nanos);
  return nanos / kNanosPerMilli - (nanos % kNanosPerMilli < 0 ? 1 : 0);
}

void BatchWriter::Reserve(size_t bytes) {
  if (bytes <= capacity_) return;
  auto larger = std::make_unique_for_overwrite<char[]>(bytes);
  pmem::StoreBytes({bytes_.get(), size_}, larger.get());
  bytes_ = std::move(larger);
  capacity_ = bytes;
}

[[gnu::flatten]] bool BatchWriter::Add(const engine::StoredRecord& stored,
                                       size_t max_bytes) {
  const RecordView& record = stored.record;
  const int64_t timestamp = TimestampOf(stored);
  if (count_ == 0) {
    base_offset_ = static_cast<int64_t>(stored.lsn) - 1;
    base_timestamp_ = timestamp;
  }
  const Field key(record.key, !record.Has(kRecordHasKey | kRecordHasEmptyKey));
  const Field body(record.body, record.Has(kRecordHasNullBody));
  int64_t header_count = 0;
  size_t size = 1 + ZigZagBytes(timestamp - base_timestamp_) +
                ZigZagBytes(count_) + key.encoded_bytes() +
                body.encoded_bytes();
  for (std::string_view rest = record.headers; !rest.empty(); ++header_count) {
    const NullableHeader header = NextNullableHeader(rest);
    size += Field(header.name).encoded_bytes() +
            Field(header.value).encoded_bytes();
  }
  size += ZigZagBytes(header_count);

  const size_t start = count_ == 0 ? size_ + kBatchHeaderBytes : size_;
  const size_t end = start + ZigZagBytes(static_cast<int64_t>(size)) + size;
  if (end > max_bytes) return false;
  if (end > capacity_) Reserve(std::max(end, std::min(2 * end, max_bytes)));
  size_ = end;
  char* to = StoreZigZag(static_cast<int64_t>(size), &bytes_[start]);
  *to++ = 0;  // Its attributes.
  to = StoreZigZag(timestamp - base_timestamp_, to);
  to = key.Store(StoreZigZag(count_++, to));
  to = StoreZigZag(header_count, body.Store(to));
  for (std::string_view rest = record.headers; !rest.empty();) {
    const NullableHeader header = NextNullableHeader(rest);
    to = Field(header.value).Store(Field(header.name).Store(to));
  }
  max_timestamp_ = std::max(max_timestamp_, timestamp);
  if (size_ - begin_ >= kFetchedBatchBytes) Seal();
  return true;
}

std::string_view BatchWriter::Finish() {
  if (count_ != 0) Seal();
  return {bytes_.get(), size_};
}

void BatchWriter::Seal() {
  const std::string_view batch(&bytes_[begin_], size_ - begin_);
  std::string header;
  header.reserve(kBatchHeaderBytes);
  Wire(header, {})(
      base_offset_, static_cast<int32_t>(batch.size() - kBatchSizeEnd),
      /*leader epoch*/ int32_t{-1}, int8_t{kMagic}, /*CRC*/ uint32_t{},
      /*attributes*/ int16_t{0}, count_ - 1, base_timestamp_, max_timestamp_,
      /*producer*/ int64_t{-1}, /*epoch*/ int16_t{-1},
      /*sequence*/ int32_t{-1}, count_);
  pmem::StoreBytes(header, &bytes_[begin_]);
  StoreBig(pmem::Crc32c(0, batch.substr(kBatchCrcEnd)),
           &bytes_[begin_ + kBatchCrcEnd - sizeof(uint32_t)]);
  begin_ = size_;
  count_ = 0;
  max_timestamp_ = INT64_MIN;
}

}  // namespace firmlog::kafka
