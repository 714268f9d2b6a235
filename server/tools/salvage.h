// Replays a journal that may have holes.

#ifndef FIRMLOG_SERVER_TOOLS_SALVAGE_H_
#define FIRMLOG_SERVER_TOOLS_SALVAGE_H_

#include "absl/status/statusor.h"
#include "server/tools/offline_store.h"

namespace firmlog::tools {

// Brings the store's state and catalog from the checkpoint to the journal's
// end, in memory. The records of a lost entry are taken from the archive if it
// has them, and are otherwise marked as lost, so later ones keep their LSNs.
absl::StatusOr<JournalDamage> Salvage(OfflineStore& store);

}  // namespace firmlog::tools

#endif  // FIRMLOG_SERVER_TOOLS_SALVAGE_H_
