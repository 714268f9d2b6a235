#include "net/io/address.h"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <array>

namespace firmlog::net {
namespace {

Endpoint EndpointOf(int socket, int (*get)(int, sockaddr*, socklen_t*)) {
  sockaddr_storage storage{};
  auto* const address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof(storage);
  get(socket, address, &size);
  if (storage.ss_family == AF_UNIX) return {.host = "?", .is_unix = true};
  std::array<char, NI_MAXHOST> host{'?'};
  getnameinfo(address, size, host.data(), host.size(), nullptr, 0,
              NI_NUMERICHOST);
  // IPv6 has its port in the same place.
  return {host.data(),
          ntohs(reinterpret_cast<sockaddr_in*>(address)->sin_port)};
}

}  // namespace

Endpoint LocalEndpoint(int socket) { return EndpointOf(socket, getsockname); }

Endpoint RemoteEndpoint(int socket) { return EndpointOf(socket, getpeername); }

}  // namespace firmlog::net
