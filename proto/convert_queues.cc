#include "proto/convert_queues.h"

namespace firmlog {

static_assert(static_cast<int>(PendingState::kLeased) ==
              v1::PENDING_STATE_LEASED);
static_assert(static_cast<int>(PendingState::kRetrying) ==
              v1::PENDING_STATE_RETRYING);
static_assert(static_cast<int>(PendingState::kRejected) ==
              v1::PENDING_STATE_REJECTED);
static_assert(static_cast<int>(Verdict::kDone) == v1::VERDICT_DONE);
static_assert(static_cast<int>(Verdict::kRetry) == v1::VERDICT_RETRY);
static_assert(static_cast<int>(Verdict::kRelease) == v1::VERDICT_RELEASE);
static_assert(static_cast<int>(Verdict::kReject) == v1::VERDICT_REJECT);

void ToProto(const QueueSettings& settings, v1::QueueSettings& out) {
  if (settings.order_by_key) out.set_order_by_key(*settings.order_by_key);
  if (settings.lease_millis) out.set_lease_millis(*settings.lease_millis);
  if (settings.max_lease_millis)
    out.set_max_lease_millis(*settings.max_lease_millis);
  if (settings.backoff_millis) out.set_backoff_millis(*settings.backoff_millis);
  if (settings.max_backoff_millis)
    out.set_max_backoff_millis(*settings.max_backoff_millis);
  if (settings.dead_letter_log)
    out.set_dead_letter_log(*settings.dead_letter_log);
  if (settings.max_attempts) out.set_max_attempts(*settings.max_attempts);
  if (settings.max_pending) out.set_max_pending(*settings.max_pending);
}

QueueSettings FromProto(const v1::QueueSettings& settings) {
  QueueSettings out;
  if (settings.has_order_by_key()) out.order_by_key = settings.order_by_key();
  if (settings.has_lease_millis()) out.lease_millis = settings.lease_millis();
  if (settings.has_max_lease_millis())
    out.max_lease_millis = settings.max_lease_millis();
  if (settings.has_backoff_millis())
    out.backoff_millis = settings.backoff_millis();
  if (settings.has_max_backoff_millis())
    out.max_backoff_millis = settings.max_backoff_millis();
  if (settings.has_dead_letter_log())
    out.dead_letter_log = settings.dead_letter_log();
  if (settings.has_max_attempts()) out.max_attempts = settings.max_attempts();
  if (settings.has_max_pending()) out.max_pending = settings.max_pending();
  return out;
}

void ToProto(const QueueInfo& queue, v1::Queue& out) {
  out.set_log(queue.log);
  out.set_log_id(queue.log_id);
  out.set_name(queue.name);
  out.set_id(queue.id);
  ToProto(queue.settings, *out.mutable_settings());
  out.set_floor_lsn(queue.floor_lsn);
  out.set_backlog(queue.backlog);
  out.set_oldest_age_nanos(queue.oldest_age_nanos);
  out.set_leased(queue.leased);
  out.set_retrying(queue.retrying);
  out.set_rejected(queue.rejected);
  out.set_workers(queue.workers);
  out.set_done(queue.done);
  out.set_retries(queue.retries);
  out.set_dead(queue.dead);
  out.set_lost(queue.lost);
  out.set_problem(queue.problem);
}

QueueInfo FromProto(const v1::Queue& queue) {
  return {.log = queue.log(),
          .log_id = queue.log_id(),
          .name = queue.name(),
          .id = queue.id(),
          .settings = FromProto(queue.settings()),
          .floor_lsn = queue.floor_lsn(),
          .backlog = queue.backlog(),
          .oldest_age_nanos = queue.oldest_age_nanos(),
          .leased = queue.leased(),
          .retrying = queue.retrying(),
          .rejected = queue.rejected(),
          .workers = queue.workers(),
          .done = queue.done(),
          .retries = queue.retries(),
          .dead = queue.dead(),
          .lost = queue.lost(),
          .problem = queue.problem()};
}

void ToProto(const PendingPage& page, v1::ListPendingResponse& out) {
  for (const PendingRecord& record : page.records) {
    v1::PendingRecord& added = *out.add_records();
    added.set_lsn(record.lsn);
    added.set_state(static_cast<v1::PendingState>(record.state));
    added.set_attempts(record.attempts);
    added.set_worker(record.worker);
    added.set_due_in_nanos(record.due_in_nanos);
    added.set_error(record.error);
    added.set_key(record.key);
  }
  out.set_next_lsn(page.next_lsn);
}

PendingPage FromProto(const v1::ListPendingResponse& page) {
  PendingPage out{.next_lsn = page.next_lsn()};
  for (const v1::PendingRecord& record : page.records()) {
    out.records.push_back(
        {record.lsn(), static_cast<PendingState>(record.state()),
         record.attempts(), record.worker(), record.due_in_nanos(),
         record.error(), record.key()});
  }
  return out;
}

void ToProto(const RedriveResult& result, v1::RedriveResponse& out) {
  out.set_redriven(result.redriven);
  out.set_queue_is_full(result.queue_is_full);
}

RedriveResult FromProto(const v1::RedriveResponse& result) {
  return {result.redriven(), result.queue_is_full()};
}

}  // namespace firmlog
