// Moves sealed segments to a bucket.

#ifndef FIRMLOG_SERVER_ENGINE_UPKEEP_TIER_H_
#define FIRMLOG_SERVER_ENGINE_UPKEEP_TIER_H_

#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/engine/upkeep/reaper.h"
#include "server/engine/upkeep/spare_time.h"
#include "server/engine/upkeep/tier_home.h"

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
  // First in, first out.
  class Jobs {
   public:
    bool empty() const { return jobs_.empty(); }
    uint64_t bytes() const { return bytes_; }
    void Push(const Job& job);
    void Push(const Catalog::Sealed& sealed);
    Job Pop();
    void DropTrimmed(const Catalog& catalog);

   private:
    std::deque<Job> jobs_;
    uint64_t bytes_ = 0;
  };
  struct Local {
    SegmentId id;
    int64_t verified_at = 0;
  };

  absl::Status KeepHome();
  uint64_t pending_bytes() const {
    return uploads_.bytes() + adoptions_.bytes() + damaged_.bytes();
  }

  // Each of these returns whether it has done something.
  bool Work(absl::Status status, const absl::Status& sorted);
  absl::StatusOr<bool> EvictOne();
  absl::StatusOr<bool> DoOne(
      Jobs& jobs, absl::Status (Tier::*action)(const Catalog::Sealed&));

  absl::Status SortArrivals();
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
  Archive& archive_;
  Catalog& catalog_ = archive_.writable_catalog();
  const SegmentStore& segments_ = archive_.segments();
  ColdStore& cold_ = *segments_.cold();
  CommandRunner& runner_;
  SpareTime spare_time_;
  TierHome keeper_;

  ObjectStore* bucket_ = nullptr;
  std::vector<SegmentId> given_;  // All of them, for a change of home.
  size_t given_after_pruning_ = 0;

  // These begin anew with each home.
  std::string home_;
  std::optional<Reaper> reaper_;
  std::deque<SegmentId> unsorted_;
  Jobs uploads_;
  Jobs adoptions_;
  Jobs damaged_;  // They stay where they are until a trim or a repair.
  // Those with stubs, by their last records' times.
  std::multimap<int64_t, Local> local_;

  absl::Status reaping_;  // How the reaper's last step ended.
  // Of what it has adopted, and not yet told.
  std::set<std::string> old_homes_;
  bool has_worked_ = false;  // In the last step.
  bool must_probe_ = false;
  int failures_ = 0;  // In a row.
  int steps_to_rest_ = 0;

  std::mutex arrivals_mutex_;
  std::vector<SegmentId> arrivals_;  // Guarded by that.
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_UPKEEP_TIER_H_
