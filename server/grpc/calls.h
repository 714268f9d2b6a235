// The routines of the methods. What they are given must outlive them.

#ifndef FIRMLOG_SERVER_GRPC_CALLS_H_
#define FIRMLOG_SERVER_GRPC_CALLS_H_

#include <array>

#include "server/grpc/rpc.h"
#include "server/grpc/unary_methods.h"

namespace firmlog::server {

inline constexpr char kLogServiceName[] = "firmlog.v1.LogService";
inline constexpr std::array kServiceNames = {
    kLogServiceName, "grpc.health.v1.Health",
    "grpc.reflection.v1.ServerReflection",
    "grpc.reflection.v1alpha.ServerReflection"};

// These take their own input.
net::Routine ServeAppend(Rpc& rpc);
net::Routine ServeSession(Rpc& rpc);
net::Routine ServeWork(Rpc& rpc);
net::Routine ServeReflection(Rpc& rpc);

net::Routine ServeUnary(const UnaryMethod& method, Rpc& rpc);
net::Routine ServeRead(Rpc& rpc);
net::Routine ServeBackup(Rpc& rpc);
net::Routine ServeHealthCheck(Rpc& rpc);
net::Routine ServeHealthWatch(Rpc& rpc);

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_GRPC_CALLS_H_
