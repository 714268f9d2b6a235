#include "server/kafka/protocol/errors.h"

#include <string>

#include "absl/strings/cord.h"
#include "firmlog/error.h"

namespace firmlog::kafka {
namespace {

constexpr char kCodePayload[] = "firmlog/kafka";

Error CodeOfRefusal(Reason reason, Role role) {
  const auto by_role = [role](Error leader, Error coordinator,
                              Error controller) {
    return role == Role::kLeader        ? leader
           : role == Role::kCoordinator ? coordinator
                                        : controller;
  };
  using enum Error;
  switch (reason) {
    case Reason::kNotLeader:
    case Reason::kUnavailable:
      return by_role(kNotLeader, kNotCoordinator, kNotController);
    case Reason::kTooFewReplicas:
      return by_role(kNotEnoughReplicas, kCoordinatorNotAvailable,
                     kNotController);
    // A producer keeps its records, and tries again.
    case Reason::kDiskFull:
    case Reason::kQuotaExceeded:
    case Reason::kLimitReached:
      return by_role(kStorageError, kPolicyViolation, kPolicyViolation);
    case Reason::kFenced:
    case Reason::kProtected:
      return kPolicyViolation;
    case Reason::kLogNotFound:
    case Reason::kLogReplaced:
      return kUnknownTopicOrPartition;
    case Reason::kLogExists:
      return kTopicAlreadyExists;
    case Reason::kTrimmed:
    case Reason::kOutOfRange:
      return kOffsetOutOfRange;
    case Reason::kSequenceGap:
    case Reason::kSequenceExpired:
    case Reason::kSequenceReused:
      return kOutOfOrderSequence;
    case Reason::kConflict:
      return by_role(kInvalidProducerEpoch, kPolicyViolation, kPolicyViolation);
    case Reason::kTooLarge:
      return kMessageTooLarge;
    case Reason::kInvalidArgument:
      return by_role(kInvalidRecord, kInvalidRequest, kInvalidRequest);
    case Reason::kPermissionDenied:
      return kTopicAuthorizationFailed;
    case Reason::kCorrupt:
      return kCorruptMessage;
    default:
      return kUnknownServerError;
  }
}

}  // namespace

absl::Status Fail(Error code, std::string_view message) {
  absl::Status status = Refusal(Reason::kInvalidArgument, message);
  const std::string digits = std::to_string(static_cast<int>(code));
  status.SetPayload(kCodePayload, absl::Cord(digits));
  return status;
}

absl::Status NoTransactions() {
  return Fail(Error::kTransactionalIdAuthorizationFailed,
              "firmlog has no transactions");
}

Error CodeOf(const absl::Status& status, Role role) {
  if (status.ok()) return Error::kNone;
  if (const auto code = status.GetPayload(kCodePayload)) {
    return static_cast<Error>(std::stoi(std::string(*code)));
  }
  return CodeOfRefusal(DetailOf(status).reason, role);
}

NullableString MessageOf(const absl::Status& status) {
  return status.ok() ? std::nullopt : NullableString(status.message());
}

}  // namespace firmlog::kafka
