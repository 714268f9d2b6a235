// The settings of sealing, compression and tiering.

#ifndef FIRMLOG_SERVER_DAEMON_HISTORY_SETTINGS_H_
#define FIRMLOG_SERVER_DAEMON_HISTORY_SETTINGS_H_

#include <span>

#include "absl/status/status.h"
#include "server/daemon/settings.h"

namespace firmlog::server {

std::span<const Setting> HistorySettings();

// Checks them against each other, and fills in the defaults.
absl::Status SettleHistorySettings(Settings& settings);

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_DAEMON_HISTORY_SETTINGS_H_
