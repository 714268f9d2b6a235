// Making a checkpoint from the archive alone, when the journal is gone.

#ifndef FIRMLOG_SERVER_TOOLS_REBUILD_H_
#define FIRMLOG_SERVER_TOOLS_REBUILD_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "pmem/medium.h"
#include "server/engine/state/state.h"
#include "server/engine/store/store_files.h"

namespace firmlog::tools {

// By log id. The archive holds no names.
using LogNames = std::map<uint64_t, std::string>;

// What a log is called if its name is lost.
std::string StandInName(uint64_t id);

// Each log runs from its first intact record to its last, and has its keys but
// no settings, fence, producers or cursors. It must be rewound before it is
// served. Writes nothing.
absl::StatusOr<std::unique_ptr<engine::State>> RebuildState(
    pmem::Medium& medium, const engine::StoreFiles& files,
    const LogNames& names);

}  // namespace firmlog::tools

#endif  // FIRMLOG_SERVER_TOOLS_REBUILD_H_
