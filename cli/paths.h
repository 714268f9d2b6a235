// Checks of the paths on a command line.

#ifndef FIRMLOG_CLI_PATHS_H_
#define FIRMLOG_CLI_PATHS_H_

#include <string>

#include "absl/status/status.h"

namespace firmlog::cli {

// Refuses a directory, which need not exist, that lies inside a store, a
// journal or a backup. Symbolic links are followed.
absl::Status CheckOutsideStores(const std::string& directory);

// The same for a backup, which must not be a store or a journal itself.
absl::Status CheckBackupPlace(const std::string& directory);

// The same for the journal of the store in `data`, which may lie in that store,
// but not in its archive, and must not hold the store.
absl::Status CheckJournalPlace(const std::string& journal,
                               const std::string& data);

}  // namespace firmlog::cli

#endif  // FIRMLOG_CLI_PATHS_H_
