// What firmlogd tells systemd. Without systemd, none of this does anything.

#ifndef FIRMLOG_SERVER_DAEMON_SYSTEMD_H_
#define FIRMLOG_SERVER_DAEMON_SYSTEMD_H_

#include <thread>

#include "server/engine/pulse.h"

namespace firmlog::server {

void NotifyReady();
void NotifyStopping();

// Feeds the service's watchdog for as long as there is a pulse. `pulse` must
// outlive the thread.
[[nodiscard]] std::jthread FeedWatchdog(engine::Pulse& pulse);

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_DAEMON_SYSTEMD_H_
