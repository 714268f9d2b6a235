// Keeps this host's users from getting over TCP what the Unix socket would
// refuse them.

#ifndef FIRMLOG_SERVER_SECURITY_LOCAL_GATE_H_
#define FIRMLOG_SERVER_SECURITY_LOCAL_GATE_H_

#include <sys/stat.h>
#include <sys/types.h>

#include <mutex>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "server/security/guard.h"
#include "server/security/tcp_peer.h"

namespace firmlog::security {

// Root and the daemon's own user always pass, since they can open the store's
// files. So does a peer on another host, which only the daemon's settings can
// keep out. Thread-safe.
class LocalGate {
 public:
  // `guard` must outlive it. `group` stands in for a socket that is off.
  LocalGate(Guard& guard, std::optional<gid_t> group)
      : guard_(guard), group_(group) {}

  // From now on, this socket's permissions decide, as they are at each check.
  void SetSocket(const std::string& path);

  // Passes a user who could open the socket, and would have `rights` to every
  // log there. kCancelled means that the peer has gone.
  absl::Status Check(const TcpEnds& ends, Rights rights) const;
  absl::Status Check(int connection, Rights rights) const;

 private:
  struct Socket {
    std::string path;
    struct stat file = {};
  };

  bool CouldOpenSocket(uid_t user) const;

  Guard& guard_;
  const std::optional<gid_t> group_;
  mutable std::mutex mutex_;
  Socket socket_;  // Guarded by `mutex_`.
};

}  // namespace firmlog::security

#endif  // FIRMLOG_SERVER_SECURITY_LOCAL_GATE_H_
