#include "client/cpp/append_queue.h"

#include <sys/random.h>

#include "client/cpp/wire.h"
#include "pmem/check.h"

namespace firmlog::client {
namespace {

// Merging stops here, so that a backlog goes out as a pipeline of batches.
constexpr size_t kMaxMergedBytes = size_t{128} << 10;
// Merged calls share the latest of their deadlines.
constexpr Duration kMaxDeadlineSpread = std::chrono::milliseconds(10);
// A minute short of when the daemon forgets a client.
constexpr time_t kResendSeconds = kTemporaryProducerSeconds - 60;
constexpr size_t kMaxRetiredBytes = size_t{8} << 20;

bool CanJoin(const Batch& batch, const Call& call, uint64_t log_id,
             uint64_t token) {
  // A lone record cannot take a batch this small past kMaxBatchBytes.
  const RecordBatch* const records = call.records.batch;
  const size_t bytes = records != nullptr ? records->packed().size() : 0;
  return call.merges() && batch.records.size() + bytes < kMaxMergedBytes &&
         batch.count + call.count() <= kMaxBatchRecords &&
         batch.view.log.id == log_id && batch.view.fence_token == token &&
         batch.stop == call.options.stop &&
         abs(call.deadline - batch.first_deadline) <= kMaxDeadlineSpread;
}

bool MayBeForgotten(const Batch& batch) {
  return batch.view.resent &&
         (batch.view.producer.empty() || batch.view.producer[0] == '~');
}

absl::Status Spare(const Batch& /*batch*/) { return absl::OkStatus(); }

absl::Status Aborted(const Lane& lane) {
  return Refusal(Reason::kAborted,
                 absl::StrCat("an earlier append of this writer failed: ",
                              lane.progress.status.message()));
}

void StopWriter(Lane& lane, uint64_t number, const absl::Status& error) {
  if (!lane.is_writer || number >= lane.stopped_at) return;
  lane.stopped_at = number;
  lane.progress.status = error;
}

}  // namespace

AppendQueue::AppendQueue(bool resends, std::function<void(Batch&)> on_done)
    : resends_(resends), on_done_(std::move(on_done)) {
  FIRMLOG_CHECK(getentropy(&numbering_.client_id, 16) == 0);
}

absl::Status AppendQueue::Accept(const std::shared_ptr<Lane>& lane,
                                 const Call& call, BatchPtr& batch) {
  if (!lane->progress.status.ok()) return Aborted(*lane);
  const AppendOptions& options = call.options;
  const uint64_t log_id = call.log_id != 0 ? call.log_id : lane->log_id;
  const uint64_t token =
      options.fence_token != 0 ? options.fence_token : lane->fence_token;
  const bool joins = lane->last_number > closed_through_ && lane->open &&
                     CanJoin(**lane->open, call, log_id, token);
  batch = joins ? *lane->open : NewBatch();
  const size_t size_before = batch->records.size();
  if (call.is_commit) {
    batch->records = call.records.body;
  } else if (absl::Status bad = Pack(call.records, batch->records); !bad.ok()) {
    if (!joins) queued_.pop_back();
    return bad;
  }
  if (!joins) {
    ++numbering_.batch_number;
    numbering_.after_batch = lane->is_writer ? lane->last_number : 0;
    batch->lane = lane;
    BatchView& view = batch->view;
    view.log = {lane->log, log_id};
    view.producer = lane->producer;
    view.sequence = lane->producer.empty() ? 0 : lane->next_sequence;
    view.fence_token = token;
    view.expected_next_lsn = options.expected_next_lsn;
    view.expected_key_lsn = options.expected_key_lsn;
    view.numbering = numbering_;
    view.is_commit = call.is_commit;
    batch->first_deadline = batch->deadline = call.deadline;
    batch->stop = options.stop;
    lane->last_number = last_number();
    lane->open = call.merges() && lane->merges ? &queued_.back() : nullptr;
    if (call.is_commit) closed_through_ = last_number();
    pending_bytes_ += sizeof(Batch);
    next_deadline_ =
        std::min(next_deadline_, NextCheck(call.deadline, options.stop));
  }
  batch->asynchronous |= call.asynchronous;
  batch->count += call.count();
  batch->deadline = std::max(batch->deadline, call.deadline);
  lane->next_sequence += call.count();
  lane->progress.pending += call.count();
  pending_bytes_ += batch->records.size() - size_before;
  return absl::OkStatus();
}

BatchPtr AppendQueue::NewBatch() {
  if (retired_.empty() || retired_.front().use_count() > 1) {
    return queued_.emplace_back(std::make_shared<Batch>());
  }
  // The copy orders the last future's reads before these writes.
  BatchPtr batch = queued_.emplace_back(std::move(retired_.front()));
  retired_.pop_front();
  retired_bytes_ -= sizeof(Batch) + batch->records.capacity();
  batch->state.store(0, std::memory_order_relaxed);
  batch->records.clear();
  batch->count = 0;
  batch->asynchronous = batch->view.resent = false;
  return batch;
}

void AppendQueue::Reject(Lane& lane, const Call& call,
                         const absl::Status& error) {
  if (call.asynchronous) failure_.Update(error);
  lane.progress.not_written += call.count();
  StopWriter(lane, ++numbering_.batch_number, error);
}

void AppendQueue::Send(Transport& transport) {
  while (!queued_.empty()) {
    Batch& batch = *queued_.front();
    if (in_flight_.size() >= batch.lane->window) break;
    // By the wall clock too, as the steady one stops while the host sleeps.
    const time_t now = time(nullptr);
    if (MayBeForgotten(batch) && now - batch.first_sent > kResendSeconds) {
      Finish(batch, WithOutcome(TimedOut({}), Outcome::kUnknown));
      Sweep(Spare);
      continue;
    }
    batch.view.records = batch.records;
    batch.view.numbering->answered_below =
        (in_flight_.empty() ? batch : *in_flight_.front()).number();
    if (!transport.Send(batch.view)) break;
    if (!batch.view.resent) batch.first_sent = now;
    closed_through_ = std::max(closed_through_, batch.number());
    in_flight_.push_back(std::move(queued_.front()));
    queued_.pop_front();
  }
  transport.Flush();
}

absl::Status AppendQueue::Receive(Transport& transport) {
  absl::Status status = transport.Poll(*this);
  if (status.ok() && session_error_.ok()) return status;
  status = session_error_.ok() ? WithOutcome(status, Outcome::kUnknown)
                               : std::exchange(session_error_, {});
  const bool in_doubt = DetailOf(status).outcome == Outcome::kUnknown;
  for (; !in_flight_.empty(); in_flight_.pop_back()) {
    Batch& batch = *queued_.emplace_front(std::move(in_flight_.back()));
    batch.view.resent |= in_doubt;
    if (!MayBeForgotten(batch)) continue;
    const std::chrono::seconds left(
        kResendSeconds - std::max<time_t>(time(nullptr) - batch.first_sent, 0));
    batch.deadline = std::min(batch.deadline, Clock::now() + left);
  }
  Sweep([&](const Batch& batch) {
    const bool lost = batch.view.resent && batch.view.producer.empty();
    return lost && !resends_ ? status : absl::OkStatus();
  });
  return status;
}

void AppendQueue::OnAnswer(const absl::StatusOr<AppendResult>& answer,
                           std::vector<AppendResult> parts) {
  if (!answer.ok()) session_error_.Update(SessionFailureIn(answer.status()));
  if (in_flight_.empty()) {
    session_error_.Update(
        absl::UnavailableError("the daemon sent an answer too many"));
  }
  if (!session_error_.ok()) return;
  answered_ = true;
  for (; retired_bytes_ > kMaxRetiredBytes; retired_.pop_front()) {
    // A future may still have the batch.
    const std::string freed = std::move(retired_.front()->records);
    retired_bytes_ -= sizeof(Batch) + freed.capacity();
  }
  Batch& batch = *retired_.emplace_back(std::move(in_flight_.front()));
  in_flight_.pop_front();
  retired_bytes_ += sizeof(Batch) + batch.records.capacity();
  Lane& lane = *batch.lane;
  if (batch.done()) return;
  batch.parts = std::move(parts);
  Finish(batch, answer);
  if (lane.is_writer) {
    if (!answer.ok()) Sweep(Spare);
  } else if (answer.ok()) {
    lane.log_id = answer->log_id;
  } else if (HasReason(answer.status(), Reason::kLogReplaced) ||
             HasReason(answer.status(), Reason::kLogNotFound)) {
    if (batch.view.log.id == lane.log_id) lane.log_id = 0;
  }
}

void AppendQueue::Sweep(absl::FunctionRef<absl::Status(const Batch&)> verdict) {
  next_deadline_ = Time::max();
  const auto judge = [&](Batch& batch, bool maybe_stored) {
    if (batch.done()) return;
    absl::Status error = verdict(batch);
    if (error.ok() && batch.number() > batch.lane->stopped_at) {
      error = Aborted(*batch.lane);
      maybe_stored &= batch.lane->progress.unknown > 0;
    }
    if (error.ok()) {
      next_deadline_ =
          std::min(next_deadline_, NextCheck(batch.deadline, batch.stop));
    } else {
      Finish(batch, WithOutcome(error, maybe_stored ? Outcome::kUnknown
                                                    : Outcome::kNotWritten));
    }
  };
  for (const BatchPtr& batch : in_flight_) judge(*batch, true);
  for (const BatchPtr& batch : queued_) judge(*batch, batch->view.resent);
  std::erase_if(queued_, std::mem_fn(&Batch::done));
  closed_through_ = last_number();
}

void AppendQueue::Finish(Batch& batch,
                         const absl::StatusOr<AppendResult>& answer) {
  WriterProgress& progress = batch.lane->progress;
  if (answer.ok()) {
    progress.durable += batch.count;
    progress.last_lsn = answer->last_lsn;
  } else {
    const bool unknown = DetailOf(answer.status()).outcome == Outcome::kUnknown;
    (unknown ? progress.unknown : progress.not_written) += batch.count;
    if (batch.asynchronous) failure_.Update(answer.status());
    StopWriter(*batch.lane, batch.number(), answer.status());
  }
  batch.answer = answer;
  progress.pending -= batch.count;
  pending_bytes_ -= sizeof(Batch) + batch.records.size();
  batch.state.store(Batch::kDone, std::memory_order_release);
  if (batch.sleepers > 0) on_done_(batch);
}

BatchPtr AppendQueue::Find(
    absl::FunctionRef<bool(const Batch&)> matches) const {
  for (const auto* batches : {&in_flight_, &queued_}) {
    for (const BatchPtr& batch : *batches) {
      if (!batch->done() && matches(*batch)) return batch;
    }
  }
  return nullptr;
}

}  // namespace firmlog::client
