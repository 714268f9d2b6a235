// The connections that gRPC has been given, so that they can be cut off: gRPC
// itself cannot close one whose client has stopped reading.

#ifndef FIRMLOG_SERVER_DAEMON_LENT_SOCKETS_H_
#define FIRMLOG_SERVER_DAEMON_LENT_SOCKETS_H_

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <map>
#include <utility>

#include "pmem/unique_fd.h"

namespace firmlog::server {

// It owns none of them. One thread at a time.
class LentSockets {
 public:
  void Add(int socket) { identities_[socket] = IdentityOf(socket); }

  void HangUpAll() {
    for (const auto& [socket, identity] : std::exchange(identities_, {})) {
      // Its number may be another file's by now, or become so at any moment.
      const pmem::UniqueFd held(fcntl(socket, F_DUPFD_CLOEXEC, 0));
      if (held.valid() && IdentityOf(held.get()) == identity) {
        shutdown(held.get(), SHUT_RDWR);
      }
    }
  }

 private:
  using Identity = std::pair<dev_t, ino_t>;

  static Identity IdentityOf(int fd) {
    struct stat status{};
    fstat(fd, &status);
    return {status.st_dev, status.st_ino};
  }

  std::map<int, Identity> identities_;  // By descriptor.
};

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_DAEMON_LENT_SOCKETS_H_
