#include "server/engine/checkpoint/checkpointer.h"

#include <bit>
#include <utility>

#include "pmem/check.h"

namespace firmlog::engine {
namespace {

// Kept free, so that small checkpoints need no new file on a full disk.
constexpr size_t kSpareSlots = 8;

}  // namespace

Checkpointer::Checkpointer(pmem::ControlBlock block,
                           std::unique_ptr<pmem::PageStore> pages, State& state,
                           Journal& journal, Archive& archive, Signals& signals)
    : block_(std::move(block)),
      pages_(std::move(pages)),
      state_(state),
      journal_(journal),
      archive_(archive),
      signals_(signals),
      saved_sequence_(std::bit_cast<Control>(block_.value()).point.sequence) {
  LimitState();
}

// A state that no checkpoint could hold would stop all appends for good.
void Checkpointer::LimitState() {
  if (const auto pages = pages_->Capacity(); pages.ok()) {
    state_.heap().SetPageLimit(*pages);
  }
}

void Checkpointer::Request() {
  if (journal_.committed_sequence() == saved_sequence_.load() &&
      !swept_.load() && !archive_.has_tails() &&
      !signals_.health.checkpoint_stalled.load()) {
    return;
  }
  requested_.store(true);
  signals_.sequencer.Wake();
}

void Checkpointer::AdvanceFrom(Phase phase) {
  if (phase == Phase::kWritten) {
    const std::lock_guard lock(litter_mutex_);
    litter_ = state_.heap().pages().Thaw();
    phase = Phase::kIdle;
  }
  if (phase == Phase::kIdle &&
      (requested_.exchange(false) || journal_.NeedsCheckpoint())) {
    Freeze();
    phase = Phase::kFrozen;
  }
  if (phase == Phase::kFrozen &&
      journal_.committed_sequence() >= snapshot_.point.sequence) {
    phase = Phase::kReady;
  }
  phase_.store(phase, std::memory_order_release);
  if (phase == Phase::kReady) signals_.checkpointer.Wake();
}

void Checkpointer::Freeze() {
  swept_.store(false);
  snapshot_ = {journal_.end(), state_.counters(),
               state_.heap().pages().Freeze()};
}

void Checkpointer::FreeLitter() {
  PageTable::Litter litter;
  const std::lock_guard lock(litter_mutex_);
  litter.swap(litter_);
}

bool Checkpointer::Step() {
  if (signals_.health.failed()) return false;
  // First, since the sequencer may need that file long before the next release.
  const bool prepared = PrepareFile();
  LimitState();
  const bool ready = phase_.load() == Phase::kReady;
  FreeLitter();
  if (!ready) {
    if (signals_.health.checkpoint_stalled.load()) Request();
    return prepared;
  }
  if (!Write(/*clean_shutdown=*/false).ok()) return prepared;
  phase_.store(Phase::kWritten);
  signals_.sequencer.Wake();
  return true;
}

bool Checkpointer::PrepareFile() {
  const absl::StatusOr<bool> prepared = journal_.PrepareFile();
  if (!prepared.ok()) signals_.health.Fail(prepared.status());
  if (!prepared.value_or(false)) return false;
  signals_.sequencer.Wake();
  return true;
}

absl::Status Checkpointer::Write(bool clean_shutdown) {
  FIRMLOG_RETURN_IF_ERROR(archive_.Sync(clean_shutdown
                                            ? Archive::Tails::kInSegments
                                            : Archive::Tails::kTogether));
  if (absl::Status status = Reserve(snapshot_.changes.list.size());
      !status.ok()) {
    if (!signals_.health.failed()) signals_.health.Stall(status);
    return status;
  }
  if (absl::Status status = Switch(clean_shutdown); !status.ok()) {
    signals_.health.Fail(status);
    return status;
  }
  snapshot_.changes = {};
  journal_.Release(snapshot_.point);
  saved_sequence_.store(snapshot_.point.sequence);
  page_bytes_written_.Set(pages_->bytes_written());
  count_.Add(1);
  if (signals_.health.checkpoint_stalled.exchange(false)) {
    signals_.health.Notice(
        "the store can be written again, and checkpoints go on");
  }
  Reserve(kSpareSlots).IgnoreError();
  return absl::OkStatus();
}

absl::Status Checkpointer::Reserve(size_t slots) {
  absl::Status status = pages_->Reserve(slots);
  if (!status.ok() && !absl::IsResourceExhausted(status))
    signals_.health.Fail(status);
  return status;
}

absl::Status Checkpointer::WithSaved(
    absl::FunctionRef<absl::Status(const Control&)> use) {
  const std::lock_guard lock(switch_mutex_);
  return use(std::bit_cast<Control>(block_.value()));
}

absl::Status Checkpointer::Switch(bool clean_shutdown) {
  const std::lock_guard lock(switch_mutex_);
  auto control = std::bit_cast<Control>(block_.value());
  FIRMLOG_ASSIGN_OR_RETURN(control.pages,
                           pages_->Stage(snapshot_.changes.InOrder()));
  control.point = snapshot_.point;
  control.counters = snapshot_.counters;
  control.clean_shutdown = clean_shutdown ? 1 : 0;
  FIRMLOG_RETURN_IF_ERROR(
      block_.Write(std::bit_cast<pmem::ControlBlock::Value>(control)));
  return pages_->Settle();
}

absl::Status Checkpointer::Finish() {
  FIRMLOG_RETURN_IF_ERROR(signals_.health.failure());
  if (journal_.committed_sequence() != journal_.last_sequence()) {
    return absl::UnavailableError("its last entries are not committed");
  }
  if (const Phase phase = phase_.load();
      phase == Phase::kFrozen || phase == Phase::kReady) {
    FIRMLOG_RETURN_IF_ERROR(Write(/*clean_shutdown=*/false));
  }
  state_.heap().pages().Thaw();
  Freeze();
  return Write(/*clean_shutdown=*/true);
}

}  // namespace firmlog::engine
