// Giving a stopped store's journal another directory or another size.

#ifndef FIRMLOG_SERVER_TOOLS_MOVE_JOURNAL_H_
#define FIRMLOG_SERVER_TOOLS_MOVE_JOURNAL_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "pmem/medium.h"
#include "server/engine/base/options.h"
#include "server/engine/base/tuning.h"

namespace firmlog::tools {

// Each that is left out stays as it is.
struct JournalMove {
  std::string directory;
  std::optional<engine::JournalGeometry> geometry;
};

// Recovers the store first, and leaves no journal in the old directory. If it
// is cut short, the store refuses to open until it has been run again. Returns
// the new journal's geometry.
absl::StatusOr<engine::JournalGeometry> MoveJournal(
    pmem::Medium& medium, const engine::Options& options,
    const JournalMove& move, const engine::Tuning& tuning = {});

}  // namespace firmlog::tools

#endif  // FIRMLOG_SERVER_TOOLS_MOVE_JOURNAL_H_
