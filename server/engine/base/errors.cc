#include "server/engine/base/errors.h"

#include "absl/strings/str_format.h"
#include "firmlog/names.h"
#include "pmem/check.h"
#include "pmem/medium.h"

namespace firmlog::engine {

absl::Status MissingLog(LogRef log, uint64_t actual_id) {
  FIRMLOG_RETURN_IF_ERROR(CheckLogName(log.name));
  if (actual_id == 0) {
    return Refusal(Reason::kLogNotFound,
                   absl::StrFormat("log %s does not exist", Quote(log.name)));
  }
  return Refusal(Reason::kLogReplaced,
                 absl::StrFormat("log %s was deleted and created again, or "
                                 "rewound: its id is %d, not %d",
                                 Quote(log.name), actual_id, log.id),
                 actual_id);
}

absl::Status WrongFenceToken(std::string_view log, uint64_t given,
                             uint64_t current) {
  std::string problem =
      absl::StrFormat("is fenced: its token is %d, not %d", current, given);
  if (current == 0) problem = "was never fenced, so it takes no token";
  if (given == 0) problem = "is fenced: the request needs its fence token";
  return Refusal(Reason::kFenced,
                 absl::StrFormat("log %s %s", Quote(log), problem), current);
}

absl::Status MissingCursor(std::string_view log, std::string_view cursor) {
  FIRMLOG_RETURN_IF_ERROR(CheckCursorName(cursor));
  return Refusal(
      Reason::kCursorNotFound,
      absl::StrFormat("log %s has no cursor %s", Quote(log), Quote(cursor)));
}

absl::Status MissingQueue(std::string_view log, std::string_view queue) {
  FIRMLOG_RETURN_IF_ERROR(CheckQueueName(queue));
  return Refusal(
      Reason::kQueueNotFound,
      absl::StrFormat("log %s has no queue %s", Quote(log), Quote(queue)));
}

absl::Status Trimmed(std::string_view log, uint64_t lsn, uint64_t first_lsn) {
  return Refusal(
      Reason::kTrimmed,
      absl::StrFormat(
          "LSN %d of log %s was trimmed: the log now starts at LSN %d", lsn,
          Quote(log), first_lsn),
      first_lsn);
}

absl::Status PastTheEnd(std::string_view log, uint64_t lsn, uint64_t next_lsn) {
  return Refusal(
      Reason::kOutOfRange,
      absl::StrFormat("LSN %d is past the end of log %s, whose next LSN is %d",
                      lsn, Quote(log), next_lsn),
      next_lsn);
}

absl::Status NoKeyIndex(std::string_view log) {
  return Refusal(
      Reason::kInvalidArgument,
      absl::StrFormat("log %s was not created to index keys", Quote(log)));
}

absl::Status LimitReached(std::string_view what, uint64_t limit,
                          std::string_view remedy) {
  return Refusal(
      Reason::kLimitReached,
      absl::StrFormat("too many %s: the limit is %d; %s", what, limit, remedy),
      limit);
}

absl::Status NoRoom(const absl::Status& cause) {
  if (pmem::IsOutOfDescriptors(cause)) {
    return Refusal(Reason::kLimitReached,
                   absl::StrFormat("the daemon is out of file descriptors: %s",
                                   cause.message()));
  }
  if (!cause.ok()) {
    return Refusal(Reason::kDiskFull,
                   absl::StrFormat("the daemon is out of disk space: %s",
                                   cause.message()));
  }
  return Refusal(
      Reason::kDiskFull,
      "the daemon's disk is full: free some space, or trim or delete "
      "a log");
}

absl::Status Stopped() {
  return Refusal(Reason::kUnavailable, "the daemon is stopping");
}

absl::Status DiskFailed(const absl::Status& cause, Outcome outcome) {
  return MakeError(
      {.reason = Reason::kUnavailable, .outcome = outcome},
      absl::StrFormat("the daemon has stopped writing: %s", cause.message()));
}

absl::Status MaybeWritten(const absl::Status& refusal) {
  ErrorDetail detail = DetailOf(refusal);
  detail.outcome = Outcome::kUnknown;
  return MakeError(detail, std::string(refusal.message()));
}

bool IsPassing(const absl::Status& refusal) {
  return absl::IsUnavailable(refusal);
}

std::string DescribeRange(std::string_view log, uint64_t first_lsn,
                          uint64_t end_lsn) {
  if (end_lsn <= first_lsn + 1) {
    return absl::StrFormat("log %s LSN %d", Quote(log), first_lsn);
  }
  return absl::StrFormat("log %s LSNs %d to %d", Quote(log), first_lsn,
                         end_lsn - 1);
}

absl::Status Corrupt(std::string_view log, uint64_t first_lsn, uint64_t end_lsn,
                     std::string_view cause) {
  return MakeError(
      {.reason = Reason::kCorrupt, .actual = first_lsn, .actual_end = end_lsn},
      absl::StrFormat("corrupt: %s: %s", DescribeRange(log, first_lsn, end_lsn),
                      cause));
}

absl::Status UnreadableAsCorrupt(absl::Status status) {
  if (!pmem::IsUnreadable(status) || absl::IsDataLoss(status)) return status;
  return pmem::UnreadableError(
      absl::StrFormat("corrupt: %s. If that lasts, copy the file with a tool "
                      "such as ddrescue, "
                      "put the copy in its place, and repair the store",
                      status.message()),
      absl::StatusCode::kDataLoss);
}

}  // namespace firmlog::engine
