// StoreFiles: making a new store, or room for a copy of one.

#include <optional>

#include "absl/strings/str_format.h"
#include "pmem/check.h"
#include "server/engine/base/entropy.h"
#include "server/engine/format/levels.h"
#include "server/engine/store/plain_files.h"
#include "server/engine/store/segment_store.h"
#include "server/engine/store/store_files.h"

namespace firmlog::engine {

absl::Status StoreFiles::CheckVacant(
    pmem::Medium& medium, const std::optional<pmem::StoreId>& draft) const {
  if (const auto label =
          ReadLabel(medium, data_dir + "/" + kBackupManifestName);
      label.ok() && label->kind == pmem::FileKind::kBackup) {
    return absl::FailedPreconditionError(
        absl::StrFormat("%s is a backup: \"firmlog restore\" makes a store of "
                        "it, in another directory",
                        data_dir));
  }
  const SegmentStore segments(medium, data_dir);
  FIRMLOG_ASSIGN_OR_RETURN(const bool empty, segments.IsEmpty());
  if (!empty) {
    return absl::DataLossError(
        absl::StrFormat("%s is missing, yet %s holds a store's records",
                        IdentityPath(), segments.directory()));
  }
  return CheckJournalVacant(medium, draft);
}

absl::Status StoreFiles::CreateStore(pmem::Medium& medium,
                                     const JournalGeometry& geometry,
                                     const Tuning& tuning) {
  const std::optional<pmem::StoreId> draft = IdIn(medium, DraftPath());
  FIRMLOG_RETURN_IF_ERROR(medium.CreateDirectory(journal_dir));
  FIRMLOG_RETURN_IF_ERROR(LockJournalDir(medium));
  FIRMLOG_RETURN_IF_ERROR(CheckVacant(medium, draft));

  Entropy entropy(tuning.seed);
  id = draft.value_or(entropy.NextStoreId());
  archive_block_bytes = tuning.archive_block_bytes;
  required_level = kLatestLevel;

  FIRMLOG_RETURN_IF_ERROR(WriteIdentity(medium, DraftPath(), required_level));
  FIRMLOG_RETURN_IF_ERROR(
      CreateJournal(medium, tuning,
                    {.geometry = geometry,
                     .salt = entropy.Next(),
                     .epoch = 1,
                     .point = {.position = pmem::kBlockBytes},
                     .clean_shutdown = 1},
                    {}, ControlPath()));
  return medium.Rename(DraftPath(), IdentityPath());
}

absl::StatusOr<StoreFiles> StoreFiles::BeginInstall(
    pmem::Medium& medium, const Options& options, const pmem::StoreId& id,
    uint64_t archive_block_bytes, uint32_t level, bool replace) {
  StoreFiles store{.data_dir = options.data_dir,
                   .journal_dir = options.JournalDir(),
                   .id = id,
                   .archive_block_bytes = archive_block_bytes};
  FIRMLOG_RETURN_IF_ERROR(medium.CreateDirectory(store.data_dir));
  FIRMLOG_RETURN_IF_ERROR(store.LockDataDir(medium));
  const bool occupied =
      !absl::IsNotFound(medium.FileSize(store.IdentityPath()).status());
  if (occupied && !(replace && IdIn(medium, store.IdentityPath()) == id)) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "%s holds a store already: give an empty directory", store.data_dir));
  }
  FIRMLOG_RETURN_IF_ERROR(medium.CreateDirectory(store.journal_dir));
  FIRMLOG_RETURN_IF_ERROR(store.LockJournalDir(medium));

  const std::optional<pmem::StoreId> earlier =
      occupied ? id : IdIn(medium, store.InstallPath());
  FIRMLOG_RETURN_IF_ERROR(
      earlier.has_value()
          ? store.CheckJournalVacant(medium, earlier)
          : store.CheckVacant(medium, IdIn(medium, store.DraftPath())));
  if (occupied) {
    FIRMLOG_RETURN_IF_ERROR(
        medium.Rename(store.IdentityPath(), store.InstallPath()));
  }
  FIRMLOG_RETURN_IF_ERROR(store.data_lock->Sync());
  // While the mark still says whose these files are.
  FIRMLOG_RETURN_IF_ERROR(store.RemoveJournal(medium));
  FIRMLOG_RETURN_IF_ERROR(medium.Remove(store.DraftPath()));
  FIRMLOG_RETURN_IF_ERROR(
      store.WriteIdentity(medium, store.InstallPath(), level));
  FIRMLOG_RETURN_IF_ERROR(
      SegmentStore(medium, store.data_dir).CreateDirectory());
  return store;
}

absl::Status StoreFiles::FinishInstall(pmem::Medium& medium) const {
  FIRMLOG_RETURN_IF_ERROR(medium.Rename(InstallPath(), IdentityPath()));
  return data_lock->Sync();
}

}  // namespace firmlog::engine
