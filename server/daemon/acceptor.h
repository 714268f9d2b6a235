// Gives each new connection to its transport.

#ifndef FIRMLOG_SERVER_DAEMON_ACCEPTOR_H_
#define FIRMLOG_SERVER_DAEMON_ACCEPTOR_H_

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "pmem/unique_fd.h"
#include "server/grpc/grpc_server.h"
#include "server/ring/ring_server.h"

namespace firmlog::server {

// Runs one thread. On the Unix socket, a connection's first bytes say whether
// it wants gRPC or a ring.
class Acceptor {
 public:
  // If it is null, connections are closed at once. It fails for one that it
  // refuses, with kCancelled if that is not worth a warning.
  using Adopt = std::function<absl::Status(pmem::UniqueFd)>;

  // All of it is borrowed, and must outlive the acceptor.
  struct Wiring {
    // A connection with a higher descriptor is refused.
    int max_connection_fd = 0;
    std::map<int, Adopt> tcp_listeners;
    int unix_listener = -1;
    // Without it, that listener's connections are closed at once.
    GrpcServer* grpc = nullptr;
    RingServer* rings = nullptr;
    // Told of refused clients, at most once a second.
    std::function<void(std::string_view)> warn;
  };

  static absl::StatusOr<std::unique_ptr<Acceptor>> Start(Wiring wiring);
  ~Acceptor();

 private:
  using Clock = std::chrono::steady_clock;

  struct Newcomer {
    pmem::UniqueFd socket;
    Clock::time_point deadline;
  };

  explicit Acceptor(Wiring wiring);

  void Run();
  void Accept(int listener);
  void AwaitGreeting(pmem::UniqueFd socket, Clock::duration patience);
  void Route(int socket);
  void Warn(std::string_view message);

  const Wiring wiring_;
  const pmem::UniqueFd events_;
  const pmem::UniqueFd stop_;
  std::map<int, Newcomer> newcomers_;  // By socket: those yet to say enough.
  Clock::time_point next_warning_;
  std::thread thread_;
};

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_DAEMON_ACCEPTOR_H_
