// The one thread that orders requests, writes their entries and answers them.

#ifndef FIRMLOG_SERVER_ENGINE_SEQUENCER_SEQUENCER_H_
#define FIRMLOG_SERVER_ENGINE_SEQUENCER_SEQUENCER_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "pmem/group_barrier.h"
#include "pmem/task.h"
#include "server/engine/base/crowd.h"
#include "server/engine/base/meter.h"
#include "server/engine/base/options.h"
#include "server/engine/base/signals.h"
#include "server/engine/base/tuning.h"
#include "server/engine/checkpoint/checkpointer.h"
#include "server/engine/commit/committer.h"
#include "server/engine/commit/replica.h"
#include "server/engine/journal/journal.h"
#include "server/engine/journal/syncer.h"
#include "server/engine/sequencer/batch_planner.h"
#include "server/engine/sequencer/command.h"
#include "server/engine/sequencer/gatherer.h"
#include "server/engine/sequencer/inbox.h"
#include "server/engine/sequencer/request.h"
#include "server/engine/state/state.h"
#include "server/engine/store/level_gate.h"
#include "server/engine/store/watermark.h"

namespace firmlog::engine {

// Each request is a coroutine. It may suspend for the bucket of its key or log,
// for their rows and for room in the journal, and always does for the barrier.
// Nobody overtakes in these queues, so answers keep the order of arrival.
class Sequencer final : private Intake, private Turn {
 public:
  // The arguments must outlive it. `replica` is null on a single node.
  Sequencer(const Options& options, const Tuning& tuning, State& state,
            Journal& journal, Committer& committer, Syncer& syncer,
            Checkpointer& checkpointer, Watermark& watermark, LevelGate& gate,
            Signals& signals, Replica* replica);

  // Any thread. False, with nothing queued, once it has stopped.
  template <typename Derived>
  bool Submit(std::span<Derived* const> requests) {
    if (!inbox_.Push(requests)) return false;
    signals_.sequencer.Wake();
    return true;
  }
  // Any thread. Once it has stopped, it answers them at once.
  void SubmitAppends(std::span<AppendRequest* const> requests);
  // Any thread. It will answer what was submitted, and stop.
  void Stop();

  // The rest are for its own thread.

  // Takes what has arrived through one barrier. False if there was nothing to
  // do but sweep.
  bool Step();
  bool stopped() const { return stopped_; }
  // Steps, spins and sleeps until it has stopped.
  void Run();

 private:
  // What a request needs of the journal. With no bytes, nothing.
  struct Need {
    uint32_t bytes = 0;
    Priority priority = Priority::kAppend;
    std::array<uint8_t, 3> unused{};
  };

  bool accepting() const override;
  void Accept(AppendRequest& request) override;
  const State& state() const override { return state_; }
  absl::Status Write(const Entry& entry) override;
  absl::Status RaiseLevel(uint32_t level) override;
  PageTable::Image SharePages() override {
    return state_.heap().pages().Share();
  }

  pmem::Task Serve(AppendRequest& request);
  pmem::Task Serve(Command& command);
  std::optional<uint32_t> HashToPrefetch(const AppendRequest& request) const;
  bool IsLikelyCold(uint64_t log_id);
  pmem::WaitQueue::Waiter Admission(Need need);
  bool Decide(Need need);
  void Execute(AppendRequest& request);
  absl::Status Store(AppendRequest& request);
  absl::Status WritePlan();
  uint64_t Ticket(uint64_t sequence_before);
  // The last ticket whose request may be answered.
  uint64_t released() const {
    return replica_ == nullptr ? journal_.committed_sequence()
                               : replica_->released();
  }
  void Answer(AppendRequest& request, uint64_t ticket);
  bool refusing() const {
    return signals_.health.failed() ||
           (replica_ != nullptr && replica_->closed());
  }
  absl::Status RefusalError(Outcome outcome) const;

  bool TakeIn();
  bool TakeFromInbox();
  void ResumeLookups(size_t depth);
  bool ResumeAdmissions();
  bool Persist();
  Wave CloseWave();
  void PersistSlowly(const Wave& wave);
  void Persisted(const Wave& wave, const absl::Status& status);
  bool AnswerCommitted();
  bool Replicate();
  bool Sweep(bool idle);
  bool Drain();
  bool may_spin() const { return source_is_busy_ || !crowd_.present(); }
  void Sleep();

  const Options& options_;
  const Tuning& tuning_;
  State& state_;
  Journal& journal_;
  Committer& committer_;
  Syncer& syncer_;
  Checkpointer& checkpointer_;
  Watermark& watermark_;
  LevelGate& gate_;
  Signals& signals_;
  Replica* const replica_;
  // A wave this large is closed without looking for more.
  const size_t full_wave_bytes_;

  Inbox inbox_;
  std::atomic<bool> stopping_{false};
  bool inbox_closed_ = false;
  bool stopped_ = false;
  Source* source_ = nullptr;
  bool inbox_first_ = false;
  bool client_shares_cpu_ = false;
  bool source_is_busy_ = false;   // Since the last sleep.
  Crowd crowd_{/*patience=*/16};  // Counted in each wave.
  bool swept_ = false;            // In the last step.

  uint64_t last_log_id_ = 0;  // Of the last append to arrive.
  pmem::WaitQueue awaiting_bucket_;
  pmem::WaitQueue awaiting_row_;
  pmem::WaitQueue awaiting_room_;
  pmem::GroupBarrier barrier_;
  // Whether the request that was last admitted got the room that it needs.
  bool has_room_ = false;
  BatchPlanner planner_{state_, options_.limits};
  Gatherer gatherer_;
  Meter meter_{signals_.measurements};
  int64_t now_ = 0;  // 0 until this step needs it.

  std::vector<Waker*> wakers_;  // Of the appends that were just answered.
  // Answered commands, each with the source that it has retired, if any.
  std::vector<std::pair<Command*, Source*>> finished_;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_SEQUENCER_SEQUENCER_H_
