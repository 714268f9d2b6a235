// The failures that have an exit status of their own.

#ifndef FIRMLOG_POSTGRES_FAILURES_H_
#define FIRMLOG_POSTGRES_FAILURES_H_

#include <string>

#include "absl/status/status.h"

namespace firmlog::postgres {

// PostgreSQL then looks in pg_wal, and takes the WAL to end if that lacks the
// file too.
absl::Status NoSuchFile(const std::string& message);

// A cluster and a log do not go together, and trying again will not help.
absl::Status Mismatch(const std::string& message);

// PostgreSQL takes any of 1 to 125 for NoSuchFile(). So no other failure gives
// those, not even a mistyped command's.
int ExitCode(const absl::Status& failure);

}  // namespace firmlog::postgres

#endif  // FIRMLOG_POSTGRES_FAILURES_H_
