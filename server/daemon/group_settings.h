// The settings that make a daemon a member of a group.

#ifndef FIRMLOG_SERVER_DAEMON_GROUP_SETTINGS_H_
#define FIRMLOG_SERVER_DAEMON_GROUP_SETTINGS_H_

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "server/cluster/options.h"
#include "server/daemon/listeners.h"
#include "server/daemon/settings.h"

namespace firmlog::server {

std::span<const Setting> GroupSettings();

// Checks that they agree with each other and leave nothing exposed, and applies
// the founder. It opens no listener.
absl::Status SettleGroupSettings(Settings& settings);

// Checks the peers' address, gives it the port that it really has, and works
// out what to advertise.
absl::StatusOr<cluster::Options> ResolveGroupOptions(
    const Settings& settings, const std::vector<TcpListener>& client_listeners,
    const std::vector<TcpListener>& kafka_listeners,
    const std::vector<TcpListener>& peer_listeners);

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_DAEMON_GROUP_SETTINGS_H_
