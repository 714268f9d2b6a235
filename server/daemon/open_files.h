// How the limit on open files is shared between the store and connections.

#ifndef FIRMLOG_SERVER_DAEMON_OPEN_FILES_H_
#define FIRMLOG_SERVER_DAEMON_OPEN_FILES_H_

#include "absl/status/status.h"

namespace firmlog::server {

void RaiseOpenFileLimit();

// The kernel hands out the lowest free descriptor, so a bound on a connection's
// number keeps the rest for the store's files.
int MaxConnectionFd();
// Somewhat higher, so that clients cannot crowd out a group's members.
int MaxPeerConnectionFd();

// Fails unless the transports could start, and then take some clients, once
// `more` files are open.
absl::Status CheckRoomForConnections(int more = 0);

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_DAEMON_OPEN_FILES_H_
