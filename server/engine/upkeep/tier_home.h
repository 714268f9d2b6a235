// Keeps a folder of the bucket that is this store's, or this group's, alone.

#ifndef FIRMLOG_SERVER_ENGINE_UPKEEP_TIER_HOME_H_
#define FIRMLOG_SERVER_ENGINE_UPKEEP_TIER_HOME_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "server/engine/archive/archive.h"
#include "server/engine/base/object_store.h"
#include "server/engine/format/object_names.h"
#include "server/engine/journal/journal.h"
#include "server/engine/sequencer/command.h"

namespace firmlog::engine {

// A copied directory has another fingerprint, but an image of a whole disk does
// not. So the leader also keeps a claim in the folder. One that finds the claim
// ahead of it is an image, and moves out. One whose claim is taken from it
// cannot say which is the image, so both move out. One thread.
class TierHome {
 public:
  // The references must outlive it.
  TierHome(const Options& options, const StoreFiles& store,
           const Tuning& tuning, Archive& archive, const Journal& journal,
           CommandRunner& runner);

  // Call it each second. It may change folder().
  absl::Status Step(ObjectStore& bucket);

  // Empty while the store has no lineage of its own.
  const std::string& folder() const { return folder_; }
  // Whether any other holder of the folder has had time to object.
  bool may_delete() const {
    return tenure_.is_confirmed && tenure_.looked_at >= tenure_.trusted_from;
  }

 private:
  // Of one folder. Times are in seconds.
  struct Tenure {
    int64_t looked_at = 0;
    int64_t trusted_from = 0;
    // The last in which it has read its own claim back.
    std::optional<uint64_t> held_in_epoch;
    bool is_confirmed = false;  // By the last look.
    absl::Status outcome;       // Of the last look.
  };

  bool IsOwn(const LineageEntry& lineage) const;
  absl::Status SettleIn();
  // Null unless it leads.
  std::optional<Claim> OwnClaim();
  absl::Status LookAtClaim(ObjectStore& bucket);
  absl::Status MoveOut(std::string_view reason);

  const TierOptions& options_;
  const uint64_t fingerprint_;
  const uint64_t place_;  // What LineageEntry::home should be.
  const uint64_t run_;
  const int64_t period_seconds_;
  Archive& archive_;
  const Journal& journal_;
  CommandRunner& runner_;

  uint64_t lineage_ = 0;   // Of `folder_`.
  uint64_t forsaken_ = 0;  // A lineage that is another's too.
  std::string folder_;
  Tenure tenure_;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_UPKEEP_TIER_HOME_H_
