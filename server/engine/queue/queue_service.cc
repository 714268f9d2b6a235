#include "server/engine/queue/queue_service.h"

#include <algorithm>
#include <chrono>
#include <iterator>
#include <utility>

#include "server/engine/base/errors.h"

namespace firmlog::engine {

QueueService::QueueService(const Tuning& tuning, Archive& archive,
                           Sequencer& sequencer, size_t max_entry_bytes,
                           bool replicated,
                           std::function<uint64_t(uint64_t)> number_after)
    : signals_(archive.signals()),
      context_{tuning,          archive,    sequencer,
               max_entry_bytes, replicated, std::move(number_after),
               *this,           board_} {}

bool QueueService::Send(Mail mail) {
  const std::lock_guard lock(mutex_);
  if (!stopped_) inbox_.push_back(std::move(mail));
  return !stopped_;
}

void QueueService::Post(WorkerEvent event) {
  PostQuietly(std::move(event));
  Wake();
}

void QueueService::PostQuietly(WorkerEvent event) {
  const std::shared_ptr<WorkerLink> joins =
      event.kind == WorkerEvent::kJoin ? event.link : nullptr;
  if (!Send(std::move(event)) && joins != nullptr) joins->EndOnce(Stopped());
}

void QueueService::Recheck(std::string_view log) {
  Send([this, first = QueueName{std::string(log)}] {
    for (auto next = open_.lower_bound(first);
         next != open_.end() && next->first.log == first.log; ++next) {
      next->second->Recheck();
    }
  });
  Wake();
}

void QueueService::Open(QueueName name) {
  Send([this, name = std::move(name)] { Find(name); });
  Wake();
}

void QueueService::ListLeases(
    QueueName name, uint64_t queue_id, uint64_t from_lsn, size_t limit,
    const std::function<void(std::vector<PendingRecord>)>& answer) {
  const auto list = [=, this, name = std::move(name)] {
    const auto found = open_.find(name);
    if (found == open_.end()) return answer({});
    answer(found->second->Leases(queue_id, from_lsn, limit,
                                 signals_.clock.Steady()));
  };
  if (!Send(list)) answer({});
  Wake();
}

Dispatcher& QueueService::Find(const QueueName& name) {
  std::unique_ptr<Dispatcher>& dispatcher = open_[name];
  if (dispatcher == nullptr)
    dispatcher = std::make_unique<Dispatcher>(context_, name);
  return *dispatcher;
}

void QueueService::Route(WorkerEvent event) {
  WorkerLink& link = *event.link;
  if (link.ended_) return;
  if (event.kind == WorkerEvent::kJoin) {
    link.dispatcher_ = &Find({link.identity().log, link.identity().queue});
  }
  link.dispatcher_->Post(std::move(event));
}

bool QueueService::Step() {
  {
    const std::lock_guard lock(mutex_);
    taken_.swap(inbox_);
  }
  bool worked = !taken_.empty();
  for (Mail& mail : taken_) {
    if (auto* const event = std::get_if<WorkerEvent>(&mail)) {
      Route(std::move(*event));
    } else {
      std::get<Errand>(mail)();
    }
  }
  taken_.clear();
  std::vector<WorkerEvent> leftovers;
  int64_t now = open_.empty() ? 0 : signals_.clock.Steady();
  for (auto next = open_.begin(); next != open_.end();) {
    Dispatcher& dispatcher = *next->second;
    if (dispatcher.HasWork(now)) {
      dispatcher.Step(now);
      now = signals_.clock.Steady();
      worked = true;
    }
    if (dispatcher.closed()) {
      std::ranges::move(dispatcher.TakeLeftovers(),
                        std::back_inserter(leftovers));
      closed_.push_back(std::move(next->second));
      next = open_.erase(next);
    } else {
      ++next;
    }
  }
  for (WorkerEvent& event : leftovers) Route(std::move(event));
  std::erase_if(closed_, [](const auto& each) { return each->drained(); });
  return worked;
}

void QueueService::Sleep() {
  std::optional<std::chrono::milliseconds> timeout;
  if (!open_.empty()) {
    int64_t wake = INT64_MAX;
    for (const auto& [name, each] : open_)
      wake = std::min(wake, each->next_wake());
    const int64_t now = signals_.clock.Steady();
    if (wake <= now) return;
    timeout = std::chrono::ceil<std::chrono::milliseconds>(
        std::chrono::nanoseconds(wake - now));
  }
  signals_.queues.Wait(timeout);
}

void QueueService::Stop() {
  {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
  }
  Step();
  for (const auto& [name, dispatcher] : open_) {
    dispatcher->Close(Stopped());
    for (const WorkerEvent& event : dispatcher->TakeLeftovers())
      event.link->EndOnce(Stopped());
  }
  open_.clear();
  closed_.clear();
}

}  // namespace firmlog::engine
