// Typed errors, carried inside absl::Status.

#ifndef FIRMLOG_ERROR_H_
#define FIRMLOG_ERROR_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace firmlog {

// The values of firmlog.v1.Reason, which documents them.
enum class Reason : uint16_t {
  kUnspecified = 0,
  kInvalidArgument = 1,
  kTooLarge = 2,
  kLogNotFound = 3,
  kLogExists = 4,
  kLogReplaced = 5,
  kConflict = 6,
  kFenced = 7,
  kSequenceGap = 8,
  kSequenceExpired = 9,
  kSequenceReused = 10,
  kAborted = 11,
  kTrimmed = 12,
  kOutOfRange = 13,
  kCursorNotFound = 14,
  kProtected = 15,
  kQuotaExceeded = 16,
  kDiskFull = 17,
  kLimitReached = 18,
  kCorrupt = 19,
  kUnavailable = 20,
  kPermissionDenied = 21,
  kDeadlineExceeded = 22,
  kCancelled = 23,
  kNotLeader = 24,
  kTooFewReplicas = 25,
  kQueueNotFound = 26,
  kQueueExists = 27,
  kLeaseLost = 28,
};

// The values of firmlog.v1.Outcome.
enum class Outcome : uint16_t {
  kNotWritten = 1,
  kUnknown = 2,
};

struct ErrorDetail {
  Reason reason = Reason::kUnspecified;
  Outcome outcome = Outcome::kNotWritten;
  // What these hold depends on the reason.
  uint64_t actual = 0;
  uint64_t actual_end = 0;
};

// Not API. A status with the code that goes with `detail.reason`.
absl::Status MakeError(const ErrorDetail& detail, std::string_view message);

// Not API. An error whose request certainly changed nothing.
absl::Status Refusal(Reason reason, std::string_view message,
                     uint64_t actual = 0);

// The detail of a failed status. One that MakeError did not make has an unknown
// outcome and the reason nearest to its code.
ErrorDetail DetailOf(const absl::Status& status);

// Not API. Adds the address of the group's leader to a failure, unless it is
// empty.
absl::Status WithLeader(absl::Status status, std::string_view address);
// The address of the group's leader in a failure; empty if it has none.
std::string LeaderOf(const absl::Status& status);

// Whether `status` is a failure with this reason.
bool HasReason(const absl::Status& status, Reason reason);

// "log_not_found" and so on.
std::string_view ReasonName(Reason reason);

}  // namespace firmlog

#endif  // FIRMLOG_ERROR_H_
