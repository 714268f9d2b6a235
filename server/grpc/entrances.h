// How connections enter gRPC, and what that proves about their calls.

#ifndef FIRMLOG_SERVER_GRPC_ENTRANCES_H_
#define FIRMLOG_SERVER_GRPC_ENTRANCES_H_

#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_context.h>

#include <memory>
#include <mutex>
#include <vector>

#include "absl/status/status.h"
#include "pmem/unique_fd.h"
#include "server/security/security.h"

namespace firmlog::server {

using Entrance =
    std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor>;

// `tls` may be null.
Entrance AddTcpEntrance(grpc::ServerBuilder& builder,
                        const security::TlsStore* tls);
void Enter(grpc::experimental::ExternalConnectionAcceptor& entrance,
           int listener, pmem::UniqueFd connection);

// gRPC does not say which socket a call came on, but it does keep the
// credentials that the connection entered with. So while there are access
// rules, each user of the Unix socket has an entrance that marks its calls.
// Thread-safe.
class Entrances {
 public:
  // `security` must outlive it, and it must outlive the builder's server.
  Entrances(grpc::ServerBuilder& builder, security::Security& security);
  ~Entrances();

  void AdoptTcp(int listener, pmem::UniqueFd connection);
  // See GrpcServer::AdoptUnix().
  absl::Status AdoptUnix(grpc::Server& server, int listener,
                         pmem::UniqueFd connection);

 private:
  class UserMark;

  struct UserEntrance {
    std::shared_ptr<UserMark> mark;
    Entrance entrance;
  };

  // Null if there is none left for that user.
  UserEntrance* EntranceOf(uid_t user);

  security::Guard& guard_;
  Entrance tcp_;
  std::vector<UserEntrance> local_;
  std::mutex mutex_;
  std::vector<uid_t> users_;  // Of the first of `local_`. Guarded by `mutex_`.
};

security::Credentials CredentialsOf(const grpc::ServerContext& call);

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_GRPC_ENTRANCES_H_
