#include "server/engine/store/store_files.h"

#include <algorithm>
#include <bit>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "firmlog/limits.h"
#include "pmem/check.h"
#include "server/engine/base/entropy.h"
#include "server/engine/format/archive_format.h"
#include "server/engine/format/entry_format.h"
#include "server/engine/format/levels.h"
#include "server/engine/store/plain_files.h"
#include "server/engine/store/segment_store.h"

namespace firmlog::engine {
namespace {

constexpr uint64_t kMiB = uint64_t{1} << 20;
constexpr uint32_t kWindowBytes = 4 * kMiB;
constexpr uint64_t kMinJournalBytes = 16 * kMiB;
// One to checkpoint, one to write meanwhile, and one as headroom.
constexpr uint32_t kMinJournalFiles = 3;
constexpr uint64_t kMaxJournalBytes = 4096 * kMiB;
constexpr uint64_t kLargeJournalFileBytes = 16 * kMiB;
constexpr uint32_t kMaxJournalFiles = kMaxJournalBytes / kLargeJournalFileBytes;
static_assert(kMaxPackedBatchBytes + kMaxBatchRecords * sizeof(KeyLink) +
                      2 * pmem::kBlockBytes <=
                  kWindowBytes,
              "the largest entry and a file's header must fit the window");

// The identity file is written under its draft name before anything else, and
// renamed after everything else. So a draft marks a creation that was cut
// short.
std::string IdentityPath(const StoreFiles& store) {
  return store.data_dir + "/store";
}
std::string DraftPath(const StoreFiles& store) {
  return store.data_dir + "/store.new";
}
// The same for an install, which only another install may clear away.
std::string InstallPath(const StoreFiles& store) {
  return store.data_dir + "/store.installing";
}

std::string_view TaskCommand(StoreFiles::Task task) {
  return std::array{"repair", "move-journal",
                    "start-over"}[static_cast<size_t>(task)];
}
std::string MarkPath(const StoreFiles& store, StoreFiles::Task task) {
  return absl::StrFormat("%s/unfinished-%s", store.data_dir, TaskCommand(task));
}

bool IsNumbered(std::string_view name, std::string_view prefix) {
  if (!name.starts_with(prefix)) return false;
  name.remove_prefix(prefix.size());
  if (name.ends_with(".tmp")) name.remove_suffix(4);
  return !name.empty() &&
         name.find_first_not_of("0123456789") == std::string_view::npos;
}

bool IsRingFile(std::string_view name) { return IsNumbered(name, "journal-"); }

absl::Status CheckJournalVacant(pmem::Medium& medium, const StoreFiles& store,
                                const std::optional<pmem::StoreId>& draft) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto names,
                           ListIfPresent(medium, store.journal_dir));
  for (const std::string& name : names) {
    if (name != "control" && !IsRingFile(name)) continue;
    if (name.ends_with(".tmp")) continue;
    FIRMLOG_ASSIGN_OR_RETURN(const pmem::FileLabel label,
                             ReadLabel(medium, store.journal_dir + "/" + name));
    if (label.store != draft) {
      return absl::FailedPreconditionError(absl::StrFormat(
          "the journal in %s belongs to another store (%s): "
          "give that store's data directory, or an empty journal directory",
          store.journal_dir, pmem::FormatStoreId(label.store)));
    }
  }
  return absl::OkStatus();
}

// A new store must never be laid over what is left of another. `draft` is the
// id of one that was never finished.
absl::Status CheckVacant(pmem::Medium& medium, const StoreFiles& store,
                         const std::optional<pmem::StoreId>& draft) {
  if (const auto label =
          ReadLabel(medium, store.data_dir + "/" + kBackupManifestName);
      label.ok() && label->kind == pmem::FileKind::kBackup) {
    return absl::FailedPreconditionError(
        absl::StrFormat("%s is a backup: \"firmlog restore\" makes a store of "
                        "it, in another directory",
                        store.data_dir));
  }
  const SegmentStore segments(medium, store.data_dir);
  FIRMLOG_ASSIGN_OR_RETURN(const bool empty, segments.IsEmpty());
  if (!empty) {
    return absl::DataLossError(
        absl::StrFormat("%s is missing, yet %s holds a store's records",
                        IdentityPath(store), segments.directory()));
  }
  return CheckJournalVacant(medium, store, draft);
}

absl::Status LockJournalDir(pmem::Medium& medium, StoreFiles& store) {
  const bool locked = medium.IsSameDirectory(store.journal_dir, store.data_dir);
  FIRMLOG_ASSIGN_OR_RETURN(
      store.journal_lock,
      medium.OpenDirectory(store.journal_dir, /*lock=*/!locked));
  return absl::OkStatus();
}

absl::Status RemoveMatching(pmem::Medium& medium, const std::string& directory,
                            bool (*matches)(std::string_view name)) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto names, ListIfPresent(medium, directory));
  for (const std::string& name : names) {
    if (!matches(name)) continue;
    FIRMLOG_RETURN_IF_ERROR(medium.Remove(absl::StrCat(directory, "/", name)));
  }
  return absl::OkStatus();
}

absl::Status WriteIdentity(pmem::Medium& medium, const StoreFiles& store,
                           const std::string& path,
                           uint32_t level = kLatestLevel) {
  FIRMLOG_RETURN_IF_ERROR(
      pmem::CreateLabelledFile(medium, path,
                               {.kind = pmem::FileKind::kIdentity,
                                .store = store.id,
                                .fields = {store.archive_block_bytes, 0}},
                               sizeof(pmem::FileHeader), level));
  return store.data_lock->Sync();
}

absl::Status CreateStore(pmem::Medium& medium, StoreFiles& store,
                         const JournalGeometry& geometry,
                         const Tuning& tuning) {
  const std::optional<pmem::StoreId> draft = IdIn(medium, DraftPath(store));
  FIRMLOG_RETURN_IF_ERROR(medium.CreateDirectory(store.journal_dir));
  FIRMLOG_RETURN_IF_ERROR(LockJournalDir(medium, store));
  FIRMLOG_RETURN_IF_ERROR(CheckVacant(medium, store, draft));

  Entropy entropy(tuning.seed);
  store.id = draft.value_or(entropy.NextStoreId());
  store.archive_block_bytes = tuning.archive_block_bytes;
  store.is_new = true;

  FIRMLOG_RETURN_IF_ERROR(WriteIdentity(medium, store, DraftPath(store)));
  FIRMLOG_RETURN_IF_ERROR(
      store.CreateJournal(medium, tuning,
                          {.geometry = geometry,
                           .salt = entropy.Next(),
                           .epoch = 1,
                           .point = {.position = pmem::kBlockBytes},
                           .clean_shutdown = 1},
                          {}, store.ControlPath()));
  return medium.Rename(DraftPath(store), IdentityPath(store));
}

absl::Status LoadIdentity(pmem::Medium& medium, StoreFiles& store) {
  const auto label = ReadLabel(medium, IdentityPath(store));
  if (absl::IsNotFound(label.status()) &&
      medium.FileSize(InstallPath(store)).ok()) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "%s holds an unfinished copy of a store: restore into it again",
        store.data_dir));
  }
  FIRMLOG_RETURN_IF_ERROR(label.status());
  if (label->kind != pmem::FileKind::kIdentity ||
      !BlockLayout::IsValid(label->fields[0])) {
    return absl::DataLossError(IdentityPath(store) +
                               " is corrupt: it is another kind of file");
  }
  store.id = label->store;
  store.archive_block_bytes = label->fields[0];
  return absl::OkStatus();
}

bool IsPossible(const Control& control) {
  const auto [file_bytes, file_count, window_bytes] = control.geometry;
  const uint64_t position = control.point.position;
  return file_count >= kMinJournalFiles && file_count <= kMaxJournalFiles &&
         file_bytes <= kMaxJournalBytes / file_count &&
         window_bytes > pmem::kBlockBytes && window_bytes <= kWindowBytes &&
         window_bytes <= file_bytes &&
         (file_bytes | window_bytes) % pmem::kBlockBytes == 0 &&
         position != 0 && position % pmem::kLineBytes == 0 &&
         (position - 1) % file_bytes + 1 >= pmem::kBlockBytes &&
         std::max(position, control.point.sequence) < kMaxStoredNumber;
}

absl::StatusOr<pmem::PageRoot> CreatePages(pmem::Medium& medium,
                                           const StoreFiles& store,
                                           const Tuning& tuning,
                                           const SharedPages& pages) {
  FIRMLOG_ASSIGN_OR_RETURN(const pmem::PageRoot empty,
                           pmem::PageStore::Create(medium, store.journal_dir,
                                                   store.id, tuning.pages));
  if (pages.empty()) return empty;
  std::vector<std::unique_ptr<pmem::Page>> none;
  FIRMLOG_ASSIGN_OR_RETURN(
      const auto page_store,
      pmem::PageStore::Open(medium, store.journal_dir, store.id, tuning.pages,
                            empty, none));
  FIRMLOG_RETURN_IF_ERROR(page_store->Settle());
  FIRMLOG_RETURN_IF_ERROR(page_store->Reserve(pages.size()));
  std::vector<pmem::PageChange> changes;
  changes.reserve(pages.size());
  for (uint32_t id = 0; id < pages.size(); ++id) {
    changes.push_back({id, ~uint64_t{0}, pages[id].get()});
  }
  return page_store->Stage(changes);
}

}  // namespace

absl::StatusOr<JournalGeometry> GeometryFor(uint64_t journal_bytes) {
  if (journal_bytes < kMinJournalBytes || journal_bytes > kMaxJournalBytes) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the journal size must be from 16MiB to 4GiB, not %d bytes",
        journal_bytes));
  }
  const auto count = static_cast<uint32_t>(
      std::max(std::min<uint64_t>(journal_bytes / kWindowBytes, 16),
               journal_bytes / kLargeJournalFileBytes));
  return JournalGeometry{
      pmem::AlignDown(journal_bytes / count, pmem::kBlockBytes), count,
      kWindowBytes};
}

std::string StoreFiles::JournalPath(uint64_t index) const {
  return absl::StrFormat("%s/journal-%03d", journal_dir, index);
}

absl::StatusOr<StoreFiles> StoreFiles::Open(pmem::Medium& medium,
                                            const Options& options,
                                            const Tuning& tuning) {
  FIRMLOG_ASSIGN_OR_RETURN(
      const JournalGeometry geometry,
      GeometryFor(options.journal_bytes.value_or(kDefaultJournalBytes)));
  StoreFiles store{.data_dir = options.data_dir,
                   .journal_dir = options.JournalDir()};
  if (absl::IsNotFound(medium.OpenDirectory(store.data_dir, false).status())) {
    FIRMLOG_RETURN_IF_ERROR(CheckVacant(medium, store, std::nullopt));
    FIRMLOG_RETURN_IF_ERROR(medium.CreateDirectory(store.data_dir));
  }
  FIRMLOG_ASSIGN_OR_RETURN(store.data_lock,
                           medium.OpenDirectory(store.data_dir, /*lock=*/true));
  const absl::Status identity = LoadIdentity(medium, store);
  if (absl::IsNotFound(identity)) {
    FIRMLOG_RETURN_IF_ERROR(
        CreateStore(medium, store, tuning.geometry.value_or(geometry), tuning));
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
  FIRMLOG_ASSIGN_OR_RETURN(store.data_lock,
                           medium.OpenDirectory(store.data_dir, /*lock=*/true));
  const absl::Status identity = LoadIdentity(medium, store);
  if (absl::IsNotFound(identity)) {
    return absl::NotFoundError(store.data_dir + " holds no store");
  }
  FIRMLOG_RETURN_IF_ERROR(identity);
  return store;
}

absl::StatusOr<bool> StoreFiles::MendIdentity(pmem::Medium& medium,
                                              const Options& options,
                                              const Tuning& tuning) {
  StoreFiles store{.data_dir = options.data_dir,
                   .journal_dir = options.JournalDir()};
  FIRMLOG_ASSIGN_OR_RETURN(store.data_lock,
                           medium.OpenDirectory(store.data_dir, /*lock=*/true));
  const absl::Status identity = LoadIdentity(medium, store);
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
  FIRMLOG_RETURN_IF_ERROR(WriteIdentity(medium, store, IdentityPath(store)));
  return true;
}

absl::StatusOr<StoreFiles> StoreFiles::BeginInstall(
    pmem::Medium& medium, const Options& options, const pmem::StoreId& id,
    uint64_t archive_block_bytes, uint32_t level, bool replace) {
  StoreFiles store{.data_dir = options.data_dir,
                   .journal_dir = options.JournalDir(),
                   .id = id,
                   .archive_block_bytes = archive_block_bytes};
  FIRMLOG_RETURN_IF_ERROR(medium.CreateDirectory(store.data_dir));
  FIRMLOG_ASSIGN_OR_RETURN(store.data_lock,
                           medium.OpenDirectory(store.data_dir, /*lock=*/true));
  const bool occupied =
      !absl::IsNotFound(medium.FileSize(IdentityPath(store)).status());
  if (occupied && !(replace && IdIn(medium, IdentityPath(store)) == id)) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "%s holds a store already: give an empty directory", store.data_dir));
  }
  FIRMLOG_RETURN_IF_ERROR(medium.CreateDirectory(store.journal_dir));
  FIRMLOG_RETURN_IF_ERROR(LockJournalDir(medium, store));

  const std::optional<pmem::StoreId> earlier =
      occupied ? id : IdIn(medium, InstallPath(store));
  FIRMLOG_RETURN_IF_ERROR(
      earlier.has_value()
          ? CheckJournalVacant(medium, store, earlier)
          : CheckVacant(medium, store, IdIn(medium, DraftPath(store))));
  if (occupied) {
    FIRMLOG_RETURN_IF_ERROR(
        medium.Rename(IdentityPath(store), InstallPath(store)));
  }
  FIRMLOG_RETURN_IF_ERROR(store.data_lock->Sync());
  // While the mark still says whose these files are.
  FIRMLOG_RETURN_IF_ERROR(store.RemoveJournal(medium));
  FIRMLOG_RETURN_IF_ERROR(medium.Remove(DraftPath(store)));
  FIRMLOG_RETURN_IF_ERROR(
      WriteIdentity(medium, store, InstallPath(store), level));
  FIRMLOG_RETURN_IF_ERROR(
      SegmentStore(medium, store.data_dir).CreateDirectory());
  return store;
}

absl::Status StoreFiles::FinishInstall(pmem::Medium& medium) const {
  FIRMLOG_RETURN_IF_ERROR(
      medium.Rename(InstallPath(*this), IdentityPath(*this)));
  return data_lock->Sync();
}

absl::Status StoreFiles::RequireLevel(pmem::Medium& medium,
                                      uint32_t level) const {
  FIRMLOG_ASSIGN_OR_RETURN(const std::string header,
                           ReadHeader(medium, IdentityPath(*this)));
  // A rewrite takes a new block, which a full disk might not have.
  if (pmem::ParseFileHeader(header, IdentityPath(*this)).ok() &&
      pmem::Load<pmem::FileHeader>(header.data()).version >= level) {
    return data_lock->Sync();
  }
  return WriteIdentity(medium, *this, IdentityPath(*this), level);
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

absl::Status StoreFiles::OpenJournalDir(pmem::Medium& medium) {
  if (absl::IsNotFound(medium.FileSize(ControlPath()).status())) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "the journal of the store in %s is missing: there is no %s. Mount its "
        "filesystem, or give the journal directory that the store was made "
        "with",
        data_dir, ControlPath()));
  }
  return LockJournalDir(medium, *this);
}

absl::StatusOr<pmem::ControlBlock> StoreFiles::OpenControl(
    pmem::Medium& medium) const {
  FIRMLOG_ASSIGN_OR_RETURN(auto block,
                           pmem::ControlBlock::Open(medium, ControlPath(), id));
  if (IsPossible(std::bit_cast<Control>(block.value()))) return block;
  return absl::DataLossError(ControlPath() +
                             " is corrupt: it describes no valid journal");
}

absl::Status StoreFiles::CreateJournalDir(pmem::Medium& medium) {
  FIRMLOG_RETURN_IF_ERROR(medium.CreateDirectory(journal_dir));
  FIRMLOG_RETURN_IF_ERROR(LockJournalDir(medium, *this));
  return CheckJournalVacant(medium, *this, id);
}

absl::Status StoreFiles::CreateRing(pmem::Medium& medium,
                                    const JournalGeometry& geometry) const {
  FIRMLOG_RETURN_IF_ERROR(RemoveMatching(medium, journal_dir, IsRingFile));
  for (uint64_t i = 0; i < geometry.file_count; ++i) {
    const absl::Status status = pmem::CreateLabelledFile(
        medium, JournalPath(i),
        pmem::RegionLabel(pmem::FileKind::kJournal, id, i, geometry.file_bytes),
        geometry.file_bytes);
    if (status.ok()) continue;
    // Most likely the disk is too small, and should not be left full.
    RemoveMatching(medium, journal_dir, IsRingFile).IgnoreError();
    return status;
  }
  return absl::OkStatus();
}

absl::Status StoreFiles::CreateJournal(pmem::Medium& medium,
                                       const Tuning& tuning, Control control,
                                       const SharedPages& pages,
                                       const std::string& control_path) const {
  FIRMLOG_ASSIGN_OR_RETURN(control.pages,
                           CreatePages(medium, *this, tuning, pages));
  FIRMLOG_RETURN_IF_ERROR(CreateRing(medium, control.geometry));
  FIRMLOG_RETURN_IF_ERROR(pmem::ControlBlock::Create(
      medium, control_path, id,
      std::bit_cast<pmem::ControlBlock::Value>(control)));
  return journal_lock->Sync();
}

absl::Status StoreFiles::RemoveJournal(pmem::Medium& medium) const {
  FIRMLOG_RETURN_IF_ERROR(
      RemoveMatching(medium, journal_dir, [](std::string_view name) {
        return IsRingFile(name) || IsNumbered(name, "pages-") ||
               name == "micro-log" || name == "control";
      }));
  return journal_lock->Sync();
}

}  // namespace firmlog::engine
