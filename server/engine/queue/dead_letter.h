// The records that queues make: dead letters, and those that are redriven.

#ifndef FIRMLOG_SERVER_ENGINE_QUEUE_DEAD_LETTER_H_
#define FIRMLOG_SERVER_ENGINE_QUEUE_DEAD_LETTER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "firmlog/records.h"
#include "server/engine/format/queue_format.h"

namespace firmlog::engine {

struct QueueName {
  std::string log;
  std::string queue;

  auto operator<=>(const QueueName&) const = default;
};

// Each appends the record to `batch`, in packed form and by
// RecordRules::kStored, with headers of its own in place of any that the other
// or itself had added.
void PackDeadLetter(const RecordView& record, const QueueName& origin,
                    const Attempts& attempts, std::string& batch);
// It is for one queue of the log with this salt, and any made after `last_id`.
void PackRedriven(const RecordView& dead_letter, uint64_t salt,
                  uint64_t queue_id, uint64_t last_id, std::string& batch);

// The LSN that a dead letter had, if it is from this queue.
std::optional<uint64_t> OriginOf(const RecordView& dead_letter,
                                 const QueueName& queue);
// Whether it was redriven for another queue of the log, so that this one has
// had it before.
bool IsForAnotherQueue(const RecordView& record, uint64_t salt,
                       uint64_t queue_id);

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_QUEUE_DEAD_LETTER_H_
