// The kinds of call.

#ifndef FIRMLOG_SERVER_GRPC_CALLS_H_
#define FIRMLOG_SERVER_GRPC_CALLS_H_

#include <memory>

#include "server/grpc/call.h"
#include "server/grpc/unary_methods.h"

namespace firmlog::server {

inline constexpr char kLogServiceName[] = "firmlog.v1.LogService";
inline constexpr char kHealthServiceName[] = "grpc.health.v1.Health";

// `unary` must outlive the call.
std::unique_ptr<Call> NewUnaryCall(Lane& lane, const Method& method,
                                   const UnaryMethod& unary);
std::unique_ptr<Call> NewAppendCall(Lane& lane, const Method& method);
std::unique_ptr<Call> NewSessionCall(Lane& lane, const Method& method);
std::unique_ptr<Call> NewReadCall(Lane& lane, const Method& method);
std::unique_ptr<Call> NewBackupCall(Lane& lane, const Method& method);

// grpc.health.v1.Health. gRPC's own would start threads that poll every socket,
// and put a thread hop into each append.
UnaryMethod HealthCheckMethod(HealthSource health);
std::unique_ptr<Call> NewHealthWatchCall(Lane& lane, const Method& method);

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_GRPC_CALLS_H_
