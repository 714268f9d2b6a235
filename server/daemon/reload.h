// What SIGHUP does about the settings.

#ifndef FIRMLOG_SERVER_DAEMON_RELOAD_H_
#define FIRMLOG_SERVER_DAEMON_RELOAD_H_

#include <span>

#include "server/daemon/settings.h"

namespace firmlog::server {

// Reads the settings again, and logs which differ from those that `arguments`
// gave at the start. It applies none.
void ReportChangedSettings(const Settings& running,
                           std::span<char* const> arguments);

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_DAEMON_RELOAD_H_
