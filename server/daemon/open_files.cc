#include "server/daemon/open_files.h"

#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_format.h"
#include "pmem/unique_fd.h"

namespace firmlog::server {
namespace {

constexpr rlim_t kWantedOpenFiles = 65536;
// The event loops have a few each, and gRPC aborts if it cannot have its own.
constexpr int kLeastSpareFds = 32;

}  // namespace

void RaiseOpenFileLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = std::clamp(kWantedOpenFiles, limit.rlim_cur, limit.rlim_max);
  setrlimit(RLIMIT_NOFILE, &limit);
}

int MaxConnectionFd() {
  const auto limit = static_cast<int>(sysconf(_SC_OPEN_MAX));
  return limit - std::min(limit / 2, 1024);
}

int MaxPeerConnectionFd() {
  const auto limit = static_cast<int>(sysconf(_SC_OPEN_MAX));
  const int for_clients = MaxConnectionFd();
  return for_clients + (limit - for_clients) / 4;
}

absl::Status CheckRoomForConnections(int more) {
  const pmem::UniqueFd lowest(eventfd(0, EFD_CLOEXEC));
  if (lowest.valid() &&
      lowest.get() + more + kLeastSpareFds <= MaxConnectionFd()) {
    return absl::OkStatus();
  }
  return absl::ResourceExhaustedError(absl::StrFormat(
      "the limit on open files, %d, leaves no room for connections: raise it",
      sysconf(_SC_OPEN_MAX)));
}

}  // namespace firmlog::server
