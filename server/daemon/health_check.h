// --check-health, for a container that has no other program to probe with.

#ifndef FIRMLOG_SERVER_DAEMON_HEALTH_CHECK_H_
#define FIRMLOG_SERVER_DAEMON_HEALTH_CHECK_H_

#include "absl/status/status.h"
#include "server/daemon/settings.h"

namespace firmlog::server {

// Whether the daemon on the socket of `settings` is ready. That needs neither
// credentials nor a network.
absl::Status CheckHealth(const Settings& settings);

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_DAEMON_HEALTH_CHECK_H_
