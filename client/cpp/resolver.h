// Looking up hosts' names.

#ifndef FIRMLOG_CLIENT_CPP_RESOLVER_H_
#define FIRMLOG_CLIENT_CPP_RESOLVER_H_

#include <future>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cpp/deadline.h"

namespace firmlog::client {

// A lookup outlasts the attempt to connect that started it, so that a later one
// can use the answer of a slow name server. Thread-safe.
class Resolver {
 public:
  // gRPC's names for the addresses, such as "ipv4:127.0.0.1:7420", in the order
  // to try them. There is at least one.
  using Targets = absl::StatusOr<std::vector<std::string>>;

  // The lookup of HOST:PORT, which it starts if none is kept.
  std::shared_future<Targets> Lookup(const std::string& address);
  // The next Lookup() starts afresh.
  void Forget(const std::string& address);
  // Whether no lookup is kept.
  bool idle() const;

 private:
  struct Kept {
    std::shared_future<Targets> targets;
    Time started;
  };

  mutable std::mutex mutex_;
  std::map<std::string, Kept> lookups_;
};

}  // namespace firmlog::client

#endif  // FIRMLOG_CLIENT_CPP_RESOLVER_H_
