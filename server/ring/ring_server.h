// The shared-memory transport. docs/ring.md describes its protocol.

#ifndef FIRMLOG_SERVER_RING_RING_SERVER_H_
#define FIRMLOG_SERVER_RING_RING_SERVER_H_

#include <memory>

#include "absl/status/statusor.h"
#include "pmem/unique_fd.h"
#include "server/engine/engine.h"
#include "server/security/guard.h"

namespace firmlog::server {

class RingSource;
class Switchboard;

class RingServer {
 public:
  // Becomes the source of `engine`, which like `guard` must outlive it.
  static absl::StatusOr<std::unique_ptr<RingServer>> Start(
      engine::Engine& engine, security::Guard& guard);
  // Answers what the engine has taken, and then hangs up on every client.
  ~RingServer();

  // Answers the Hello that is waiting on `socket` with a ring or a refusal. The
  // status is for the operator, and names the peer. It never waits for the
  // client. If `obstacle` is a failure, the client is refused with it. One
  // thread at a time.
  absl::Status Attach(pmem::UniqueFd socket, const absl::Status& obstacle = {});

 private:
  RingServer(engine::Engine& engine, security::Guard& guard,
             std::unique_ptr<Switchboard> board);

  engine::Engine& engine_;
  security::Guard& guard_;
  const std::unique_ptr<Switchboard> board_;
  const std::unique_ptr<RingSource> source_;
};

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_RING_RING_SERVER_H_
