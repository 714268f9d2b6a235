// What the daemon needs of the process's limits.

#ifndef FIRMLOG_SERVER_DAEMON_RESOURCE_LIMITS_H_
#define FIRMLOG_SERVER_DAEMON_RESOURCE_LIMITS_H_

#include "absl/status/status.h"
#include "server/engine/base/tuning.h"

namespace firmlog::server {

// Fails if the limit on open files, file size, data or address space is too low
// to serve such a store. Under a limit on address space it also bounds malloc's
// heaps, so call it before the daemon starts.
absl::Status FitResourceLimits(const engine::JournalGeometry& journal,
                               bool journal_is_mapped, bool in_group);

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_DAEMON_RESOURCE_LIMITS_H_
