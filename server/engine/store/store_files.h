// A store's directories: locking them, telling what they hold, and making a new
// store in them.

#ifndef FIRMLOG_SERVER_ENGINE_STORE_STORE_FILES_H_
#define FIRMLOG_SERVER_ENGINE_STORE_STORE_FILES_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "pmem/control_block.h"
#include "pmem/file_header.h"
#include "pmem/medium.h"
#include "pmem/page_store.h"
#include "server/engine/base/options.h"
#include "server/engine/base/tuning.h"
#include "server/engine/format/control.h"
#include "server/engine/state/row_heap.h"

namespace firmlog::engine {

// In a backup's directory, it takes the place of the identity and the journal.
inline constexpr char kBackupManifestName[] = "backup";

// It holds both directories locked.
struct StoreFiles {
  // Makes a new store if the directories hold none. Otherwise writes nothing.
  static absl::StatusOr<StoreFiles> Open(pmem::Medium& medium,
                                         const Options& options,
                                         const Tuning& tuning);

  // Locks a store that exists. It neither writes nor looks at the journal.
  static absl::StatusOr<StoreFiles> OpenDataDir(pmem::Medium& medium,
                                                const Options& options);

  // Writes a missing or damaged identity file again, if the journal is
  // certainly this store's. Returns whether it did.
  static absl::StatusOr<bool> MendIdentity(pmem::Medium& medium,
                                           const Options& options,
                                           const Tuning& tuning);

  // Prepares empty directories for a store that is filled from elsewhere, and
  // clears an earlier journal, but not the archive. They refuse to open until
  // FinishInstall(). With `replace`, they may hold a store with this id, which
  // is destroyed.
  static absl::StatusOr<StoreFiles> BeginInstall(pmem::Medium& medium,
                                                 const Options& options,
                                                 const pmem::StoreId& id,
                                                 uint64_t archive_block_bytes,
                                                 uint32_t level, bool replace);
  // RequireLevel(), in between.
  absl::Status RequireLevelOfInstall(pmem::Medium& medium,
                                     uint32_t level) const {
    return WriteIdentity(medium, InstallPath(), level);
  }
  // The caller has made every file durable.
  absl::Status FinishInstall(pmem::Medium& medium) const;

  // Durably closes the store to daemons below `level`. Call it before an entry
  // or a file of that level is stored. Any thread.
  absl::Status RequireLevel(pmem::Medium& medium, uint32_t level) const;

  // While a task is marked as begun, the store refuses to open.
  enum class Task : uint8_t { kRepair, kMoveJournal, kStartOver };
  absl::Status MarkBegun(pmem::Medium& medium, Task task) const;
  absl::Status MarkDone(pmem::Medium& medium, Task task) const;
  // Fails, saying what to do, if the task is marked as begun.
  absl::Status CheckDone(pmem::Medium& medium, Task task) const;

  // Locks the journal directory, which must have a control block.
  absl::Status OpenJournalDir(pmem::Medium& medium);
  // Its value is a Control that is safe to use.
  absl::StatusOr<pmem::ControlBlock> OpenControl(pmem::Medium& medium) const;
  // Creates and locks it. It may hold only files of this store.
  absl::Status CreateJournalDir(pmem::Medium& medium);

  // Replaces the journal's files with empty ones. The caller syncs the
  // directory.
  absl::Status CreateJournalFiles(pmem::Medium& medium,
                                  const JournalGeometry& geometry) const;
  // Makes those, page files with `pages`, and at `control_path` a control
  // block that names them, all durable. `control.pages` is ignored.
  absl::Status CreateJournal(pmem::Medium& medium, const Tuning& tuning,
                             Control control, const SharedPages& pages,
                             const std::string& control_path) const;
  // Removes all that CreateJournal() makes, durably.
  absl::Status RemoveJournal(pmem::Medium& medium) const;

  std::string JournalPath(uint64_t index) const;
  std::string ControlPath() const { return journal_dir + "/control"; }

  std::string data_dir;
  std::string journal_dir;
  pmem::StoreId id{};
  uint64_t archive_block_bytes = 0;
  // Daemons below this level refused the store when it was opened.
  uint32_t required_level = 0;
  std::unique_ptr<pmem::Directory> data_lock;
  std::unique_ptr<pmem::Directory> journal_lock;
  std::unique_ptr<std::mutex> identity_mutex = std::make_unique<std::mutex>();

 private:
  // The identity file is written under its draft name before anything else, and
  // renamed after everything else. So a draft marks a creation that was cut
  // short.
  std::string IdentityPath() const { return data_dir + "/store"; }
  std::string DraftPath() const { return data_dir + "/store.new"; }
  // The same for an install, which only another install may clear away.
  std::string InstallPath() const { return data_dir + "/store.installing"; }
  absl::Status LoadIdentity(pmem::Medium& medium);
  absl::Status WriteIdentity(pmem::Medium& medium, const std::string& path,
                             uint32_t level) const;

  absl::Status LockDataDir(pmem::Medium& medium);
  absl::Status LockJournalDir(pmem::Medium& medium);

  // A new store must never be laid over what is left of another. `draft` is the
  // id of one that was never finished.
  absl::Status CheckVacant(pmem::Medium& medium,
                           const std::optional<pmem::StoreId>& draft) const;
  absl::Status CheckJournalVacant(
      pmem::Medium& medium, const std::optional<pmem::StoreId>& draft) const;
  absl::Status CreateStore(pmem::Medium& medium,
                           const JournalGeometry& geometry,
                           const Tuning& tuning);
};

// How a journal of this size is divided into files.
absl::StatusOr<JournalGeometry> GeometryFor(uint64_t journal_bytes);

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_STORE_STORE_FILES_H_
