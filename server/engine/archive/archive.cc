#include "server/engine/archive/archive.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "absl/strings/str_format.h"
#include "pmem/check.h"
#include "server/engine/archive/archive_recovery.h"
#include "server/engine/format/levels.h"
#include "server/engine/format/tails_format.h"

namespace firmlog::engine {
namespace {

// The catalog's buffers hold this many times Tuning::archive_write_bytes.
constexpr size_t kBufferedWrites = 64;
constexpr size_t kSegmentsInPatrol = 256;

}  // namespace

Archive::Archive(SegmentStore segments,
                 std::unique_ptr<pmem::Directory> directory, Catalog& catalog,
                 Journal& journal, const Tuning& tuning, Signals& signals,
                 uint32_t required_level)
    : ReadableArchive(std::move(segments), catalog, signals,
                      Unreadable::kIsDamage),
      catalog_(catalog),
      journal_(journal),
      tuning_(tuning),
      required_level_(required_level),
      directory_(std::move(directory)) {
  MeasureSpace();
}

void Archive::CatchUp() { Ingest(/*writing=*/false); }

void Archive::Ingest(bool writing) {
  auto [wanted, taken] = catalog_.Ingest(journal_);
  while (taken != 0) {
    // On a full disk the buffers grow instead, up to what the journal holds:
    // the entries that free space must be able to pass.
    const bool has_space = !signals_.health.checkpoint_stalled.load();
    if (has_space &&
        buffered_bytes() > kBufferedWrites * tuning_.archive_write_bytes) {
      DoChores(/*all=*/true).IgnoreError();
    }
    if (taken >= wanted) break;
    // While the bytes are in the cache, and before their buffer has to grow.
    if (writing && has_space && catalog_.buffers().has_full_buffer()) {
      DoChores(/*all=*/false).IgnoreError();
    }
    wanted -= taken;
    taken = catalog_.Ingest(journal_).second;
  }
}

bool Archive::Watch(Watcher& watcher, uint64_t lsn) {
  if (!catalog_.Watch(watcher, lsn)) return false;
  // The sequencer did not know of this watch when it last committed.
  if (journal_.HasUnconsumed()) signals_.archiver.Wake();
  return true;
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
  if (signals_.health.disk_low.load() == low) return;
  signals_.health.disk_low.store(low);
  signals_.health.Notice(
      low ? absl::StrFormat("refusing appends: the disk of %s has %d bytes "
                            "free, and must keep the journal's size, %d",
                            segments_.directory(), *free_bytes, needed)
          : absl::StrFormat("the disk of %s has room again",
                            segments_.directory()));
}

absl::Status Archive::DoChores(bool all, std::string* tails) {
  const std::lock_guard lock(chores_mutex_);
  FIRMLOG_RETURN_IF_ERROR(signals_.health.failure());
  in_chores_.store(true);
  absl::Status status;
  // An abandoned file leaves chores for a new one.
  do {
    abandoned_any_ = false;
    std::vector<Chore> chores = catalog_.buffers().TakeChores(all);
    if (tails != nullptr) *tails = SetTailsAside(chores);
    status = DoEach(chores);
  } while (status.ok() && abandoned_any_);
  in_chores_.store(false);
  return status;
}

std::string Archive::SetTailsAside(std::vector<Chore>& chores) const {
  if (!MayKeepTails()) return {};
  // A file that is open will be synced in any case.
  const auto waiting =
      std::ranges::stable_partition(chores, [&](const Chore& c) {
        return !c.may_wait || segments_.Find(unsynced_, c.segment) != nullptr;
      });
  if (waiting.size() < tuning_.min_tails) return {};
  std::vector<StoredTail> tails;
  for (const Chore& chore : waiting) {
    tails.push_back(
        {chore.segment.log_id, chore.segment.first, chore.place, chore.bytes});
  }
  std::string file = EncodeTails(catalog_.store_id(), tails);
  chores.erase(waiting.begin(), waiting.end());
  return file;
}

absl::Status Archive::DoEach(const std::vector<Chore>& chores) {
  absl::Status result;
  const auto reclaims = [](const Chore& chore) {
    return chore.remove || chore.trimmed_place != 0;
  };
  if (before_reclaim_ && std::ranges::any_of(chores, reclaims)) {
    if (absl::Status status = before_reclaim_(); !status.ok()) {
      signals_.health.Fail(status);
      return status;
    }
  }
  for (const Chore& chore : chores) {
    const absl::Status status =
        chore.remove ? Remove(chore.segment) : Write(chore);
    if (status.ok()) continue;
    if (chore.remove || !absl::IsResourceExhausted(status)) {
      signals_.health.Fail(status);
      return status;
    }
    result = status;
  }
  if (!result.ok()) signals_.health.Stall(result);
  return result;
}

absl::Status Archive::Remove(const SegmentId& id) {
  // An open file would keep its space.
  segments_.Forget(unsynced_, id);
  unsynced_names_ = true;
  return segments_.Remove(id);
}

absl::Status Archive::Write(const Chore& chore) {
  if (chore.is_final) {
    segments_.DiscardBefore(chore.segment, chore.trimmed_place);
    catalog_.buffers().FinishWrite(chore);
    return absl::OkStatus();
  }
  if (chore.place == 0) {
    FIRMLOG_ASSIGN_OR_RETURN(pmem::File* const file, Create(chore.segment));
    return WriteTo(*file, chore);
  }
  const absl::StatusOr<pmem::File*> file = Reopen(chore);
  FIRMLOG_RETURN_IF_ERROR(unsynced_.failure());
  absl::Status status = file.ok() ? WriteTo(**file, chore) : file.status();
  // To write part of a block, the kernel reads it. If the whole disk has
  // failed, so will the new file.
  const bool lost = file.ok() ? pmem::IsUnreadable(status)
                              : !absl::IsResourceExhausted(status);
  return lost ? Abandon(chore.segment, std::string(status.message())) : status;
}

absl::StatusOr<pmem::File*> Archive::Create(const SegmentId& id) {
  if (pmem::File* const held = segments_.Find(unsynced_, id);
      held != nullptr && absl::IsNotFound(held->SizeAtPath().status())) {
    segments_.Forget(unsynced_, id);
  }
  unsynced_names_ = true;
  FIRMLOG_RETURN_IF_ERROR(KeepDirectory());
  auto file = segments_.Open(unsynced_, id, pmem::OpenMode::kCreate);
  if (!absl::IsNotFound(file.status())) return file;
  // The directory has gone just now.
  FIRMLOG_RETURN_IF_ERROR(KeepDirectory());
  return segments_.Open(unsynced_, id, pmem::OpenMode::kCreate);
}

// The chore's records were acknowledged before this looks. So none that is
// acknowledged after a file has gone is written to it.
absl::StatusOr<pmem::File*> Archive::Reopen(const Chore& chore) {
  const SegmentId& id = chore.segment;
  pmem::File* file = segments_.Find(unsynced_, id);
  absl::StatusOr<uint64_t> size = 0;
  if (file != nullptr) size = file->SizeAtPath();
  // A whole copy in its place will do.
  if (file == nullptr || absl::IsNotFound(size.status())) {
    unsynced_names_ |= file != nullptr;
    if (file != nullptr) segments_.Forget(unsynced_, id);
    FIRMLOG_ASSIGN_OR_RETURN(
        file, segments_.Open(unsynced_, id, pmem::OpenMode::kWrite));
    size = file->SizeAtPath();
  }
  FIRMLOG_RETURN_IF_ERROR(size.status());
  if (*size < chore.place) {
    return absl::DataLossError(segments_.Describe(id) + " is too short");
  }
  std::array<char, sizeof(pmem::FileHeader)> header{};
  FIRMLOG_RETURN_IF_ERROR(file->Read(0, header).status());
  FIRMLOG_ASSIGN_OR_RETURN(
      const bool ours, segments_.IsHeader({header.data(), header.size()},
                                          catalog_.store_id(), chore.salt, id));
  if (ours) return file;
  return absl::DataLossError(segments_.Describe(id) +
                             " is damaged, or has been replaced");
}

absl::Status Archive::Abandon(const SegmentId& id, std::string_view cause) {
  abandoned_any_ = true;
  const std::optional<Catalog::Loss> loss = catalog_.Abandon(id);
  if (!loss.has_value()) return absl::OkStatus();
  signals_.health.NoticeCorruption(LostFile(*loss, cause));
  // Its header keeps its name, which tells the next start that the archive is
  // mounted, and a backup which of its files this is.
  if (!absl::IsNotFound(segments_.Size(id).status())) return absl::OkStatus();
  FIRMLOG_ASSIGN_OR_RETURN(pmem::File* const file, Create(id));
  return file->Write(
      0, pmem::BytesOf(SegmentHeader(catalog_.store_id(), loss->log.salt, id)));
}

absl::Status Archive::KeepDirectory() {
  if (directory_->IsAtPath()) return absl::OkStatus();
  pmem::Medium& medium = segments_.medium();
  auto found = segments_.OpenDirectory();
  if (absl::IsNotFound(found.status())) {
    found = medium.OpenDirectory(segments_.owner(), /*lock=*/false);
  }
  if (absl::IsResourceExhausted(found.status())) return found.status();
  // The next start would not find what was written under a mount point, or
  // outside a store. The journal keeps it instead.
  if (!found.ok() || (*found)->device() != directory_->device() ||
      !medium.FileSize(segments_.owner() + "/store").ok()) {
    return absl::DataLossError(
        segments_.directory() +
        " was unmounted, or taken away with its store, while in use");
  }
  FIRMLOG_RETURN_IF_ERROR(segments_.CreateDirectory());
  FIRMLOG_ASSIGN_OR_RETURN(directory_, segments_.OpenDirectory());
  return absl::OkStatus();
}

bool Archive::IsShort(const SegmentId& id) const {
  const uint64_t written = catalog_.WrittenBytes(id);
  const absl::StatusOr<uint64_t> size = segments_.Size(id);
  return (size.ok() || absl::IsNotFound(size.status())) &&
         size.value_or(0) < written;
}

void Archive::Patrol(bool all) {
  catalog_.buffers().FreeIdle();
  segments_.ExpireCaches();
  if (all || unpatrolled_.empty()) unpatrolled_ = catalog_.LiveSegments();
  for (size_t count = 0;
       !unpatrolled_.empty() && (all || count < kSegmentsInPatrol); ++count) {
    const SegmentId id = unpatrolled_.back();
    unpatrolled_.pop_back();
    if (!IsShort(id)) continue;
    const std::lock_guard lock(chores_mutex_);
    // A trim may have removed it.
    if (signals_.health.failed() || !IsShort(id)) continue;
    absl::Status status = KeepDirectory();
    if (status.ok()) {
      status = Abandon(id, segments_.Describe(id) + " is missing or too short");
    }
    if (!status.ok() && !absl::IsResourceExhausted(status)) {
      signals_.health.Fail(status);
    }
  }
}

absl::Status Archive::WriteTo(pmem::File& file, const Chore& chore) {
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
  catalog_.buffers().FinishWrite(chore);
  return absl::OkStatus();
}

// Not on a full disk, which may have no room for the same bytes twice. And if
// the directory has gone, it is the segments' chores that deal with that.
bool Archive::MayKeepTails() const {
  return !signals_.health.disk_full() && directory_->IsAtPath() &&
         std::max<uint64_t>(required_level_,
                            signals_.measurements.level.get()) >= kTailsLevel;
}

absl::Status Archive::Sync(Tails tails) {
  const std::lock_guard syncing(sync_mutex_);
  CatchUp();
  std::string tails_file;
  FIRMLOG_RETURN_IF_ERROR(DoChores(
      /*all=*/true, tails == Tails::kTogether ? &tails_file : nullptr));
  pmem::UnsyncedFiles files(segments_.medium());
  std::unique_lock lock(chores_mutex_);
  std::swap(files, unsynced_);
  const bool names = std::exchange(unsynced_names_, false);
  const std::shared_ptr<pmem::Directory> directory = directory_;
  lock.unlock();
  absl::Status status = files.Sync();
  if (status.ok() && names) status = directory->Sync();
  if (!status.ok()) {
    // Even for lack of space: what a failed sync dropped, a retry would not
    // write.
    signals_.health.Fail(status);
    return status;
  }
  if (tails_file.empty() && !has_tails()) return status;
  return KeepTails(tails_file, *directory);
}

absl::Status Archive::KeepTails(std::string_view file,
                                pmem::Directory& directory) {
  has_tails_.store(true);
  absl::Status status =
      file.empty() ? segments_.RemoveTails() : segments_.ReplaceTails(file);
  // The file went by its path, which may have come to lead elsewhere.
  if (status.ok() && !directory.IsAtPath()) {
    status = absl::NotFoundError(segments_.directory() + " has gone");
  }
  // The tails are still in memory, and the next try writes them to segments.
  if (absl::IsResourceExhausted(status) || absl::IsNotFound(status)) {
    signals_.health.Stall(status);
    return status;
  }
  if (status.ok()) status = directory.Sync();
  if (!status.ok()) {
    signals_.health.Fail(status);
    return status;
  }
  has_tails_.store(!file.empty());
  tail_bytes_.Set(file.size());
  return status;
}

}  // namespace firmlog::engine
