// Closes a store to older daemons before it takes an entry that they cannot
// read.

#ifndef FIRMLOG_SERVER_ENGINE_STORE_LEVEL_GATE_H_
#define FIRMLOG_SERVER_ENGINE_STORE_LEVEL_GATE_H_

#include <cstdint>
#include <string>
#include <utility>

#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "server/engine/base/errors.h"
#include "server/engine/base/signals.h"
#include "server/engine/format/levels.h"
#include "server/engine/store/store_files.h"

namespace firmlog::engine {

// Sequencer thread only.
class LevelGate {
 public:
  // The references must outlive it. `level` is the state's.
  LevelGate(pmem::Medium& medium, const StoreFiles& store, Signals& signals,
            uint32_t level)
      : medium_(medium), store_(store), signals_(signals) {
    signals_.measurements.level.Set(level);
  }

  // See ReplicaLog::LimitLevel().
  void Limit(uint32_t level, std::string member) {
    limit_ = level;
    member_ = std::move(member);
  }

  // For a request's entry.
  absl::Status AdmitOwn(uint32_t level) {
    if (level <=
        std::max<uint64_t>(limit_, signals_.measurements.level.get())) {
      return Raise(level);
    }
    return Refusal(
        Reason::kConflict,
        absl::StrFormat("this needs format level %d, and the member %s is only "
                        "known to read level %d: upgrade it, or remove it",
                        level, member_, limit_));
  }

  // For any entry.
  absl::Status Admit(const Entry& entry) { return Raise(LevelOf(entry)); }

 private:
  absl::Status Raise(uint32_t level) {
    if (level <= signals_.measurements.level.get()) return absl::OkStatus();
    const absl::Status status = store_.RequireLevel(medium_, level);
    if (absl::IsResourceExhausted(status)) return NoRoom(status);
    if (!status.ok()) {
      signals_.health.Fail(status);
      return DiskFailed(status, Outcome::kNotWritten);
    }
    signals_.measurements.level.Set(level);
    return absl::OkStatus();
  }

  pmem::Medium& medium_;
  const StoreFiles& store_;
  Signals& signals_;
  uint32_t limit_ = kLatestLevel;
  std::string member_;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_STORE_LEVEL_GATE_H_
