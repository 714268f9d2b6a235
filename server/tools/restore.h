// Making a new store from a backup.

#ifndef FIRMLOG_SERVER_TOOLS_RESTORE_H_
#define FIRMLOG_SERVER_TOOLS_RESTORE_H_

#include <string>

#include "absl/status/statusor.h"
#include "pmem/medium.h"
#include "server/engine/base/options.h"
#include "server/engine/base/tuning.h"
#include "server/engine/snapshot/snapshot_format.h"
#include "server/tools/progress.h"

namespace firmlog::tools {

// The store has a new id, and all its logs are rewound (see rewind.h). It is
// made as by engine::Installer, and damage is copied like anything else.
// Returns the backup's description, with the new id.
absl::StatusOr<engine::SnapshotInfo> Restore(
    pmem::Medium& medium, const std::string& backup,
    const engine::Options& options, const engine::Tuning& tuning = {},
    const Progress& progress = nullptr);

}  // namespace firmlog::tools

#endif  // FIRMLOG_SERVER_TOOLS_RESTORE_H_
