// Opens a store, and owns its parts and their threads.

#ifndef FIRMLOG_SERVER_ENGINE_CORE_H_
#define FIRMLOG_SERVER_ENGINE_CORE_H_

#include <atomic>
#include <chrono>
#include <functional>
#include <latch>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "pmem/medium.h"
#include "server/engine/archive/archive.h"
#include "server/engine/archive/catalog.h"
#include "server/engine/base/options.h"
#include "server/engine/base/signals.h"
#include "server/engine/base/tuning.h"
#include "server/engine/checkpoint/checkpointer.h"
#include "server/engine/commit/committer.h"
#include "server/engine/commit/replica.h"
#include "server/engine/journal/journal.h"
#include "server/engine/journal/syncer.h"
#include "server/engine/observer.h"
#include "server/engine/sequencer/command.h"
#include "server/engine/sequencer/sequencer.h"
#include "server/engine/state/state.h"
#include "server/engine/store/level_gate.h"
#include "server/engine/store/store_files.h"
#include "server/engine/store/watermark.h"
#include "server/engine/upkeep/compressor.h"
#include "server/engine/upkeep/janitor.h"

namespace firmlog::engine {

class QueueService;

// Each part works in steps. Start() gives each a thread; a simulation instead
// calls the steps itself, in an order of its choosing.
class Core final : public CommandRunner {
 public:
  // Creates or recovers the store. `medium` must outlive the core. kAborted
  // means that it has been taken out of a group, and must be rewound first.
  static absl::StatusOr<std::unique_ptr<Core>> Open(pmem::Medium& medium,
                                                    Options options,
                                                    Tuning tuning = {});
  ~Core();

  // Call at most once.
  absl::Status Start();
  // Without threads, whatever would block calls `pump` instead. It must take
  // steps, and by default takes one of each part but those of upkeep.
  void SetPump(std::function<void()> pump) { pump_ = std::move(pump); }
  void Pump() { pump_(); }

  // Ends all calls to the bucket, for good. Any thread.
  void EndColdWork();
  // See Engine::Close(). Later calls return what the first did.
  absl::Status Close();

  void Submit(Command& command) override;
  void RunAll(std::span<Command> commands) override;
  // For what another part counts down.
  void Await(std::latch& latch);

  // Rebuilds the state as of the last committed entry from the files, for when
  // the sequencer's own is ahead of that and cannot commit. Any thread.
  absl::StatusOr<std::unique_ptr<State>> RebuildCommitted(uint64_t& sequence);

  pmem::Medium& medium() const { return medium_; }
  const Options& options() const { return options_; }
  const Tuning& tuning() const { return tuning_; }
  const StoreFiles& store() const { return store_; }
  // The log id or fence token that follows `last`, which is 0 before the first.
  uint64_t NumberAfter(uint64_t last) const;
  // 0 on a single node.
  uint64_t promised_epoch() const {
    return replica_file_ ? replica_file_->marks().promise : 0;
  }
  bool survives_power_loss() const { return survives_power_loss_; }
  std::chrono::nanoseconds recovery_time() const { return recovery_time_; }
  Observer& observer() { return observer_; }
  Signals& signals() { return signals_; }
  Journal& journal() { return *journal_; }
  Archive& archive() { return *archive_; }
  Syncer& syncer() { return syncer_; }
  Checkpointer& checkpointer() { return *checkpointer_; }
  Sequencer& sequencer() { return *sequencer_; }
  Watermark& watermark() { return watermark_; }
  QueueService& queues() { return *queues_; }
  Janitor& janitor() { return *janitor_; }
  Compressor& compressor() { return *compressor_; }
  Tier* tier() { return tier_.get(); }  // Null without a bucket.

 private:
  Core(pmem::Medium& medium, Options options, Tuning tuning, StoreFiles store);

  absl::Status Recover();
  absl::StatusOr<ReplicaMarks> OpenReplicaFile();
  absl::Status SettleReplicaFile(uint64_t last_sequence);
  absl::Status CheckEnd(uint64_t last_sequence,
                        const std::optional<Watermark::Mark>& mark) const;
  absl::Status OpenWatermark(Watermark::Mark mark, uint64_t last_sequence);
  void JoinGroup();
  void RunArchiver();
  void RunCheckpointer();
  void RunJanitor();
  void RunWatermark();
  void StartUpkeep();
  void StopUpkeep();
  void StopThreads();

  pmem::Medium& medium_;
  const Options options_;
  const Tuning tuning_;
  const StoreFiles store_;
  const bool survives_power_loss_;
  Signals signals_;
  Catalog catalog_;
  Syncer syncer_;
  Watermark watermark_{signals_};
  // Recovery makes these.
  std::unique_ptr<ReplicaFile> replica_file_;  // Null on a single node.
  std::unique_ptr<State> state_;
  std::unique_ptr<Journal> journal_;
  std::unique_ptr<Archive> archive_;
  std::unique_ptr<Checkpointer> checkpointer_;
  std::unique_ptr<Committer> committer_;
  std::unique_ptr<LevelGate> gate_;
  std::unique_ptr<Replica> replica_;  // Null on a single node.
  std::unique_ptr<Sequencer> sequencer_;
  std::unique_ptr<QueueService> queues_;
  std::unique_ptr<Janitor> janitor_;
  std::unique_ptr<Tier> tier_;
  std::unique_ptr<Compressor> compressor_;
  std::chrono::nanoseconds recovery_time_{0};
  Observer observer_{*this};

  std::function<void()> pump_;
  bool started_ = false;
  std::atomic<bool> upkeep_stopping_{false};
  std::atomic<bool> helpers_stopping_{false};
  std::thread sequencer_thread_;
  std::thread syncer_thread_;
  std::thread archiver_thread_;
  std::thread checkpointer_thread_;
  std::thread queues_thread_;
  std::vector<std::jthread> upkeep_threads_;
  std::thread watermark_thread_;
  std::once_flag close_once_;
  absl::Status close_status_;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_CORE_H_
