#include "server/engine/queue/queue_settings.h"

#include <chrono>

#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "firmlog/names.h"
#include "firmlog/units.h"

namespace firmlog::engine {
namespace {

using Stored = StoredQueueSettings;

constexpr uint32_t kDefaultMaxAttempts = 10;

absl::Status Invalid(std::string_view problem) {
  return Refusal(Reason::kInvalidArgument, problem);
}

absl::Status SetMillis(const char* what, std::optional<uint64_t> value,
                       uint64_t least, uint64_t most, uint64_t& stored) {
  if (!value.has_value()) return absl::OkStatus();
  if (*value < least || *value > most) {
    return Invalid(
        absl::StrFormat("%s must be from %s to %s", what,
                        FormatDuration(std::chrono::milliseconds(least)),
                        FormatDuration(std::chrono::milliseconds(most))));
  }
  stored = *value;
  return absl::OkStatus();
}

absl::Status SetDeadLetterLog(const State& state, std::string_view name,
                              SetQueueEntry& entry) {
  if (std::exchange(entry.dead_letter_log, name) == name)
    return absl::OkStatus();
  uint32_t& max_attempts = entry.fields.settings.max_attempts;
  if (name.empty()) {
    max_attempts = 0;
    return absl::OkStatus();
  }
  FIRMLOG_ASSIGN_OR_RETURN(const State::Log* const log, state.Find(name));
  const LogRow& row = state.Row(*log);
  if (row.id == entry.fields.log_id) {
    return Invalid(
        "a queue's dead letters must go to another log than its own");
  }
  if (row.fence_token != 0) {
    return Invalid("log " + Quote(name) +
                   " is fenced, so it would refuse dead letters");
  }
  if (max_attempts == 0) max_attempts = kDefaultMaxAttempts;
  if (entry.fields.redriven.log_id != row.id)
    entry.fields.redriven = {row.id, row.end.lsn};
  return absl::OkStatus();
}

}  // namespace

absl::Status ApplyQueueSettings(const State& state,
                                const QueueSettings& changes, bool is_new,
                                SetQueueEntry& entry) {
  Stored& stored = entry.fields.settings;
  const bool is_ordered = stored.order_by_key != 0;
  if (!is_new && changes.order_by_key.value_or(is_ordered) != is_ordered) {
    return Invalid("a queue's order is fixed when it is created");
  }
  stored.order_by_key = changes.order_by_key.value_or(is_ordered) ? 1 : 0;
  FIRMLOG_RETURN_IF_ERROR(
      SetMillis("the lease", changes.lease_millis, Stored::kMinLeaseMillis,
                Stored::kMaxLeaseMillis, stored.lease_millis));
  FIRMLOG_RETURN_IF_ERROR(SetMillis(
      "the longest lease", changes.max_lease_millis, Stored::kMinLeaseMillis,
      Stored::kMaxExtendedMillis, stored.max_lease_millis));
  FIRMLOG_RETURN_IF_ERROR(SetMillis("the back-off", changes.backoff_millis, 0,
                                    Stored::kMaxDelayMillis,
                                    stored.backoff_millis));
  FIRMLOG_RETURN_IF_ERROR(
      SetMillis("the longest back-off", changes.max_backoff_millis, 0,
                Stored::kMaxDelayMillis, stored.max_backoff_millis));
  if (changes.max_lease_millis &&
      stored.max_lease_millis < stored.lease_millis) {
    return Invalid("the longest lease must not be shorter than the lease");
  }
  // A limit that was not asked for gives way. One that was bounds the default.
  if (changes.max_backoff_millis &&
      stored.max_backoff_millis < stored.backoff_millis) {
    if (changes.backoff_millis)
      return Invalid(
          "the longest back-off must not be shorter than the back-off");
    stored.backoff_millis = stored.max_backoff_millis;
  }
  stored.max_lease_millis =
      std::max(stored.max_lease_millis, stored.lease_millis);
  stored.max_backoff_millis =
      std::max(stored.max_backoff_millis, stored.backoff_millis);

  stored.max_pending = changes.max_pending.value_or(stored.max_pending);
  if (stored.max_pending == 0 || stored.max_pending > Stored::kMaxPending) {
    return Invalid(absl::StrFormat(
        "the most pending records must be from 1 to %d", Stored::kMaxPending));
  }
  if (changes.dead_letter_log) {
    FIRMLOG_RETURN_IF_ERROR(
        SetDeadLetterLog(state, *changes.dead_letter_log, entry));
  }
  stored.max_attempts = changes.max_attempts.value_or(stored.max_attempts);
  if ((stored.max_attempts == 0) == entry.dead_letter_log.empty())
    return absl::OkStatus();
  return Invalid(
      stored.max_attempts == 0
          ? "with a dead-letter log, a record needs at least one attempt"
          : "a limit on attempts needs a dead-letter log: no record is ever "
            "dropped");
}

}  // namespace firmlog::engine
