// Making a damaged store whole, at the cost of the records that are lost.

#ifndef FIRMLOG_SERVER_TOOLS_REPAIR_H_
#define FIRMLOG_SERVER_TOOLS_REPAIR_H_

#include <string>

#include "absl/status/statusor.h"
#include "pmem/medium.h"
#include "server/engine/base/options.h"
#include "server/engine/base/tuning.h"
#include "server/tools/inspect.h"
#include "server/tools/progress.h"

namespace firmlog::tools {

struct RepairResult {
  Report report;  // Of the store as it was.
  // Holds the report and copies of the damaged files. Empty if there was
  // nothing to do.
  std::string aside;
};

// If it is cut short, the store refuses to open until it has been run again.
absl::StatusOr<RepairResult> Repair(pmem::Medium& medium,
                                    const engine::Options& options,
                                    const engine::Tuning& tuning = {},
                                    const Progress& progress = nullptr);

// For a store that Core::Open() has refused as taken out of a group. The group
// may have gone on without it, so every log gets a new id. kDataLoss, with
// nothing changed, if it is damaged.
absl::Status RewindFormerMember(pmem::Medium& medium,
                                const engine::Options& options);

// Repairs and rewinds a stopped member's store, and has it found its group
// anew at its next start. If it is cut short, it must be run again.
absl::StatusOr<RepairResult> StartOver(pmem::Medium& medium,
                                       const engine::Options& options,
                                       const engine::Tuning& tuning = {},
                                       const Progress& progress = nullptr);

}  // namespace firmlog::tools

#endif  // FIRMLOG_SERVER_TOOLS_REPAIR_H_
