// Saves the state, so that journal files can be used again.

#ifndef FIRMLOG_SERVER_ENGINE_CHECKPOINT_CHECKPOINTER_H_
#define FIRMLOG_SERVER_ENGINE_CHECKPOINT_CHECKPOINTER_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>

#include "absl/status/status.h"
#include "pmem/control_block.h"
#include "pmem/page_store.h"
#include "server/engine/archive/archive.h"
#include "server/engine/base/signals.h"
#include "server/engine/journal/journal.h"
#include "server/engine/state/state.h"
#include "server/engine/store/store_files.h"

namespace firmlog::engine {

// The sequencer freezes the changed pages, and this thread writes them while
// appends go on.
class Checkpointer {
 public:
  // The references must outlive it. `block` and `pages` are settled.
  Checkpointer(pmem::ControlBlock block, std::unique_ptr<pmem::PageStore> pages,
               State& state, Journal& journal, Archive& archive,
               Signals& signals);

  // Any thread. Asks for a checkpoint if one would cover anything new, or bring
  // tails closer to their segments.
  void Request();
  // The last durable checkpoint covers the entries up to this one.
  uint64_t saved_sequence() const { return saved_sequence_.load(); }
  uint64_t count() const { return count_.get(); }
  uint64_t page_bytes_written() const { return page_bytes_written_.get(); }

  // Any thread. The checkpoint and the journal after it stay while `use` runs.
  absl::Status WithSaved(absl::FunctionRef<absl::Status(const Control&)> use);

  // For the sequencer: pages have changed with no entry.
  void NoteSweep() { swept_.store(true, std::memory_order_relaxed); }
  // For the sequencer, between requests.
  void Advance() {
    const Phase phase = phase_.load(std::memory_order_acquire);
    if (phase == Phase::kReady) return;
    if (phase != Phase::kIdle || journal_.NeedsCheckpoint() ||
        requested_.load(std::memory_order_relaxed)) {
      AdvanceFrom(phase);
    }
  }

  // One round of its own thread. True if there is more to do at once.
  bool Step();

  // Takes the last checkpoint, once the other threads have stopped.
  absl::Status Finish();

 private:
  enum class Phase : uint8_t {
    kIdle,
    kFrozen,   // The snapshot may hold entries that are not committed yet.
    kReady,    // It is this thread's to write.
    kWritten,  // Its pages may thaw.
  };
  struct Snapshot {
    JournalPoint point;
    Counters counters;
    PageTable::Changes changes;
  };

  void AdvanceFrom(Phase phase);
  void Freeze();
  void FreeLitter();
  bool PrepareFile();
  void LimitState();
  // A full disk stalls it, and it may be tried again. Any other failure is
  // final.
  absl::Status Write(bool clean_shutdown);
  absl::Status Reserve(size_t slots);
  absl::Status Switch(bool clean_shutdown);

  std::mutex switch_mutex_;
  pmem::ControlBlock block_;
  const std::unique_ptr<pmem::PageStore> pages_;
  State& state_;
  Journal& journal_;
  Archive& archive_;
  Signals& signals_;

  Snapshot snapshot_;  // The phase says whose it is.
  alignas(64) std::atomic<Phase> phase_{Phase::kIdle};
  std::atomic<bool> requested_{false};
  std::atomic<bool> swept_{false};
  std::atomic<uint64_t> saved_sequence_;
  // The sequencer leaves it for this thread to free.
  std::mutex litter_mutex_;
  PageTable::Litter litter_;
  Gauge count_;
  Gauge page_bytes_written_;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_CHECKPOINT_CHECKPOINTER_H_
