// The gRPC settings of connections to etcd.

#ifndef FIRMLOG_SERVER_CLUSTER_CHANNELS_H_
#define FIRMLOG_SERVER_CLUSTER_CHANNELS_H_

#include <grpcpp/channel.h>

#include <chrono>
#include <memory>
#include <string>

#include "server/cluster/options.h"

namespace firmlog::cluster {

// It has a connection of its own, which it makes again within a quarter of a
// second. While it has a call, it pings after `patience` of silence, and hangs
// up after as much again.
std::shared_ptr<grpc::Channel> OpenChannel(const std::string& address,
                                           const Tls& tls,
                                           std::chrono::milliseconds patience);

}  // namespace firmlog::cluster

#endif  // FIRMLOG_SERVER_CLUSTER_CHANNELS_H_
