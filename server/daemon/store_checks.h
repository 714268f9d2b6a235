// What can be known of a store's directories without opening or locking them.

#ifndef FIRMLOG_SERVER_DAEMON_STORE_CHECKS_H_
#define FIRMLOG_SERVER_DAEMON_STORE_CHECKS_H_

#include <cstdint>
#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "pmem/medium.h"
#include "server/daemon/settings.h"

namespace firmlog::server {

// Absolute, without links, and with no slash at its end. It need not exist.
std::filesystem::path Resolved(const std::string& path);

// One whose creation or copying was cut short counts.
absl::StatusOr<bool> HasStore(const Settings& settings);
// The size that the journal has or will have; if that is unknown, the least.
uint64_t JournalBytesOf(const Settings& settings);
bool ArchiveDiskIsFull(const Settings& settings);

// Refuses directories that are nested badly, cannot be written, or have no room
// for a new store. With `--new-store marked` it also refuses one that has
// neither a store nor the mark, as one whose filesystem is not mounted would.
absl::Status CheckDirectories(const Settings& settings);
// The refusals of a start that the files' names and sizes already show.
absl::Status CheckStoreWouldOpen(const Settings& settings,
                                 pmem::Medium& medium);

// Removes the mark once there is a store, so that it allows only that one.
void SpendNewStoreMark(const Settings& settings);

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_DAEMON_STORE_CHECKS_H_
