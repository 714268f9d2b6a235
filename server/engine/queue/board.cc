#include "server/engine/queue/board.h"

#include <algorithm>

#include "absl/strings/str_format.h"

namespace firmlog::engine {

QueueInfo QueueInfoOf(const State& state, const QueueTable::Queue& queue,
                      const Tuning& tuning) {
  const QueueRow& row = state.queues().Row(queue);
  const LogRow& log = state.Row(*state.FindById(row.log_id));
  const StoredQueueSettings& settings = row.settings;
  return {
      .log = std::string(log.name.view()),
      .log_id = log.id,
      .name = std::string(row.name.view()),
      .id = row.id,
      .settings = {settings.order_by_key != 0, settings.lease_millis,
                   settings.max_lease_millis, settings.backoff_millis,
                   settings.max_backoff_millis,
                   std::string(row.dead_letter_log.view()),
                   settings.max_attempts, settings.max_pending},
      .floor_lsn = state.queues().Floor(queue),
      .backlog = log.end.lsn - row.passed,
      .leased = queue.leased,
      .retrying = queue.attempts.size() - queue.leased - queue.rejected,
      .rejected = queue.rejected,
      .done = row.counts.done,
      .retries = row.counts.retries,
      .dead = row.counts.dead,
      .lost = row.counts.lost,
      .problem =
          queue.finished.size() < tuning.queue_finished_rows
              ? ""
              : absl::StrFormat(
                    "it hands out no new records, since unfinished ones lie "
                    "among finished ones in %d places, which is the limit: "
                    "finish the oldest",
                    tuning.queue_finished_rows)};
}

void QueueBoard::Complete(int64_t now, QueueInfo& queue) {
  const Notice notice =
      With(queue.id, [](const Notice& found) { return found; });
  queue.leased = std::min(std::max(queue.leased, notice.leased),
                          queue.backlog - queue.retrying - queue.rejected);
  queue.workers = notice.workers;
  if (queue.backlog != 0 && notice.oldest_lsn != 0) {
    queue.oldest_age_nanos = std::max<int64_t>(now - notice.oldest_time, 0);
  }
  const uint64_t pending = queue.leased + queue.retrying + queue.rejected;
  if (!notice.problem.empty()) {
    queue.problem = notice.problem;
  } else if (pending >= queue.settings.max_pending && queue.backlog > pending) {
    queue.problem = absl::StrFormat(
        "it hands out no new records, since %d are pending, which is the "
        "limit: finish some, or raise --max-pending",
        pending);
  }
}

}  // namespace firmlog::engine
