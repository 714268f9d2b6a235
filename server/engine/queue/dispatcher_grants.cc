// Dispatcher: reading records, and handing them to workers or the dead-letter
// log.

#include <algorithm>

#include "firmlog/error.h"
#include "server/engine/queue/dead_letter.h"
#include "server/engine/queue/dispatcher.h"

namespace firmlog::engine {
namespace {

// A first lease that is settled sooner is never written.
constexpr int64_t kUnnotedLease = 100 * kNanosPerMilli;
constexpr int64_t kPollInterval = 50 * kNanosPerMilli;
constexpr int64_t kFetchInterval = 5 * kNanosPerMilli;
constexpr int64_t kPauseAfterFailure = 1000 * kNanosPerMilli;
constexpr size_t kMaxFoundInStep = 8192;
constexpr size_t kMaxBuryingBytes = size_t{256} << 10;
constexpr size_t kReadAheadBytes = 4096;

}  // namespace

// Null if the log has gone, which the next check will show.
Scanner* Dispatcher::Read() {
  if (scanner_.has_value()) return &*scanner_;
  context_.archive.CatchUp();
  absl::StatusOr<LogView> view =
      context_.archive.catalog().View({name_.log, row_.log_id});
  if (!view.ok()) {
    Recheck();
    return nullptr;
  }
  log_end_ = view->end.lsn;
  return &scanner_.emplace(context_.archive, *std::move(view));
}

void Dispatcher::Complain(const absl::Status& status) {
  read_problem_ = "it cannot read a record: " + std::string(status.message());
}

// Reading as far as earlier terms did adds nothing to what they had.
size_t Dispatcher::RoomToAdvance() const {
  const uint64_t frontier = backlog_->frontier();
  if (frontier >= image_.end() &&
      finished_rows_ >= context_.tuning.queue_finished_rows)
    return 0;
  const size_t pending = items_.size() + image_.noted();
  const size_t room = settings().max_pending -
                      std::min<size_t>(pending, settings().max_pending);
  return std::max<size_t>(room, frontier <= image_.last_noted() ? 1 : 0);
}

size_t Dispatcher::FreePlaces(const Worker& worker) const {
  return worker.stalled || worker.stopping
             ? 0
             : worker.capacity - std::min(worker.capacity, worker.held.size());
}

void Dispatcher::SeatLeased() {
  Scanner* const scanner = Read();
  const absl::Status status =
      scanner != nullptr ? backlog_->Seat(*scanner, found_) : absl::OkStatus();
  Admit();
  scanner_.reset();
  if (IsBeingFetched(status)) return WakeBy(now_ + kFetchInterval);
  if (status.ok()) {
    read_problem_.clear();
    return WakeBy(now_);
  }
  Complain(status);
  Publish();
  WakeBy(now_ + kPauseAfterFailure);
}

void Dispatcher::Supply() {
  if (now_ < no_reads_before_) return WakeBy(no_reads_before_);
  size_t wanted = 0;
  for (auto next = hungry_.begin();
       next != hungry_.end() && wanted < kMaxFoundInStep; ++next) {
    wanted += FreePlaces(**next);
  }
  wanted -= std::min(wanted, fresh_.size());
  const uint64_t frontier = backlog_->frontier();
  if (frontier <= needed_lsn_) {
    wanted = std::max<uint64_t>(
        wanted,
        std::min<uint64_t>(needed_lsn_ - frontier + 1, FinishedRow::kSpan));
  }
  if (awaiting_empty_ != 0 && items_.empty())
    wanted = std::max<size_t>(wanted, 1);
  wanted = watching_ ? 0 : std::min(wanted, RoomToAdvance());
  Scanner* const scanner =
      wanted != 0 || backlog_->starving() ? Read() : nullptr;
  if (scanner == nullptr) return;

  absl::Status status;
  if (backlog_->starving()) status = backlog_->Refill(*scanner, found_);
  if (wanted != 0) status.Update(backlog_->Advance(*scanner, wanted, found_));
  const bool found_enough = found_.size() >= wanted && events_.empty() &&
                            backlog_->frontier() > needed_lsn_;
  Admit();
  if (IsBeingFetched(status)) {
    no_reads_before_ = now_ + kFetchInterval;
    return WakeBy(now_);
  }
  // A trim may overtake it among finished records.
  if (!status.ok() && !HasReason(status, Reason::kTrimmed)) {
    Complain(status);
    no_reads_before_ = now_ + kPauseAfterFailure;
    return WakeBy(now_);
  }
  if (unreadable_ == 0) read_problem_.clear();
  if (!watching_ && backlog_->frontier() >= log_end_) {
    watcher_.wake = [this, &waker = context_.waker] {
      log_grew_.store(true);
      waker.Wake();
    };
    watching_ = context_.archive.Watch(watcher_, backlog_->frontier());
    if (!watching_) WakeBy(now_);
  }
  if (backlog_->starving() ||
      (!found_enough && (!watching_ || !events_.empty())))
    WakeBy(now_);
}

// Drops from the line what is no longer ready.
Dispatcher::Item* Dispatcher::Front(std::deque<uint64_t>& line) {
  for (; !line.empty(); line.pop_front()) {
    const auto found = items_.find(line.front());
    if (found != items_.end() && found->second.stage == Item::kReady &&
        !found->second.settling &&
        AttemptRules::IsSuspect(found->second.attempts) ==
            (&line == &suspects_)) {
      return &found->second;
    }
  }
  return nullptr;
}

// A suspect goes to a worker that has nothing else, or has had it for long.
// While there is none, some are given nothing more.
void Dispatcher::GrantSuspects() {
  if (now_ < no_grants_before_ || Front(suspects_) == nullptr) return;
  size_t draining = 0;
  for (size_t i = 0; i < hungry_.size(); ++i) {
    Worker& worker = *hungry_[i];
    const Item* const suspect = Front(suspects_);
    if (suspect == nullptr) return;
    const uint64_t lsn = suspect->position.lsn;
    const int64_t solitude = AttemptRules::SolitudeNanos(suspect->attempts);
    const bool is_free = FreePlaces(worker) != 0 &&
                         (worker.alone_with == 0 || now_ >= worker.alone_until);
    if (is_free &&
        (worker.held.empty() || now_ - worker.last_grant >= solitude) &&
        Grant(worker, suspects_) && worker.held.contains(lsn)) {
      worker.alone_with = lsn;
      worker.alone_until = now_ + solitude;
      worker.draining = false;
    }
    worker.draining &= is_free;
    draining += worker.draining ? 1 : 0;
  }
  for (Worker* const worker : hungry_) {
    if (draining >= suspects_.size()) break;
    if (!worker->draining && FreePlaces(*worker) != 0) {
      worker->draining = true;
      ++draining;
    }
  }
  if (!hungry_.empty()) WakeBy(now_ + kPollInterval);
}

// Retries and fresh records take turns, so that neither starves the other.
void Dispatcher::GrantOthers() {
  if (now_ < no_grants_before_) return WakeBy(no_grants_before_);
  const auto next_line = [this]() -> std::deque<uint64_t>* {
    const bool has_retry = Front(retries_) != nullptr;
    if (has_retry && retries_turn_) return &retries_;
    if (Front(fresh_) != nullptr) return &fresh_;
    return has_retry ? &retries_ : nullptr;
  };
  bool granted = false;
  for (size_t left = hungry_.size(); left > 0 && next_line() != nullptr;
       --left) {
    Worker& worker = *hungry_.front();
    hungry_.pop_front();
    worker.draining &= !suspects_.empty();
    const bool waits = worker.draining ||
                       (worker.alone_with != 0 && now_ < worker.alone_until);
    if (waits) WakeBy(now_ + kPollInterval);
    // With more to be found, each gets all that it can take, in one response.
    const size_t sharers = watching_ || settings().order_by_key != 0 ? left : 1;
    const size_t share =
        (fresh_.size() + retries_.size() + sharers - 1) / sharers;
    for (size_t count = waits ? 0 : std::min(share, FreePlaces(worker));
         count > 0; --count) {
      std::deque<uint64_t>* const line = next_line();
      if (line == nullptr || !Grant(worker, *line)) break;
      retries_turn_ = line == &fresh_;
      granted = true;
    }
    worker.hungry = FreePlaces(worker) != 0;
    if (worker.hungry) hungry_.push_back(&worker);
  }
  // Shares were uneven, or more may be found.
  if (granted && !hungry_.empty() && (!watching_ || next_line() != nullptr))
    WakeBy(now_);
}

// Takes the line's front, which is ready. False if the worker has no room for
// it.
bool Dispatcher::Grant(Worker& worker, std::deque<uint64_t>& line) {
  Item& item = items_.at(line.front());
  Scanner* const scanner =
      worker.link->Takes(worker.promised_bytes, 0) ? Read() : nullptr;
  if (scanner == nullptr) {
    WakeBy(now_ + kPollInterval);
    return false;
  }
  const absl::StatusOr<Frame> frame =
      scanner->FrameAt(item.position, kReadAheadBytes);
  if (IsBeingFetched(frame.status())) {
    WakeBy(now_ + kFetchInterval);
    return false;
  }
  if (!frame.ok()) {
    Complain(frame.status());
    unreadable_ = item.position.lsn;
    line.pop_front();
    Rest(item, kPauseAfterFailure);
    return true;
  }
  if (unreadable_ == item.position.lsn) {
    unreadable_ = 0;
    read_problem_.clear();
  }
  const StoredRecord& stored = frame->stored;
  if (!worker.link->Takes(worker.promised_bytes, stored.record.packed.size())) {
    WakeBy(now_ + kPollInterval);
    return false;
  }
  line.pop_front();
  const bool is_suspect = AttemptRules::IsSuspect(item.attempts);
  const bool is_cautious =
      cautious_grants_ != 0 && !state_is_full_ && stored.lsn < inherited_end_;
  cautious_grants_ -= is_cautious ? 1 : 0;
  tokens_ = std::max<uint32_t>(tokens_ + 1, 1);
  item.attempts.token = row_.term << 32 | tokens_;
  item.attempts.count += item.attempts.count < UINT32_MAX ? 1 : 0;
  item.attempts.alone =
      worker.held.empty() && (is_suspect || worker.capacity == 1);
  const bool is_noted_first = item.noted || is_cautious;
  item.note_at = is_suspect ? now_ + AttemptRules::SolitudeNanos(item.attempts)
                 : is_noted_first ? kNever
                                  : now_ + kUnnotedLease;
  Hold(item, &worker);
  worker.last_grant = now_;
  if (!is_noted_first) {
    Tell(&worker)->Deliver(stored, item.attempts.token, item.attempts.count);
    return true;
  }
  Note(item);
  worker.promised_bytes += stored.record.packed.size();
  shared_write_->grants.push_back({{stored.lsn, item.attempts.token},
                                   worker.id,
                                   stored.time_unix_nanos,
                                   std::string(stored.record.packed)});
  return true;
}

// The lease is committed.
void Dispatcher::Deliver(Write::Grant& grant) {
  if (const auto worker = workers_.find(grant.worker);
      worker != workers_.end()) {
    size_t& promised = worker->second.promised_bytes;
    promised -= std::min(promised, grant.packed.size());
  }
  const auto found = items_.find(grant.lease.lsn);
  if (found == items_.end()) return;
  Item& item = found->second;
  if (item.worker == nullptr || item.settling ||
      item.attempts.token != grant.lease.token)
    return;
  WorkerLink* const link = Tell(item.worker);
  if (link == nullptr) return Release(item);
  item.deadline = now_ + lease_nanos();
  std::string_view packed = grant.packed;
  link->Deliver({grant.lease.lsn, grant.time, NextRecord(packed)},
                grant.lease.token, item.attempts.count);
}

void Dispatcher::Bury() {
  if (rejected_.empty() || row_.dead_letter_log.size == 0) return;
  if (now_ < no_burials_before_) return WakeBy(no_burials_before_);
  // While the log refuses, one is enough to ask it.
  const size_t limit = burial_problem_.empty() ? kMaxBuryingBytes : 1;
  while (!rejected_.empty() && burying_bytes_ < limit && Read() != nullptr) {
    Item& item = items_.at(rejected_.front());
    rejected_.pop_front();
    const absl::StatusOr<Frame> frame = scanner_->FrameAt(item.position);
    if (IsBeingFetched(frame.status())) {
      rejected_.push_front(item.position.lsn);
      return WakeBy(now_ + kFetchInterval);
    }
    if (!frame.ok()) {
      burial_problem_ = "it cannot read a dead letter: " +
                        std::string(frame.status().message());
      rejected_.push_back(item.position.lsn);
      no_burials_before_ = now_ + kPauseAfterFailure;
      return WakeBy(no_burials_before_);
    }
    item.settling = true;
    Write& write = LoneWrite();
    PackDeadLetter(frame->stored.record, name_, item.attempts,
                   write.dead_letter);
    burying_bytes_ += write.dead_letter.size();
    write.dead_letter_log = row_.dead_letter_log.view();
    write.own_commit.appends.push_back({.log = write.dead_letter_log,
                                        .records = write.dead_letter,
                                        .rules = RecordRules::kStored});
    write.progress.Finish(item.position.lsn);
    ++write.progress.fields.added.dead;
    write.outcomes.push_back({item.position.lsn});
  }
}

}  // namespace firmlog::engine
