// Between Kafka's record batches, of its format 2, and packed records.

#ifndef FIRMLOG_SERVER_KAFKA_PROTOCOL_RECORD_BATCH_H_
#define FIRMLOG_SERVER_KAFKA_PROTOCOL_RECORD_BATCH_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "firmlog/limits.h"
#include "firmlog/records.h"
#include "server/engine/base/reader.h"

namespace firmlog::kafka {

inline constexpr int64_t kNanosPerMilli = 1'000'000;
// No batch within firmlog's limits decompresses to more.
inline constexpr size_t kMaxDecompressedBytes =
    kMaxBatchBytes + 24 * kMaxStoredBatchRecords;

// What a batch says of itself, which nothing has checked. Zeros stand for what
// is missing.
struct BatchHeader {
  uint32_t size = 0;
  int8_t magic = 0;
  uint32_t crc = 0;
  uint16_t attributes = 0;
  int32_t last_offset_delta = 0;
  int64_t base_timestamp = 0;
  int64_t producer_id = 0;  // Negative unless it is idempotent.
  int16_t epoch = 0;
  int32_t sequence = 0;
  int32_t count = 0;

  // A few bytes of gzip can take long, even if little comes of them.
  bool is_slow_to_unpack() const;
};
BatchHeader HeaderOf(std::string_view batch);

// Checks one untrusted batch, and appends its records to `packed`.
absl::Status UnpackBatch(std::string_view batch, bool needs_keys,
                         std::string& packed);

// Its writer's time or else the daemon's, in milliseconds.
int64_t TimestampOf(const engine::StoredRecord& stored);

// Makes uncompressed batches of consecutive records.
class BatchWriter {
 public:
  // Does nothing, and returns false, if they would pass `max_bytes`.
  bool Add(const engine::StoredRecord& stored, size_t max_bytes);
  void Reserve(size_t bytes);
  size_t size() const { return size_; }
  size_t held_bytes() const { return capacity_; }
  // Empty if it has no records. It lasts until the next call.
  std::string_view Finish();

 private:
  void Seal();

  std::unique_ptr<char[]> bytes_;  // Not a string, which would be zeroed first.
  size_t size_ = 0;
  size_t capacity_ = 0;
  // Of the open batch, which has no records if there is none.
  size_t begin_ = 0;
  int64_t base_offset_ = 0;
  int64_t base_timestamp_ = 0;
  int64_t max_timestamp_ = INT64_MIN;
  int32_t count_ = 0;
};

}  // namespace firmlog::kafka

#endif  // FIRMLOG_SERVER_KAFKA_PROTOCOL_RECORD_BATCH_H_
