#include "postgres/failures.h"

#include "absl/strings/cord.h"
#include "firmlog/error.h"

namespace firmlog::postgres {
namespace {

// Payloads, since the daemon's failures may have any code.
constexpr char kNoSuchFile[] = "firmlog.postgres/NoSuchFile";
constexpr char kMismatch[] = "firmlog.postgres/Mismatch";

absl::Status Marked(const char* mark, const std::string& message) {
  absl::Status status = absl::FailedPreconditionError(message);
  status.SetPayload(mark, absl::Cord());
  return status;
}

}  // namespace

absl::Status NoSuchFile(const std::string& message) {
  return Marked(kNoSuchFile, message);
}

absl::Status Mismatch(const std::string& message) {
  return Marked(kMismatch, message);
}

int ExitCode(const absl::Status& failure) {
  if (failure.GetPayload(kNoSuchFile).has_value()) return 1;
  if (HasReason(failure, Reason::kInvalidArgument)) return 250;
  return failure.GetPayload(kMismatch).has_value() ? 251 : 255;
}

}  // namespace firmlog::postgres
