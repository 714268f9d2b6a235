#include "server/engine/store_files.h"

#include <algorithm>
#include <bit>
#include <random>

#include "absl/strings/str_format.h"
#include "firmlog/limits.h"
#include "pmem/check.h"
#include "server/engine/entry_format.h"

namespace firmlog::engine {
namespace {

constexpr uint64_t kMiB = uint64_t{1} << 20;
constexpr uint32_t kWindowBytes = 4 * kMiB;
constexpr uint64_t kMinJournalBytes = 16 * kMiB;
constexpr uint64_t kMaxJournalBytes = 4096 * kMiB;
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

absl::StatusOr<pmem::FileLabel> ReadLabel(pmem::Medium& medium,
                                          const std::string& path) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto file,
                           medium.OpenFile(path, pmem::OpenMode::kRead));
  std::string bytes(sizeof(pmem::FileHeader), '\0');
  FIRMLOG_ASSIGN_OR_RETURN(const size_t size, file->Read(0, bytes));
  bytes.resize(size);
  return pmem::ParseFileHeader(bytes, path);
}

absl::StatusOr<std::vector<std::string>> ListIfPresent(
    pmem::Medium& medium, const std::string& directory) {
  auto names = medium.List(directory);
  if (absl::IsNotFound(names.status())) return std::vector<std::string>();
  return names;
}

// A new store must never be laid over what is left of another. `draft` is the
// id of one that was never finished.
absl::Status CheckVacant(pmem::Medium& medium, const StoreFiles& store,
                         const std::optional<pmem::StoreId>& draft) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto archived,
                           ListIfPresent(medium, store.ArchiveDir()));
  if (!archived.empty()) {
    return absl::DataLossError(
        absl::StrFormat("%s is missing, yet %s holds a store's records",
                        IdentityPath(store), store.ArchiveDir()));
  }
  FIRMLOG_ASSIGN_OR_RETURN(const auto names,
                           ListIfPresent(medium, store.journal_dir));
  for (const std::string& name : names) {
    if (name != "control" && !name.starts_with("journal-")) continue;
    if (name.ends_with(".tmp")) continue;
    FIRMLOG_ASSIGN_OR_RETURN(const pmem::FileLabel label,
                             ReadLabel(medium, store.journal_dir + "/" + name));
    if (label.store != draft) {
      return absl::FailedPreconditionError(absl::StrFormat(
          "the journal in %s belongs to another store (%s), and %s is missing: "
          "give that store's data directory, or an empty journal directory",
          store.journal_dir, pmem::FormatStoreId(label.store),
          IdentityPath(store)));
    }
  }
  return absl::OkStatus();
}

absl::Status LockJournalDir(pmem::Medium& medium, StoreFiles& store) {
  FIRMLOG_ASSIGN_OR_RETURN(
      store.journal_lock,
      medium.OpenDirectory(store.journal_dir,
                           /*lock=*/store.journal_dir != store.data_dir));
  return absl::OkStatus();
}

absl::Status CreateJournalFiles(pmem::Medium& medium, const StoreFiles& store,
                                const Tuning& tuning, Control control) {
  const JournalGeometry& geometry = control.geometry;
  for (uint64_t i = 0; i < geometry.file_count; ++i) {
    FIRMLOG_RETURN_IF_ERROR(pmem::CreateLabelledFile(
        medium, store.JournalPath(i),
        pmem::RegionLabel(pmem::FileKind::kJournal, store.id, i,
                          geometry.file_bytes),
        geometry.file_bytes));
  }
  FIRMLOG_ASSIGN_OR_RETURN(control.pages,
                           pmem::PageStore::Create(medium, store.journal_dir,
                                                   store.id, tuning.pages));
  FIRMLOG_RETURN_IF_ERROR(pmem::ControlBlock::Create(
      medium, store.ControlPath(), store.id,
      std::bit_cast<pmem::ControlBlock::Value>(control)));
  return store.journal_lock->Sync();
}

// Removes the files of an unfinished store, once CheckVacant() has passed.
absl::Status RemoveJournalFiles(pmem::Medium& medium, const StoreFiles& store) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto names, medium.List(store.journal_dir));
  for (const std::string& name : names) {
    if (!name.starts_with("journal-")) continue;
    FIRMLOG_RETURN_IF_ERROR(medium.Remove(store.journal_dir + "/" + name));
  }
  return absl::OkStatus();
}

absl::Status CreateStore(pmem::Medium& medium, StoreFiles& store,
                         const JournalGeometry& geometry,
                         const Tuning& tuning) {
  std::optional<pmem::StoreId> draft;
  if (const auto label = ReadLabel(medium, DraftPath(store)); label.ok()) {
    draft = label->store;
  }
  FIRMLOG_RETURN_IF_ERROR(medium.CreateDirectory(store.journal_dir));
  FIRMLOG_RETURN_IF_ERROR(LockJournalDir(medium, store));
  FIRMLOG_RETURN_IF_ERROR(CheckVacant(medium, store, draft));

  std::random_device device;
  std::mt19937_64 seeded(tuning.seed.value_or(0));
  const auto random = [&]() -> uint64_t {
    return tuning.seed ? seeded() : uint64_t{device()} << 32 | device();
  };
  for (uint8_t& byte : store.id) byte = random();
  store.id[6] = (store.id[6] & 0x0f) | 0x40;  // A version 4 UUID.
  store.id[8] = (store.id[8] & 0x3f) | 0x80;
  store.id = draft.value_or(store.id);
  store.archive_block_bytes = tuning.archive_block_bytes;
  store.is_new = true;

  FIRMLOG_RETURN_IF_ERROR(
      pmem::CreateLabelledFile(medium, DraftPath(store),
                               {.kind = pmem::FileKind::kIdentity,
                                .store = store.id,
                                .fields = {store.archive_block_bytes, 0}},
                               sizeof(pmem::FileHeader)));
  FIRMLOG_RETURN_IF_ERROR(store.data_lock->Sync());
  FIRMLOG_RETURN_IF_ERROR(RemoveJournalFiles(medium, store));
  const absl::Status status =
      CreateJournalFiles(medium, store, tuning,
                         {.geometry = geometry,
                          .salt = random(),
                          .epoch = 1,
                          .point = {.position = pmem::kBlockBytes},
                          .clean_shutdown = 1});
  if (!status.ok()) {
    // Most likely the disk is too small, and should not be left full.
    RemoveJournalFiles(medium, store).IgnoreError();
    return status;
  }
  return medium.Rename(DraftPath(store), IdentityPath(store));
}

absl::Status OpenExistingStore(pmem::Medium& medium, StoreFiles& store,
                               const pmem::FileLabel& label) {
  if (label.kind != pmem::FileKind::kIdentity) {
    return absl::DataLossError(IdentityPath(store) +
                               " is corrupt: it is another kind of file");
  }
  store.id = label.store;
  store.archive_block_bytes = label.fields[0];
  if (absl::IsNotFound(medium.FileSize(store.ControlPath()).status())) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "the journal of the store in %s is missing: there is no %s. Mount its "
        "filesystem, or give the journal directory that the store was made "
        "with",
        store.data_dir, store.ControlPath()));
  }
  return LockJournalDir(medium, store);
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
               journal_bytes / (16 * kMiB)));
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
  const auto label = ReadLabel(medium, IdentityPath(store));
  if (absl::IsNotFound(label.status())) {
    FIRMLOG_RETURN_IF_ERROR(
        CreateStore(medium, store, tuning.geometry.value_or(geometry), tuning));
  } else {
    FIRMLOG_RETURN_IF_ERROR(label.status());
    FIRMLOG_RETURN_IF_ERROR(OpenExistingStore(medium, store, *label));
  }
  // Also for a store whose creator died just after the rename.
  FIRMLOG_RETURN_IF_ERROR(store.data_lock->Sync());
  return store;
}

}  // namespace firmlog::engine
