// Parsing the daemon's address.

#ifndef FIRMLOG_CLIENT_CPP_ADDRESS_H_
#define FIRMLOG_CLIENT_CPP_ADDRESS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace firmlog::client {

struct Endpoint {
  enum class Kind : uint8_t { kTcp, kUnix, kRing };

  bool is_ring() const { return kind == Kind::kRing; }
  // As ParseAddress() takes it.
  std::string Address() const;
  bool operator==(const Endpoint&) const = default;

  Kind kind = Kind::kTcp;
  // HOST:PORT, or a socket's path. An empty path means the default socket.
  std::string target;
};

bool IsHostAndPort(absl::string_view text);

// See Client::Connect(). Returns at least one endpoint.
absl::StatusOr<std::vector<Endpoint>> ParseAddress(std::string_view address);

}  // namespace firmlog::client

#endif  // FIRMLOG_CLIENT_CPP_ADDRESS_H_
