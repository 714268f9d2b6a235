// The engine's side of replication: what is committed, and who is served.

#ifndef FIRMLOG_SERVER_ENGINE_COMMIT_REPLICA_H_
#define FIRMLOG_SERVER_ENGINE_COMMIT_REPLICA_H_

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "server/engine/base/signals.h"
#include "server/engine/commit/committer.h"
#include "server/engine/commit/replication.h"
#include "server/engine/journal/journal.h"
#include "server/engine/state/state.h"
#include "server/engine/store/level_gate.h"
#include "server/engine/store/replica_file.h"
#include "server/engine/store/watermark.h"

namespace firmlog::engine {

// A request waits for a ticket: the number of entries and rounds up to and
// including its own. They are released in that same order. Sequencer thread
// only. The arguments must outlive it.
class Replica final : private ReplicaLog {
 public:
  Replica(Replication& replication, ReplicaFile& file, State& state,
          Journal& journal, Committer& committer, const Watermark& watermark,
          LevelGate& gate, Signals& signals);

  // `busy` says whether the sequencer has unanswered requests.
  bool Step(bool busy);
  void Ship(const Wave& wave);
  // Closes it for good.
  void Stop();
  std::chrono::milliseconds patience() const { return replication_.patience(); }

  bool holding() const { return holding_; }
  bool closed() const { return closure_.has_value(); }
  absl::Status ClosedError(Outcome outcome) const;
  // For an append that would be stored, while it is not closed.
  absl::Status AdmitAppend() const;

  // For a request that has just had its turn.
  uint64_t Ticket(bool wrote_entry);
  uint64_t released() const { return released_; }

 private:
  struct Round {
    uint64_t number;
    uint64_t after_sequence;
  };

  const pmem::StoreId& store_id() const override { return file_.store(); }
  uint64_t end() const override { return journal_.last_sequence(); }
  uint64_t durable() const override { return journal_.durable_sequence(); }
  uint64_t committed() const override { return journal_.committed_sequence(); }
  uint64_t known_committed() const override {
    return std::max(committed(), watermark_.committed());
  }
  std::vector<EpochStart> history() const override;
  Shortage shortage() const override;
  bool archive_is_too_large() const override {
    return signals_.health.disk_low.load();
  }
  uint64_t beats() const override { return signals_.measurements.beats(); }
  Clock& clock() override { return signals_.clock; }
  int64_t latest_time() const override;
  uint32_t level() const override { return state_.level(); }
  void LimitLevel(uint32_t level, std::string member) override {
    gate_.Limit(level, std::move(member));
  }
  const ReplicaMarks& marks() const override { return marks_; }
  bool Mark(absl::FunctionRef<void(ReplicaMarks&)> change) override;
  bool CutAtRestart(uint64_t sequence) override;
  bool Copy(uint64_t epoch, std::string_view payload) override;
  void Commit(uint64_t sequence) override { committer_.Commit(sequence); }
  void AllowStaleReads() override { signals_.readers.readable.store(true); }
  void DismissReaders(const absl::Status& cause, bool stale_ones_too) override;
  void BeginEpoch(uint64_t epoch) override;
  void Serve() override;
  void Hold() override { holding_ = !closed(); }
  void Close(Closure closure) override;
  void LimitAppends(absl::Status refusal, bool has_heir) override;
  absl::Status refusal() const override;
  bool busy() const override { return busy_; }
  uint64_t TakeRound() override { return taken_round_ = last_round_; }
  void ConfirmRound(uint64_t round) override;
  void Fail(const absl::Status& cause) override { signals_.health.Fail(cause); }

  void Release();

  Replication& replication_;
  ReplicaFile& file_;
  State& state_;
  Journal& journal_;
  Committer& committer_;
  const Watermark& watermark_;
  LevelGate& gate_;
  Signals& signals_;

  ReplicaMarks marks_;
  std::optional<Closure> closure_;
  absl::Status append_refusal_;
  bool has_heir_ = false;
  bool holding_ = false;
  bool stopped_ = false;
  bool busy_ = false;

  std::deque<Round> rounds_;  // Not yet released.
  uint64_t last_round_ = 0;
  uint64_t taken_round_ = 0;
  uint64_t confirmed_round_ = 0;
  uint64_t released_ = 0;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_COMMIT_REPLICA_H_
