#include "client/cpp/append_queue.h"

#include <sys/random.h>

#include "client/cpp/wire.h"
#include "firmlog/limits.h"
#include "pmem/check.h"

namespace firmlog::client {
namespace {

// Merging stops here, so that a backlog goes out as a pipeline of batches.
constexpr size_t kMaxMergedBytes = size_t{128} << 10;
// Merged calls share the latest of their deadlines.
constexpr Duration kMaxDeadlineSpread = std::chrono::milliseconds(10);
// A minute short of when the daemon forgets a client.
constexpr std::chrono::seconds kResendLimit(kTemporaryProducerSeconds - 60);
constexpr size_t kMaxSpareBytes = size_t{8} << 20;

bool Merges(const Call& call) {
  return !call.is_commit && call.options.expected_next_lsn == 0 &&
         !call.options.expected_key_lsn;
}

bool CanJoin(const Batch& batch, const Call& call) {
  // A lone record cannot take a batch this small past kMaxBatchBytes.
  const RecordBatch* const records = call.records.batch;
  const size_t bytes = records != nullptr ? records->packed().size() : 0;
  return Merges(call) && batch.records.size() + bytes < kMaxMergedBytes &&
         batch.count + call.count() <= kMaxBatchRecords &&
         batch.stop == call.options.stop &&
         abs(call.deadline - batch.first_deadline) <= kMaxDeadlineSpread;
}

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
  batch = lane->open;
  const bool joins = batch != nullptr && batch->number() > last_commit_ &&
                     batch->view.log.id == log_id &&
                     batch->view.fence_token == token && CanJoin(*batch, call);
  if (!joins) batch = std::make_shared<Batch>();
  if (!joins && !spare_buffers_.empty()) {
    batch->records = std::move(spare_buffers_.back());
    spare_buffers_.pop_back();
    spare_bytes_ -= batch->records.capacity();
  }
  const size_t size_before = batch->records.size();
  if (call.is_commit) {
    batch->records = call.records.body;
  } else {
    FIRMLOG_RETURN_IF_ERROR(Pack(call.records, batch->records));
  }
  if (!joins) {
    ++numbering_.batch_number;
    numbering_.after_batch = lane->is_writer ? lane->last_number : 0;
    batch->lane = lane;
    batch->view = {.log = {lane->log, log_id},
                   .producer = lane->producer,
                   .sequence = lane->producer.empty() ? 0 : lane->next_sequence,
                   .fence_token = token,
                   .expected_next_lsn = options.expected_next_lsn,
                   .expected_key_lsn = options.expected_key_lsn,
                   .numbering = numbering_,
                   .is_commit = call.is_commit};
    batch->first_deadline = call.deadline;
    batch->stop = options.stop;
    queued_.push_back(batch);
    lane->last_number = last_number();
    lane->open = Merges(call) && !lane->repeatable ? batch : nullptr;
    if (call.is_commit) last_commit_ = last_number();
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

void AppendQueue::Reject(Lane& lane, const Call& call,
                         const absl::Status& error) {
  if (call.asynchronous) failure_.Update(error);
  lane.progress.not_written += call.count();
  StopWriter(lane, ++numbering_.batch_number, error);
}

void AppendQueue::Send(Transport& transport) {
  while (!queued_.empty() && in_flight_.size() < kClientWindowBatches) {
    Batch& batch = *queued_.front();
    Lane& lane = *batch.lane;
    if (lane.repeatable && lane.in_flight == kProducerWindowBatches) break;
    batch.view.records = batch.records;
    batch.view.numbering->answered_below =
        (in_flight_.empty() ? batch : *in_flight_.front()).number();
    if (!transport.Send(batch.view)) break;
    if (!batch.view.resent) batch.first_sent = CoarseNow();
    if (lane.open.get() == &batch) lane.open = nullptr;
    ++lane.in_flight;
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
    --batch.lane->in_flight;
    batch.view.resent |= in_doubt;
    if (batch.view.resent && batch.view.producer.empty()) {
      batch.deadline =
          std::min(batch.deadline, batch.first_sent + kResendLimit);
    }
  }
  Sweep([&](const Batch& batch) {
    const bool lost = batch.view.resent && batch.view.producer.empty();
    return lost && !resends_ ? status : absl::OkStatus();
  });
  return status;
}

BatchPtr AppendQueue::TakeAnswered() {
  if (in_flight_.empty()) {
    session_error_.Update(MakeError({Reason::kUnavailable, Outcome::kUnknown},
                                    "the daemon sent an answer too many"));
  }
  if (!session_error_.ok()) return nullptr;
  answered_ = true;
  BatchPtr batch = std::move(in_flight_.front());
  in_flight_.pop_front();
  --batch->lane->in_flight;
  if (batch->done()) batch = nullptr;
  return batch;
}

void AppendQueue::OnStored(const AppendResult& result,
                           std::vector<AppendResult> parts) {
  const BatchPtr batch = TakeAnswered();
  if (batch == nullptr) return;
  Lane& lane = *batch->lane;
  if (!lane.is_writer) lane.log_id = result.log_id;
  lane.progress.durable += batch->count;
  lane.progress.last_lsn = result.last_lsn;
  batch->result = result;
  batch->parts = std::move(parts);
  Finish(*batch);
}

void AppendQueue::OnFailed(const absl::Status& error) {
  if (absl::IsUnavailable(error)) session_error_.Update(error);
  session_error_.Update(CheckDaemonIsCurrent(error));
  const BatchPtr batch = TakeAnswered();
  if (batch == nullptr) return;
  Fail(*batch, error);
  Lane& lane = *batch->lane;
  if (lane.is_writer) {
    Sweep([](const Batch&) { return absl::OkStatus(); });
  } else if (batch->view.log.id == lane.log_id &&
             (HasReason(error, Reason::kLogReplaced) ||
              HasReason(error, Reason::kLogNotFound))) {
    lane.log_id = 0;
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
      Fail(batch, WithOutcome(error, maybe_stored ? Outcome::kUnknown
                                                  : Outcome::kNotWritten));
    }
  };
  for (const BatchPtr& batch : in_flight_) judge(*batch, true);
  for (const BatchPtr& batch : queued_) judge(*batch, batch->view.resent);
  std::erase_if(queued_, std::mem_fn(&Batch::done));
}

void AppendQueue::Fail(Batch& batch, const absl::Status& error) {
  WriterProgress& progress = batch.lane->progress;
  const bool unknown = DetailOf(error).outcome == Outcome::kUnknown;
  (unknown ? progress.unknown : progress.not_written) += batch.count;
  if (batch.asynchronous) failure_.Update(error);
  StopWriter(*batch.lane, batch.number(), error);
  batch.error = error;
  Finish(batch);
}

void AppendQueue::Finish(Batch& batch) {
  Lane& lane = *batch.lane;
  if (lane.open.get() == &batch) lane.open = nullptr;
  lane.progress.pending -= batch.count;
  pending_bytes_ -= sizeof(Batch) + batch.records.size();
  // A future may keep the batch for long.
  std::string buffer = std::move(batch.records);
  if (spare_bytes_ + buffer.capacity() <= kMaxSpareBytes) {
    spare_bytes_ += buffer.capacity();
    spare_buffers_.emplace_back(std::move(buffer)).clear();
  }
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
