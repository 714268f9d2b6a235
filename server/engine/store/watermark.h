// What the data directory remembers of its journal, so that a journal that has
// lost its end, or is an old copy, is not taken for a whole one.
//
//   watermark       FileHeader, then two blocks that take turns to hold a Slot
//   watermark.live  FileHeader, then two (sequence, ~sequence) that take turns
//
// The second is written before each answer and never synced, so it is exact
// after a crash of the process. The first is synced behind the appends' backs.

#ifndef FIRMLOG_SERVER_ENGINE_STORE_WATERMARK_H_
#define FIRMLOG_SERVER_ENGINE_STORE_WATERMARK_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>

#include "absl/status/statusor.h"
#include "pmem/medium.h"
#include "server/engine/base/clock.h"
#include "server/engine/base/signals.h"
#include "server/engine/store/store_files.h"

namespace firmlog::engine {

class Watermark {
 public:
  // Since the store was last rewound.
  enum class Standing : uint64_t { kSingle, kMember, kUnknown };

  struct Mark {
    bool IsOfAMember(uint64_t last_epoch) const {
      return standing == Standing::kUnknown ? last_epoch > 1
                                            : standing == Standing::kMember;
    }

    uint64_t committed = 0;  // At least the entries up to this one.
    Standing standing = Standing::kSingle;
    ClockState clock;
  };

  // Three of these and two syncs should take under 100 ms.
  static constexpr std::chrono::milliseconds kTick{20};

  // Null if both files are missing, damaged or another store's. Writes nothing.
  static absl::StatusOr<std::optional<Mark>> Read(pmem::Medium& medium,
                                                  const StoreFiles& store);
  // Durably replaces the mark of a closed store, even with a lower one.
  static absl::Status Reset(pmem::Medium& medium, const StoreFiles& store,
                            const Mark& mark);

  // `signals` must outlive it.
  explicit Watermark(Signals& signals) : signals_(signals) {}
  // Before any other call. `mark` is no lower than the stored one.
  absl::Status Open(pmem::Medium& medium, const StoreFiles& store,
                    const Mark& mark);

  uint64_t committed() const {
    return committed_.load(std::memory_order_relaxed);
  }

  // For the sequencer: before it answers, and after. Neither waits for a disk.
  // The second is due if the first returns true.
  bool Advance(uint64_t sequence) {
    if (sequence <= committed()) return false;
    Raise(sequence);
    return true;
  }
  void Wake() {
    if (resting_.load(std::memory_order_relaxed) && resting_.exchange(false)) {
      signals_.watermark.Wake();
    }
  }

  // For one other thread, every tick. It saves once appends pause, and at every
  // third tick while they go on. False if the next call can wait for the
  // doorbell.
  bool Step();
  // Any thread. Makes the mark durable, with the clock's state.
  void Save();

 private:
  void Raise(uint64_t sequence);

  Signals& signals_;
  // Null if there was no space to create them.
  std::unique_ptr<pmem::File> live_;
  std::unique_ptr<pmem::File> durable_;
  Standing standing_ = Standing::kSingle;

  alignas(64) std::atomic<uint64_t> committed_{0};
  uint64_t raises_ = 0;
  std::atomic<bool> resting_{false};

  // Step()'s.
  alignas(64) uint64_t seen_ = 0;
  int unsaved_ticks_ = 0;

  std::mutex mutex_;  // For Save().
  uint64_t generation_ = 0;
  std::atomic<uint64_t> saved_{0};
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_STORE_WATERMARK_H_
