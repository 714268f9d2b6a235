// What can be known of a start before it is made.

#ifndef FIRMLOG_SERVER_DAEMON_PREFLIGHT_H_
#define FIRMLOG_SERVER_DAEMON_PREFLIGHT_H_

#include <string>

#include "absl/status/statusor.h"
#include "server/daemon/settings.h"

namespace firmlog::server {

// With `--new-store marked`, refuses a data directory that has neither a store
// nor the mark, as one whose filesystem is not mounted would be.
absl::Status CheckStoreIsExpected(const Settings& settings);
// Removes the mark once there is a store, so that it allows only that one.
void SpendNewStoreMark(const Settings& settings);

// For --check-config: says what a start would use. It changes nothing, and
// claims no address or lock, so a daemon may be running with these settings.
absl::StatusOr<std::string> CheckConfig(const Settings& settings);

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_DAEMON_PREFLIGHT_H_
