// Tells a path from what a slip would turn into one.

#ifndef FIRMLOG_SERVER_DAEMON_TYPED_PATH_H_
#define FIRMLOG_SERVER_DAEMON_TYPED_PATH_H_

#include <string>

#include "absl/status/status.h"

namespace firmlog::server {

// Refuses "~/data", "unix:PATH", "none" and the like, lest a store or a socket
// be made under that name. A name that exists is always taken at its word.
absl::Status CheckTypedPath(const std::string& path, bool may_have_spaces);

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_DAEMON_TYPED_PATH_H_
