// The rules for appends in docs/clients.md: merging, numbering, retries and
// outcomes. It does no I/O of its own, never waits and is not thread-safe.

#ifndef FIRMLOG_CLIENT_CPP_APPEND_QUEUE_H_
#define FIRMLOG_CLIENT_CPP_APPEND_QUEUE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cpp/batch.h"
#include "client/cpp/deadline.h"
#include "client/cpp/transport.h"
#include "firmlog/append.h"

namespace firmlog::client {

// A random name for a temporary producer.
std::string NewTemporaryProducer();

// One call to append.
struct Call {
  const Records& records;
  const AppendOptions& options;
  Time deadline;
  bool asynchronous;

  uint32_t count() const {
    return records.batch != nullptr ? records.batch->count() : 1;
  }
};

class AppendQueue final : private AnswerSink {
 public:
  class Observer {
   public:
    // The batch has just become done.
    virtual void OnDone(Batch& batch) = 0;

   protected:
    ~Observer() = default;
  };

  explicit AppendQueue(Observer& observer) : observer_(observer) {}

  // Queues the call's records as the last of the batch that it returns.
  absl::StatusOr<Batch*> Accept(const std::shared_ptr<Lane>& lane,
                                const Call& call);
  // Accounts for a call that failed before it was accepted. `lane` may be null.
  void Reject(Lane* lane, const Call& call, const absl::Status& error);

  // Sends what the transport and the producers' windows have room for.
  void Send(Transport& transport);
  // Takes the answers that have come. After a failure the transport is of no
  // more use, and what it left unanswered is queued for the next.
  absl::Status Receive(Transport& transport);

  // Fails the batches that are past their deadline or were cancelled. `cause`
  // is for the message.
  void Expire(Time now, const absl::Status& cause);
  void FailAll(const absl::Status& error);

  // Searches the batches that are not done, oldest first. May return null.
  Batch* FindFirst(absl::FunctionRef<bool(const Batch&)> matches) const;
  Batch* FindLast(absl::FunctionRef<bool(const Batch&)> matches) const;

  size_t unsent() const { return queued_.size(); }
  size_t pending() const { return pending_; }
  size_t pending_asynchronous() const { return pending_asynchronous_; }
  size_t pending_bytes() const { return pending_bytes_; }
  uint64_t last_ordinal() const { return last_ordinal_; }
  // Counts the answers other than "try again".
  uint64_t answers() const { return answers_; }
  // When Expire() is next due.
  Time next_deadline() const { return next_deadline_; }
  // The first failure of an asynchronous call since this was last called.
  absl::Status TakeAsynchronousFailure();

 private:
  void OnStored(const AppendResult& result) override;
  void OnFailed(const absl::Status& error) override;
  // Whether the next answer is one that changes nothing.
  bool SkipAnswer();

  Batch& NewBatch(const std::shared_ptr<Lane>& lane, const Call& call);
  void Retire(Batch& batch);
  Batch& TakeRetired();

  // Moves the batches in flight back to the queue. `error` says whether this
  // attempt may have stored them.
  void Requeue(const absl::Status& error);
  // `refused` was not stored, so neither were its producer's later batches.
  void SettleSuccessors(const Batch& refused);

  void Finish(Batch& batch);
  void Fail(Batch& batch, const absl::Status& error, bool maybe_stored);
  // Fails the batches that `verdict` returns an error for, and those behind a
  // writer's failure.
  void Sweep(absl::FunctionRef<absl::Status(const Batch&)> verdict);
  void AbortStoppedWriters();

  Observer& observer_;
  // In the order of their ordinals, `in_flight_` first. A batch that fails in
  // flight stays there, to be matched with its answer.
  BatchList in_flight_;
  BatchList queued_;
  // Done, and reusable once their futures are gone.
  BatchList retired_;
  size_t retired_bytes_ = 0;

  // Answers still to come to batches that were behind a failed one.
  size_t answers_to_skip_ = 0;
  bool resume_ = false;
  bool writer_stopped_ = false;  // Since the last Sweep().
  absl::Status session_error_;
  absl::Status asynchronous_failure_;

  size_t pending_ = 0;
  size_t pending_asynchronous_ = 0;
  size_t pending_bytes_ = 0;
  uint64_t last_ordinal_ = 0;
  uint64_t answers_ = 0;
  Time next_deadline_ = Time::max();
};

}  // namespace firmlog::client

#endif  // FIRMLOG_CLIENT_CPP_APPEND_QUEUE_H_
