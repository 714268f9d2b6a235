// Asks the kernel who is at the other end of a TCP connection.

#ifndef FIRMLOG_SERVER_SECURITY_TCP_PEER_H_
#define FIRMLOG_SERVER_SECURITY_TCP_PEER_H_

#include <netinet/in.h>
#include <sys/types.h>

#include <optional>

#include "absl/status/statusor.h"

namespace firmlog::security {

// An IPv4 address is in its mapped form.
struct TcpEnds {
  sockaddr_in6 own{};
  sockaddr_in6 peer{};
};

// Empty if the connection has been reset.
std::optional<TcpEnds> EndsOf(int connection);

// The user whose socket the peer's end is, or empty if that is on another host.
// kCancelled means that the peer has closed it. Thread-safe.
absl::StatusOr<std::optional<uid_t>> LocalUserOf(const TcpEnds& ends);

}  // namespace firmlog::security

#endif  // FIRMLOG_SERVER_SECURITY_TCP_PEER_H_
