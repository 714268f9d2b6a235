// Where the daemon's Unix socket is when nobody says.

#ifndef FIRMLOG_SOCKET_PATH_H_
#define FIRMLOG_SOCKET_PATH_H_

#include <cstddef>
#include <string>
#include <vector>

namespace firmlog {

// The longest path that a Unix socket can have.
inline constexpr size_t kMaxSocketPathBytes = 107;

// Where a daemon run by this user listens.
std::string DefaultSocketPath();

// Whether the directory of DefaultSocketPath() exists but is not this user's.
// Anybody can make a directory under /tmp, and pose as the daemon in it.
bool DefaultSocketDirectoryIsForeign();

// What a client tries, in order: its user's default, unless that is foreign,
// and then root's. Never empty.
std::vector<std::string> ClientSocketPaths();

}  // namespace firmlog

#endif  // FIRMLOG_SOCKET_PATH_H_
