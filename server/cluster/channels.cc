#include "server/cluster/channels.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

namespace firmlog::cluster {

std::shared_ptr<grpc::Channel> OpenChannel(const std::string& address,
                                           const Tls& tls,
                                           std::chrono::milliseconds patience) {
  grpc::ChannelArguments arguments;
  const auto milliseconds = static_cast<int>(patience.count());
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, milliseconds);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, milliseconds);
  // Later versions of gRPC go by this, and not by the keepalive's timeout.
  arguments.SetInt("grpc.http2.ping_timeout_ms", milliseconds);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 200);
  // Despite its name, this is how long one attempt may take.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 2000);
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 1000);
  // So that it stops calling an endpoint that is not in use.
  arguments.SetInt(GRPC_ARG_CLIENT_IDLE_TIMEOUT_MS, 10'000);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
  return grpc::CreateCustomChannel(
      "dns:///" + address,
      tls.on() ? grpc::SslCredentials({tls.authority, tls.key, tls.certificate})
               : grpc::InsecureChannelCredentials(),
      arguments);
}

}  // namespace firmlog::cluster
