// What can be known of a start before it is made.

#ifndef FIRMLOG_SERVER_DAEMON_PREFLIGHT_H_
#define FIRMLOG_SERVER_DAEMON_PREFLIGHT_H_

#include <string>

#include "absl/status/statusor.h"
#include "server/daemon/settings.h"

namespace firmlog::server {

// Refuses directories, limits and addresses with which the daemon would fail or
// refuse every append, perhaps only after it said that it is ready.
absl::Status CheckCanWork(const Settings& settings);

// For --check-config: says what a start would use. It changes nothing, and
// claims no address or lock, so a daemon may be running with these settings.
absl::StatusOr<std::string> CheckConfig(const Settings& settings);

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_DAEMON_PREFLIGHT_H_
