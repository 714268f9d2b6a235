// Moves sealed segments to a bucket.

#ifndef FIRMLOG_SERVER_ENGINE_UPKEEP_TIER_H_
#define FIRMLOG_SERVER_ENGINE_UPKEEP_TIER_H_

#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/engine/upkeep/reaper.h"
#include "server/engine/upkeep/spare_time.h"

namespace firmlog::engine {

// Each member does so by itself, and drops a local copy only once it has read
// the object back. Members make the same objects, and so share them. One
// thread, but for Add().
class Tier {
 public:
  // The references must outlive it. `options.tier` has a URL, and `archive` a
  // cold store.
  Tier(const Options& options, const StoreFiles& store, const Tuning& tuning,
       Archive& archive, const Journal& journal, CommandRunner& runner);

  SpareTime& spare_time() { return spare_time_; }

  // Any thread. It takes over a segment that Archive::AddForm() is ready for.
  void Add(const SegmentId& id);
  // Call it each second. True if there is more to do at once.
  bool Step();

 private:
  struct Job {
    SegmentId id;
    uint64_t bytes = 0;
  };
  struct Local {
    SegmentId id;
    int64_t verified_at = 0;
  };

  // False until the store has a lineage.
  absl::StatusOr<bool> FindHome();

  // Each of these returns whether it has done something.
  bool Work();
  absl::StatusOr<bool> EvictOne();
  absl::StatusOr<bool> DoOne(
      std::deque<Job>& jobs,
      absl::Status (Tier::*action)(const Catalog::Sealed&));

  absl::Status SortArrivals();
  void Enqueue(std::deque<Job>& jobs, const Catalog::Sealed& sealed);
  absl::Status Upload(const Catalog::Sealed& sealed);
  // Copies an object from elsewhere, where another may delete it.
  absl::Status Adopt(const Catalog::Sealed& sealed);
  // False if the stub's object is missing or altered.
  absl::StatusOr<bool> IsStored(const ChunkTable& stub);
  absl::Status SaveStub(const Catalog::Sealed& sealed, const ChunkTable& stub);
  void Report(const absl::Status& status);
  int64_t Now() const { return archive_.signals().clock.Now(); }

  const TierOptions& options_;
  const std::string endpoint_ = options_.endpoint.value_or("");
  const bool is_member_;
  const uint64_t fingerprint_;
  const Tuning& tuning_;
  Archive& archive_;
  Catalog& catalog_ = archive_.writable_catalog();
  const SegmentStore& segments_ = archive_.segments();
  ColdStore& cold_ = *segments_.cold();
  CommandRunner& runner_;
  SpareTime spare_time_;
  Reaper reaper_{options_, archive_, runner_};

  ObjectStore* bucket_ = nullptr;
  std::string home_;
  std::deque<SegmentId> unsorted_;
  std::deque<Job> uploads_;
  std::deque<Job> adoptions_;
  // These stay where they are until a trim or a repair.
  std::vector<Job> damaged_;
  uint64_t pending_bytes_ = 0;  // Of those three.
  std::multimap<int64_t, Local>
      local_;             // With stubs, by their last records' times.
  absl::Status reaping_;  // How the reaper's last step ended.
  std::set<std::string>
      old_homes_;  // Of what it has adopted, and not yet told.
  bool must_probe_ = false;
  int failures_ = 0;  // In a row.
  int steps_to_rest_ = 0;

  std::mutex arrivals_mutex_;
  std::vector<SegmentId> arrivals_;  // Guarded by that.
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_UPKEEP_TIER_H_
