#include "server/tools/offline_store.h"

#include <bit>

#include "absl/strings/str_format.h"
#include "pmem/check.h"
#include "server/engine/base/errors.h"
#include "server/tools/salvage.h"

namespace firmlog::tools {

OfflineStore::OfflineStore(pmem::Medium& medium, engine::StoreFiles files,
                           const engine::Tuning& tuning,
                           const engine::TierOptions& tier,
                           engine::Unreadable unreadable)
    : tuning_(tuning),
      files_(std::move(files)),
      catalog_(files_, tuning_, signals_),
      archive_({medium, files_.data_dir, tier}, catalog_, signals_,
               unreadable) {}

absl::StatusOr<std::unique_ptr<OfflineStore>> OfflineStore::Open(
    pmem::Medium& medium, const engine::Options& options,
    const engine::Tuning& tuning) {
  using Task = engine::StoreFiles::Task;
  const std::string& directory = options.data_dir;
  auto files = engine::StoreFiles::OpenDataDir(medium, options);
  if (absl::IsNotFound(files.status())) {
    if (!medium.FileSize(Manifest::PathIn(directory)).ok()) {
      return absl::NotFoundError(absl::StrFormat(
          "%s holds neither a store nor a finished backup", directory));
    }
    FIRMLOG_ASSIGN_OR_RETURN(auto lock,
                             medium.OpenDirectory(directory, /*lock=*/true));
    FIRMLOG_ASSIGN_OR_RETURN(Manifest manifest,
                             Manifest::Read(medium, directory));
    FIRMLOG_ASSIGN_OR_RETURN(
        auto store,
        FromBackup(medium, directory, std::move(manifest), options.tier));
    store->files_.data_lock = std::move(lock);
    return store;
  }
  FIRMLOG_RETURN_IF_ERROR(engine::UnreadableAsCorrupt(files.status()));
  FIRMLOG_RETURN_IF_ERROR(files->CheckDone(medium, Task::kRepair));
  auto store = FromCheckpoint(medium, *std::move(files), tuning, options.tier,
                              engine::Unreadable::kIsDamage);
  FIRMLOG_RETURN_IF_ERROR(engine::UnreadableAsCorrupt(
      store.ok() ? (*store)->LoadRecords() : store.status()));
  return store;
}

absl::StatusOr<std::unique_ptr<OfflineStore>> OfflineStore::FromBackup(
    pmem::Medium& medium, const std::string& directory, Manifest manifest,
    const engine::TierOptions& tier) {
  const engine::SnapshotInfo& info = manifest.info;
  std::unique_ptr<OfflineStore> store(
      new OfflineStore(medium,
                       {.data_dir = directory,
                        .id = info.store,
                        .archive_block_bytes = info.archive_block_bytes},
                       {}, tier, engine::Unreadable::kIsDamage));
  FIRMLOG_ASSIGN_OR_RETURN(
      store->state_,
      engine::State::Load(std::move(manifest.pages), info.counters, directory));
  for (const engine::SnapshotSegment& file : manifest.files) {
    FIRMLOG_ASSIGN_OR_RETURN(const engine::Copies copies,
                             store->segments().CopiesOf(file.id));
    store->found_[file.id.log_id].push_back(
        {.segment = file.id, .copies = copies});
  }
  store->CoverLogs();
  return store;
}

absl::StatusOr<std::unique_ptr<OfflineStore>> OfflineStore::FromCheckpoint(
    pmem::Medium& medium, engine::StoreFiles files,
    const engine::Tuning& tuning, const engine::TierOptions& tier,
    engine::Unreadable unreadable) {
  FIRMLOG_RETURN_IF_ERROR(
      files.CheckDone(medium, engine::StoreFiles::Task::kMoveJournal));
  FIRMLOG_RETURN_IF_ERROR(files.OpenJournalDir(medium));
  std::unique_ptr<OfflineStore> store(
      new OfflineStore(medium, std::move(files), tuning, tier, unreadable));
  const engine::StoreFiles& opened = store->files_;
  FIRMLOG_ASSIGN_OR_RETURN(store->control_block_, opened.OpenControl(medium));
  const auto control =
      std::bit_cast<engine::Control>(store->control_block_->value());
  std::vector<std::unique_ptr<pmem::Page>> pages;
  FIRMLOG_ASSIGN_OR_RETURN(
      store->page_store_,
      pmem::PageStore::Open(medium, opened.journal_dir, opened.id, tuning.pages,
                            control.pages, pages));
  FIRMLOG_ASSIGN_OR_RETURN(
      store->state_, engine::State::Load(std::move(pages), control.counters,
                                         opened.journal_dir));
  return store;
}

absl::Status OfflineStore::LoadRecords() {
  FIRMLOG_ASSIGN_OR_RETURN(found_,
                           segments().List(files_.id, catalog_.layout()));
  CoverLogs();
  FIRMLOG_ASSIGN_OR_RETURN(journal_damage_, Salvage(*this));
  return absl::OkStatus();
}

void OfflineStore::CoverLogs() {
  for (const auto& [name, log] : state_->logs()) {
    catalog_.AddLog(state_->Row(log),
                    engine::CoverLog(state_->Row(log), found_));
  }
}

std::vector<engine::LogView> OfflineStore::Logs() const {
  std::vector<engine::LogView> logs;
  for (const auto& [name, log] : state_->logs()) logs.push_back(ViewOf(log));
  return logs;
}

std::vector<engine::LogView> OfflineStore::PartsInReach(
    const engine::LogView& log) const {
  std::vector<engine::LogView> parts = {log};
  if (segments().cold() != nullptr) return parts;
  for (const auto& [id, end, no_tail, copies] : catalog_.Extents(log)) {
    if (copies.object_bytes == 0 || id.first.lsn >= log.end.lsn) continue;
    // A store's own copy is not in reach either: if it is damaged, a repair
    // would give up records that the object has.
    const bool is_backup = !control_block_.has_value();
    if (is_backup &&
        segments().Size(id, engine::Form::kCompressed).value_or(0) >=
            catalog_.WrittenBytes(id)) {
      continue;
    }
    parts.back().end = id.first;
    // A gap at the end of the part is dated by this.
    if (const auto stub =
            segments().TableOf(id, engine::Form::kStub).value_or(nullptr)) {
      parts.back().last_time = stub->rows.front().time;
    }
    if (parts.back().first.lsn >= id.first.lsn) parts.pop_back();
    if (end.lsn >= log.end.lsn) break;
    parts.emplace_back(log).first = end;
  }
  return parts;
}

absl::Status WriteTailsToSegments(pmem::Medium& medium,
                                  const engine::StoreFiles& files) {
  const engine::SegmentStore segments(medium, files.data_dir);
  FIRMLOG_ASSIGN_OR_RETURN(
      const engine::FoundSegments found,
      segments.List(files.id, engine::BlockLayout(files.archive_block_bytes)));
  return segments.WriteTailsOf(found);
}

}  // namespace firmlog::tools
