// The values of queues that the engine and the C++ client both speak. Each
// mirrors a message of proto/firmlog/v1/firmlog.proto, which documents it.

#ifndef FIRMLOG_COMMON_INCLUDE_FIRMLOG_QUEUE_TYPES_H_
#define FIRMLOG_COMMON_INCLUDE_FIRMLOG_QUEUE_TYPES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace firmlog {

// One that is absent keeps its value, or its default. A QueueInfo has all.
struct QueueSettings {
  std::optional<bool> order_by_key;
  std::optional<uint64_t> lease_millis;
  std::optional<uint64_t> max_lease_millis;
  std::optional<uint64_t> backoff_millis;
  std::optional<uint64_t> max_backoff_millis;
  std::optional<std::string> dead_letter_log;
  std::optional<uint32_t> max_attempts;
  std::optional<uint32_t> max_pending;

  bool operator==(const QueueSettings&) const = default;
};

// Where a new queue starts. The default is the log's oldest record.
struct QueueStart {
  uint64_t from_lsn = 0;
  bool only_new = false;
};

// A firmlog.v1.Queue.
struct QueueInfo {
  std::string log;
  uint64_t log_id = 0;
  std::string name;
  uint64_t id = 0;
  QueueSettings settings;
  uint64_t floor_lsn = 0;
  uint64_t backlog = 0;
  int64_t oldest_age_nanos = 0;
  uint64_t leased = 0;
  uint64_t retrying = 0;
  uint64_t rejected = 0;
  uint64_t workers = 0;
  uint64_t done = 0;
  uint64_t retries = 0;
  uint64_t dead = 0;
  uint64_t lost = 0;
  std::string problem;
};

// A newer daemon may give other values.
enum class PendingState : uint8_t { kLeased = 1, kRetrying = 2, kRejected = 3 };

struct PendingRecord {
  uint64_t lsn = 0;
  PendingState state = PendingState::kLeased;
  uint32_t attempts = 0;
  std::string worker;
  int64_t due_in_nanos = 0;
  std::string error;
  std::string key;
};

struct PendingPage {
  std::vector<PendingRecord> records;
  uint64_t next_lsn = 0;
};

struct RedriveResult {
  uint64_t redriven = 0;
  bool queue_is_full = false;
};

enum class Verdict : uint8_t {
  kDone = 1,
  kRetry = 2,
  kRelease = 3,
  kReject = 4
};

}  // namespace firmlog

#endif  // FIRMLOG_COMMON_INCLUDE_FIRMLOG_QUEUE_TYPES_H_
