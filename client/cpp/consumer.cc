// Client::Consume(), by the rules in docs/writing-a-client.md.

#include "firmlog/consumer.h"

#include <map>
#include <thread>

#include "client/cpp/deadline.h"
#include "firmlog/client.h"
#include "firmlog/limits.h"
#include "pmem/check.h"

namespace firmlog {
namespace {

using client::Clock;

constexpr std::chrono::seconds kLongestUncommitted{1};
constexpr std::chrono::milliseconds kRetryPause{100};

// Outputs by log, which together fit in one commit with a cursor.
class Outputs {
 public:
  // Takes all of them, or changes nothing and says which limit they break.
  absl::Status Add(const std::vector<Output>& outputs) {
    Batches added;
    size_t records = records_;
    size_t bytes = bytes_;
    for (const auto& [log, record] : outputs) {
      FIRMLOG_RETURN_IF_ERROR(AddTo(added[log], record));
    }
    size_t logs = batches_.size();
    for (const auto& [log, batch] : added) {
      logs += batches_.contains(log) ? 0 : 1;
      records += batch.count();
      bytes += batch.bytes();
    }
    if (logs >= kMaxCommitParts || records > kMaxBatchRecords ||
        bytes > kMaxBatchBytes) {
      return Refusal(Reason::kTooLarge,
                     "a record's outputs are more than one commit can hold");
    }
    records_ = records;
    bytes_ = bytes;
    for (const auto& [log, record] : outputs) {
      FIRMLOG_CHECK(AddTo(batches_[log], record).ok());
    }
    return absl::OkStatus();
  }

  CommitParts AsParts() const {
    CommitParts parts;
    for (const auto& [log, batch] : batches_) parts.Append(log, batch);
    return parts;
  }

 private:
  using Batches = std::map<std::string, RecordBatch>;

  static absl::Status AddTo(RecordBatch& batch, const Record& record) {
    std::vector<HeaderView> headers;
    headers.reserve(record.headers.size());
    for (const auto& [name, value] : record.headers) {
      headers.push_back({name, value});
    }
    return batch.Add(record.body, record.key, headers);
  }

  Batches batches_;
  size_t records_ = 0;
  size_t bytes_ = 0;
};

class Consumer {
 public:
  Consumer(Client& client, LogRef log, std::string_view cursor,
           const Handler& handler, const ConsumeOptions& options)
      : client_(client),
        log_(log),
        cursor_(cursor),
        handler_(handler),
        options_(options) {}

  absl::Status Run() {
    FIRMLOG_RETURN_IF_ERROR(Insist([this] { return FindCursor(); }));
    absl::Status failure;
    FIRMLOG_RETURN_IF_ERROR(Insist([&] {
      const auto reader = client_.Read(
          log_, {.from_lsn = handled_, .follow = !options_.until_caught_up});
      const std::stop_callback cancel(options_.stop, [&] { reader->Cancel(); });
      for (ReadBatch batch; failure.ok() && reader->Next(batch);) {
        failure = Handle(batch.records);
      }
      return reader->status();
    }));
    return failure;
  }

 private:
  // Repeats a step for as long as only the daemon's absence fails it.
  template <typename Step>
  absl::Status Insist(Step step) {
    for (;; std::this_thread::sleep_for(kRetryPause)) {
      absl::Status status = step();
      if (!absl::IsUnavailable(status) && !absl::IsDeadlineExceeded(status) &&
          !HasReason(status, Reason::kSequenceExpired)) {
        return status;
      }
      if (options_.stop.stop_requested()) {
        return client::WithOutcome(client::CallCancelled(),
                                   DetailOf(status).outcome);
      }
    }
  }

  absl::Status FindCursor() {
    // The id first, or the position could be another log's.
    const CallOptions call{.stop = options_.stop};
    FIRMLOG_ASSIGN_OR_RETURN(const LogInfo info,
                             client_.DescribeLog(log_, call));
    log_.id = info.id;
    const auto cursor = client_.GetCursor(log_, cursor_, call);
    if (cursor.ok()) handled_ = committed_ = cursor->next_lsn;
    return HasReason(cursor.status(), Reason::kCursorNotFound)
               ? absl::OkStatus()
               : cursor.status();
  }

  absl::Status Handle(const std::vector<Record>& records) {
    auto due = Clock::now() + kLongestUncommitted;
    for (const Record& record : records) {
      if (options_.stop.stop_requested()) break;
      const absl::StatusOr<std::vector<Output>> outputs = handler_(record);
      if (!outputs.ok() || !outputs_.Add(*outputs).ok()) {
        FIRMLOG_RETURN_IF_ERROR(Commit());
        FIRMLOG_RETURN_IF_ERROR(outputs.status());
        FIRMLOG_RETURN_IF_ERROR(outputs_.Add(*outputs));
      }
      handled_ = record.lsn + 1;
      if (client::CoarseNow() < due) continue;
      FIRMLOG_RETURN_IF_ERROR(Commit());
      due = Clock::now() + kLongestUncommitted;
    }
    return Commit();
  }

  absl::Status Commit() {
    if (handled_ == committed_) return absl::OkStatus();
    CommitParts parts = std::exchange(outputs_, {}).AsParts();
    parts.SetCursor(log_, cursor_,
                    {.next_lsn = handled_, .expected_next_lsn = committed_});
    bool in_doubt = false;
    FIRMLOG_RETURN_IF_ERROR(Insist([&] {
      const absl::Status status = client_.Commit(parts).status();
      if (status.ok()) return status;
      const ErrorDetail detail = DetailOf(status);
      in_doubt |= detail.outcome == Outcome::kUnknown;
      if (!in_doubt) return status;
      return detail.reason == Reason::kConflict && detail.actual == handled_
                 ? absl::OkStatus()
                 : client::WithOutcome(status, Outcome::kUnknown);
    }));
    committed_ = handled_;
    return absl::OkStatus();
  }

  Client& client_;
  LogRef log_;
  const std::string_view cursor_;
  const Handler& handler_;
  const ConsumeOptions& options_;
  // Positions of the cursor, which is at 0 until it exists.
  uint64_t committed_ = 0;
  uint64_t handled_ = 0;
  Outputs outputs_;  // Of the records between those.
};

}  // namespace

absl::Status Client::Consume(LogRef log, std::string_view cursor,
                             const Handler& handler,
                             const ConsumeOptions& options) {
  return Consumer(*this, log, cursor, handler, options).Run();
}

}  // namespace firmlog
