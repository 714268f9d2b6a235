// Client::Consume(), by the rules in docs/writing-a-client.md.

#include "firmlog/consumer.h"

#include <thread>

#include "client/cpp/deadline.h"
#include "client/cpp/outputs.h"
#include "firmlog/client.h"
#include "pmem/check.h"

namespace firmlog {
namespace {

using client::Clock;

constexpr std::chrono::seconds kLongestUncommitted{1};
constexpr std::chrono::milliseconds kRetryPause{100};
constexpr size_t kCursorParts = 1;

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
      if (!outputs.ok() || !outputs_.Add(*outputs, kCursorParts).ok()) {
        FIRMLOG_RETURN_IF_ERROR(Commit());
        FIRMLOG_RETURN_IF_ERROR(outputs.status());
        FIRMLOG_RETURN_IF_ERROR(outputs_.Add(*outputs, kCursorParts));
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
    CommitParts parts;
    for (const auto& [log, batch] : outputs_.batches()) {
      parts.Append(log, batch);
    }
    outputs_ = {};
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
  client::Outputs outputs_;  // Of the records between those.
};

}  // namespace

absl::Status Client::Consume(LogRef log, std::string_view cursor,
                             const Handler& handler,
                             const ConsumeOptions& options) {
  return Consumer(*this, log, cursor, handler, options).Run();
}

}  // namespace firmlog
