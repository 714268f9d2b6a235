// What firmlogd tells systemd. Without systemd, none of this does anything.

#ifndef FIRMLOG_SERVER_DAEMON_SYSTEMD_H_
#define FIRMLOG_SERVER_DAEMON_SYSTEMD_H_

#include <chrono>
#include <optional>

namespace firmlog::server {

void NotifyReady();
void NotifyStopping();

// Absent if the service has no watchdog.
std::optional<std::chrono::microseconds> SystemdWatchdogTimeout();
void FeedSystemdWatchdog();

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_DAEMON_SYSTEMD_H_
