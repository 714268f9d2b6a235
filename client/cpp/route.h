// Which endpoint to use next.

#ifndef FIRMLOG_CLIENT_CPP_ROUTE_H_
#define FIRMLOG_CLIENT_CPP_ROUTE_H_

#include <cstddef>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "client/cpp/address.h"
#include "client/cpp/deadline.h"

namespace firmlog::client {

// Goes round the given endpoints and the leader that was named last. A redirect
// is a detour of one hop, so members that name each other cannot trap it.
// Thread-safe.
class Route {
 public:
  explicit Route(std::vector<Endpoint> given);

  Endpoint current() const;
  // How many attempts reach every endpoint.
  size_t round_size() const;
  bool has_choice() const;
  size_t given() const { return given_; }
  // The longest pause between attempts.
  Duration max_pause() const;

  // Moves on because of `failure`, unless another thread has already.
  void Leave(const Endpoint& endpoint, const absl::Status& failure);
  // Whether no further attempt can cure `failure`.
  bool IsFinal(const absl::Status& failure) const;

 private:
  const Endpoint& Current() const;  // Needs the mutex.

  const size_t given_;
  const bool only_rings_;

  mutable std::mutex mutex_;
  std::vector<Endpoint> endpoints_;  // Those given, and at most one more.
  size_t position_ = 0;
  std::optional<size_t> detour_;
  bool met_group_ = false;
};

}  // namespace firmlog::client

#endif  // FIRMLOG_CLIENT_CPP_ROUTE_H_
