// What a member of a group must remember besides its journal.

#ifndef FIRMLOG_SERVER_ENGINE_STORE_REPLICA_FILE_H_
#define FIRMLOG_SERVER_ENGINE_STORE_REPLICA_FILE_H_

#include <array>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "pmem/control_block.h"
#include "server/engine/format/rows.h"

namespace firmlog::engine {

struct ReplicaMarks {
  // Random. A store that is wiped or restored gets another.
  uint64_t member_id = 0;
  // It takes entries from no leader of a lower epoch.
  uint64_t promise = 0;
  // It may lack entries that it has acknowledged.
  uint64_t suspect = 0;
  // The group has listed it once, so that being unlisted means being removed.
  uint64_t registered = 0;
  // Entries up to this one are committed; later ones may be.
  uint64_t committed = 0;
  // If `cut_end_position` is not 0, recovery erases the entries after
  // `cut_after`, which end there.
  uint64_t cut_after = 0;
  uint64_t cut_end_position = 0;
  // It has had every entry before this start, as that epoch's leader had them.
  // The last of them was made in `synced_after`.
  EpochStart synced;
  uint64_t synced_after = 0;
  // The latest that it has seen of etcd, which must never go back.
  uint64_t etcd_cluster = 0;
  int64_t etcd_revision = 0;
  int64_t in_sync_since = 0;
  // If not 0, it is to found its group anew, in this epoch.
  uint64_t founding_epoch = 0;
  // It was made empty, only so as to found a group.
  uint64_t made_to_found = 0;
  std::array<uint64_t, 7> reserved{};
};
static_assert(sizeof(ReplicaMarks) == sizeof(pmem::ControlBlock::Value));

// A store belongs to a group if its journal directory has this file.
// Thread-safe.
class ReplicaFile {
 public:
  static std::string PathIn(const std::string& journal_dir) {
    return journal_dir + "/replica";
  }

  // Atomically replaces any that is there.
  static absl::Status Create(pmem::Medium& medium,
                             const std::string& journal_dir,
                             const pmem::StoreId& store,
                             const ReplicaMarks& marks);
  // Null if there is none. Writes nothing, and what it finds may not be durable
  // until the next Update().
  static absl::StatusOr<std::unique_ptr<ReplicaFile>> Open(
      pmem::Medium& medium, const std::string& journal_dir,
      const pmem::StoreId& store);

  ReplicaFile(const pmem::StoreId& store, pmem::ControlBlock block)
      : store_(store), block_(std::move(block)) {}

  const pmem::StoreId& store() const { return store_; }
  ReplicaMarks marks() const;
  // Durable when it returns.
  absl::Status Update(absl::FunctionRef<void(ReplicaMarks&)> change);

 private:
  const pmem::StoreId store_;
  mutable std::mutex mutex_;
  pmem::ControlBlock block_;
};

// Never 0.
uint64_t NewMemberId();

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_STORE_REPLICA_FILE_H_
