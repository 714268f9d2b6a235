// Tells TCP clients that are not admitted why that is.

#ifndef FIRMLOG_SERVER_GRPC_REFUSAL_SERVER_H_
#define FIRMLOG_SERVER_GRPC_REFUSAL_SERVER_H_

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/server.h>

#include <chrono>
#include <memory>
#include <mutex>
#include <thread>

#include "pmem/unique_fd.h"
#include "server/engine/engine.h"
#include "server/grpc/entrances.h"
#include "server/security/tls_store.h"

namespace firmlog::server {

// A gRPC server with no methods, so that its connections can reach nothing.
// Every call gets kPermissionDenied. Runs one thread, from its first connection
// on. Thread-safe.
class RefusalServer {
 public:
  // `tls` may be null. Both must outlive it.
  RefusalServer(const security::TlsStore* tls, engine::Engine& engine)
      : tls_(tls), engine_(engine) {}
  ~RefusalServer();

  // Takes a non-blocking socket, and closes it within seconds: at once, if too
  // many have come lately.
  void Adopt(int listener, pmem::UniqueFd connection);

 private:
  void Start();
  void Run();

  const security::TlsStore* const tls_;
  engine::Engine& engine_;  // Only counts the appends that are refused.
  std::mutex mutex_;        // Guards the rest, and the start of each operation.
  std::chrono::steady_clock::time_point second_ends_;
  int adopted_this_second_ = 0;
  bool stopping_ = false;
  grpc::AsyncGenericService service_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  Entrance entrance_;
  std::unique_ptr<grpc::Server> server_;
  std::thread thread_;
};

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_GRPC_REFUSAL_SERVER_H_
