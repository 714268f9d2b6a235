#include "server/engine/archive.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "pmem/check.h"

namespace firmlog::engine {
namespace {

// The catalog's buffers hold this many times Tuning::archive_write_bytes.
constexpr size_t kBufferedWrites = 64;

}  // namespace

Archive::Archive(pmem::Medium& medium, std::string path,
                 std::unique_ptr<pmem::Directory> directory, Catalog& catalog,
                 Journal& journal, const Tuning& tuning, Signals& signals)
    : ArchiveFiles(medium, std::move(path), catalog, signals),
      directory_(std::move(directory)),
      journal_(journal),
      tuning_(tuning) {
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
  const auto free_bytes = directory_->FreeBytes();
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
  absl::Status result;
  const std::vector<Catalog::Chore> chores = catalog_.TakeChores(all);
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
  std::erase_if(unsynced_.files,
                [&id](const OpenFile& open) { return open.id == id; });
  unsynced_.names = true;
  return medium_.Remove(PathOf(id));
}

absl::Status Archive::Write(const Catalog::Chore& chore) {
  std::shared_ptr<pmem::File> file;
  const auto held =
      std::ranges::find(unsynced_.files, chore.file, &OpenFile::id);
  if (held != unsynced_.files.end()) {
    file = held->file;
  } else {
    const bool is_new = chore.place == 0;
    unsynced_.names |= is_new;
    FIRMLOG_ASSIGN_OR_RETURN(
        file,
        medium_.OpenFile(PathOf(chore.file), is_new ? pmem::OpenMode::kCreate
                                                    : pmem::OpenMode::kWrite));
    if (unsynced_.files.size() < tuning_.archive_sync_files) {
      unsynced_.files.push_back({chore.file, file});
    } else {
      unsynced_.more_files = true;
    }
  }

  // Whole pages only, and never the header's.
  const uint64_t page =
      std::min<uint64_t>(pmem::kBlockBytes, catalog_.layout().block_bytes());
  const auto discard_before = [&](uint64_t end) {
    end = pmem::AlignDown(std::min(end, chore.trimmed_place), page);
    if (end > page) file->Discard(page, end - page);
  };
  // Before the write too, which may need the space.
  discard_before(chore.place);
  if (!chore.bytes.empty()) {
    FIRMLOG_RETURN_IF_ERROR(file->Write(chore.place, chore.bytes));
  }
  if (chore.trimmed_place > chore.place) discard_before(chore.trimmed_place);
  if (chore.bytes.size() >= tuning_.archive_write_bytes) file->StartWriteback();
  catalog_.FinishWrite(chore);
  return absl::OkStatus();
}

absl::Status Archive::Sync() {
  CatchUp();
  FIRMLOG_RETURN_IF_ERROR(DoChores(/*all=*/true));
  Unsynced unsynced;
  {
    const std::lock_guard lock(chores_mutex_);
    std::swap(unsynced, unsynced_);
  }
  const absl::Status status = SyncChanges(unsynced);
  // Even for lack of space: what a failed sync dropped, a retry would not
  // write.
  if (!status.ok()) signals_.Fail(status);
  return status;
}

absl::Status Archive::SyncChanges(const Unsynced& unsynced) {
  if (unsynced.more_files) return directory_->SyncFilesystem();
  for (const OpenFile& open : unsynced.files) {
    FIRMLOG_RETURN_IF_ERROR(open.file->Sync());
  }
  return unsynced.names ? directory_->Sync() : absl::OkStatus();
}

}  // namespace firmlog::engine
