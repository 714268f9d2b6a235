// Dispatcher: its term, and the way to the sequencer and back.

#include "server/engine/queue/dispatcher.h"

#include <array>

#include "firmlog/error.h"
#include "pmem/check.h"
#include "server/engine/base/errors.h"

namespace firmlog::engine {
namespace {

// A member that no longer leads learns of it by a check.
constexpr int64_t kCheckIntervalInGroup = 250 * kNanosPerMilli;
constexpr int64_t kCheckInterval = 1000 * kNanosPerMilli;
constexpr int64_t kIdleLimit = 60'000 * kNanosPerMilli;
// Clients back off for a second at most before they reconnect.
constexpr int64_t kTimeToReconnect = 1250 * kNanosPerMilli;
// A step that comes this late shows that the daemon itself has stalled.
constexpr int64_t kStall = 500 * kNanosPerMilli;
constexpr size_t kCautiousGrants = 1000;
constexpr size_t kSharedWriteBytes = size_t{64} << 10;

absl::Status Reopen(std::string_view why) {
  return Refusal(Reason::kUnavailable, why);
}

}  // namespace

Dispatcher::Dispatcher(const QueueContext& context, QueueName name)
    : context_(context), name_(std::move(name)) {}

Dispatcher::~Dispatcher() { FIRMLOG_CHECK(drained()); }

bool Dispatcher::drained() const {
  return closed_ && (!check_ || check_done_.load()) &&
         std::ranges::all_of(
             submitted_, [](const auto& write) { return write->done.load(); });
}

bool Dispatcher::HasWork(int64_t now) const {
  return !closed_ && (has_news_ || now >= next_wake_ || log_grew_.load() ||
                      (check_ ? check_done_.load() : check_wanted_) ||
                      (!submitted_.empty() && submitted_.front()->done.load()));
}

void Dispatcher::Step(int64_t now) {
  now_ = now;
  // Workers' extensions may still be on their way.
  if (backlog_ && now - kStall > next_wake_) {
    no_losses_before_ = now + std::min(lease_nanos(), kTimeToReconnect);
  }
  next_wake_ = kNever;
  has_news_ = false;
  if (log_grew_.exchange(false)) watching_ = false;
  // First, so that every write that the check has seen is reaped before it.
  const bool checked = check_ && check_done_.load();
  while (!closed_ && !submitted_.empty() && submitted_.front()->done.load()) {
    const std::unique_ptr<Write> write = std::move(submitted_.front());
    submitted_.pop_front();
    Reap(*write);
  }
  if (checked && !closed_) FinishCheck();
  const absl::Status dismissal =
      context_.archive.signals().readers.CheckMayWait(/*stale=*/false);
  if (backlog_ && !dismissal.ok()) Close(dismissal);
  if (closed_) return;
  if (backlog_ && backlog_->seating()) {
    SeatLeased();
  } else if (backlog_) {
    Admit();
    TakeEvents();
    FireTimers();
    // Settlements need not wait for the reading.
    SubmitWrites();
    Supply();
    GrantSuspects();
    GrantOthers();
    Bury();
    SubmitWrites();
    scanner_.reset();
    Publish();
    FlushWorkers();
  }
  Plan();
}

void Dispatcher::Plan() {
  if (!IsIdle()) last_busy_ = now_;
  if (now_ - last_busy_ > kIdleLimit) return Close(Reopen("the queue is idle"));
  const bool seems_empty =
      backlog_ && items_.empty() && !backlog_->starving() && watching_;
  if (!check_ &&
      (check_wanted_ || now_ >= next_check_ || joins_posted_ > joins_checked_ ||
       (seems_empty && awaiting_empty_ != 0))) {
    StartCheck();
  }
  WakeBy(check_ ? now_ + kCheckInterval : next_check_);
  if (!timers_.empty()) WakeBy(timers_.begin()->first);
}

bool Dispatcher::IsIdle() const {
  return backlog_ && workers_.empty() && events_.empty() && leased_ == 0 &&
         (rejected_.empty() || row_.dead_letter_log.size == 0);
}

void Dispatcher::Publish() {
  context_.board.With(row_.id, [this](QueueBoard::Notice& notice) {
    notice.leased = closed_ ? 0 : leased_;
    notice.workers = connected_;
    notice.problem = read_problem_.empty() ? burial_problem_ : read_problem_;
    if (closed_) notice.problem = last_words_;
    if (closed_ && leased_ == 0) notice.quiet_term = row_.term;
  });
}

void Dispatcher::Close(const absl::Status& why) {
  if (std::exchange(closed_, true)) return;
  for (auto& [id, worker] : workers_) EndCall(worker, why);
  if (absl::IsResourceExhausted(why)) last_words_ = std::string(why.message());
  if (!backlog_) {
    for (const WorkerEvent& event : events_) event.link->EndOnce(why);
  }
  context_.archive.watchers().Remove(watcher_);
  scanner_.reset();
  if (backlog_) Publish();
}

// The first turn begins the term. Each later one sees whether it still lasts.
absl::Status Dispatcher::Check(Turn& turn) {
  const State& state = turn.state();
  const QueueTable::Queue* queue = state.queues().Find(seen_.row.id);
  if (seen_.row.id == 0) {
    FIRMLOG_ASSIGN_OR_RETURN(const State::Log* const log,
                             state.Find(name_.log));
    FIRMLOG_ASSIGN_OR_RETURN(queue, state.FindQueue(*log, name_.queue));
    SetQueueEntry entry = state.queues().EntryFor(*queue);
    entry.fields.term =
        context_.number_after(state.counters().last_fence_token);
    FIRMLOG_RETURN_IF_ERROR(turn.Write(entry));
  } else if (queue == nullptr) {
    FIRMLOG_RETURN_IF_ERROR(state.Find({name_.log, seen_.row.log_id}).status());
    return MissingQueue(name_.log, name_.queue);
  } else if (const QueueRow& row = state.queues().Row(*queue);
             row.is_open == 0 || row.term != seen_.row.term) {
    return Reopen("the queue has changed meanwhile: try again");
  }
  seen_.row = state.queues().Row(*queue);
  seen_.log_end = state.Row(*state.FindById(seen_.row.log_id)).end.lsn;
  seen_.state_is_full = !state.MayGrowBy(1);
  seen_.finished_rows = queue->finished.size();
  if (!seen_.image_is_whole)
    seen_.image_is_whole = image_.CopySome(state, *queue);
  return absl::OkStatus();
}

void Dispatcher::StartCheck() {
  std::optional<Priority> priority;
  if (seen_.row.id == 0) priority = Priority::kChange;
  check_.emplace(priority, [this](Turn& turn) { return Check(turn); });
  check_->done = [this, &waker = context_.waker] {
    check_done_.store(true);
    waker.Wake();
  };
  check_wanted_ = false;
  check_done_.store(false);
  joins_checking_ = joins_posted_;
  if (context_.sequencer.Submit<Command>(std::array{&*check_})) return;
  check_.reset();
  Close(Stopped());
}

void Dispatcher::FinishCheck() {
  const absl::Status status = check_->status;
  check_.reset();
  if (!status.ok()) return Close(status);
  if (!seen_.image_is_whole) return Recheck();
  next_check_ =
      now_ + (context_.replicated ? kCheckIntervalInGroup : kCheckInterval);
  joins_checked_ = joins_checking_;
  const QueueRow before = std::exchange(row_, seen_.row);
  finished_rows_ = seen_.finished_rows;
  state_is_full_ = seen_.state_is_full;
  if (!backlog_) return Open();
  if (row_.dead_letter_log.view() != before.dead_letter_log.view()) {
    burial_problem_.clear();
    no_burials_before_ = 0;
  }
  const bool is_empty = row_.passed == seen_.log_end && items_.empty();
  if (settings().lease_millis == before.settings.lease_millis &&
      (!is_empty || awaiting_empty_ == 0)) {
    return;
  }
  for (auto& [id, worker] : workers_) {
    if (worker.link == nullptr) continue;
    if (is_empty && worker.link->identity().until_empty) {
      EndCall(worker, absl::OkStatus());
    } else if (settings().lease_millis != before.settings.lease_millis) {
      Tell(&worker)->Greet(row_.log_id, row_.id, settings().lease_millis);
    }
  }
}

void Dispatcher::Open() {
  backlog_.emplace(row_, image_, context_.tuning);
  watcher_.log_id = row_.log_id;
  random_ = row_.term;
  last_busy_ = now_;
  needed_lsn_ = image_.last_noted();
  const uint64_t quiet_term = context_.board.With(
      row_.id,
      [](const QueueBoard::Notice& notice) { return notice.quiet_term; });
  if (row_.previous_term == quiet_term || row_.passed == seen_.log_end) return;
  inherited_end_ = seen_.log_end;
  // Or a record that takes the daemon down at once would never be counted.
  cautious_grants_ = kCautiousGrants;
  // So that no key goes to a second worker while the first is still at it.
  if (settings().order_by_key != 0) {
    no_grants_before_ = now_ + std::min(lease_nanos(), kTimeToReconnect);
  }
}

// What can only fail for all goes into one entry.
Dispatcher::Write& Dispatcher::SharedWrite() {
  const size_t limit =
      std::min(kSharedWriteBytes, context_.max_entry_bytes / 2);
  if (shared_write_ == nullptr ||
      shared_write_->progress.entry().size() >= limit) {
    shared_write_ = &LoneWrite();
  }
  return *shared_write_;
}

Dispatcher::Write& Dispatcher::LoneWrite() {
  // What follows it may be about the same record, and must not come earlier.
  shared_write_ = nullptr;
  return *unsubmitted_.emplace_back(std::make_unique<Write>());
}

void Dispatcher::SubmitWrites() {
  shared_write_ = nullptr;
  if (unsubmitted_.empty()) return;
  std::vector<AppendRequest*> requests;
  for (std::unique_ptr<Write>& write : unsubmitted_) {
    write->progress.fields.log_id = row_.log_id;
    write->progress.fields.queue_id = row_.id;
    write->change = {write->progress.entry(), row_.term};
    write->queue = &write->change;
    write->waker = &context_.waker;
    if (write->commit == nullptr) write->commit = &write->own_commit;
    requests.push_back(write.get());
    submitted_.push_back(std::move(write));
  }
  unsubmitted_.clear();
  context_.sequencer.SubmitAppends(requests);
}

void Dispatcher::Reap(Write& write) {
  const bool buries = !write.dead_letter.empty();
  if (buries) burying_bytes_ -= write.dead_letter.size();
  if (write.status.ok()) {
    if (buries) burial_problem_.clear();
    for (Write::Outcome& outcome : write.outcomes) Conclude(outcome);
    for (Write::Grant& grant : write.grants) Deliver(grant);
    return;
  }
  if (HasReason(write.status, Reason::kQueueNotFound)) {
    context_.archive.CatchUp();
    const auto log = context_.archive.catalog().View({name_.log, row_.log_id});
    return Close(log.ok() ? MissingQueue(name_.log, name_.queue)
                          : log.status());
  }
  if (IsPassing(write.status) || (!buries && write.message == nullptr)) {
    return Close(write.status);
  }
  Item& item = items_.at(write.outcomes.front().lsn);
  item.settling = false;
  if (buries) {
    burial_problem_ =
        "its dead letters are refused: " + std::string(write.status.message());
    no_burials_before_ = now_ + kCheckInterval;
    rejected_.push_back(item.position.lsn);
    return;
  }
  item.deadline = now_ + lease_nanos();
  Arm(item, std::min(item.deadline, item.note_at));
  if (WorkerLink* const link = Tell(item.worker)) {
    link->Refused(item.attempts.token, write.status);
  }
}

std::vector<PendingRecord> Dispatcher::Leases(uint64_t queue_id,
                                              uint64_t from_lsn, size_t limit,
                                              int64_t now) const {
  std::vector<uint64_t> lsns;
  for (const auto& [lsn, item] : items_) {
    if (item.stage == Item::kLeased && lsn >= from_lsn && row_.id == queue_id)
      lsns.push_back(lsn);
  }
  std::ranges::sort(lsns);
  lsns.resize(std::min(lsns.size(), limit));
  std::vector<PendingRecord> leases;
  for (const uint64_t lsn : lsns) {
    const Item& item = items_.at(lsn);
    leases.push_back({lsn, PendingState::kLeased, item.attempts.count,
                      item.worker == nullptr ? "" : item.worker->name,
                      std::max<int64_t>(item.deadline - now, 0),
                      item.attempts.error});
  }
  return leases;
}

}  // namespace firmlog::engine
