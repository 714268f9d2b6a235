// Dispatcher: what becomes of a record, from when it is found until it is
// finished.

#include <algorithm>

#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "firmlog/names.h"
#include "server/engine/queue/dispatcher.h"

namespace firmlog::engine {

AttemptRules Dispatcher::Rules() {
  random_ = random_ * 6364136223846793005 + 1442695040888963407;
  return {settings(), context_.archive.signals().clock.Now(), random_ >> 32};
}

void Dispatcher::Admit() {
  for (const Backlog::Found& found : found_) {
    const uint64_t lsn = found.position.lsn;
    std::optional<Attempts> noted = image_.TakeAttempts(lsn);
    Item& item = items_[lsn];
    item.position = found.position;
    item.key = found.key;
    item.attempts.lsn = lsn;
    if (found.kind != Backlog::Found::kWork) {
      item.settling = true;
      Write& write = SharedWrite();
      write.progress.Finish(lsn);
      write.progress.fields.added.lost +=
          found.kind == Backlog::Found::kLost ? 1 : 0;
      write.outcomes.push_back({lsn});
      continue;
    }
    if (!noted.has_value()) {
      fresh_.push_back(lsn);
      continue;
    }
    item.attempts = *std::move(noted);
    item.noted = true;
    if (item.attempts.standing == Standing::kLeased) {
      Hold(item, nullptr);  // For one more period.
      continue;
    }
    const int64_t left =
        item.attempts.due - context_.archive.signals().clock.Now();
    Rest(item, std::min(left, item.attempts.delay_millis * kNanosPerMilli));
  }
  found_.clear();
}

// Puts an item that nobody holds where its attempts say.
void Dispatcher::Rest(Item& item, int64_t delay_nanos) {
  const uint64_t lsn = item.position.lsn;
  item.note_at = kNever;
  if (item.attempts.standing == Standing::kRejected) {
    item.stage = Item::kRejected;
    rejected_.push_back(lsn);
  } else if (delay_nanos > 0) {
    item.stage = Item::kDelayed;
  } else {
    item.stage = Item::kReady;
    (AttemptRules::IsSuspect(item.attempts) ? suspects_ : retries_)
        .push_back(lsn);
  }
  Arm(item, item.stage == Item::kDelayed ? now_ + delay_nanos : kNever);
}

void Dispatcher::Hold(Item& item, Worker* worker) {
  Unhold(item);
  item.stage = Item::kLeased;
  item.attempts.standing = Standing::kLeased;
  ++leased_;
  item.worker = worker;
  if (worker != nullptr) worker->held.insert(item.position.lsn);
  item.granted = now_;
  item.deadline = now_ + lease_nanos();
  Arm(item, std::min(item.deadline, item.note_at));
}

// The caller then gives it another stage.
void Dispatcher::Unhold(Item& item) {
  leased_ -= item.stage == Item::kLeased ? 1 : 0;
  Worker* const worker = std::exchange(item.worker, nullptr);
  if (worker == nullptr) return;
  worker->held.erase(item.position.lsn);
  if (worker->alone_with == item.position.lsn) worker->alone_with = 0;
  Notice(*worker);
}

void Dispatcher::Arm(Item& item, int64_t time) {
  if (item.timer != kNever) timers_.erase({item.timer, item.position.lsn});
  item.timer = time;
  if (time != kNever) timers_.insert({time, item.position.lsn});
}

void Dispatcher::Note(Item& item) {
  item.noted = true;
  SharedWrite().progress.Note(item.attempts);
}

void Dispatcher::Refuse(Worker& worker, Lease lease, std::string_view why) {
  Tell(&worker)->Refused(
      lease.token, Refusal(Reason::kLeaseLost,
                           absl::StrFormat("the lease on LSN %d of log %s %s",
                                           lease.lsn, Quote(name_.log), why)));
}

// Makes the worker the holder, or refuses it and returns null.
Dispatcher::Item* Dispatcher::Claim(Worker& worker, Lease lease) {
  const auto found = items_.find(lease.lsn);
  Item* const item = found == items_.end() ? nullptr : &found->second;
  // No term but the last can have leased it and left no trace since.
  if (item != nullptr && !item->noted && !item->settling &&
      item->stage == Item::kReady && lease.lsn < inherited_end_ &&
      lease.token >> 32 == static_cast<uint32_t>(row_.previous_term)) {
    item->attempts.token = lease.token;
    item->attempts.count = 1;
  }
  if (item == nullptr || lease.token == 0 ||
      item->attempts.token != lease.token) {
    Refuse(worker, lease,
           "is over: it was settled, or the record was leased again");
    return nullptr;
  }
  if (item->worker == &worker) return item;
  if (item->stage != Item::kLeased) {
    // It is late, but alive.
    item->attempts.losses -= item->attempts.losses != 0 ? 1 : 0;
    item->attempts.shared_losses =
        std::min(item->attempts.shared_losses, item->attempts.losses);
    item->note_at = now_;
  } else if (item->attempts.alone != 0) {
    item->note_at = now_ + AttemptRules::SolitudeNanos(item->attempts);
  }
  Hold(*item, &worker);
  if (item->settling) Arm(*item, kNever);
  return item;
}

void Dispatcher::Extend(Worker& worker, Lease lease) {
  const auto known = items_.find(lease.lsn);
  const auto limit =
      static_cast<int64_t>(settings().max_lease_millis) * kNanosPerMilli;
  if (known != items_.end() && known->second.worker == &worker &&
      known->second.attempts.token == lease.token && !known->second.settling &&
      now_ - known->second.granted > limit) {
    known->second.attempts.token = 0;
    Lose(known->second, "it took longer than the queue's longest lease",
         Loss::kSurvived);
    return Refuse(worker, lease, "has lasted as long as the queue allows");
  }
  if (Item* const item = Claim(worker, lease))
    item->deadline = now_ + lease_nanos();
}

void Dispatcher::Settle(Worker& worker, const Settlement& settlement,
                        const std::shared_ptr<WorkerMessage>& message) {
  Item* const item = Claim(worker, settlement.lease);
  // A copy that comes meanwhile gets the answer of the first.
  if (item == nullptr || item->settling) return;
  if (!settlement.status.ok()) {
    return Tell(&worker)->Refused(settlement.lease.token, settlement.status);
  }
  item->settling = true;
  Arm(*item, kNever);
  Write& write = settlement.commit == nullptr ? SharedWrite() : LoneWrite();
  if (settlement.commit != nullptr) {
    write.commit = settlement.commit;
    write.message = message;
  }
  Write::Outcome& outcome =
      write.outcomes.emplace_back(Write::Outcome{settlement.lease.lsn});
  if (settlement.verdict == Verdict::kDone) {
    write.progress.Finish(outcome.lsn);
    ++write.progress.fields.added.done;
    return;
  }
  outcome.after = std::make_unique<Attempts>(item->attempts);
  if (settlement.verdict == Verdict::kRetry) {
    Rules().Retry(*outcome.after, settlement.error, settlement.delay_millis);
    ++write.progress.fields.added.retries;
  } else if (settlement.verdict == Verdict::kRelease) {
    AttemptRules::Release(*outcome.after);
  } else {
    AttemptRules::Reject(*outcome.after, settlement.error);
  }
  write.progress.Note(*outcome.after);
}

// What ends the item's `settling` is committed.
void Dispatcher::Conclude(Write::Outcome& outcome) {
  const auto found = items_.find(outcome.lsn);
  Item& item = found->second;
  if (WorkerLink* const link = Tell(item.worker))
    link->Settled(item.attempts.token);
  Unhold(item);
  if (outcome.after == nullptr) {
    if (item.key != nullptr) backlog_->Finished(*item.key, found_);
    items_.erase(found);
    return;
  }
  item.settling = false;
  item.noted = true;
  item.attempts = std::move(*outcome.after);
  Rest(item, item.attempts.delay_millis * kNanosPerMilli);
}

void Dispatcher::Release(Item& item) {
  Unhold(item);
  AttemptRules::Release(item.attempts);
  Note(item);
  Rest(item, 0);
  WakeBy(now_);
}

void Dispatcher::Lose(Item& item, std::string_view error, Loss loss) {
  Unhold(item);
  Rules().Lose(item.attempts, error, loss);
  Note(item);
  ++SharedWrite().progress.fields.added.retries;
  Rest(item, item.attempts.delay_millis * kNanosPerMilli);
}

void Dispatcher::Expire(Item& item) {
  Worker* const worker = item.worker;
  bool shared = item.attempts.alone == 0;
  if (worker != nullptr) {
    if (worker->link != nullptr &&
        now_ - worker->last_heard < lease_nanos() / 3) {
      return Lose(item, "its lease ran out: the worker did not extend it",
                  Loss::kSurvived);
    }
    shared = worker->held.size() > 1 || worker->last_loss > item.granted;
    worker->last_loss = now_;
    worker->stalled = true;
  }
  Lose(item, "its lease ran out: the worker died or stalled",
       shared ? Loss::kDiedShared : Loss::kDiedAlone);
}

void Dispatcher::FireTimers() {
  while (!timers_.empty() && timers_.begin()->first <= now_) {
    Item& item = items_.at(timers_.begin()->second);
    const int64_t deadline = std::max(item.deadline, no_losses_before_);
    if (item.stage == Item::kDelayed) {
      Rest(item, 0);
    } else if (deadline <= now_) {
      Expire(item);
    } else {
      if (item.note_at <= now_) {
        item.note_at = kNever;
        item.attempts.alone =
            item.worker != nullptr && item.worker->capacity <= 1 &&
            item.worker->held.size() == 1 && item.worker->link != nullptr;
        if (item.noted || !state_is_full_) Note(item);
      }
      Arm(item, std::min(deadline, item.note_at));
    }
  }
}

}  // namespace firmlog::engine
