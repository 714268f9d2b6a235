// What a backup holds already, and whether a new snapshot may continue it.

#ifndef FIRMLOG_SERVER_TOOLS_PREVIOUS_BACKUP_H_
#define FIRMLOG_SERVER_TOOLS_PREVIOUS_BACKUP_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "server/tools/manifest.h"
#include "server/tools/offline_store.h"

namespace firmlog::tools {

// The segments that were copied with damage, one name on each line. The next
// run asks for them again, since the store may have them back by then.
inline constexpr char kDamageListName[] = "backup.damaged";

// Until Load() it holds nothing. It writes nothing. One thread.
class PreviousBackup {
 public:
  // Damaged frames, as offsets in a log's stream.
  struct Hole {
    uint64_t begin = 0;
    uint64_t end = 0;
  };

  // `segments` are the backup's, and must outlive it.
  explicit PreviousBackup(const engine::SegmentStore& segments)
      : segments_(segments) {}

  absl::Status Load();

  // What need not be sent again.
  std::vector<engine::HeldSegment> Held() const;
  // Null if it does not have all the bytes of that segment.
  const engine::SnapshotSegment* Find(const engine::SegmentId& id) const {
    const auto found = held_.find(id);
    return found == held_.end() || listed_.contains(id) ? nullptr
                                                        : &found->second;
  }
  // The log's records before this one are known to be intact.
  engine::Position FirstUnchecked(const engine::LogView& log) {
    const engine::Position checked = checked_[log.id];
    return checked.lsn > log.first.lsn ? checked : log.first;
  }
  const std::vector<Hole>& Holes(uint64_t log_id) { return holes_[log_id]; }

  // Before anything of `next` is written. Its files are not needed.
  absl::Status CheckContinues(const Manifest& next) const;
  // `store` is `next`, opened. A store that has lost a segment no longer lists
  // it, and pruning would then remove what may be the only copy.
  absl::Status CheckNothingIsGivenUp(const Manifest& next,
                                     OfflineStore& store) const;
  absl::Status Differs(const engine::SnapshotSegment& file) const;
  absl::Status WouldTradeForStub(const engine::SegmentId& id) const;
  bool WasDamaged(const engine::SegmentId& id) const {
    return damaged_.contains(engine::SegmentStore::NameOf(id));
  }

 private:
  absl::Status FindHoles(OfflineStore& store);
  absl::Status Diverged(std::string_view how) const;

  const engine::SegmentStore& segments_;
  std::optional<engine::SnapshotInfo> info_;
  std::map<engine::SegmentId, engine::SnapshotSegment> held_;
  std::map<uint64_t, engine::Position> checked_;  // By log.
  std::map<uint64_t, std::vector<Hole>> holes_;   // By log.
  // By salt, which a log keeps through any number of rewinds.
  std::map<uint64_t, uint64_t> ids_;
  std::set<engine::SegmentId> listed_;  // Those of `held_` that are only stubs.
  std::set<std::string> damaged_;       // Of `held_`, by name.
};

}  // namespace firmlog::tools

#endif  // FIRMLOG_SERVER_TOOLS_PREVIOUS_BACKUP_H_
