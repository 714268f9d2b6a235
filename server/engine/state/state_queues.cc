// State: what the entries of queues do to it.

#include <algorithm>

#include "firmlog/names.h"
#include "server/engine/state/state.h"

namespace firmlog::engine {

bool State::Fits(const ProgressEntry& entry) const {
  const QueueTable::Queue* const queue = queues_.Find(entry.fields.queue_id);
  if (queue == nullptr || queues_.Row(*queue).log_id != entry.fields.log_id) {
    return false;
  }
  const LogRow& log = Row(*FindById(entry.fields.log_id));
  bool fits = true;
  entry.ForEachLsn(
      [&](uint64_t lsn) { fits &= lsn >= log.first.lsn && lsn < log.end.lsn; });
  return fits;
}

bool State::Change(Log& log, const SetQueueEntry& entry) {
  const QueueFields& fields = entry.fields;
  const auto named = log.queues.find(entry.name);
  const bool fits = named != log.queues.end()
                        ? named->second == fields.id
                        : fields.id != 0 &&
                              queues_.Find(fields.id) == nullptr &&
                              CheckQueueName(entry.name).ok() &&
                              fields.floor >= Row(log).first.lsn &&
                              fields.floor <= Row(log).end.lsn;
  const uint64_t highest = std::max(fields.id, fields.term);
  if (!fits || highest >= kMaxStoredNumber || !fields.settings.IsValid() ||
      !(entry.dead_letter_log.empty() ||
        CheckLogName(entry.dead_letter_log).ok())) {
    return false;
  }
  counters_.last_fence_token = std::max(counters_.last_fence_token, highest);
  log.queues.emplace(entry.name, fields.id);
  queues_.Set(entry);
  return true;
}

bool State::Change(Log& log, const DeleteQueueEntry& entry) {
  const auto named = log.queues.find(entry.name);
  if (named == log.queues.end()) return false;
  DeleteQueue(named->second);
  log.queues.erase(named);
  return true;
}

void State::DeleteQueue(uint64_t id) {
  if (queues_.Delete(id)) sweep_.AddAll(heap_.page_count());
}

}  // namespace firmlog::engine
