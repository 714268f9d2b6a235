// Making a damaged store whole, at the cost of the records that are lost.

#ifndef FIRMLOG_SERVER_TOOLS_REPAIR_H_
#define FIRMLOG_SERVER_TOOLS_REPAIR_H_

#include <string>

#include "absl/status/statusor.h"
#include "pmem/medium.h"
#include "server/engine/options.h"
#include "server/engine/tuning.h"
#include "server/tools/inspect.h"
#include "server/tools/progress.h"
#include "server/tools/rebuild.h"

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

// For a store whose journal is lost or unreadable: makes a new one, in the
// empty journal directory of `options`, from the archive alone. Repair() must
// follow. It does nothing if an earlier call has got that far.
absl::Status ReplaceJournal(pmem::Medium& medium,
                            const engine::Options& options,
                            const LogNames& names,
                            const engine::Tuning& tuning = {});

}  // namespace firmlog::tools

#endif  // FIRMLOG_SERVER_TOOLS_REPAIR_H_
