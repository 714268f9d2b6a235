// StoreFiles: the identity file, which says which store this is, and its level.

#include <optional>

#include "absl/strings/str_format.h"
#include "pmem/check.h"
#include "server/engine/format/levels.h"
#include "server/engine/store/plain_files.h"
#include "server/engine/store/segment_store.h"
#include "server/engine/store/store_files.h"

namespace firmlog::engine {

absl::Status StoreFiles::LoadIdentity(pmem::Medium& medium) {
  const auto header = ReadHeader(medium, IdentityPath());
  if (absl::IsNotFound(header.status()) &&
      medium.FileSize(InstallPath()).ok()) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "%s holds an unfinished copy of a store: restore into it again",
        data_dir));
  }
  FIRMLOG_RETURN_IF_ERROR(header.status());
  const auto label = pmem::ParseFileHeader(*header, IdentityPath());
  FIRMLOG_RETURN_IF_ERROR(label.status());
  if (label->kind != pmem::FileKind::kIdentity ||
      !BlockLayout::IsValid(label->fields[0])) {
    return absl::DataLossError(IdentityPath() +
                               " is corrupt: it is another kind of file");
  }
  id = label->store;
  archive_block_bytes = label->fields[0];
  required_level = pmem::Load<pmem::FileHeader>(header->data()).version;
  return absl::OkStatus();
}

absl::Status StoreFiles::WriteIdentity(pmem::Medium& medium,
                                       const std::string& path,
                                       uint32_t level) const {
  FIRMLOG_RETURN_IF_ERROR(
      pmem::CreateLabelledFile(medium, path,
                               {.kind = pmem::FileKind::kIdentity,
                                .store = id,
                                .fields = {archive_block_bytes, 0}},
                               sizeof(pmem::FileHeader), level));
  return data_lock->Sync();
}

absl::StatusOr<bool> StoreFiles::MendIdentity(pmem::Medium& medium,
                                              const Options& options,
                                              const Tuning& tuning) {
  StoreFiles store{.data_dir = options.data_dir,
                   .journal_dir = options.JournalDir()};
  FIRMLOG_RETURN_IF_ERROR(store.LockDataDir(medium));
  const absl::Status identity = store.LoadIdentity(medium);
  if (!absl::IsNotFound(identity) && !absl::IsDataLoss(identity)) return false;
  const std::optional<pmem::StoreId> id = IdIn(medium, store.ControlPath());
  if (!id.has_value()) return false;
  const SegmentStore segments(medium, store.data_dir);
  FIRMLOG_ASSIGN_OR_RETURN(const bool empty, segments.IsEmpty());
  FIRMLOG_ASSIGN_OR_RETURN(const bool agrees, segments.HasFileOf(*id));
  // With no archive to vouch for it, only its place can.
  if (empty ? !options.journal_dir.empty() : !agrees) return false;
  store.id = *id;
  store.archive_block_bytes = tuning.archive_block_bytes;
  FIRMLOG_RETURN_IF_ERROR(
      store.WriteIdentity(medium, store.IdentityPath(), kLatestLevel));
  return true;
}

absl::Status StoreFiles::RequireLevel(pmem::Medium& medium,
                                      uint32_t level) const {
  const std::lock_guard lock(*identity_mutex);
  FIRMLOG_ASSIGN_OR_RETURN(const std::string header,
                           ReadHeader(medium, IdentityPath()));
  // A rewrite takes a new block, which a full disk might not have.
  if (pmem::ParseFileHeader(header, IdentityPath()).ok() &&
      pmem::Load<pmem::FileHeader>(header.data()).version >= level) {
    return data_lock->Sync();
  }
  return WriteIdentity(medium, IdentityPath(), level);
}

}  // namespace firmlog::engine
