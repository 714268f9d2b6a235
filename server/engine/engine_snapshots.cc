// Engine: taking snapshots.

#include <algorithm>

#include "firmlog/error.h"
#include "pmem/check.h"
#include "server/engine/core.h"
#include "server/engine/engine.h"
#include "server/engine/snapshot/snapshot.h"

namespace firmlog::engine {

absl::StatusOr<Holdings> Engine::ListHoldings(size_t max_files) {
  return engine::ListHoldings(core_->archive(), core_->journal(), max_files);
}

absl::StatusOr<std::unique_ptr<Snapshot>> Engine::TakeSnapshot(
    std::span<const HeldSegment> held, Form last_form) {
  auto snapshot = std::make_unique<Snapshot>(core_->archive(), last_form);
  SnapshotInfo info{.store = core_->store().id,
                    .archive_block_bytes = core_->store().archive_block_bytes,
                    .time = core_->signals().clock.Now(),
                    .journal_bytes = core_->journal().geometry().total_bytes()};
  uint32_t level = 0;
  PageTable::Image image;
  const auto describe = [&](const State& state) {
    info.epoch = std::max(state.last_epoch(), core_->promised_epoch());
    info.counters = state.counters();
    level = state.level();
  };
  const absl::Status status = core_->Read([&](Turn& turn) {
    info.sequence = core_->journal().last_sequence();
    image = turn.SharePages();
    describe(turn.state());
    return absl::OkStatus();
  });
  // A leader that lacks replicas needs this snapshot in order to get them.
  if (HasReason(status, Reason::kTooFewReplicas)) {
    FIRMLOG_ASSIGN_OR_RETURN(const auto state,
                             core_->RebuildCommitted(info.sequence));
    image = state->heap().pages().Share();
    describe(*state);
  } else {
    FIRMLOG_RETURN_IF_ERROR(status);
  }
  snapshot->Begin(info, level, image.Pages(), held);
  return snapshot;
}

}  // namespace firmlog::engine
