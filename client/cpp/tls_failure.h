// Finding out why a TLS handshake fails, which gRPC keeps to itself.

#ifndef FIRMLOG_CLIENT_CPP_TLS_FAILURE_H_
#define FIRMLOG_CLIENT_CPP_TLS_FAILURE_H_

#include <optional>
#include <string>

#include "client/cpp/address.h"
#include "client/cpp/deadline.h"
#include "firmlog/client.h"

namespace firmlog::client {

// Repeats the handshake, for at most a second, with `target`, which is one of
// the Resolver's for `endpoint`. Returns nothing unless TLS itself fails. The
// name is left to gRPC, which does report a wrong one. It sends no token.
std::optional<std::string> FindTlsFailure(const Endpoint& endpoint,
                                          const std::string& target,
                                          const TlsOptions& tls,
                                          Patience patience);

}  // namespace firmlog::client

#endif  // FIRMLOG_CLIENT_CPP_TLS_FAILURE_H_
