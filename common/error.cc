#include "firmlog/error.h"

#include <array>
#include <cstddef>
#include <cstring>

#include "absl/strings/cord.h"

namespace firmlog {
namespace {

using absl::StatusCode;

constexpr char kPayloadUrl[] = "firmlog.v1.Error";
constexpr char kLeaderPayloadUrl[] = "firmlog.v1.Error.leader";

struct ReasonTraits {
  std::string_view name;
  StatusCode code;
};

// Indexed by Reason.
constexpr auto kReasons = std::to_array<ReasonTraits>({
    {"unspecified", StatusCode::kUnknown},
    {"invalid_argument", StatusCode::kInvalidArgument},
    {"too_large", StatusCode::kInvalidArgument},
    {"log_not_found", StatusCode::kNotFound},
    {"log_exists", StatusCode::kAlreadyExists},
    {"log_replaced", StatusCode::kFailedPrecondition},
    {"conflict", StatusCode::kAborted},
    {"fenced", StatusCode::kFailedPrecondition},
    {"sequence_gap", StatusCode::kFailedPrecondition},
    {"sequence_expired", StatusCode::kFailedPrecondition},
    {"sequence_reused", StatusCode::kFailedPrecondition},
    {"aborted", StatusCode::kAborted},
    {"trimmed", StatusCode::kOutOfRange},
    {"out_of_range", StatusCode::kOutOfRange},
    {"cursor_not_found", StatusCode::kNotFound},
    {"protected", StatusCode::kFailedPrecondition},
    {"quota_exceeded", StatusCode::kResourceExhausted},
    {"disk_full", StatusCode::kResourceExhausted},
    {"limit_reached", StatusCode::kResourceExhausted},
    {"corrupt", StatusCode::kDataLoss},
    {"unavailable", StatusCode::kUnavailable},
    {"permission_denied", StatusCode::kPermissionDenied},
    {"deadline_exceeded", StatusCode::kDeadlineExceeded},
    {"cancelled", StatusCode::kCancelled},
    {"not_leader", StatusCode::kUnavailable},
    {"too_few_replicas", StatusCode::kUnavailable},
    {"queue_not_found", StatusCode::kNotFound},
    {"queue_exists", StatusCode::kAlreadyExists},
    {"lease_lost", StatusCode::kFailedPrecondition},
});
static_assert(kReasons.size() == static_cast<size_t>(Reason::kLeaseLost) + 1);

// A newer daemon may send a reason that this build does not know.
const ReasonTraits& TraitsOf(Reason reason) {
  const auto index = static_cast<size_t>(reason);
  return kReasons[index < kReasons.size() ? index : 0];
}

Reason NearestReason(StatusCode code) {
  switch (code) {
    case StatusCode::kInvalidArgument:
      return Reason::kInvalidArgument;
    case StatusCode::kDataLoss:
      return Reason::kCorrupt;
    case StatusCode::kUnavailable:
      return Reason::kUnavailable;
    case StatusCode::kPermissionDenied:
    case StatusCode::kUnauthenticated:
      return Reason::kPermissionDenied;
    case StatusCode::kDeadlineExceeded:
      return Reason::kDeadlineExceeded;
    case StatusCode::kCancelled:
      return Reason::kCancelled;
    default:
      return Reason::kUnspecified;
  }
}

}  // namespace

absl::Status MakeError(const ErrorDetail& detail, std::string_view message) {
  absl::Status status(TraitsOf(detail.reason).code,
                      {message.data(), message.size()});
  // Statuses compare by their payloads, so the padding must not be copied.
  std::string bytes(sizeof(detail), '\0');
  const auto put = [&bytes](size_t offset, auto field) {
    std::memcpy(&bytes[offset], &field, sizeof(field));
  };
  put(offsetof(ErrorDetail, reason), detail.reason);
  put(offsetof(ErrorDetail, outcome), detail.outcome);
  put(offsetof(ErrorDetail, actual), detail.actual);
  put(offsetof(ErrorDetail, actual_end), detail.actual_end);
  status.SetPayload(kPayloadUrl, absl::Cord(bytes));
  return status;
}

absl::Status Refusal(Reason reason, std::string_view message, uint64_t actual) {
  return MakeError({.reason = reason, .actual = actual}, message);
}

ErrorDetail DetailOf(const absl::Status& status) {
  ErrorDetail detail{NearestReason(status.code()), Outcome::kUnknown};
  const auto payload = status.GetPayload(kPayloadUrl);
  if (payload.has_value() && payload->size() == sizeof(detail)) {
    const std::string bytes(*payload);
    std::memcpy(&detail, bytes.data(), sizeof(detail));
  }
  return detail;
}

absl::Status WithLeader(absl::Status status, std::string_view address) {
  if (!address.empty()) {
    status.SetPayload(kLeaderPayloadUrl, absl::Cord(absl::string_view(
                                             address.data(), address.size())));
  }
  return status;
}

std::string LeaderOf(const absl::Status& status) {
  return std::string(
      status.GetPayload(kLeaderPayloadUrl).value_or(absl::Cord()));
}

bool HasReason(const absl::Status& status, Reason reason) {
  return !status.ok() && DetailOf(status).reason == reason;
}

std::string_view ReasonName(Reason reason) { return TraitsOf(reason).name; }

}  // namespace firmlog
