#include "server/engine/sequencer/queue_rules.h"

#include "firmlog/error.h"

namespace firmlog::engine {

absl::Status CheckQueueChange(const State& state, const QueueChange& change) {
  const ProgressEntry& entry = change.entry;
  const QueueTable& queues = state.queues();
  const QueueTable::Queue* const queue = queues.Find(entry.fields.queue_id);
  if (queue == nullptr) {
    return Refusal(Reason::kQueueNotFound, "the queue has been deleted");
  }
  const QueueRow& row = queues.Row(*queue);
  const LogRow& log = state.Row(*state.FindById(row.log_id));
  const Redrives redrives = entry.fields.redrives;
  bool fits = redrives != Redrives::kNothing
                  ? row.redriven == change.redriven
                  : row.is_open != 0 && row.term == change.term;
  entry.ForEachLsn([&](uint64_t lsn) {
    fits &= lsn >= log.first.lsn && lsn < log.end.lsn;
    if (redrives == Redrives::kNothing) fits &= !queues.IsFinished(*queue, lsn);
    // Once it is a dead letter, only that may bring it back.
    if (redrives == Redrives::kRejected) fits &= queues.IsRejected(*queue, lsn);
  });
  return fits ? absl::OkStatus()
              : Refusal(Reason::kUnavailable,
                        "the queue has changed meanwhile: try again");
}

}  // namespace firmlog::engine
