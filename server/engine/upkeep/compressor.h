// Seals segments by age, compresses the sealed ones, and passes them to the
// tier.

#ifndef FIRMLOG_SERVER_ENGINE_UPKEEP_COMPRESSOR_H_
#define FIRMLOG_SERVER_ENGINE_UPKEEP_COMPRESSOR_H_

#include <cstdint>
#include <deque>

#include "absl/status/status.h"
#include "server/engine/checkpoint/checkpointer.h"
#include "server/engine/format/levels.h"
#include "server/engine/upkeep/spare_time.h"
#include "server/engine/upkeep/tier.h"

namespace firmlog::engine {

// Each member does so by itself. One thread.
class Compressor {
 public:
  // The references must outlive it. `tier` may be null.
  Compressor(const Options& options, const StoreFiles& store, Archive& archive,
             const Journal& journal, const Checkpointer& checkpointer,
             const Tuning& tuning, CommandRunner& runner, Tier* tier)
      : options_(options),
        store_(store),
        archive_(archive),
        journal_(journal),
        checkpointer_(checkpointer),
        runner_(runner),
        tier_(tier),
        spare_time_(archive, journal, tuning) {}

  SpareTime& spare_time() { return spare_time_; }

  // Call it each second. True if there is more to do at once.
  bool Step();

 private:
  struct Waiting {
    SegmentId id;
    uint64_t sequence = 0;  // All its records were committed by this entry.
  };

  // With a tier it must not fall behind: only uploaded files can make room.
  bool yields() const { return tier_ == nullptr; }
  void TakeNew();
  // kAborted if it must wait for no fault.
  absl::Status Process(const SegmentId& id);
  absl::Status Compress(const Catalog::Sealed& sealed);
  absl::Status AwaitUpgradedGroup();

  const Options& options_;
  const StoreFiles& store_;
  Archive& archive_;
  const Journal& journal_;
  const Checkpointer& checkpointer_;
  CommandRunner& runner_;
  Tier* const tier_;
  SpareTime spare_time_;
  std::deque<Waiting> waiting_;
  size_t settled_ = 0;  // So many of those, from the front, have no tails.
  std::deque<SegmentId> postponed_;
  int64_t retry_at_ = 0;
  bool level_is_raised_ = store_.required_level >= kCompressedLevel;
  bool is_failing_ = false;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_UPKEEP_COMPRESSOR_H_
