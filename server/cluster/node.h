// A daemon's part in a group: the protocol's real environment, and what must
// happen to the store before and between the engine's runs.
//
//   while (!*node->PrepareStore()) wait;
//   options.replication = node->BeginRun();
//   engine = Engine::Open(medium, options);
//   node->Attach(*engine);
//   while (!(how = node->AwaitRestart())) {}
//   engine->Close();
//   node->Detach();
//   engine.reset();
//   if (how != kReopen) node->ChangeStore(how);  // And round again.

#ifndef FIRMLOG_SERVER_CLUSTER_NODE_H_
#define FIRMLOG_SERVER_CLUSTER_NODE_H_

#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <stop_token>
#include <string>
#include <thread>
#include <utility>

#include "absl/status/statusor.h"
#include "server/cluster/copier.h"
#include "server/cluster/options.h"
#include "server/cluster/peer_network.h"
#include "server/engine/engine.h"
#include "server/engine/snapshot/snapshot.h"
#include "server/replication/driver.h"

namespace firmlog::cluster {

class EtcdClient;

class Node final : private replication::Environment {
 public:
  using Status = replication::MemberStatus;

  // `medium` must outlive it, and it every engine.
  static absl::StatusOr<std::unique_ptr<Node>> Start(Options options,
                                                     pmem::Medium& medium,
                                                     engine::Options store);
  ~Node();

  // These six are for one thread at a time, in the order shown above.

  // Whether the engine may be opened. If not, it must wait for etcd or for the
  // group's founder.
  absl::StatusOr<bool> PrepareStore(const std::stop_token& stop);
  engine::Replication* BeginRun();
  void Attach(engine::Engine& engine);
  // Null after a heartbeat, or if it was stopped. The calls keep LastStatus()
  // up to date.
  std::optional<replication::Restart> AwaitRestart(const std::stop_token& stop);
  // The engine is closed. Nothing uses it once this returns.
  void Detach();
  // Discards the store, or replaces it with a copy of the leader's. A copy that
  // fails is no error: it leaves the old store or none, and is tried later.
  absl::Status ChangeStore(replication::Restart how,
                           const std::stop_token& stop);

  // The rest are thread-safe.

  const Options& options() const { return options_; }
  // See PeerNetwork::Adopt().
  void AdoptPeer(pmem::UniqueFd connection) {
    network_->Adopt(std::move(connection));
  }
  // Does nothing while the store is closed. A restart waits for `use`.
  void WithEngine(absl::FunctionRef<void(engine::Engine&)> use);
  // Runs `action` on the sequencer's thread, and gives the status after it. If
  // that takes over a second it fails, though `action` may run yet.
  absl::StatusOr<Status> Ask(replication::Driver::Event action = nullptr);
  // Never blocks. Its role and record are up to date, and the rest is about a
  // heartbeat old. It is also true while the store is closed or stalled.
  Status LastStatus() const;
  // Whether the sequencer has long been blocked, and so answers no request.
  bool IsStuck() const;
  // Why its last copy of the store failed, while it still needs one; or empty.
  std::string CopyProblem() const;
  // What would keep the group from failing over, though etcd answers; or empty.
  std::string EtcdProblem(const Status& status) const;
  // Since the process started.
  uint64_t elections_won() const;
  uint64_t reseeds() const { return reseeds_.load(); }
  // Waits, for at most the fail-over timeout, until the group has done without
  // this member.
  void Leave();

 private:
  using EtcdReply = absl::StatusOr<replication::VersionedRecord>;

  static constexpr char kOpening[] = "it is opening its store";

  struct EtcdRequest {
    uint64_t run = 0;
    int64_t expected_revision = 0;
    std::optional<replication::GroupRecord> record;  // Absent for a read.
  };

  // A hand-over for the sake of a copy that this member could not read whole.
  struct GivingWay {
    int64_t in_sync_since = 0;
    uint64_t epoch = 0;
    std::chrono::steady_clock::time_point ask_at;
  };

  Node(Options options, pmem::Medium& medium, engine::Options store);

  void Send(const replication::Member& to,
            replication::Message message) override;
  void ReadRecord() override;
  void SwapRecord(int64_t expected_revision,
                  const replication::GroupRecord& record) override;
  void RequestRestart(replication::Restart how) override;
  bool MayCopy() override { return may_copy_.load(); }
  void Notice(std::string_view message) override;
  void Warn(std::string_view message) override;

  // These three are in node_store.cc.
  absl::StatusOr<bool> MakeEmptyStore(const replication::VersionedRecord& group,
                                      const std::stop_token& stop);
  absl::Status CheckNotRemoved(const std::stop_token& stop);
  void SetActivity(std::string activity);

  void RenewStatus();
  void KeepLinksOpen();
  // How long the sequencer has owed a status. It needs `mutex_`.
  std::chrono::nanoseconds Silence() const;
  absl::Status RefusalBecause(const std::string& cause) const;
  void Deliver(replication::Message message);
  absl::StatusOr<PeerNetwork::ChunkSource> OpenSnapshot(
      const std::string& store, PeerNetwork::HeldSegments held,
      engine::Form last_form);
  absl::StatusOr<std::string> NextChunk(
      const std::unique_ptr<engine::Snapshot>& snapshot);
  bool GiveWayToAnIntactCopy();
  // False if that run, or with null any run, is not going on.
  bool Post(replication::Driver::Event event,
            std::optional<uint64_t> run = std::nullopt);
  void Remember(const Status& status);

  // These are in node_etcd.cc.
  void AskEtcd(EtcdRequest request);
  void RunEtcdRequests(const std::stop_token& stop);
  void ProbeEtcd(const std::stop_token& stop);
  void NudgeLeader(const replication::GroupRecord& record);
  void NoteEtcdReply(const EtcdReply& reply);
  EtcdReply ReadFromAnyEndpoint(const std::stop_token& stop);
  void Complain(const std::string& message);

  Options options_;
  pmem::Medium& medium_;
  const engine::Options store_;
  engine::Holdings holdings_;  // From Detach() to ChangeStore().
  Copier copier_;
  std::atomic<bool> may_copy_ = true;
  std::unique_ptr<EtcdClient> etcd_;
  std::atomic<uint64_t> reseeds_ = 0;

  // Held shared while any of these is in use.
  std::shared_mutex run_mutex_;
  std::atomic<uint64_t> run_ = 0;
  std::unique_ptr<replication::Driver> driver_;
  engine::Engine* engine_ = nullptr;

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  std::optional<EtcdRequest> etcd_request_;
  std::optional<replication::Restart> restart_;
  replication::VersionedRecord latest_;
  Status status_;
  // Set while the sequencer has yet to answer.
  std::optional<std::chrono::steady_clock::time_point> status_asked_at_;
  std::string activity_ = kOpening;  // Why the store is closed.
  std::string copy_problem_;
  absl::Status probe_;  // The last one's result.
  uint64_t earlier_elections_won_ = 0;
  std::optional<GivingWay> giving_way_;
  std::chrono::steady_clock::time_point complain_at_;
  // Those being sent, which Detach() takes from under their senders.
  std::list<std::unique_ptr<engine::Snapshot>> snapshots_;

  // Last, as their threads use the rest.
  std::unique_ptr<PeerNetwork> network_;
  std::jthread etcd_thread_;
};

}  // namespace firmlog::cluster

#endif  // FIRMLOG_SERVER_CLUSTER_NODE_H_
