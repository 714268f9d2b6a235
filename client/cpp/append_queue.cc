#include "client/cpp/append_queue.h"

#include <sys/random.h>

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/escaping.h"
#include "firmlog/limits.h"
#include "firmlog/records.h"
#include "pmem/check.h"
#include "pmem/prefetch.h"

namespace firmlog::client {
namespace {

// Merging stops here, so that a backlog goes out as a pipeline of batches.
constexpr size_t kMaxMergedBytes = size_t{128} << 10;
// Merged calls share the latest of their deadlines.
constexpr Duration kMaxMergedDeadlineSpread = std::chrono::milliseconds(10);
// A minute short of when the daemon forgets a temporary producer.
constexpr Duration kResendLimit =
    std::chrono::seconds(kTemporaryProducerSeconds - 60);

// What is kept for reuse.
constexpr size_t kMaxRetiredBytes = size_t{8} << 20;

// With many logs, the batches and lanes in use do not fit in the cache.
constexpr size_t kPrefetchBytes = 256;

template <typename Object>
void Prefetch(const Object* object) {
  if (object == nullptr) return;
  pmem::PrefetchForWrite(reinterpret_cast<const char*>(object), sizeof(Object));
}

bool IsTemporary(const std::string& producer) {
  return producer.starts_with(kTemporaryProducerPrefix);
}

void ChangeProducer(Lane& lane) {
  lane.producer = NewTemporaryProducer();
  lane.next_sequence = 1;
}

// A batch that is certainly not stored uses up no numbers.
void ReturnNumbers(Batch& batch) {
  Lane& lane = *batch.lane;
  if (batch.producer == lane.producer) {
    lane.next_sequence = std::min(lane.next_sequence, batch.sequence);
  }
  batch.uncertain = false;
}

bool HasCondition(const AppendOptions& options) {
  return options.expected_next_lsn != 0 || options.expected_key_lsn;
}

uint64_t FenceTokenOf(const Lane& lane, const Call& call) {
  return call.options.fence_token != 0 ? call.options.fence_token
                                       : lane.fence_token;
}

bool CanJoin(const Batch& batch, const Call& call) {
  // A lone record cannot take a batch this small past kMaxBatchBytes.
  const RecordBatch* const records = call.records.batch;
  const size_t bytes = batch.records.size() +
                       (records != nullptr ? records->packed().size() : 0);
  return !HasCondition(call.options) && bytes < kMaxMergedBytes &&
         batch.count + call.count() <= kMaxBatchRecords &&
         batch.fence_token == FenceTokenOf(*batch.lane, call) &&
         batch.stop == call.options.stop &&
         std::chrono::abs(call.deadline - batch.first_deadline) <=
             kMaxMergedDeadlineSpread;
}

absl::Status Pack(const Records& records, std::string& out) {
  if (records.batch == nullptr) {
    return PackRecord(records.body, records.key, records.headers, out).status();
  }
  if (records.batch->empty()) return CheckBatch({}).status();
  out.append(records.batch->packed());
  return absl::OkStatus();
}

absl::Status Aborted(const Lane& lane) {
  return Refusal(Reason::kAborted,
                 absl::StrCat("an earlier append of this writer failed: ",
                              lane.progress.status.message()));
}

// Returns whether this is now the writer's earliest failure.
bool StopWriter(Lane& lane, uint64_t ordinal, const absl::Status& error) {
  if (!lane.is_writer || ordinal > lane.stopped_at) return false;
  lane.stopped_at = ordinal;
  lane.progress.status = error;
  return true;
}

}  // namespace

std::string NewTemporaryProducer() {
  // Short, to leave room for the record in a ring slot.
  std::array<char, 12> bits{};
  FIRMLOG_CHECK(getentropy(bits.data(), bits.size()) == 0);
  std::string name = absl::WebSafeBase64Escape({bits.data(), bits.size()});
  if (name.front() == '-') name.front() = '_';
  return kTemporaryProducerPrefix + name;
}

absl::StatusOr<Batch*> AppendQueue::Accept(const std::shared_ptr<Lane>& lane,
                                           const Call& call) {
  if (!lane->progress.status.ok()) return Aborted(*lane);
  const bool joins = lane->open != nullptr && CanJoin(*lane->open, call);
  Batch& batch = joins ? *lane->open : NewBatch(lane, call);
  const size_t size_before = batch.records.size();
  if (absl::Status packed = Pack(call.records, batch.records); !packed.ok()) {
    if (!joins) Retire(batch);
    return packed;
  }
  // For the lane's next call, which may come after those of many others.
  pmem::PrefetchForWrite(batch.records.data() + batch.records.size(),
                         kPrefetchBytes);
  if (!joins) {
    batch.spare_references = Batch::kSpareReferences;
    batch.references.store(1 + batch.spare_references,
                           std::memory_order_relaxed);
    queued_.PushBack(batch);
    lane->open = lane->merges && !HasCondition(call.options) ? &batch : nullptr;
    ++pending_;
    pending_bytes_ += sizeof(Batch);
    next_deadline_ =
        std::min(next_deadline_, NextCheck(call.deadline, batch.stop));
  }
  if (call.asynchronous && !std::exchange(batch.asynchronous, true)) {
    ++pending_asynchronous_;
  }
  batch.count += call.count();
  batch.deadline = std::max(batch.deadline, call.deadline);
  lane->progress.pending += call.count();
  pending_bytes_ += batch.records.size() - size_before;
  return &batch;
}

void AppendQueue::Reject(Lane* lane, const Call& call,
                         const absl::Status& error) {
  if (call.asynchronous) asynchronous_failure_.Update(error);
  if (lane == nullptr) return;
  lane->progress.not_written += call.count();
  StopWriter(*lane, ++last_ordinal_, error);
}

Batch& AppendQueue::NewBatch(const std::shared_ptr<Lane>& lane,
                             const Call& call) {
  const bool reuse = !retired_.empty() && retired_.front()->references.load(
                                              std::memory_order_acquire) == 1;
  Batch& batch = reuse ? TakeRetired() : *new Batch;
  if (const Batch* const next = retired_.front()) {
    pmem::PrefetchForWrite(next->records.data(), kPrefetchBytes);
    Prefetch(next->next);
  }
  batch.state.store(0, std::memory_order_relaxed);
  batch.lane = lane;
  batch.ordinal = ++last_ordinal_;
  batch.count = 0;
  batch.fence_token = FenceTokenOf(*lane, call);
  batch.expected_next_lsn = call.options.expected_next_lsn;
  batch.expected_key_lsn = call.options.expected_key_lsn;
  batch.asynchronous = false;
  batch.first_deadline = batch.deadline = call.deadline;
  batch.stop = call.options.stop;
  batch.uncertain = false;
  batch.error = absl::OkStatus();
  return batch;
}

void AppendQueue::Retire(Batch& batch) {
  batch.stop = {};
  batch.records.clear();
  if (batch.records.capacity() > 2 * kMaxMergedBytes) {
    batch.records.shrink_to_fit();
  }
  retired_.PushBack(batch);
  retired_bytes_ += sizeof(Batch) + batch.records.capacity();
  while (retired_bytes_ > kMaxRetiredBytes) {
    Batch& oldest = TakeRetired();
    oldest.records.shrink_to_fit();  // A future may keep the batch.
    oldest.Release();
  }
}

Batch& AppendQueue::TakeRetired() {
  retired_bytes_ -= sizeof(Batch) + retired_.front()->records.capacity();
  return retired_.PopFront();
}

void AppendQueue::Send(Transport& transport) {
  while (Batch* const batch = queued_.front()) {
    Lane& lane = *batch->lane;
    if (lane.in_flight == kProducerWindowBatches) break;
    if (const Batch* const next = batch->next) {
      pmem::PrefetchForRead(next->records.data(), 2 * kPrefetchBytes);
      Prefetch(next->lane.get());
      Prefetch(next->next);
    }
    const bool fresh = !batch->uncertain;
    const std::string& producer = fresh ? lane.producer : batch->producer;
    const uint64_t sequence = fresh ? lane.next_sequence : batch->sequence;
    if (!transport.Send({.log = {lane.log, lane.log_id},
                         .records = batch->records,
                         .producer = producer,
                         .sequence = producer.empty() ? 0 : sequence,
                         .fence_token = batch->fence_token,
                         .expected_next_lsn = batch->expected_next_lsn,
                         .expected_key_lsn = batch->expected_key_lsn,
                         .resume = resume_})) {
      break;
    }
    if (fresh) {
      batch->producer = producer;
      batch->sequence = sequence;
      batch->first_sent = CoarseNow();
      lane.next_sequence += batch->count;
    }
    if (lane.open == batch) lane.open = nullptr;
    ++lane.in_flight;
    in_flight_.PushBack(queued_.PopFront());
    resume_ = false;
  }
  transport.Flush();
}

absl::Status AppendQueue::Receive(Transport& transport) {
  absl::Status status = transport.Poll(*this);
  if (!session_error_.ok()) {
    status = std::exchange(session_error_, absl::OkStatus());
  } else if (!status.ok()) {
    status = WithOutcome(status, Outcome::kUnknown);
  } else {
    return status;
  }
  Requeue(status);
  AbortStoppedWriters();
  answers_to_skip_ = 0;
  return status;
}

bool AppendQueue::SkipAnswer() {
  if (answers_to_skip_ > 0) {
    --answers_to_skip_;
    return true;
  }
  if (in_flight_.empty()) {
    session_error_.Update(MakeError({Reason::kUnavailable, Outcome::kUnknown},
                                    "the daemon sent an answer too many"));
  }
  return !session_error_.ok();
}

void AppendQueue::OnStored(const AppendResult& result) {
  if (SkipAnswer()) return;
  ++answers_;
  Batch& batch = in_flight_.PopFront();
  Lane& lane = *batch.lane;
  --lane.in_flight;
  if (!batch.done()) {
    batch.result = result;
    lane.progress.durable += batch.count;
    lane.progress.last_lsn = result.last_lsn;
    Finish(batch);
  }
  Retire(batch);
}

void AppendQueue::OnFailed(const absl::Status& error) {
  if (SkipAnswer()) return;
  const ErrorDetail detail = DetailOf(error);
  if (detail.reason == Reason::kUnavailable || IsGroupRefusal(error) ||
      detail.outcome == Outcome::kUnknown) {
    session_error_ = error;
    return;
  }
  ++answers_;
  Batch& batch = *in_flight_.front();
  Lane& lane = *batch.lane;
  if (detail.reason == Reason::kLogReplaced ||
      detail.reason == Reason::kLogNotFound) {
    lane.stale = true;
  }
  const bool settled = !batch.uncertain || detail.reason == Reason::kFenced ||
                       detail.reason == Reason::kConflict;
  const bool forgotten = detail.reason == Reason::kSequenceGap &&
                         !batch.uncertain && !lane.is_named &&
                         batch.sequence > 1;
  if (settled && batch.uncertain) SettleSuccessors(batch);
  if (forgotten) {
    ChangeProducer(lane);
  } else if (!batch.done()) {
    Fail(batch, error, !settled);
  }
  // The daemon writes nothing more until it sees `resume`, so there is no need
  // to wait for it to say so.
  answers_to_skip_ = in_flight_.size() - 1;
  resume_ = true;
  Requeue(error);
  AbortStoppedWriters();
}

void AppendQueue::SettleSuccessors(const Batch& refused) {
  for (const BatchList* list : {&in_flight_, &queued_}) {
    for (Batch* batch = list->front(); batch != nullptr; batch = batch->next) {
      if (batch->uncertain && batch->lane == refused.lane &&
          batch->producer == refused.producer) {
        ReturnNumbers(*batch);
      }
    }
  }
}

void AppendQueue::Requeue(const absl::Status& error) {
  const bool maybe_stored = DetailOf(error).outcome == Outcome::kUnknown;
  BatchList again;
  while (!in_flight_.empty()) {
    Batch& batch = in_flight_.PopFront();
    --batch.lane->in_flight;
    batch.uncertain = batch.uncertain || maybe_stored;
    if (!batch.uncertain) {
      ReturnNumbers(batch);
    } else if (IsTemporary(batch.producer)) {
      batch.deadline =
          std::min(batch.deadline, batch.first_sent + kResendLimit);
      next_deadline_ = std::min(next_deadline_, batch.deadline);
    } else if (batch.producer.empty() && !batch.done()) {
      Fail(batch, error, true);
    }
    if (batch.done()) {
      Retire(batch);
    } else {
      again.PushBack(batch);
    }
  }
  queued_.PushFront(again);
}

void AppendQueue::Finish(Batch& batch) {
  Lane& lane = *batch.lane;
  if (lane.open == &batch) lane.open = nullptr;
  lane.progress.pending -= batch.count;
  --pending_;
  pending_asynchronous_ -= batch.asynchronous ? 1 : 0;
  pending_bytes_ -= sizeof(Batch) + batch.records.size();
  batch.references.fetch_sub(batch.spare_references, std::memory_order_relaxed);
  batch.state.store(Batch::kDone, std::memory_order_release);
  observer_.OnDone(batch);
}

void AppendQueue::Fail(Batch& batch, const absl::Status& error,
                       bool maybe_stored) {
  Lane& lane = *batch.lane;
  batch.error = WithOutcome(
      error, maybe_stored ? Outcome::kUnknown : Outcome::kNotWritten);
  (maybe_stored ? lane.progress.unknown : lane.progress.not_written) +=
      batch.count;
  if (batch.asynchronous) asynchronous_failure_.Update(batch.error);
  if (StopWriter(lane, batch.ordinal, batch.error)) writer_stopped_ = true;
  // Nobody knows which number this producer is at now.
  if (maybe_stored && !lane.is_writer && !batch.producer.empty() &&
      batch.producer == lane.producer) {
    ChangeProducer(lane);
  }
  Finish(batch);
}

void AppendQueue::Sweep(absl::FunctionRef<absl::Status(const Batch&)> verdict) {
  next_deadline_ = Time::max();
  const auto judge = [&](Batch& batch, bool maybe_stored) {
    if (batch.done()) return;
    absl::Status error = verdict(batch);
    if (error.ok() && batch.ordinal > batch.lane->stopped_at) {
      error = Aborted(*batch.lane);
    }
    if (error.ok()) {
      next_deadline_ =
          std::min(next_deadline_, NextCheck(batch.deadline, batch.stop));
    } else {
      Fail(batch, error, maybe_stored);
    }
  };
  for (Batch* sent = in_flight_.front(); sent != nullptr; sent = sent->next) {
    judge(*sent, true);
  }
  for (BatchList unsent(std::move(queued_)); !unsent.empty();) {
    Batch& batch = unsent.PopFront();
    judge(batch, batch.uncertain);
    if (batch.done()) {
      Retire(batch);
    } else {
      queued_.PushBack(batch);
    }
  }
  writer_stopped_ = false;
}

void AppendQueue::AbortStoppedWriters() {
  if (writer_stopped_) Sweep([](const Batch&) { return absl::OkStatus(); });
}

void AppendQueue::Expire(Time now, const absl::Status& cause) {
  Sweep([&](const Batch& batch) {
    if (batch.stop.stop_requested()) return CallCancelled();
    return batch.deadline <= now ? TimedOut(cause) : absl::OkStatus();
  });
}

void AppendQueue::FailAll(const absl::Status& error) {
  Sweep([&](const Batch&) { return error; });
}

Batch* AppendQueue::FindFirst(
    absl::FunctionRef<bool(const Batch&)> matches) const {
  for (const BatchList* list : {&in_flight_, &queued_}) {
    for (Batch* batch = list->front(); batch != nullptr; batch = batch->next) {
      if (!batch->done() && matches(*batch)) return batch;
    }
  }
  return nullptr;
}

Batch* AppendQueue::FindLast(
    absl::FunctionRef<bool(const Batch&)> matches) const {
  Batch* last = nullptr;
  for (const BatchList* list : {&in_flight_, &queued_}) {
    for (Batch* batch = list->front(); batch != nullptr; batch = batch->next) {
      if (!batch->done() && matches(*batch)) last = batch;
    }
  }
  return last;
}

absl::Status AppendQueue::TakeAsynchronousFailure() {
  return std::exchange(asynchronous_failure_, absl::OkStatus());
}

}  // namespace firmlog::client
