// Reaching the daemon's socket, and getting a ring from it.

#ifndef FIRMLOG_CLIENT_RING_HANDSHAKE_H_
#define FIRMLOG_CLIENT_RING_HANDSHAKE_H_

#include <poll.h>

#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "client/ring/spinner.h"
#include "pmem/unique_fd.h"

namespace firmlog::ring {

struct DaemonSocket {
  pmem::UniqueFd fd;  // Non-blocking.
  std::string path;
};

// Connects to `path` or, if that is empty, to the first default socket that
// answers. Lack of permission is kPermissionDenied, and names the group to
// join.
absl::StatusOr<DaemonSocket> ConnectSocket(const std::string& path);

// Says Hello, and returns the memfd that comes with the Welcome.
absl::StatusOr<pmem::UniqueFd> RequestRing(const DaemonSocket& socket,
                                           Time deadline);

// poll() with a deadline. Returns whether any descriptor is ready.
bool PollUntil(std::span<pollfd> fds, Time deadline);

}  // namespace firmlog::ring

#endif  // FIRMLOG_CLIENT_RING_HANDSHAKE_H_
