// An engine and its ring transport, inside the test's process.

#ifndef FIRMLOG_TESTS_RING_RING_HOST_H_
#define FIRMLOG_TESTS_RING_RING_HOST_H_

#include <chrono>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "pmem/medium.h"
#include "pmem/unique_fd.h"
#include "server/engine/engine.h"
#include "server/ring/ring_server.h"
#include "tests/support/temp_dir.h"

namespace firmlog::test {

struct RingHostOptions {
  pmem::MediumKind medium = pmem::MediumKind::kEmulated;
  std::chrono::nanoseconds spin = engine::Options().spin;
};

// It starts with an empty log called "log". Failures throw.
class RingHost {
 public:
  explicit RingHost(const RingHostOptions& options = {});
  ~RingHost() { StopRings(); }

  engine::Engine& engine() { return *engine_; }
  std::string socket_path() const { return dir_ / "socket"; }

  // Hangs up on every client.
  void StopRings();
  std::vector<std::string> BodiesOf(const std::string& log);

 private:
  void AcceptAll();

  const TempDir dir_;
  std::unique_ptr<pmem::Medium> medium_;
  std::unique_ptr<engine::Engine> engine_;
  security::Guard guard_;
  std::unique_ptr<server::RingServer> rings_;
  pmem::UniqueFd listener_;
  std::thread acceptor_;
};

}  // namespace firmlog::test

#endif  // FIRMLOG_TESTS_RING_RING_HOST_H_
