// The gRPC settings of connections to peers and to etcd.

#ifndef FIRMLOG_SERVER_CLUSTER_CHANNELS_H_
#define FIRMLOG_SERVER_CLUSTER_CHANNELS_H_

#include <grpcpp/channel.h>
#include <grpcpp/security/server_credentials.h>

#include <chrono>
#include <memory>
#include <string>

#include "server/cluster/options.h"

namespace firmlog::cluster {

// A packet is closed once it has this much, and one more message may be 4 MiB.
inline constexpr size_t kFullPacketBytes = size_t{1} << 20;
inline constexpr int kMaxPacketBytes = 8 << 20;
// Later versions of gRPC go by this, and not by the keepalive's timeout.
inline constexpr char kPingTimeoutArgument[] = "grpc.http2.ping_timeout_ms";

// It has a connection of its own, which it makes again within a quarter of a
// second. While it has a call, it pings after `patience` of silence, and hangs
// up after as much again.
std::shared_ptr<grpc::Channel> OpenChannel(const std::string& address,
                                           const Tls& tls,
                                           std::chrono::milliseconds patience);

// With TLS, it admits only clients whose certificate the authority signed.
std::shared_ptr<grpc::ServerCredentials> ListenerCredentials(const Tls& tls);

}  // namespace firmlog::cluster

#endif  // FIRMLOG_SERVER_CLUSTER_CHANNELS_H_
