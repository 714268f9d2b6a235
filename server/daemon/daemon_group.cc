// Daemon: a member of a group, whose store closes and opens while it runs.

#include <pthread.h>
#include <spdlog/spdlog.h>

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <utility>

#include "pmem/check.h"
#include "server/daemon/daemon.h"
#include "server/daemon/group_settings.h"
#include "server/daemon/open_files.h"

namespace firmlog::server {
namespace {

// A member that restarts has refused its clients already, and the group may be
// waiting for it.
constexpr std::chrono::milliseconds kRestartDrainTimeout{50};

void Pause(replication::Duration duration, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, duration,
                                         [] { return false; });
}

}  // namespace

absl::Status Daemon::ListenForPeers() {
  FIRMLOG_ASSIGN_OR_RETURN(const HostPort where,
                           ParseHostPort(settings_.group->peer_listen));
  FIRMLOG_ASSIGN_OR_RETURN(peer_listeners_, ListenOnTcp(where));
  FIRMLOG_ASSIGN_OR_RETURN(
      cluster::Options options,
      ResolveGroupOptions(settings_, tcp_listeners_, kafka_listeners_,
                          peer_listeners_));
  options.inform = [](std::string_view text) { spdlog::info("{}", text); };
  options.warn = [](std::string_view text) { spdlog::warn("{}", text); };
  FIRMLOG_ASSIGN_OR_RETURN(
      node_,
      cluster::Node::Start(std::move(options), *medium_, settings_.engine));
  Acceptor::Wiring wiring{.max_connection_fd = MaxPeerConnectionFd(),
                          .warn = [](std::string_view text) {
                            spdlog::warn("on the peers' address: {}", text);
                          }};
  for (const TcpListener& listener : peer_listeners_) {
    wiring.tcp_listeners[listener.socket.get()] =
        std::bind_front(&Daemon::AdoptPeer, this);
  }
  FIRMLOG_ASSIGN_OR_RETURN(peer_acceptor_, Acceptor::Start(std::move(wiring)));
  operations_ = std::make_unique<cluster::Operations>(*node_);
  spdlog::info("member {} of the group {}, for peers on {}",
               node_->options().protocol.self.name, node_->options().group,
               node_->options().peer_listen);
  return absl::OkStatus();
}

absl::Status Daemon::OpenIfPrepared(const std::stop_token& stop) {
  FIRMLOG_ASSIGN_OR_RETURN(const bool prepared, node_->PrepareStore(stop));
  if (!prepared) return TurnClientsAway();
  acceptor_.reset();
  return Open();
}

// So that they try another member, and do not wait for this one.
absl::Status Daemon::TurnClientsAway() {
  if (!acceptor_) {
    FIRMLOG_ASSIGN_OR_RETURN(acceptor_, Acceptor::Start(AcceptorWiring()));
  }
  return absl::OkStatus();
}

// Its connections still answer pings, so clients would wait on them though
// another member leads.
absl::Status Daemon::ShutOutClientsWhileStuck() {
  const bool stuck = node_->IsStuck();
  if (std::exchange(shuts_out_clients_, stuck) == stuck)
    return absl::OkStatus();
  acceptor_.reset();
  Acceptor::Wiring wiring = AcceptorWiring();
  if (stuck) {
    spdlog::warn("the disk has stalled: closing clients' connections");
    grpc_->HangUp();
    if (kafka_) kafka_->HangUp();
    for (auto& [listener, adopt] : wiring.tcp_listeners) adopt = nullptr;
    wiring.grpc = nullptr;
  } else {
    spdlog::info("the disk answers again");
  }
  FIRMLOG_ASSIGN_OR_RETURN(acceptor_, Acceptor::Start(std::move(wiring)));
  return absl::OkStatus();
}

void Daemon::Supervise(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "supervisor");
  while (!stop.stop_requested()) {
    absl::Status status;
    if (engine_ == nullptr) {
      Pause(node_->options().protocol.heartbeat(), stop);
      status = OpenIfPrepared(stop);
    } else if (const auto how = node_->AwaitRestart(stop)) {
      status = Restart(*how, stop);
    } else {
      status = ShutOutClientsWhileStuck();
    }
    if (!status.ok()) return settings_.engine.on_failure(status);
  }
}

absl::Status Daemon::Restart(replication::Restart how,
                             const std::stop_token& stop) {
  acceptor_.reset();
  rings_.reset();
  Drain(kRestartDrainTimeout);
  FIRMLOG_RETURN_IF_ERROR(CloseStore());
  kafka_.reset();
  grpc_->HangUp();
  grpc_.reset();
  engine_.reset();
  if (how != replication::Restart::kReopen) {
    FIRMLOG_RETURN_IF_ERROR(TurnClientsAway());
    FIRMLOG_RETURN_IF_ERROR(node_->ChangeStore(how, stop));
    if (stop.stop_requested()) return absl::OkStatus();
  }
  return OpenIfPrepared(stop);
}

}  // namespace firmlog::server
