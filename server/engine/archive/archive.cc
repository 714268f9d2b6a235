#include "server/engine/archive/archive.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "absl/strings/str_format.h"
#include "pmem/check.h"
#include "server/engine/archive/archive_recovery.h"

namespace firmlog::engine {
namespace {

// The catalog's buffers hold this many times Tuning::archive_write_bytes.
constexpr size_t kBufferedWrites = 64;
constexpr size_t kFilesInPatrol = 256;

}  // namespace

Archive::Archive(pmem::Medium& medium, std::string path,
                 std::unique_ptr<pmem::Directory> directory, Catalog& catalog,
                 Journal& journal, const Tuning& tuning, Signals& signals)
    : ArchiveFiles(medium, std::move(path), catalog, signals,
                   Unreadable::kIsDamage),
      journal_(journal),
      tuning_(tuning),
      directory_(std::move(directory)) {
  MeasureSpace();
}

void Archive::CatchUp() { Ingest(/*writing=*/false); }

void Archive::Ingest(bool writing) {
  auto [wanted, taken] = catalog_.Ingest(journal_);
  while (taken != 0) {
    // On a full disk the buffers grow instead, up to what the journal holds:
    // the entries that free space must be able to pass.
    const bool has_space = !signals_.checkpoint_stalled.load();
    if (has_space && catalog_.buffered_bytes() >
                         kBufferedWrites * tuning_.archive_write_bytes) {
      DoChores(/*all=*/true).IgnoreError();
    }
    if (taken >= wanted) break;
    // While the bytes are in the cache, and before their buffer has to grow.
    if (writing && has_space && catalog_.has_full_buffer()) {
      DoChores(/*all=*/false).IgnoreError();
    }
    wanted -= taken;
    taken = catalog_.Ingest(journal_).second;
  }
}

void Archive::CatchUpSoon() {
  if (journal_.HasUnconsumed()) signals_.archiver.Ring();
}

void Archive::Step() {
  Ingest(/*writing=*/true);
  DoChores(/*all=*/false).IgnoreError();
  MeasureSpace();
}

void Archive::MeasureSpace() {
  std::unique_lock lock(chores_mutex_);
  const auto free_bytes = directory_->FreeBytes();
  lock.unlock();
  if (!free_bytes.ok()) return;
  free_bytes_.Set(*free_bytes);
  const uint64_t needed = journal_.geometry().total_bytes();
  const bool low = *free_bytes < needed;
  if (signals_.disk_low.load() == low) return;
  signals_.disk_low.store(low);
  signals_.Notice(
      low ? absl::StrFormat("refusing appends: the disk of %s has %d bytes "
                            "free, and must keep the journal's size, %d",
                            path_, *free_bytes, needed)
          : absl::StrFormat("the disk of %s has room again", path_));
}

absl::Status Archive::DoChores(bool all) {
  const std::lock_guard lock(chores_mutex_);
  FIRMLOG_RETURN_IF_ERROR(signals_.failure());
  in_chores_.store(true);
  absl::Status status;
  // An abandoned file leaves chores for a new one.
  do {
    abandoned_any_ = false;
    status = DoEach(catalog_.TakeChores(all));
  } while (status.ok() && abandoned_any_);
  in_chores_.store(false);
  return status;
}

absl::Status Archive::DoEach(const std::vector<Catalog::Chore>& chores) {
  absl::Status result;
  const auto reclaims = [](const Catalog::Chore& chore) {
    return chore.remove || chore.trimmed_place != 0;
  };
  if (before_reclaim_ && std::ranges::any_of(chores, reclaims)) {
    if (absl::Status status = before_reclaim_(); !status.ok()) {
      signals_.Fail(status);
      return status;
    }
  }
  for (const Catalog::Chore& chore : chores) {
    const absl::Status status =
        chore.remove ? Remove(chore.file) : Write(chore);
    if (status.ok()) continue;
    if (chore.remove || !absl::IsResourceExhausted(status)) {
      signals_.Fail(status);
      return status;
    }
    result = status;
  }
  if (!result.ok()) signals_.Stall(result);
  return result;
}

absl::Status Archive::Remove(const ArchiveFileId& id) {
  // An open file would keep its space.
  unsynced_.Forget(PathOf(id));
  unsynced_names_ = true;
  return medium_.Remove(PathOf(id));
}

absl::Status Archive::Write(const Catalog::Chore& chore) {
  if (chore.place == 0) {
    FIRMLOG_ASSIGN_OR_RETURN(pmem::File* const file,
                             Create(PathOf(chore.file)));
    return WriteTo(*file, chore);
  }
  const absl::StatusOr<pmem::File*> file = Reopen(chore);
  FIRMLOG_RETURN_IF_ERROR(unsynced_.failure());
  absl::Status status = file.ok() ? WriteTo(**file, chore) : file.status();
  // To write part of a block, the kernel reads it. If the whole disk has
  // failed, so will the new file.
  const bool lost = file.ok() ? pmem::IsUnreadable(status)
                              : !absl::IsResourceExhausted(status);
  return lost ? Abandon(chore.file, std::string(status.message())) : status;
}

absl::StatusOr<pmem::File*> Archive::Create(const std::string& path) {
  if (pmem::File* const held = unsynced_.Find(path);
      held != nullptr && absl::IsNotFound(held->SizeAtPath().status())) {
    unsynced_.Forget(path);
  }
  unsynced_names_ = true;
  FIRMLOG_RETURN_IF_ERROR(KeepDirectory());
  auto file = unsynced_.Open(path, pmem::OpenMode::kCreate);
  if (!absl::IsNotFound(file.status())) return file;
  // The directory has gone just now.
  FIRMLOG_RETURN_IF_ERROR(KeepDirectory());
  return unsynced_.Open(path, pmem::OpenMode::kCreate);
}

// The chore's records were acknowledged before this looks. So none that is
// acknowledged after a file has gone is written to it.
absl::StatusOr<pmem::File*> Archive::Reopen(const Catalog::Chore& chore) {
  const std::string path = PathOf(chore.file);
  pmem::File* file = unsynced_.Find(path);
  absl::StatusOr<uint64_t> size = 0;
  if (file != nullptr) size = file->SizeAtPath();
  // A whole copy in its place will do.
  if (file == nullptr || absl::IsNotFound(size.status())) {
    unsynced_names_ |= file != nullptr;
    unsynced_.Forget(path);
    FIRMLOG_ASSIGN_OR_RETURN(file,
                             unsynced_.Open(path, pmem::OpenMode::kWrite));
    size = file->SizeAtPath();
  }
  FIRMLOG_RETURN_IF_ERROR(size.status());
  if (*size < chore.place) return absl::DataLossError(path + " is too short");
  const pmem::FileLabel label =
      ArchiveLabel(catalog_.store_id(), chore.salt, chore.file.first.offset);
  std::array<char, sizeof(pmem::FileHeader)> header{};
  FIRMLOG_RETURN_IF_ERROR(file->Read(0, header).status());
  FIRMLOG_ASSIGN_OR_RETURN(
      const bool ours,
      pmem::HasLabel({header.data(), header.size()}, label, path));
  if (ours) return file;
  return absl::DataLossError(path + " is damaged, or has been replaced");
}

absl::Status Archive::Abandon(const ArchiveFileId& id, std::string_view cause) {
  abandoned_any_ = true;
  const std::optional<Catalog::Loss> loss = catalog_.Abandon(id);
  if (!loss.has_value()) return absl::OkStatus();
  signals_.NoticeCorruption(LostFile(*loss, cause));
  // Its header keeps its name, which tells the next start that the archive is
  // mounted, and a backup which of its files this is.
  const std::string path = PathOf(id);
  if (!absl::IsNotFound(medium_.FileSize(path).status())) {
    return absl::OkStatus();
  }
  FIRMLOG_ASSIGN_OR_RETURN(pmem::File* const file, Create(path));
  return file->Write(
      0, pmem::BytesOf(pmem::MakeFileHeader(ArchiveLabel(
             catalog_.store_id(), loss->log.salt, id.first.offset))));
}

absl::Status Archive::KeepDirectory() {
  if (directory_->IsAtPath()) return absl::OkStatus();
  auto found = medium_.OpenDirectory(path_, /*lock=*/false);
  if (absl::IsNotFound(found.status())) {
    found = medium_.OpenDirectory(data_dir(), /*lock=*/false);
  }
  if (absl::IsResourceExhausted(found.status())) return found.status();
  // The next start would not find what was written under a mount point, or
  // outside a store. The journal keeps it instead.
  if (!found.ok() || (*found)->device() != directory_->device() ||
      !medium_.FileSize(data_dir() + "/store").ok()) {
    return absl::DataLossError(
        path_ + " was unmounted, or taken away with its store, while in use");
  }
  FIRMLOG_RETURN_IF_ERROR(medium_.CreateDirectory(path_));
  FIRMLOG_ASSIGN_OR_RETURN(directory_,
                           medium_.OpenDirectory(path_, /*lock=*/false));
  return absl::OkStatus();
}

bool Archive::IsShort(const ArchiveFileId& id) const {
  const uint64_t written = catalog_.WrittenBytes(id);
  const absl::StatusOr<uint64_t> size = medium_.FileSize(PathOf(id));
  return (size.ok() || absl::IsNotFound(size.status())) &&
         size.value_or(0) < written;
}

void Archive::Patrol(bool all) {
  if (all || unpatrolled_.empty()) unpatrolled_ = catalog_.Files();
  for (size_t count = 0;
       !unpatrolled_.empty() && (all || count < kFilesInPatrol); ++count) {
    const ArchiveFileId id = unpatrolled_.back();
    unpatrolled_.pop_back();
    if (!IsShort(id)) continue;
    const std::lock_guard lock(chores_mutex_);
    // A trim may have removed it.
    if (signals_.failed() || !IsShort(id)) continue;
    absl::Status status = KeepDirectory();
    if (status.ok()) {
      status = Abandon(id, PathOf(id) + " is missing or too short");
    }
    if (!status.ok() && !absl::IsResourceExhausted(status)) {
      signals_.Fail(status);
    }
  }
}

absl::Status Archive::WriteTo(pmem::File& file, const Catalog::Chore& chore) {
  // Whole pages only, and never the header's.
  const uint64_t page =
      std::min<uint64_t>(pmem::kBlockBytes, catalog_.layout().block_bytes());
  const auto discard_before = [&](uint64_t end) {
    end = pmem::AlignDown(std::min(end, chore.trimmed_place), page);
    if (end > page) file.Discard(page, end - page);
  };
  // Before the write too, which may need the space.
  discard_before(chore.place);
  if (!chore.bytes.empty()) {
    FIRMLOG_RETURN_IF_ERROR(file.Write(chore.place, chore.bytes));
  }
  if (chore.trimmed_place > chore.place) discard_before(chore.trimmed_place);
  if (chore.bytes.size() >= tuning_.archive_write_bytes) file.StartWriteback();
  catalog_.FinishWrite(chore);
  return absl::OkStatus();
}

absl::Status Archive::Sync() {
  CatchUp();
  FIRMLOG_RETURN_IF_ERROR(DoChores(/*all=*/true));
  pmem::UnsyncedFiles files(medium_);
  std::shared_ptr<pmem::Directory> directory;
  {
    const std::lock_guard lock(chores_mutex_);
    std::swap(files, unsynced_);
    if (std::exchange(unsynced_names_, false)) directory = directory_;
  }
  absl::Status status = files.Sync();
  if (status.ok() && directory != nullptr) status = directory->Sync();
  // Even for lack of space: what a failed sync dropped, a retry would not
  // write.
  if (!status.ok()) signals_.Fail(status);
  return status;
}

}  // namespace firmlog::engine
