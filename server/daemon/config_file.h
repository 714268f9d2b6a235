// A file of "key = value" lines.

#ifndef FIRMLOG_SERVER_DAEMON_CONFIG_FILE_H_
#define FIRMLOG_SERVER_DAEMON_CONFIG_FILE_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace firmlog::server {

struct Assignment {
  std::string name;
  std::string value;
  std::string origin;  // What a message about it starts with.
  // From a file, without quotes: its spaces may not be meant as part of it.
  bool bare = false;
};

// Skips blank lines and those that start with "#", and drops quotes around a
// value. A key may appear once.
absl::StatusOr<std::vector<Assignment>> ReadConfigFile(const std::string& path);

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_DAEMON_CONFIG_FILE_H_
