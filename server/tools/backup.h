// Making a backup from a snapshot, or bringing one up to date.

#ifndef FIRMLOG_SERVER_TOOLS_BACKUP_H_
#define FIRMLOG_SERVER_TOOLS_BACKUP_H_

#include <cstdint>
#include <functional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "pmem/medium.h"
#include "server/engine/snapshot/snapshot_format.h"
#include "server/tools/inspect.h"
#include "server/tools/progress.h"

namespace firmlog::tools {

using ChunkTaker = std::function<absl::Status(std::string_view chunk)>;
// Takes a snapshot for a receiver with these files, and passes on its chunks.
using SnapshotSource = absl::FunctionRef<absl::Status(
    std::span<const engine::HeldSegment> held, const ChunkTaker& take)>;

struct BackupResult {
  engine::SnapshotInfo info;
  uint64_t log_count = 0;
  uint64_t stored_bytes = 0;      // Of all its records.
  uint64_t bucket_bytes = 0;      // The part that it only lists.
  std::set<std::string> buckets;  // The prefixes of those objects.
  // What the copied records show of damage to the source.
  std::vector<Finding> damage;
};

// `directory` is missing, empty, or holds an earlier backup of the same store.
// That one stays whole until the new one is durable.
absl::StatusOr<BackupResult> Backup(pmem::Medium& medium,
                                    const std::string& directory,
                                    SnapshotSource source,
                                    const Progress& progress = nullptr);

}  // namespace firmlog::tools

#endif  // FIRMLOG_SERVER_TOOLS_BACKUP_H_
