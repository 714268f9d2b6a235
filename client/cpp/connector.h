// Finds a daemon among the endpoints, and makes gRPC calls to it.

#ifndef FIRMLOG_CLIENT_CPP_CONNECTOR_H_
#define FIRMLOG_CLIENT_CPP_CONNECTOR_H_

#include <grpcpp/client_context.h>
#include <grpcpp/security/credentials.h>

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <set>
#include <stop_token>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "client/cpp/address.h"
#include "client/cpp/deadline.h"
#include "client/cpp/resolver.h"
#include "client/cpp/route.h"
#include "client/cpp/transport.h"
#include "firmlog/client.h"
#include "firmlog/v1/firmlog.grpc.pb.h"

namespace firmlog::client {

using Stub = v1::LogService::Stub;

// A channel that has reached a daemon. One that fails is replaced, so that the
// client's own back-off applies and not gRPC's.
struct Link {
  std::shared_ptr<grpc::Channel> channel;
  std::unique_ptr<Stub> stub;
  Endpoint endpoint;
  std::atomic<Time> last_heard;
  std::atomic<bool> silent = false;  // Its calls are cancelled for that.
};

// A deadline on gRPC's clock.
gpr_timespec ToGrpcTime(Time time);

// Thread-safe.
class Connector final : public Backend {
 public:
  // The context of one call: it has the token, and Close(), a stop request or
  // the silence of `link` cancels it. It must not outlive the connector.
  class Context : public grpc::ClientContext {
   public:
    explicit Context(Connector& connector, const Patience& patience = {},
                     const Link* link = nullptr);
    ~Context();

   private:
    friend class Connector;

    struct Canceller {
      void operator()() const { context->TryCancel(); }
      Context* context;
    };

    Connector& connector_;
    const Link* const link_;
    const std::stop_callback<Canceller> on_stop_;
  };

  enum class Effect : uint8_t { kReads, kChanges };
  using Attempt = absl::FunctionRef<grpc::Status(Stub&, grpc::ClientContext&)>;

  // Checks the address and the options, and connects to nothing.
  static absl::StatusOr<std::shared_ptr<Connector>> Create(
      std::string_view address, const ClientOptions& options);

  // Reaches a daemon for the first time. Returns its ring if the endpoint is
  // one, and otherwise null.
  absl::StatusOr<std::unique_ptr<Transport>> Start();

  // Makes a unary call. One that changes something is sent again only if it
  // certainly did not.
  absl::Status Call(Effect effect, const Patience& patience, Attempt attempt);
  Patience PatienceOf(const CallOptions& call) const;
  Duration timeout() const { return options_.timeout; }

  // The link in use or, trying each endpoint once, a new one. See LinkTo().
  absl::StatusOr<std::shared_ptr<Link>> GetLink(
      const Patience& patience, Duration max_silence = Duration::max());
  void Drop(const Link& link);
  // Returns whether a call that failed so is worth making again, and if it is,
  // turns to the endpoint for that.
  bool Reroute(const Link& link, const absl::Status& failure);
  // Sleeps, but not past the deadline. Fails if the call is to give up; `cause`
  // is why it has not succeeded so far.
  absl::Status Pause(Backoff& backoff, const Patience& patience,
                     const absl::Status& cause);
  // Fails if the connector is closed or a stop is requested.
  absl::Status CheckCancelled(const std::stop_token& stop) const;

  absl::StatusOr<std::unique_ptr<Transport>> OpenTransport(
      Time deadline) override;
  void OnTransportEnd(const absl::Status& failure) override;
  const Route& route() const override { return route_; }
  void Close() override;

 private:
  Connector(std::vector<Endpoint> endpoints, ClientOptions options,
            std::shared_ptr<grpc::ChannelCredentials> credentials);

  // Calls `attempt` with each endpoint, until one works.
  absl::Status TryEndpoints(
      const Patience& patience,
      absl::FunctionRef<absl::Status(const Endpoint&, const Patience&)>
          attempt);
  // Reuses the link if it is to that endpoint and its daemon was heard from
  // within `max_silence`, or answers now.
  absl::StatusOr<std::shared_ptr<Link>> LinkTo(const Endpoint& endpoint,
                                               const Patience& patience,
                                               Duration max_silence);
  // A new link. `patience` has a deadline.
  absl::StatusOr<std::shared_ptr<Link>> Dial(const Endpoint& endpoint,
                                             const Patience& patience);
  // Whether its daemon gives a sign of life.
  bool Answers(Link& link, const Patience& patience);
  absl::StatusOr<std::unique_ptr<Transport>> OpenTransport(
      const Endpoint& endpoint, const Patience& patience);
  // Cuts off the links whose daemons stop answering, until the client closes.
  void Watch(const std::stop_token& stop);
  void CutOff(Link& link);

  Route route_;
  Resolver resolver_;
  const ClientOptions options_;
  const std::shared_ptr<grpc::ChannelCredentials> credentials_;
  std::atomic<bool> closed_ = false;

  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::shared_ptr<Link> link_;
  std::set<Context*> contexts_;
  Endpoint transport_endpoint_;
  // Links are watched only if there is somewhere else to go.
  std::vector<std::weak_ptr<Link>> watched_;
  std::jthread watcher_;  // Last, since it uses the rest.
};

// An append session on `link`.
absl::StatusOr<std::unique_ptr<Transport>> OpenGrpcTransport(
    Connector& connector, std::shared_ptr<Link> link, Time deadline);

std::unique_ptr<Reader> NewReader(std::shared_ptr<Connector> connector,
                                  LogRef log, const ReadOptions& options,
                                  OutageObserver observer);

}  // namespace firmlog::client

#endif  // FIRMLOG_CLIENT_CPP_CONNECTOR_H_
