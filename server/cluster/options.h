// How a daemon takes part in a group.

#ifndef FIRMLOG_SERVER_CLUSTER_OPTIONS_H_
#define FIRMLOG_SERVER_CLUSTER_OPTIONS_H_

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "server/replication/environment.h"

namespace firmlog::cluster {

// PEM text. Without `authority` there is no TLS, and without the other two no
// certificate is shown.
struct Tls {
  std::string authority;
  std::string certificate;
  std::string key;

  bool on() const { return !authority.empty(); }
  bool operator==(const Tls&) const = default;
};

// Told of what an operator should see. Called on any thread.
using Notify = std::function<void(std::string_view)>;

struct Options {
  std::string group;
  replication::Settings protocol;
  std::vector<std::string> etcd_endpoints;  // Each is HOST:PORT.
  std::string peer_listen;                  // HOST:PORT
  Tls etcd_tls;
  Tls peer_tls;
  Notify inform;
  Notify warn;
};

}  // namespace firmlog::cluster

#endif  // FIRMLOG_SERVER_CLUSTER_OPTIONS_H_
