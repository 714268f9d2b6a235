// StoreFiles: making, checking and removing the journal's files.

#include <algorithm>
#include <bit>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "firmlog/limits.h"
#include "pmem/check.h"
#include "server/engine/format/entry_format.h"
#include "server/engine/store/plain_files.h"
#include "server/engine/store/store_files.h"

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

bool IsNumbered(std::string_view name, std::string_view prefix) {
  if (!name.starts_with(prefix)) return false;
  name.remove_prefix(prefix.size());
  if (name.ends_with(".tmp")) name.remove_suffix(4);
  return !name.empty() &&
         name.find_first_not_of("0123456789") == std::string_view::npos;
}

bool IsJournalFile(std::string_view name) {
  return IsNumbered(name, "journal-");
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

absl::StatusOr<pmem::ControlBlock> StoreFiles::OpenControl(
    pmem::Medium& medium) const {
  FIRMLOG_ASSIGN_OR_RETURN(auto block,
                           pmem::ControlBlock::Open(medium, ControlPath(), id));
  if (IsPossible(std::bit_cast<Control>(block.value()))) return block;
  return absl::DataLossError(ControlPath() +
                             " is corrupt: it describes no valid journal");
}

absl::Status StoreFiles::CheckJournalVacant(
    pmem::Medium& medium, const std::optional<pmem::StoreId>& draft) const {
  FIRMLOG_ASSIGN_OR_RETURN(const auto names,
                           ListIfPresent(medium, journal_dir));
  for (const std::string& name : names) {
    if (name != "control" && !IsJournalFile(name)) continue;
    if (name.ends_with(".tmp")) continue;
    FIRMLOG_ASSIGN_OR_RETURN(const pmem::FileLabel label,
                             ReadLabel(medium, journal_dir + "/" + name));
    if (label.store != draft) {
      return absl::FailedPreconditionError(absl::StrFormat(
          "the journal in %s belongs to another store (%s): "
          "give that store's data directory, or an empty journal directory",
          journal_dir, pmem::FormatStoreId(label.store)));
    }
  }
  return absl::OkStatus();
}

absl::Status StoreFiles::CreateJournalDir(pmem::Medium& medium) {
  FIRMLOG_RETURN_IF_ERROR(medium.CreateDirectory(journal_dir));
  FIRMLOG_RETURN_IF_ERROR(LockJournalDir(medium));
  return CheckJournalVacant(medium, id);
}

absl::Status StoreFiles::CreateJournalFiles(
    pmem::Medium& medium, const JournalGeometry& geometry) const {
  FIRMLOG_RETURN_IF_ERROR(RemoveMatching(medium, journal_dir, IsJournalFile));
  for (uint64_t i = 0; i < geometry.file_count; ++i) {
    const absl::Status status = pmem::CreateLabelledFile(
        medium, JournalPath(i),
        pmem::RegionLabel(pmem::FileKind::kJournal, id, i, geometry.file_bytes),
        geometry.file_bytes);
    if (status.ok()) continue;
    // Most likely the disk is too small, and should not be left full.
    RemoveMatching(medium, journal_dir, IsJournalFile).IgnoreError();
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
  FIRMLOG_RETURN_IF_ERROR(CreateJournalFiles(medium, control.geometry));
  FIRMLOG_RETURN_IF_ERROR(pmem::ControlBlock::Create(
      medium, control_path, id,
      std::bit_cast<pmem::ControlBlock::Value>(control)));
  return journal_lock->Sync();
}

absl::Status StoreFiles::RemoveJournal(pmem::Medium& medium) const {
  FIRMLOG_RETURN_IF_ERROR(
      RemoveMatching(medium, journal_dir, [](std::string_view name) {
        return IsJournalFile(name) || IsNumbered(name, "pages-") ||
               name == "micro-log" || name == "control";
      }));
  return journal_lock->Sync();
}

}  // namespace firmlog::engine
