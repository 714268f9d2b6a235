// Making a journal from the archive alone, when the journal is gone.

#ifndef FIRMLOG_SERVER_TOOLS_REBUILD_H_
#define FIRMLOG_SERVER_TOOLS_REBUILD_H_

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/status.h"
#include "pmem/medium.h"
#include "server/engine/base/options.h"
#include "server/engine/base/tuning.h"

namespace firmlog::tools {

// By log id. The archive holds no names.
using LogNames = std::map<uint64_t, std::string>;

// What a log is called if its name is lost.
std::string StandInName(uint64_t id);

// For a store whose journal is lost or unreadable: makes a new one, in the
// empty journal directory of `options`, from the archive alone. Repair() must
// follow. It does nothing if an earlier call has got that far.
absl::Status ReplaceJournal(pmem::Medium& medium,
                            const engine::Options& options,
                            const LogNames& names,
                            const engine::Tuning& tuning = {});

}  // namespace firmlog::tools

#endif  // FIRMLOG_SERVER_TOOLS_REBUILD_H_
