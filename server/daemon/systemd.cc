#include "server/daemon/systemd.h"

#include <systemd/sd-daemon.h>

#include <cstdint>

namespace firmlog::server {

void NotifyReady() { sd_notify(0, "READY=1"); }

void NotifyStopping() { sd_notify(0, "STOPPING=1"); }

std::optional<std::chrono::microseconds> SystemdWatchdogTimeout() {
  uint64_t micros = 0;
  if (sd_watchdog_enabled(0, &micros) <= 0) return std::nullopt;
  return std::chrono::microseconds(micros);
}

void FeedSystemdWatchdog() { sd_notify(0, "WATCHDOG=1"); }

}  // namespace firmlog::server
