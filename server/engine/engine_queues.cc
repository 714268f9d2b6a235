// Engine: making, changing, describing and deleting queues.

#include <algorithm>
#include <latch>
#include <map>

#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "firmlog/names.h"
#include "server/engine/base/errors.h"
#include "server/engine/core.h"
#include "server/engine/engine.h"
#include "server/engine/queue/queue_settings.h"
#include "server/engine/queue/survey.h"

namespace firmlog::engine {
namespace {

// Adds what its rows do not say.
absl::StatusOr<QueueInfo> Complete(Core& core,
                                   absl::StatusOr<QueueInfo> queue) {
  if (!queue.ok()) return queue;
  PostOldest(core.archive(), *queue, core.queues().board());
  core.queues().board().Complete(core.signals().clock.Now(), *queue);
  return queue;
}

absl::StatusOr<QueueInfo> WriteQueue(const Core& core, Turn& turn,
                                     const SetQueueEntry& entry) {
  FIRMLOG_RETURN_IF_ERROR(turn.Write(entry));
  const State& state = turn.state();
  return QueueInfoOf(state, *state.queues().Find(entry.fields.id),
                     core.tuning());
}

absl::Status CheckRoomForQueue(const State& state, const StateLimits& limits,
                               const State::Log& log) {
  if (log.queues.size() >= kMaxQueuesPerLog) {
    return LimitReached("queues on one log", kMaxQueuesPerLog, "delete some");
  }
  if (state.queues().all().size() >= limits.queues) {
    return LimitReached("queues in the store", limits.queues,
                        "delete some, or raise --max-queues");
  }
  return state.HasRoomForRow(kQueueRow, sizeof(QueueRow)) ? absl::OkStatus()
                                                          : state.NoRoomError();
}

PendingRecord PendingOf(const Attempts& attempts, int64_t now) {
  PendingRecord record{
      .lsn = attempts.lsn, .attempts = attempts.count, .error = attempts.error};
  if (attempts.standing == Standing::kRejected)
    record.state = PendingState::kRejected;
  if (attempts.standing == Standing::kWaiting) {
    record.state = PendingState::kRetrying;
    record.due_in_nanos = std::clamp<int64_t>(
        attempts.due - now, 0, attempts.delay_millis * kNanosPerMilli);
  }
  return record;
}

}  // namespace

QueueService& Engine::queues() { return core_->queues(); }

absl::StatusOr<QueueInfo> Engine::CreateQueue(LogRef log, std::string_view name,
                                              const QueueSettings& settings,
                                              QueueStart start) {
  FIRMLOG_RETURN_IF_ERROR(CheckQueueName(name));
  if (start.only_new && start.from_lsn != 0) {
    return Refusal(Reason::kInvalidArgument,
                   "a queue starts either at an LSN or at its log's end");
  }
  const auto create =
      [&](Turn& turn, const State::Log& found) -> absl::StatusOr<QueueInfo> {
    const State& state = turn.state();
    if (const auto named = found.queues.find(name);
        named != found.queues.end()) {
      return Refusal(Reason::kQueueExists,
                     absl::StrFormat("queue %s of log %s exists already",
                                     Quote(name), Quote(log.name)),
                     named->second);
    }
    const LogRow& row = state.Row(found);
    uint64_t floor = start.only_new ? row.end.lsn : start.from_lsn;
    if (floor == 0) floor = row.first.lsn;
    if (floor > row.end.lsn) return PastTheEnd(log.name, floor, row.end.lsn);
    if (floor < row.first.lsn) return Trimmed(log.name, floor, row.first.lsn);
    SetQueueEntry entry{
        {.log_id = row.id,
         .id = core_->NumberAfter(state.counters().last_fence_token),
         .floor = floor},
        name};
    FIRMLOG_RETURN_IF_ERROR(
        ApplyQueueSettings(state, settings, /*is_new=*/true, entry));
    FIRMLOG_RETURN_IF_ERROR(
        CheckRoomForQueue(state, core_->options().limits, found));
    FIRMLOG_RETURN_IF_ERROR(turn.RaiseLevel(kQueueLevel));
    return WriteQueue(*core_, turn, entry);
  };
  return Complete(
      *core_,
      PendingOr<QueueInfo>(*core_, Priority::kChange, log, create).Wait());
}

absl::StatusOr<QueueInfo> Engine::UpdateQueue(LogRef log, std::string_view name,
                                              const QueueSettings& changes) {
  const auto update =
      [&](Turn& turn, const State::Log& found) -> absl::StatusOr<QueueInfo> {
    const State& state = turn.state();
    FIRMLOG_ASSIGN_OR_RETURN(const auto* const queue,
                             state.FindQueue(found, name));
    SetQueueEntry entry = state.queues().EntryFor(*queue);
    FIRMLOG_RETURN_IF_ERROR(
        ApplyQueueSettings(state, changes, /*is_new=*/false, entry));
    // Now, so that the dispatcher knows by the time that the caller does.
    core_->queues().Recheck(log.name);
    return WriteQueue(*core_, turn, entry);
  };
  return Complete(
      *core_,
      PendingOr<QueueInfo>(*core_, Priority::kChange, log, update).Wait());
}

// It may be what holds back a trim, so it has the priority of one.
absl::Status Engine::DeleteQueue(LogRef log, std::string_view name) {
  const auto drop = [&](Turn& turn, const State::Log& found) {
    FIRMLOG_RETURN_IF_ERROR(turn.state().FindQueue(found, name).status());
    core_->queues().Recheck(log.name);
    return turn.Write(DeleteQueueEntry{turn.state().Row(found).id, name});
  };
  return Pending<absl::Status>(*core_, Priority::kReclaim, log, drop).Wait();
}

absl::StatusOr<QueueInfo> Engine::DescribeQueue(LogRef log,
                                                std::string_view name) {
  const auto describe =
      [&](Turn& turn, const State::Log& found) -> absl::StatusOr<QueueInfo> {
    FIRMLOG_ASSIGN_OR_RETURN(const auto* const queue,
                             turn.state().FindQueue(found, name));
    return QueueInfoOf(turn.state(), *queue, core_->tuning());
  };
  return Complete(
      *core_, PendingOr<QueueInfo>(*core_, std::nullopt, log, describe).Wait());
}

absl::StatusOr<std::vector<QueueInfo>> Engine::ListQueues(LogRef log) {
  std::vector<QueueInfo> queues;
  FIRMLOG_RETURN_IF_ERROR(core_->Read([&](Turn& turn) {
    const State& state = turn.state();
    if (!log.name.empty() || log.id != 0) {
      FIRMLOG_ASSIGN_OR_RETURN(const State::Log* const found, state.Find(log));
      log.id = state.Row(*found).id;
    }
    for (const auto& [id, queue] : state.queues().all()) {
      if (log.id == 0 || log.id == state.queues().Row(queue).log_id) {
        queues.push_back(QueueInfoOf(state, queue, core_->tuning()));
      }
    }
    return absl::OkStatus();
  }));
  std::ranges::sort(queues, {}, [](const QueueInfo& queue) {
    return std::tie(queue.log, queue.name);
  });
  for (QueueInfo& queue : queues) queue = *Complete(*core_, std::move(queue));
  return queues;
}

absl::StatusOr<PendingPage> Engine::ListPending(LogRef log,
                                                std::string_view name,
                                                uint64_t from_lsn,
                                                size_t page_size) {
  if (page_size == 0 || page_size > kMaxListPagePending)
    page_size = kMaxListPagePending;
  std::map<uint64_t, PendingRecord> records;
  QueueRow row{};
  const auto list = [&](Turn& turn, const State::Log& found) {
    const State& state = turn.state();
    FIRMLOG_ASSIGN_OR_RETURN(const auto* const queue,
                             state.FindQueue(found, name));
    row = state.queues().Row(*queue);
    const int64_t now = core_->signals().clock.Now();
    for (auto next = queue->attempts.lower_bound(from_lsn);
         next != queue->attempts.end() && records.size() <= page_size; ++next) {
      records[next->first] =
          PendingOf(state.heap().Get<AttemptsRow>(next->second).Get(), now);
    }
    return absl::OkStatus();
  };
  FIRMLOG_RETURN_IF_ERROR(
      Pending<absl::Status>(*core_, std::nullopt, log, list).Wait());

  std::latch answered(1);
  core_->queues().ListLeases({std::string(log.name), std::string(name)}, row.id,
                             from_lsn, page_size + 1,
                             [&](std::vector<PendingRecord> leases) {
                               for (PendingRecord& lease : leases)
                                 records[lease.lsn] = std::move(lease);
                               answered.count_down();
                             });
  core_->Await(answered);

  core_->archive().CatchUp();
  FIRMLOG_ASSIGN_OR_RETURN(
      LogView view, core_->archive().catalog().View({log.name, row.log_id}));
  Scanner scanner(core_->archive(), std::move(view));
  PendingPage page;
  size_t key_bytes = 0;
  for (auto& [lsn, record] : records) {
    if (page.records.size() == page_size || key_bytes >= kMaxKeyBytes) {
      page.next_lsn = lsn;
      break;
    }
    if (row.settings.order_by_key != 0) {
      const absl::StatusOr<Frame> frame = FrameOfLsn(scanner, lsn);
      if (HasReason(frame.status(), Reason::kUnavailable))
        return frame.status();
      if (frame.ok()) record.key = frame->stored.record.key;
    }
    key_bytes += record.key.size();
    page.records.push_back(std::move(record));
  }
  return page;
}

}  // namespace firmlog::engine
