#include "server/engine/queue/survey.h"

#include <vector>

#include "absl/container/flat_hash_set.h"
#include "server/engine/base/errors.h"

namespace firmlog::engine {

absl::StatusOr<Frame> FrameOfLsn(Scanner& scanner, uint64_t lsn) {
  const LogView& log = scanner.log();
  if (lsn < log.first.lsn) return Trimmed(log.name, lsn, log.first.lsn);
  if (lsn >= log.end.lsn) return PastTheEnd(log.name, lsn, log.end.lsn);
  FIRMLOG_ASSIGN_OR_RETURN(const Position position, scanner.SeekLsn(lsn));
  return scanner.FrameAt(position);
}

void PostOldest(Archive& archive, const QueueInfo& queue, QueueBoard& board) {
  const uint64_t lsn = queue.backlog == 0 ? 0 : queue.floor_lsn;
  if (board.With(queue.id,
                 [](const auto& notice) { return notice.oldest_lsn; }) == lsn)
    return;
  int64_t time = 0;
  if (lsn != 0) {
    archive.CatchUp();
    absl::StatusOr<LogView> view =
        archive.catalog().View({queue.log, queue.log_id});
    if (!view.ok()) return;
    Scanner scanner(archive, *std::move(view));
    const absl::StatusOr<Frame> frame = FrameOfLsn(scanner, lsn);
    if (!frame.ok()) return;
    time = frame->stored.time_unix_nanos;
  }
  board.With(queue.id, [&](QueueBoard::Notice& notice) {
    notice.oldest_lsn = lsn;
    notice.oldest_time = time;
  });
}

void SurveyQueues(Archive& archive, CommandRunner& runner, const Tuning& tuning,
                  QueueService& service) {
  std::vector<QueueInfo> queues;
  uint64_t last_id = UINT64_MAX;
  const auto list = [&](Turn& turn) {
    const State& state = turn.state();
    last_id = state.counters().last_fence_token;
    for (const auto& [id, queue] : state.queues().all()) {
      queues.push_back(QueueInfoOf(state, queue, tuning));
    }
    return absl::OkStatus();
  };
  if (archive.signals().measurements.queue_count.get() != 0 &&
      !runner.Read(list).ok())
    return;
  absl::flat_hash_set<uint64_t> ids;
  for (const QueueInfo& queue : queues) {
    ids.insert(queue.id);
    PostOldest(archive, queue, service.board());
    if (queue.leased != 0 ||
        (queue.rejected != 0 && !queue.settings.dead_letter_log->empty())) {
      service.Open({queue.log, queue.name});
    }
  }
  service.board().Prune(
      [&](uint64_t id) { return id <= last_id && !ids.contains(id); });
}

}  // namespace firmlog::engine
