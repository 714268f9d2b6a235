// Dispatcher: workers come, speak and go.

#include <algorithm>

#include "firmlog/error.h"
#include "firmlog/names.h"
#include "server/engine/base/errors.h"
#include "server/engine/queue/dispatcher.h"

namespace firmlog::engine {

namespace {

constexpr int64_t kTimeToCatchUp = 10 * kNanosPerMilli;

}  // namespace

void Dispatcher::Post(WorkerEvent event) {
  if (event.kind == WorkerEvent::kJoin) ++joins_posted_;
  events_.push_back(std::move(event));
  has_news_ = true;
}

void Dispatcher::TakeEvents() {
  for (; !events_.empty() && !MustWait(events_.front()); events_.pop_front()) {
    const WorkerEvent& event = events_.front();
    if (event.kind == WorkerEvent::kJoin) {
      Join(event);
      continue;
    }
    if (event.link->ended_) continue;
    Worker& worker = workers_.at(event.link->identity().id);
    if (event.kind == WorkerEvent::kMessage) Hear(worker, event.message);
    if (event.kind == WorkerEvent::kHangUp) EndCall(worker, Stopped());
    if (event.kind == WorkerEvent::kStop) {
      worker.stopping = true;
      ReleaseAllBut(worker, {});
    }
    Notice(worker);
  }
  // Extensions may be among those that wait.
  if (!events_.empty())
    no_losses_before_ = std::max(no_losses_before_, now_ + kTimeToCatchUp);
}

// A worker joins only once a check has shown that this term still lasts. A
// lease of an earlier term can be judged only once its record has been found.
bool Dispatcher::MustWait(const WorkerEvent& event) {
  if (event.kind == WorkerEvent::kJoin && joins_taken_ == joins_checked_)
    return true;
  if (event.message == nullptr || backlog_->frontier() >= inherited_end_ ||
      !read_problem_.empty()) {
    return false;
  }
  uint64_t last = 0;
  const auto consider = [&](Lease lease) {
    if (lease.lsn < inherited_end_ && !items_.contains(lease.lsn))
      last = std::max(last, lease.lsn);
  };
  for (const Lease lease : event.message->held) consider(lease);
  for (const Settlement& each : event.message->settlements)
    consider(each.lease);
  needed_lsn_ = std::max(needed_lsn_, last);
  return last >= backlog_->frontier() && RoomToAdvance() != 0;
}

void Dispatcher::Join(const WorkerEvent& event) {
  ++joins_taken_;
  WorkerLink& link = *event.link;
  const WorkerIdentity& identity = link.identity();
  if (identity.log_id != 0 && identity.log_id != row_.log_id) {
    return link.EndOnce(MissingLog({name_.log, identity.log_id}, row_.log_id));
  }
  if (identity.queue_id != 0 && identity.queue_id != row_.id) {
    return link.EndOnce(Refusal(
        Reason::kQueueNotFound,
        "queue " + Quote(name_.queue) + " was deleted and created again"));
  }
  Worker& worker = workers_[identity.id];
  EndCall(worker,
          Refusal(Reason::kAborted, "a later call has this worker's id"));
  worker.id = identity.id;
  worker.link = event.link;
  worker.name = identity.name;
  ++connected_;
  awaiting_empty_ += identity.until_empty ? 1 : 0;
  Tell(&worker)->Greet(row_.log_id, row_.id, settings().lease_millis);
  ReleaseAllBut(worker, *event.message);
  Hear(worker, event.message);
  Notice(worker);
}

void Dispatcher::Hear(Worker& worker,
                      const std::shared_ptr<WorkerMessage>& message) {
  worker.last_heard = now_;
  worker.stalled = false;
  worker.capacity = message->capacity.value_or(worker.capacity);
  for (const Lease lease : message->held) Extend(worker, lease);
  for (const Settlement& each : message->settlements)
    Settle(worker, each, message);
}

// The worker never got these, or will never start them.
void Dispatcher::ReleaseAllBut(Worker& worker, const WorkerMessage& named) {
  if (worker.held.empty()) return;
  absl::flat_hash_set<uint64_t> tokens;
  for (const Lease lease : named.held) tokens.insert(lease.token);
  for (const Settlement& each : named.settlements)
    tokens.insert(each.lease.token);
  std::vector<uint64_t> held(worker.held.begin(), worker.held.end());
  std::ranges::sort(held);
  for (const uint64_t lsn : held) {
    Item& item = items_.at(lsn);
    if (!item.settling && !tokens.contains(item.attempts.token)) Release(item);
  }
}

void Dispatcher::EndCall(Worker& worker, const absl::Status& status) {
  if (worker.link == nullptr) return;
  --connected_;
  awaiting_empty_ -= worker.link->identity().until_empty ? 1 : 0;
  worker.capacity = 0;
  worker.stopping = worker.draining = false;
  Publish();
  std::exchange(worker.link, nullptr)->EndOnce(status);
  Notice(worker);
}

// Null if nobody listens.
WorkerLink* Dispatcher::Tell(Worker* worker) {
  if (worker == nullptr) return nullptr;
  Notice(*worker);
  return worker->link.get();
}

// Anything about the worker may have changed.
void Dispatcher::Notice(Worker& worker) {
  if (!std::exchange(worker.unflushed, true)) unflushed_.push_back(&worker);
  if (!worker.hungry && FreePlaces(worker) != 0) {
    worker.hungry = true;
    hungry_.push_back(&worker);
  }
}

void Dispatcher::FlushWorkers() {
  for (Worker* const worker : unflushed_) {
    if (worker->stopping) {
      // A settlement that was refused has left it a lease.
      ReleaseAllBut(*worker, {});
      if (worker->held.empty()) EndCall(*worker, absl::OkStatus());
    }
    worker->unflushed = false;
    if (worker->link != nullptr) {
      worker->link->Flush(/*alone=*/unflushed_.size() == 1);
    } else if (worker->held.empty()) {
      if (worker->hungry) std::erase(hungry_, worker);
      workers_.erase(ClientId(worker->id));
    }
  }
  unflushed_.clear();
  SubmitWrites();
}

}  // namespace firmlog::engine
