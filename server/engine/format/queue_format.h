// What the journal and the state keep of queues.
//
//   queue    = QueueFields, name, the dead-letter log's name
//   progress = ProgressFields, u64 finished LSN..., (AttemptsFields, error)...

#ifndef FIRMLOG_SERVER_ENGINE_FORMAT_QUEUE_FORMAT_H_
#define FIRMLOG_SERVER_ENGINE_FORMAT_QUEUE_FORMAT_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "firmlog/limits.h"
#include "pmem/bytes.h"
#include "server/engine/format/entry_type.h"

namespace firmlog::engine {

// See firmlog.v1.QueueSettings.
struct StoredQueueSettings {
  static constexpr uint64_t kHourMillis = 3'600'000;
  static constexpr uint64_t kMinLeaseMillis = 100;
  static constexpr uint64_t kMaxLeaseMillis = 12 * kHourMillis;
  static constexpr uint64_t kMaxExtendedMillis = 720 * kHourMillis;
  static constexpr uint64_t kMaxDelayMillis = 24 * kHourMillis;
  static constexpr uint32_t kMaxPending = 1'000'000;

  // Whether it is safe to calculate with.
  bool IsValid() const {
    return lease_millis >= kMinLeaseMillis && lease_millis <= kMaxLeaseMillis &&
           max_lease_millis <= kMaxExtendedMillis &&
           std::max(backoff_millis, max_backoff_millis) <= kMaxDelayMillis;
  }

  uint64_t lease_millis = 30'000;
  uint64_t max_lease_millis = 12 * kHourMillis;
  uint64_t backoff_millis = 1'000;
  uint64_t max_backoff_millis = 300'000;
  uint32_t max_attempts = 0;
  uint32_t max_pending = 100'000;
  uint64_t order_by_key = 0;
};
static_assert(sizeof(StoredQueueSettings) == 48);

// The queue's dead letters below this place have been redriven.
struct RedriveMark {
  uint64_t log_id = 0;
  uint64_t lsn = 0;

  bool operator==(const RedriveMark&) const = default;
};

// Ids and terms are drawn from the fence tokens, so none ever repeats.
struct QueueFields {
  EntryType type = EntryType::kSetQueue;
  uint8_t name_size = 0;  // Encode() counts it itself.
  std::array<uint8_t, 6> reserved{};
  uint64_t log_id = 0;
  uint64_t id = 0;
  uint64_t floor = 0;  // Where it starts, if the entry creates it.
  // A new one opens the queue to one dispatcher, and shuts out all before.
  uint64_t term = 0;
  RedriveMark redriven;
  StoredQueueSettings settings;
};
static_assert(sizeof(QueueFields) == 104);

inline constexpr size_t kMaxSetQueueBytes =
    sizeof(QueueFields) + 2 * kMaxNameBytes;

// Creates, changes or opens a queue.
struct SetQueueEntry {
  QueueFields fields;
  std::string_view name;
  std::string_view dead_letter_log;
};

struct DeleteQueueEntry {
  uint64_t log_id = 0;
  std::string_view name;
};

enum class Standing : uint8_t { kLeased = 1, kWaiting = 2, kRejected = 3 };

// What has become so far of a record that was handed out.
struct AttemptsFields {
  uint64_t lsn = 0;
  uint64_t token = 0;         // Of the lease that may still settle it, or 0.
  int64_t due = 0;            // When its back-off ends, by the store's clock.
  uint32_t delay_millis = 0;  // That back-off, in case the clock goes back.
  uint32_t count = 0;         // With the one under way.
  uint32_t excused = 0;       // Those that turned out to be another's fault.
  Standing standing = Standing::kWaiting;
  // Leases that ran out since a worker last settled it, and those of them that
  // may have been another record's fault.
  uint8_t losses = 0;
  uint8_t shared_losses = 0;
  uint8_t alone = 0;  // Its worker holds no other record.
  uint64_t error_size = 0;

  bool IsValid() const {
    return standing >= Standing::kLeased && standing <= Standing::kRejected &&
           error_size <= kMaxQueueErrorBytes;
  }
};
static_assert(sizeof(AttemptsFields) == 48);

struct Attempts : AttemptsFields {
  std::string error;  // Its size is set from this when it is stored.
};

// See firmlog.v1.Queue.
struct QueueCounts {
  uint64_t done = 0;
  uint64_t retries = 0;
  uint64_t dead = 0;
  uint64_t lost = 0;
};

// What an entry's attempts start afresh. A redrive comes from no dispatcher,
// and so ends the term.
enum class Redrives : uint8_t {
  kNothing = 0,
  kRejected = 1,
  kDeadLetters = 2,  // Finished records, which that makes unfinished again.
};

struct ProgressFields {
  EntryType type = EntryType::kProgress;
  Redrives redrives = Redrives::kNothing;
  std::array<uint8_t, 2> reserved{};
  uint32_t finished_count = 0;
  uint64_t log_id = 0;
  uint64_t queue_id = 0;
  QueueCounts added;
  RedriveMark redriven;  // If it redrives.
};
static_assert(sizeof(ProgressFields) == 72);

// A part of an atomic entry. Its attempts apply first.
struct ProgressEntry {
  ProgressFields fields;
  std::string_view finished;
  std::string_view attempts;

  size_t size() const {
    return sizeof(fields) + finished.size() + attempts.size();
  }
  void Encode(char* to) const {
    to = pmem::StoreBytes(finished, pmem::Store(fields, to));
    pmem::StoreBytes(attempts, to);
  }

  template <typename Visit>
  void ForEachFinished(Visit visit) const {
    for (size_t at = 0; at < finished.size(); at += sizeof(uint64_t)) {
      visit(pmem::Load<uint64_t>(&finished[at]));
    }
  }

  // Gives `visit` the fields and the error. False if it met a malformed one.
  template <typename Visit>
  bool ForEachAttempts(Visit visit) const {
    std::string_view rest = attempts;
    while (rest.size() >= sizeof(AttemptsFields)) {
      const auto each = pmem::Load<AttemptsFields>(rest.data());
      rest.remove_prefix(sizeof(each));
      if (!each.IsValid() || each.error_size > rest.size()) return false;
      visit(each, rest.substr(0, each.error_size));
      rest.remove_prefix(each.error_size);
    }
    return rest.empty();
  }

  // Of every record that it names, finished or not.
  template <typename Visit>
  void ForEachLsn(Visit visit) const {
    ForEachFinished(visit);
    ForEachAttempts(
        [&](const AttemptsFields& each, std::string_view) { visit(each.lsn); });
  }
};

// Builds a ProgressEntry, and owns its bytes.
struct ProgressBuilder {
  // The most that one record adds.
  static constexpr size_t kMaxRecordBytes =
      sizeof(AttemptsFields) + kMaxQueueErrorBytes;

  void Finish(uint64_t lsn) {
    finished += pmem::BytesOf(lsn);
    ++fields.finished_count;
  }
  void Note(const Attempts& record) {
    AttemptsFields stored = record;
    stored.error_size = record.error.size();
    attempts.append(pmem::BytesOf(stored)).append(record.error);
  }
  ProgressEntry entry() const { return {fields, finished, attempts}; }

  ProgressFields fields;
  std::string finished;
  std::string attempts;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_FORMAT_QUEUE_FORMAT_H_
