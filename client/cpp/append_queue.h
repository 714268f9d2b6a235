// The rules for sending and retrying in docs/writing-a-client.md. It does no
// I/O of its own, never waits and is not thread-safe.

#ifndef FIRMLOG_CLIENT_CPP_APPEND_QUEUE_H_
#define FIRMLOG_CLIENT_CPP_APPEND_QUEUE_H_

#include <deque>
#include <functional>

#include "absl/functional/function_ref.h"
#include "client/cpp/batch.h"

namespace firmlog::client {

using BatchPtr = std::shared_ptr<Batch>;

struct Call {
  uint32_t count() const {
    return records.batch != nullptr ? records.batch->count() : 1;
  }
  bool merges() const {
    return !is_commit && !options.expected_next_lsn &&
           !options.expected_key_lsn;
  }

  const Records& records;
  const AppendOptions& options;
  uint64_t log_id = 0;
  bool asynchronous = false;
  bool is_commit = false;  // `records.body` is the serialized commit.
  Time deadline;
};

class AppendQueue final : private AnswerSink {
 public:
  // Without `resends`, only a producer's batch is sent again when in doubt.
  AppendQueue(bool resends, std::function<void(Batch&)> on_done);

  // Queues the call's records as the last of the batch that it gives.
  absl::Status Accept(const std::shared_ptr<Lane>& lane, const Call& call,
                      BatchPtr& batch);
  // Accounts for a call that failed before it was accepted.
  void Reject(Lane& lane, const Call& call, const absl::Status& error);

  // Sends what there is room for.
  void Send(Transport& transport);
  // Takes the answers that have come. After a failure the transport is of no
  // more use, and what it left unanswered is queued for the next.
  absl::Status Receive(Transport& transport);
  // Fails the batches that `verdict` returns an error for, and those behind a
  // writer's failure.
  void Sweep(absl::FunctionRef<absl::Status(const Batch&)> verdict);

  // The oldest that matches and is not done, or null.
  BatchPtr Find(absl::FunctionRef<bool(const Batch&)> matches) const;

  size_t unsent() const { return queued_.size(); }
  size_t pending_bytes() const { return pending_bytes_; }  // 0 only if none.
  uint64_t last_number() const { return numbering_.batch_number; }
  // Whether the latest session has had an answer other than "try again".
  bool answered() const { return answered_; }
  void BeginSession() { answered_ = false; }
  // When a batch may next be overdue or cancelled.
  Time next_deadline() const { return next_deadline_; }
  // The first failure of an asynchronous call since this was last called.
  absl::Status TakeFailure() { return std::exchange(failure_, {}); }

 private:
  void OnAnswer(const absl::StatusOr<AppendResult>& answer,
                std::vector<AppendResult> parts) override;
  BatchPtr NewBatch();
  void Finish(Batch& batch, const absl::StatusOr<AppendResult>& answer);

  const bool resends_;
  const std::function<void(Batch&)> on_done_;
  ring::Numbering numbering_{};  // Of the newest batch.
  // By number. One that fails in flight stays, to be matched with its answer.
  std::deque<BatchPtr> in_flight_;
  std::deque<BatchPtr> queued_;
  std::deque<BatchPtr> retired_;  // Reusable once their futures are gone.
  size_t retired_bytes_ = 0;

  absl::Status session_error_;
  absl::Status failure_;
  size_t pending_bytes_ = 0;
  uint64_t closed_through_ = 0;  // Later batches are where they were queued.
  bool answered_ = false;
  Time next_deadline_ = Time::max();
};

}  // namespace firmlog::client

#endif  // FIRMLOG_CLIENT_CPP_APPEND_QUEUE_H_
