// What the routine of each method works with.

#ifndef FIRMLOG_SERVER_GRPC_RPC_H_
#define FIRMLOG_SERVER_GRPC_RPC_H_

#include <atomic>
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "net/grpc/call.h"
#include "server/engine/engine.h"
#include "server/grpc/append_gate.h"
#include "server/grpc/read_budget.h"
#include "server/metrics/health.h"
#include "server/security/guard.h"

namespace firmlog::server {

// What the loops of one server share. Thread-safe.
struct Commons {
  engine::Engine& engine;
  security::Guard& guard;
  HealthSource health;
  // Apart, so that calls waiting for the sequencer never hold up a reader.
  net::WorkerPool control_workers;
  net::WorkerPool read_workers;
  // Few, so that searches leave cores to appends and to other reads.
  net::WorkerPool search_workers;
  std::atomic<size_t> backups = 0;
  ReadBudget read_budget;
  // Of all workers. The engine may keep their messages beyond the server.
  const std::shared_ptr<std::atomic<size_t>> work_bytes_in =
      std::make_shared<std::atomic<size_t>>(0);
  std::atomic<size_t> work_bytes_out = 0;
};

// One call that has been admitted. For its routine.
struct Rpc {
  // See net::Stream::Take(). A request that is too large gets a typed refusal.
  absl::StatusOr<std::string_view> Take(size_t max_bytes);

  net::Call& call;
  net::Stream& stream;
  Commons& commons;
  AppendGate& gate;  // Its loop's.
  security::Caller caller;
  // The one request of a method that does not take its own input.
  std::string request;
  // Whether its failure is one of gRPC's own, which carry no details.
  bool failed_in_transport = false;
};

// What a call gets when the daemon is stopping.
absl::Status StoppingError();

// A failure carries its Error as StatusDetails.
net::Trailers ToTrailers(const absl::Status& status);

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_GRPC_RPC_H_
