// Settings in variables, such as FIRMLOGD_JOURNAL_SIZE.

#ifndef FIRMLOG_SERVER_DAEMON_ENVIRONMENT_H_
#define FIRMLOG_SERVER_DAEMON_ENVIRONMENT_H_

#include <vector>

#include "server/daemon/config_file.h"

namespace firmlog::server {

// Known or not. An empty variable counts as unset, since a container cannot
// unset its image's.
std::vector<Assignment> AssignmentsInEnvironment();

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_DAEMON_ENVIRONMENT_H_
