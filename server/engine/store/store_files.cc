#include "server/engine/store/store_files.h"

#include <array>

#include "absl/strings/str_format.h"
#include "pmem/check.h"

namespace firmlog::engine {
namespace {

std::string_view TaskCommand(StoreFiles::Task task) {
  return std::array{"repair", "move-journal",
                    "start-over"}[static_cast<size_t>(task)];
}
std::string MarkPath(const StoreFiles& store, StoreFiles::Task task) {
  return absl::StrFormat("%s/unfinished-%s", store.data_dir, TaskCommand(task));
}

}  // namespace

absl::StatusOr<StoreFiles> StoreFiles::Open(pmem::Medium& medium,
                                            const Options& options,
                                            const Tuning& tuning) {
  FIRMLOG_ASSIGN_OR_RETURN(
      const JournalGeometry geometry,
      GeometryFor(options.journal_bytes.value_or(kDefaultJournalBytes)));
  StoreFiles store{.data_dir = options.data_dir,
                   .journal_dir = options.JournalDir()};
  if (absl::IsNotFound(medium.OpenDirectory(store.data_dir, false).status())) {
    FIRMLOG_RETURN_IF_ERROR(store.CheckVacant(medium, std::nullopt));
    FIRMLOG_RETURN_IF_ERROR(medium.CreateDirectory(store.data_dir));
  }
  FIRMLOG_RETURN_IF_ERROR(store.LockDataDir(medium));
  const absl::Status identity = store.LoadIdentity(medium);
  if (absl::IsNotFound(identity)) {
    FIRMLOG_RETURN_IF_ERROR(
        store.CreateStore(medium, tuning.geometry.value_or(geometry), tuning));
  } else {
    FIRMLOG_RETURN_IF_ERROR(identity);
    FIRMLOG_RETURN_IF_ERROR(store.CheckDone(medium, Task::kStartOver));
    FIRMLOG_RETURN_IF_ERROR(store.CheckDone(medium, Task::kRepair));
    FIRMLOG_RETURN_IF_ERROR(store.CheckDone(medium, Task::kMoveJournal));
    FIRMLOG_RETURN_IF_ERROR(store.OpenJournalDir(medium));
  }
  // Also for a store whose creator died just after the rename.
  FIRMLOG_RETURN_IF_ERROR(store.data_lock->Sync());
  return store;
}

absl::StatusOr<StoreFiles> StoreFiles::OpenDataDir(pmem::Medium& medium,
                                                   const Options& options) {
  StoreFiles store{.data_dir = options.data_dir,
                   .journal_dir = options.JournalDir()};
  FIRMLOG_RETURN_IF_ERROR(store.LockDataDir(medium));
  const absl::Status identity = store.LoadIdentity(medium);
  if (absl::IsNotFound(identity)) {
    return absl::NotFoundError(store.data_dir + " holds no store");
  }
  FIRMLOG_RETURN_IF_ERROR(identity);
  return store;
}

absl::Status StoreFiles::MarkBegun(pmem::Medium& medium, Task task) const {
  FIRMLOG_RETURN_IF_ERROR(
      medium.OpenFile(MarkPath(*this, task), pmem::OpenMode::kCreate).status());
  return data_lock->Sync();
}

absl::Status StoreFiles::MarkDone(pmem::Medium& medium, Task task) const {
  FIRMLOG_RETURN_IF_ERROR(medium.Remove(MarkPath(*this, task)));
  return data_lock->Sync();
}

absl::Status StoreFiles::CheckDone(pmem::Medium& medium, Task task) const {
  if (!medium.FileSize(MarkPath(*this, task)).ok()) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrFormat(
      "\"firmlog %s\" did not finish on the store in %s: run it again",
      TaskCommand(task), data_dir));
}

absl::Status StoreFiles::LockDataDir(pmem::Medium& medium) {
  FIRMLOG_ASSIGN_OR_RETURN(data_lock,
                           medium.OpenDirectory(data_dir, /*lock=*/true));
  return absl::OkStatus();
}

absl::Status StoreFiles::LockJournalDir(pmem::Medium& medium) {
  const bool locked = medium.IsSameDirectory(journal_dir, data_dir);
  FIRMLOG_ASSIGN_OR_RETURN(journal_lock,
                           medium.OpenDirectory(journal_dir, /*lock=*/!locked));
  return absl::OkStatus();
}

absl::Status StoreFiles::OpenJournalDir(pmem::Medium& medium) {
  if (absl::IsNotFound(medium.FileSize(ControlPath()).status())) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "the journal of the store in %s is missing: there is no %s. Mount its "
        "filesystem, or give the journal directory that the store was made "
        "with",
        data_dir, ControlPath()));
  }
  return LockJournalDir(medium);
}

}  // namespace firmlog::engine
