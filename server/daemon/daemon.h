// A store, its transports and their sockets, started and stopped in order.

#ifndef FIRMLOG_SERVER_DAEMON_DAEMON_H_
#define FIRMLOG_SERVER_DAEMON_DAEMON_H_

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "pmem/medium.h"
#include "server/cluster/node.h"
#include "server/cluster/operations.h"
#include "server/daemon/acceptor.h"
#include "server/daemon/listeners.h"
#include "server/daemon/settings.h"
#include "server/daemon/watchdog.h"
#include "server/engine/engine.h"
#include "server/grpc/grpc_server.h"
#include "server/kafka/kafka_server.h"
#include "server/metrics/metrics_server.h"
#include "server/ring/ring_server.h"
#include "server/security/local_gate.h"
#include "server/security/security.h"

namespace firmlog::server {

// It logs through spdlog. One thread at a time.
class Daemon {
 public:
  // `watchdog` has the pulse that `settings` names, and must outlive it.
  Daemon(Settings settings, const Watchdog& watchdog)
      : settings_(std::move(settings)), watchdog_(watchdog) {}
  // After Stop() this only takes leave of clients, and frees memory.
  ~Daemon();

  // Claims its addresses before it opens the store, so that a bad one changes
  // nothing. A damaged store gives kDataLoss. A member of a group that has no
  // store yet may return without one, and opens it when it can.
  absl::Status Start();
  // After Start(): see pmem::Medium::CheckRegions().
  absl::Status CheckJournal() const { return medium_->CheckRegions(); }
  // After Start(): see security::Security::Reload().
  void Reload() { security_->Reload(); }
  // Answers what it has taken, ends every call and closes the store.
  absl::Status Stop();

 private:
  absl::Status ClaimAddresses();
  absl::StatusOr<std::vector<TcpListener>> ListenForClients(
      const std::optional<HostPort>& where) const;
  absl::Status Open();
  absl::Status OpenStore();
  absl::Status CloseStore();
  absl::Status ListenInDataDirectory();
  void UseSocket(std::unique_ptr<UnixListener> listener);
  Sheet Scrape();  // Any thread.
  absl::Status StartMetrics();
  bool MaySeeNames(const security::TcpEnds& scraper);
  void EnterPhase(Health::Phase phase);
  Health GetHealth() const;  // Any thread.
  absl::Status StartTransports();
  Acceptor::Wiring AcceptorWiring();
  absl::Status AdoptClient(pmem::UniqueFd connection);
  absl::Status AdoptPeer(pmem::UniqueFd connection);
  absl::Status AdoptKafkaClient(pmem::UniqueFd connection);
  absl::Status CheckLocalClient(int connection);
  bool Drain(std::chrono::milliseconds timeout);
  void ReportAddresses() const;

  // In a group; see daemon_group.cc.
  absl::Status ListenForPeers();
  absl::Status OpenIfPrepared(const std::stop_token& stop);
  absl::Status TurnClientsAway();
  absl::Status ShutOutClientsWhileStuck();
  void Supervise(const std::stop_token& stop);
  absl::Status Restart(replication::Restart how, const std::stop_token& stop);

  const Settings settings_;
  const Watchdog& watchdog_;
  // `engine_` stays as it is while the phase is kServing.
  mutable std::mutex phase_mutex_;
  Health::Phase phase_ = Health::Phase::kStarting;  // Guarded by that.
  std::atomic<bool> opened_ = false;  // A single node's `engine_` stays then.
  std::unique_ptr<security::Security> security_;
  std::unique_ptr<security::LocalGate> local_gate_;
  std::vector<TcpListener> tcp_listeners_;
  std::vector<TcpListener> kafka_listeners_;
  std::unique_ptr<UnixListener> unix_listener_;
  std::unique_ptr<pmem::Medium> medium_;
  std::unique_ptr<cluster::Node> node_;  // Null on a single node.
  std::vector<TcpListener> peer_listeners_;
  // Apart from the clients' acceptor, which is replaced at each restart.
  std::unique_ptr<Acceptor> peer_acceptor_;
  std::unique_ptr<cluster::Operations> operations_;
  std::unique_ptr<engine::Engine> engine_;
  bool metrics_are_public_ = settings_.security.public_metrics;
  std::once_flag warned_of_scraper_;
  kafka::Counters kafka_counters_;
  std::unique_ptr<MetricsServer> metrics_server_;
  std::unique_ptr<GrpcServer> grpc_;
  std::unique_ptr<kafka::KafkaServer> kafka_;  // On the loops of `grpc_`.
  std::unique_ptr<RingServer> rings_;
  std::unique_ptr<Acceptor> acceptor_;
  bool shuts_out_clients_ = false;
  // While it runs, the store and the transports are its own.
  std::jthread supervisor_;
};

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_DAEMON_DAEMON_H_
