// Typed errors that more than one part of the engine gives.

#ifndef FIRMLOG_SERVER_ENGINE_BASE_ERRORS_H_
#define FIRMLOG_SERVER_ENGINE_BASE_ERRORS_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "firmlog/error.h"
#include "firmlog/types.h"

namespace firmlog::engine {

// For a log whose name is bad or unknown (`actual_id` 0), or has another id.
absl::Status MissingLog(LogRef log, uint64_t actual_id);

absl::Status MissingCursor(std::string_view log, std::string_view cursor);
absl::Status MissingQueue(std::string_view log, std::string_view queue);
absl::Status Trimmed(std::string_view log, uint64_t lsn, uint64_t first_lsn);
absl::Status PastTheEnd(std::string_view log, uint64_t lsn, uint64_t next_lsn);
absl::Status NoKeyIndex(std::string_view log);
absl::Status LimitReached(std::string_view what, uint64_t limit,
                          std::string_view remedy);
// For lack of space or of descriptors. `cause` is what failed, if anything did.
absl::Status NoRoom(const absl::Status& cause);
absl::Status Stopped();
absl::Status DiskFailed(const absl::Status& cause, Outcome outcome);
// The same failure, with an unknown outcome.
absl::Status MaybeWritten(const absl::Status& refusal);
// Whether it is the daemon's state that it reflects, and not the request.
bool IsPassing(const absl::Status& refusal);
absl::Status WrongFenceToken(std::string_view log, uint64_t given,
                             uint64_t current);

// `log "a" LSN 5` or `log "a" LSNs 5 to 9`, for [first_lsn, end_lsn).
std::string DescribeRange(std::string_view log, uint64_t first_lsn,
                          uint64_t end_lsn);
absl::Status Corrupt(std::string_view log, uint64_t first_lsn, uint64_t end_lsn,
                     std::string_view cause);
// For those who cannot go on without the bytes. It passes any other status on.
absl::Status UnreadableAsCorrupt(absl::Status status);

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_BASE_ERRORS_H_
