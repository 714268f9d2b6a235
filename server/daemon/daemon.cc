#include "server/daemon/daemon.h"

#include <spdlog/spdlog.h>

#include <chrono>
#include <filesystem>
#include <functional>
#include <string>
#include <system_error>
#include <utility>

#include "firmlog/names.h"
#include "firmlog/units.h"
#include "pmem/check.h"
#include "server/cluster/collector.h"
#include "server/daemon/kafka_settings.h"
#include "server/daemon/messages.h"
#include "server/daemon/open_files.h"
#include "server/engine/store/store_traits.h"
#include "server/metrics/collectors.h"
#include "server/tools/repair.h"

namespace firmlog::server {
namespace {

// How long clients get to take their last answers.
constexpr std::chrono::seconds kDrainTimeout{2};

std::filesystem::path Normalized(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::absolute(path, ignored).lexically_normal();
}

bool IsDirectlyIn(const std::string& path, const std::string& directory) {
  return Normalized(path).remove_filename() == Normalized(directory + "/");
}

void Inform(std::string_view message) { spdlog::info("{}", message); }
void Warn(std::string_view message) { spdlog::warn("{}", message); }

}  // namespace

Daemon::~Daemon() {
  supervisor_ = {};
  if (node_ && engine_) CloseStore().IgnoreError();
}

absl::Status Daemon::Start() {
  FIRMLOG_ASSIGN_OR_RETURN(
      security_, security::Security::Start(settings_.security, Inform, Warn));
  local_gate_ = std::make_unique<security::LocalGate>(
      security_->guard(),
      settings_.socket ? std::nullopt : settings_.socket_group);
  FIRMLOG_ASSIGN_OR_RETURN(
      medium_,
      pmem::OpenMedium(settings_.medium, settings_.engine.JournalDir()));
  FIRMLOG_RETURN_IF_ERROR(ClaimAddresses());
  if (settings_.group) FIRMLOG_RETURN_IF_ERROR(ListenForPeers());
  // Before the store, so that probes are answered during its recovery.
  if (const absl::Status status = StartMetrics(); !status.ok()) {
    if (settings_.metrics_named) return status;
    spdlog::warn("{}; going on without /metrics and the probes",
                 std::string(status.message()));
  }
  if (node_) EnterPhase(Health::Phase::kWithoutStore);
  FIRMLOG_RETURN_IF_ERROR(node_ ? OpenIfPrepared({}) : Open());
  ReportAddresses();
  if (node_)
    supervisor_ = std::jthread(std::bind_front(&Daemon::Supervise, this));
  return absl::OkStatus();
}

absl::Status Daemon::Open() {
  FIRMLOG_RETURN_IF_ERROR(OpenStore());
  FIRMLOG_RETURN_IF_ERROR(CheckRoomForConnections());
  if (settings_.socket && !unix_listener_)
    FIRMLOG_RETURN_IF_ERROR(ListenInDataDirectory());
  return StartTransports();
}

absl::StatusOr<std::vector<TcpListener>> Daemon::ListenForClients(
    const std::optional<HostPort>& where) const {
  if (!where) return std::vector<TcpListener>();
  FIRMLOG_ASSIGN_OR_RETURN(auto listeners, ListenOnTcp(*where));
  for (const TcpListener& listener : listeners) {
    if (listener.loopback) continue;
    FIRMLOG_RETURN_IF_ERROR(
        security::CheckExposure(settings_.security, listener.address, Warn));
  }
  return listeners;
}

absl::Status Daemon::ClaimAddresses() {
  FIRMLOG_ASSIGN_OR_RETURN(tcp_listeners_, ListenForClients(settings_.listen));
  FIRMLOG_ASSIGN_OR_RETURN(kafka_listeners_,
                           ListenForClients(settings_.kafka_listen));
  if (!settings_.socket) return absl::OkStatus();
  if (settings_.socket->empty()) {
    auto listener = UnixListener::ListenOnDefault(settings_.socket_group);
    if (listener.ok()) {
      UseSocket(*std::move(listener));
    } else {
      spdlog::warn("{}; trying the data directory",
                   std::string(listener.status().message()));
    }
  } else if (!IsDirectlyIn(*settings_.socket, settings_.engine.data_dir)) {
    FIRMLOG_ASSIGN_OR_RETURN(
        auto listener,
        UnixListener::Listen(*settings_.socket, settings_.socket_group));
    UseSocket(std::move(listener));
  }
  return absl::OkStatus();
}

void Daemon::UseSocket(std::unique_ptr<UnixListener> listener) {
  local_gate_->SetSocket(listener->path());
  unix_listener_ = std::move(listener);
}

absl::Status Daemon::StartMetrics() {
  if (!settings_.metrics) return absl::OkStatus();
  // The HTTP server makes its own sockets, and does not say why it cannot. So
  // the address is tried here first.
  FIRMLOG_ASSIGN_OR_RETURN(auto trials, ListenOnTcp(*settings_.metrics));
  std::vector<std::string> hosts;
  for (const TcpListener& trial : trials) {
    // Debian builds that server without IPv6.
    if (trial.address.starts_with('[')) continue;
    hosts.push_back(trial.address.substr(0, trial.address.rfind(':')));
    if (trial.loopback) continue;
    FIRMLOG_RETURN_IF_ERROR(
        security::CheckMetricsExposure(settings_.security, hosts.back()));
    metrics_are_public_ |= !settings_.security.public_probes;
    if (metrics_are_public_) {
      spdlog::warn(
          "whoever can reach the metrics on {} sees the names of logs and "
          "cursors",
          hosts.back());
    }
  }
  if (hosts.empty()) {
    return absl::InvalidArgumentError(
        "--metrics: " + Quote(settings_.metrics->host) +
        " has no IPv4 address, and IPv6 is not supported");
  }
  trials.clear();
  FIRMLOG_ASSIGN_OR_RETURN(
      metrics_server_,
      MetricsServer::Start(
          hosts, settings_.metrics->port,
          {.scrape = std::bind_front(&Daemon::Scrape, this),
           .may_see_names = std::bind_front(&Daemon::MaySeeNames, this),
           .health = std::bind_front(&Daemon::GetHealth, this)}));
  for (const std::string& url : metrics_server_->urls()) {
    spdlog::info("metrics at {}", url);
  }
  return absl::OkStatus();
}

absl::Status Daemon::OpenStore() {
  engine::Options options = settings_.engine;
  options.on_notice = Warn;
  options.on_good_news = Inform;
  const auto open = [&] {
    if (node_) options.replication = node_->BeginRun();
    return engine::Engine::Open(*medium_, options);
  };
  auto opened = open();
  if (absl::IsAborted(opened.status())) {
    Warn("this store has been taken out of a group: giving its logs new ids");
    FIRMLOG_RETURN_IF_ERROR(tools::RewindFormerMember(*medium_, options));
    opened = open();
  }
  FIRMLOG_ASSIGN_OR_RETURN(engine_, std::move(opened));
  opened_.store(true);
  if (node_) node_->Attach(*engine_);

  const ServerInfo info = engine_->GetInfo();
  const pmem::MediumTraits traits =
      engine::StoreTraits(*medium_, settings_.engine.data_dir);
  spdlog::info("firmlogd {}, store {} in {}, journal {}, logs: {}",
               info.version, info.store_id, Quote(settings_.engine.data_dir),
               FormatSize(info.journal_bytes), info.log_count);
  spdlog::log(
      traits.survives_power_loss ? spdlog::level::info : spdlog::level::warn,
      "medium {}: an acknowledged record survives {}{}{}", info.medium,
      info.survives, traits.remark.empty() ? "" : "; ", traits.remark);
  if (info.disk_full) {
    Warn(
        "the disk is full: only reads, trims and deletes work until it has "
        "room");
  }
  return absl::OkStatus();
}

absl::Status Daemon::CloseStore() {
  EnterPhase(Health::Phase::kWithoutStore);
  absl::Status status = engine_->Close();
  if (node_) node_->Detach();
  return status;
}

// This waits for the store, which creates the directory and locks it.
absl::Status Daemon::ListenInDataDirectory() {
  const bool named = !settings_.socket->empty();
  auto listener = UnixListener::Listen(
      named ? *settings_.socket
            : Normalized(settings_.engine.data_dir + "/firmlog.sock").string(),
      settings_.socket_group);
  if (listener.ok()) {
    UseSocket(*std::move(listener));
  } else if (named || tcp_listeners_.empty()) {
    return listener.status();
  } else {
    spdlog::warn("{}; going on without a socket, and so without rings",
                 std::string(listener.status().message()));
  }
  return absl::OkStatus();
}

Sheet Daemon::Scrape() {
  Sheet sheet;
  if (node_) {
    node_->WithEngine(
        [&](engine::Engine& open) { CollectEngine(open, sheet); });
  } else if (opened_.load()) {
    CollectEngine(*engine_, sheet);
  }
  GetHealth().Collect(sheet);
  sheet.Counter("firmlog_dropped_messages_total",
                "Lines that standard error did not take.", DroppedMessages());
  CollectProcess(sheet);
  if (settings_.kafka_listen) kafka::CollectKafka(kafka_counters_, sheet);
  if (node_) cluster::CollectReplica(*node_, sheet);
  return sheet;
}

bool Daemon::MaySeeNames(const security::TcpEnds& scraper) {
  if (metrics_are_public_) return true;
  if (settings_.security.public_probes) return false;
  const absl::Status status = local_gate_->Check(scraper, security::kRead);
  if (!status.ok() && !absl::IsCancelled(status)) {
    std::call_once(warned_of_scraper_, [&status] {
      spdlog::warn(
          "a scraper gets no series of logs and cursors, unless the daemon "
          "has --public-metrics: {}",
          std::string(status.message()));
    });
  }
  return status.ok();
}

void Daemon::EnterPhase(Health::Phase phase) {
  const std::lock_guard lock(phase_mutex_);
  if (phase_ != Health::Phase::kStopping) phase_ = phase;
}

Health Daemon::GetHealth() const {
  std::unique_lock lock(phase_mutex_);
  Health::Phase phase = phase_;
  const bool serving = phase == Health::Phase::kServing;
  ServerInfo info = serving ? engine_->GetInfo() : ServerInfo();
  lock.unlock();
  if (operations_) operations_->Describe(info);
  if (serving && watchdog_.stalled()) phase = Health::Phase::kStalled;
  if (!operations_) return {phase, "single node", info.refusal};
  return {phase, info.role, info.refusal, operations_->IsInSync()};
}

absl::Status Daemon::StartTransports() {
  FIRMLOG_ASSIGN_OR_RETURN(
      grpc_,
      GrpcServer::Start(*engine_, *security_,
                        {.spin = settings_.engine.spin,
                         .metrics = [this] { return Scrape().Text(); },
                         .health = std::bind_front(&Daemon::GetHealth, this),
                         .group = operations_.get(),
                         .warn = Warn}));
  if (settings_.kafka_listen) {
    kafka::Options options{.advertised = AdvertisedBroker(settings_),
                           .auto_partitions = settings_.kafka_auto_partitions,
                           .spin = settings_.engine.spin,
                           .warn = Warn};
    if (node_)
      options.roster = [this] {
        return RosterOf(node_->LastStatus(), node_->options().protocol.self);
      };
    kafka_ = std::make_unique<kafka::KafkaServer>(
        *engine_, *security_, kafka_counters_, grpc_->loops(),
        std::move(options));
  }
  if (unix_listener_) {
    FIRMLOG_ASSIGN_OR_RETURN(rings_,
                             RingServer::Start(*engine_, security_->guard()));
  }
  EnterPhase(Health::Phase::kServing);
  FIRMLOG_ASSIGN_OR_RETURN(acceptor_, Acceptor::Start(AcceptorWiring()));
  return absl::OkStatus();
}

Acceptor::Wiring Daemon::AcceptorWiring() {
  Acceptor::Wiring wiring{.max_connection_fd = MaxConnectionFd(),
                          .grpc = grpc_.get(),
                          .rings = rings_.get(),
                          .warn = Warn};
  const auto wire = [&](const std::vector<TcpListener>& listeners, auto adopt) {
    for (const TcpListener& listener : listeners) {
      Acceptor::Adopt& slot = wiring.tcp_listeners[listener.socket.get()];
      if (grpc_) slot = std::bind_front(adopt, this);
    }
  };
  wire(tcp_listeners_, &Daemon::AdoptClient);
  wire(kafka_listeners_, &Daemon::AdoptKafkaClient);
  if (unix_listener_) wiring.unix_listener = unix_listener_->socket();
  return wiring;
}

absl::Status Daemon::CheckLocalClient(int connection) {
  return settings_.security.authenticates()
             ? absl::OkStatus()
             : local_gate_->Check(connection, security::kAdmin);
}

absl::Status Daemon::AdoptKafkaClient(pmem::UniqueFd connection) {
  FIRMLOG_RETURN_IF_ERROR(CheckLocalClient(connection.get()));
  kafka_->Adopt(std::move(connection));
  return absl::OkStatus();
}

absl::Status Daemon::AdoptClient(pmem::UniqueFd connection) {
  const absl::Status status = CheckLocalClient(connection.get());
  if (absl::IsCancelled(status)) return status;
  if (status.ok()) {
    grpc_->AdoptTcp(std::move(connection));
  } else {
    grpc_->RefuseTcp(std::move(connection));
  }
  return status;
}

// A member can copy or overwrite the store, so it needs every right.
absl::Status Daemon::AdoptPeer(pmem::UniqueFd connection) {
  if (!node_->options().peer_tls.on()) {
    FIRMLOG_RETURN_IF_ERROR(
        local_gate_->Check(connection.get(), security::kAdmin));
  }
  node_->AdoptPeer(std::move(connection));
  return absl::OkStatus();
}

void Daemon::ReportAddresses() const {
  for (const TcpListener& listener : tcp_listeners_) {
    spdlog::info("listening on {}", listener.address);
  }
  for (const TcpListener& listener : kafka_listeners_) {
    spdlog::info("listening on {} for Kafka clients", listener.address);
  }
  if (unix_listener_) {
    spdlog::info("listening on {} for ring: and unix: clients",
                 Quote(unix_listener_->path()));
  }
}

bool Daemon::Drain(std::chrono::milliseconds timeout) {
  engine_->EndColdWork();
  // They wind down together.
  if (kafka_) kafka_->Drain({});
  const bool grpc_is_idle = grpc_->Drain(timeout);
  return (!kafka_ || kafka_->Drain(timeout)) && grpc_is_idle;
}

absl::Status Daemon::Stop() {
  EnterPhase(Health::Phase::kStopping);
  supervisor_ = {};
  if (node_) node_->Leave();
  acceptor_.reset();
  tcp_listeners_.clear();
  kafka_listeners_.clear();
  unix_listener_.reset();
  rings_.reset();
  if (!engine_) return absl::OkStatus();
  if (!Drain(kDrainTimeout))
    Warn("some calls did not end in time, and are cut off");
  return CloseStore();
}

}  // namespace firmlog::server
