// The ends of a connected socket.

#ifndef FIRMLOG_NET_IO_ADDRESS_H_
#define FIRMLOG_NET_IO_ADDRESS_H_

#include <cstdint>
#include <string>

namespace firmlog::net {

struct Endpoint {
  std::string host;  // In digits; "?" if it is not known.
  uint16_t port = 0;
  bool is_unix = false;
};

Endpoint LocalEndpoint(int socket);
Endpoint RemoteEndpoint(int socket);

}  // namespace firmlog::net

#endif  // FIRMLOG_NET_IO_ADDRESS_H_
