// Engine: giving rejected records and dead letters a fresh start.

#include <algorithm>
#include <array>
#include <latch>

#include "firmlog/error.h"
#include "server/engine/base/errors.h"
#include "server/engine/core.h"
#include "server/engine/engine.h"
#include "server/engine/queue/survey.h"

namespace firmlog::engine {
namespace {

using MayRead = std::function<absl::Status(std::string_view)>;

// For one entry.
constexpr size_t kMaxRecords = 1000;
constexpr size_t kMaxScannedBytes = size_t{16} << 20;
constexpr size_t kMaxRowsLookedAt = 16384;
constexpr int kMaxConflicts = 1000;

// Each round looks at the state, reads, and writes one entry, which is refused
// unless what it saw still holds.
class Redriver final : private AppendRequest {
 public:
  Redriver(Core& core, LogRef log, std::string_view queue, uint64_t limit)
      : core_(core),
        log_(log),
        name_{std::string(log.name), std::string(queue)},
        limit_(limit == 0 ? UINT64_MAX : limit) {}

  absl::StatusOr<RedriveResult> Run(const MayRead& may_read) {
    for (int conflicts = 0;;) {
      progress_ = {};
      appended_.clear();
      count_ = 0;
      FIRMLOG_RETURN_IF_ERROR(
          Pending<absl::Status>(core_, std::nullopt, log_,
                                std::bind_front(&Redriver::Look, this))
              .Wait());
      if (may_read && row_.dead_letter_log.size != 0)
        FIRMLOG_RETURN_IF_ERROR(may_read(row_.dead_letter_log.view()));
      if (!looked_at_all_ && count_ == 0) continue;
      if (count_ == 0) FIRMLOG_RETURN_IF_ERROR(ReadDeadLetters());
      if (count_ == 0 && progress_.fields.redriven == row_.redriven)
        return result_;
      const absl::Status stored = Store();
      if (stored.ok()) {
        result_.redriven += count_;
        conflicts = 0;
      } else if (!HasReason(stored, Reason::kUnavailable) ||
                 DetailOf(stored).outcome == Outcome::kUnknown ||
                 ++conflicts == kMaxConflicts) {
        return result_.redriven == 0 ? stored : MaybeWritten(stored);
      } else {
        next_rejected_ = round_began_at_;
      }
    }
  }

 private:
  void Done() override { answered_->count_down(); }

  bool has_room() const {
    return count_ <
               std::min<uint64_t>(kMaxRecords, limit_ - result_.redriven) &&
           progress_.entry().size() + appended_.size() <
               std::min(kMaxRecordBytes,
                        core_.journal().max_payload_bytes() / 4);
  }

  // It takes the rejected records, each at most once in a call.
  absl::Status Look(Turn& turn, const State::Log& log) {
    const State& state = turn.state();
    FIRMLOG_ASSIGN_OR_RETURN(const auto* const found,
                             state.FindQueue(log, name_.queue));
    row_ = state.queues().Row(*found);
    log_.id = row_.log_id;
    progress_.fields = {.redrives = Redrives::kRejected,
                        .log_id = row_.log_id,
                        .queue_id = row_.id,
                        .redriven = row_.redriven};
    places_ =
        row_.settings.max_pending -
        std::min<size_t>(found->attempts.size(), row_.settings.max_pending);
    round_began_at_ = next_rejected_;
    last_queue_id_ = state.counters().last_fence_token;
    auto next = found->attempts.lower_bound(next_rejected_);
    for (size_t rows = 0;
         next != found->attempts.end() && rows < kMaxRowsLookedAt && has_room();
         ++next, ++rows) {
      if (state.heap().Get<AttemptsRow>(next->second).fields.standing ==
          Standing::kRejected)
        Revive(next->first);
    }
    looked_at_all_ =
        next == found->attempts.end() || result_.redriven == limit_;
    next_rejected_ = looked_at_all_ ? UINT64_MAX : next->first;
    return absl::OkStatus();
  }

  void Revive(uint64_t lsn) {
    progress_.Note({{.lsn = lsn}});
    ++count_;
  }

  absl::Status ReadDeadLetters() {
    progress_.fields.redrives = Redrives::kDeadLetters;
    Archive& archive = core_.archive();
    archive.CatchUp();
    FIRMLOG_ASSIGN_OR_RETURN(LogView own, archive.catalog().View(log_));
    Scanner origin(archive, std::move(own));
    const absl::StatusOr<LogView> view =
        archive.catalog().View(row_.dead_letter_log.view());
    if (!view.ok()) return absl::OkStatus();  // There is none.
    // Or records that die again meanwhile would keep it going.
    if (end_.log_id != view->id) end_ = {view->id, view->end.lsn};
    Scanner dead(archive, *view);
    FIRMLOG_ASSIGN_OR_RETURN(
        Position at,
        dead.SeekLsn(row_.redriven.log_id == view->id ? row_.redriven.lsn : 0));
    for (const uint64_t stop = at.offset + kMaxScannedBytes;
         at.lsn < end_.lsn && at.offset < stop && has_room();) {
      FIRMLOG_ASSIGN_OR_RETURN(const auto frame,
                               dead.TryFrame(at, Scanner::kBulkBytes));
      if (!frame.has_value()) return dead.FrameAt(at).status();
      const RecordView& letter = frame->stored.record;
      if (const std::optional<uint64_t> lsn = OriginOf(letter, name_)) {
        result_.queue_is_full = count_ >= places_;
        if (result_.queue_is_full) break;
        const absl::StatusOr<Frame> original = FrameOfLsn(origin, *lsn);
        // It is in a bucket that is down, and a copy would double it.
        if (HasReason(original.status(), Reason::kUnavailable))
          return original.status();
        if (original.ok() && original->stored.record.key == letter.key &&
            original->stored.record.body == letter.body) {
          Revive(*lsn);
        } else {
          PackRedriven(letter, origin.log().salt, row_.id, last_queue_id_,
                       appended_);
          ++count_;
        }
      }
      at = frame->next;
      progress_.fields.redriven = {view->id, at.lsn};
    }
    return absl::OkStatus();
  }

  absl::Status Store() {
    Commit parts;
    if (!appended_.empty()) {
      parts.appends.push_back(
          {.log = log_, .records = appended_, .rules = RecordRules::kStored});
    }
    const QueueChange change{.entry = progress_.entry(),
                             .redriven = row_.redriven};
    std::latch answered(1);
    answered_ = &answered;
    commit = &parts;
    queue = &change;
    status = absl::OkStatus();
    core_.sequencer().SubmitAppends(std::array<AppendRequest*, 1>{this});
    core_.Await(answered);
    core_.queues().Recheck(name_.log);
    return status;
  }

  Core& core_;
  LogRef log_;
  const QueueName name_;
  const uint64_t limit_;
  RedriveResult result_;
  uint64_t next_rejected_ = 0;
  RedriveMark end_;

  // Of one round.
  QueueRow row_{};
  uint64_t round_began_at_ = 0;
  uint64_t last_queue_id_ = 0;
  bool looked_at_all_ = false;
  size_t places_ = 0;  // For more pending records.
  ProgressBuilder progress_;
  std::string appended_;
  size_t count_ = 0;
  std::latch* answered_ = nullptr;
};

}  // namespace

absl::StatusOr<RedriveResult> Engine::Redrive(LogRef log,
                                              std::string_view queue,
                                              uint64_t limit,
                                              const MayRead& may_read) {
  return Redriver(*core_, log, queue, limit).Run(may_read);
}

}  // namespace firmlog::engine
