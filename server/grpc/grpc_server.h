// The gRPC transport: firmlog.v1.LogService, health and reflection.

#ifndef FIRMLOG_SERVER_GRPC_GRPC_SERVER_H_
#define FIRMLOG_SERVER_GRPC_GRPC_SERVER_H_

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "net/io/loop.h"
#include "pmem/unique_fd.h"
#include "server/engine/engine.h"
#include "server/grpc/group_control.h"
#include "server/metrics/health.h"
#include "server/security/security.h"

namespace firmlog::server {

struct GrpcOptions {
  // How long a thread polls for the engine's answer before it sleeps.
  std::chrono::nanoseconds spin{0};
  // Answers GetMetrics. Called by several threads at once.
  std::function<std::string()> metrics;
  HealthSource health;
  // Null on a single node. It must outlive the server.
  GroupControl* group = nullptr;
  security::Notify warn;
};

// Serves connections that somebody else has accepted. Thread-safe.
class GrpcServer {
 public:
  // `engine` and `security` must outlive the server.
  static absl::StatusOr<std::unique_ptr<GrpcServer>> Start(
      engine::Engine& engine, security::Security& security,
      const GrpcOptions& options);

  // Sends GOAWAY, and cancels the calls that are left. Close the engine first.
  virtual ~GrpcServer() = default;

  // Each takes a non-blocking socket.
  virtual void AdoptTcp(pmem::UniqueFd connection) = 0;
  virtual void AdoptUnix(pmem::UniqueFd connection) = 0;
  // Its calls get kPermissionDenied, and are told how access is granted. It is
  // closed within seconds: at once, if too many have come lately.
  virtual void RefuseTcp(pmem::UniqueFd connection) = 0;

  // They run for as long as it lives, and another transport may share them.
  virtual std::vector<net::Loop*> loops() = 0;

  // Closes every connection that it has.
  virtual void HangUp() = 0;
  // Refuses new calls, ends reads, and ends each session once what it submitted
  // is answered. Returns whether every call ended in time. Call it once.
  virtual bool Drain(std::chrono::milliseconds timeout) = 0;
};

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_GRPC_GRPC_SERVER_H_
