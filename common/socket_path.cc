#include "firmlog/socket_path.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

namespace firmlog {
namespace {

constexpr char kRootSocketDirectory[] = "/run/firmlog";

std::string DefaultSocketDirectory() {
  if (geteuid() == 0) return kRootSocketDirectory;
  const char* const runtime = std::getenv("XDG_RUNTIME_DIR");
  if (runtime != nullptr && runtime[0] == '/') {
    return std::string(runtime) + "/firmlog";
  }
  return "/tmp/firmlog-" + std::to_string(geteuid());
}

std::string SocketIn(const std::string& directory) {
  return directory + "/firmlog.sock";
}

}  // namespace

std::string DefaultSocketPath() { return SocketIn(DefaultSocketDirectory()); }

bool DefaultSocketDirectoryIsForeign() {
  // Only root can make a directory in /run, and may give it to a service user.
  if (geteuid() == 0) return false;
  struct stat info = {};
  if (lstat(DefaultSocketDirectory().c_str(), &info) != 0) return false;
  return !S_ISDIR(info.st_mode) || info.st_uid != geteuid();
}

std::vector<std::string> ClientSocketPaths() {
  std::vector<std::string> paths;
  if (geteuid() != 0 && !DefaultSocketDirectoryIsForeign()) {
    paths.push_back(DefaultSocketPath());
  }
  paths.push_back(SocketIn(kRootSocketDirectory));
  return paths;
}

}  // namespace firmlog
