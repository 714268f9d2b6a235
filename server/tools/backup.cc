#include "server/tools/backup.h"

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "firmlog/error.h"
#include "firmlog/names.h"
#include "pmem/check.h"
#include "pmem/padded_reader.h"
#include "pmem/unsynced_files.h"
#include "server/engine/store/plain_files.h"
#include "server/tools/manifest.h"
#include "server/tools/offline_store.h"

namespace firmlog::tools {
namespace {

using engine::SegmentId;
using engine::SegmentStore;

// The next manifest. It is made before anything else, so it also marks a first
// backup that was cut short.
constexpr char kManifestDraftName[] = "backup.new";

// The files that were copied with damage, one name on each line. The next run
// asks for them again, since the store may have them back by then.
constexpr char kDamageListName[] = "backup.damaged";

constexpr size_t kScanBytes = size_t{1} << 20;

// A zero may stand for a byte that one of the two disks has lost.
bool MayBeSame(char one, char other) {
  return one == other || one == '\0' || other == '\0';
}

// Files only grow past the ends that the manifest gives, and go only after the
// next manifest has replaced it.
class BackupWriter final : public engine::SnapshotSink {
 public:
  BackupWriter(pmem::Medium& medium, std::string directory)
      : medium_(medium),
        directory_(std::move(directory)),
        segments_(medium, directory_),
        draft_(directory_ + "/" + kManifestDraftName) {}

  absl::Status Open() {
    FIRMLOG_RETURN_IF_ERROR(medium_.CreateDirectory(directory_));
    FIRMLOG_ASSIGN_OR_RETURN(lock_,
                             medium_.OpenDirectory(directory_, /*lock=*/true));
    FIRMLOG_ASSIGN_OR_RETURN(auto names, medium_.List(directory_));
    std::erase(names, "lost+found");
    if (std::ranges::count(names, engine::kBackupManifestName) != 0) {
      FIRMLOG_RETURN_IF_ERROR(LoadPrevious());
    } else if (!names.empty() &&
               std::ranges::count(names, kManifestDraftName) == 0) {
      return Refusal(Reason::kInvalidArgument,
                     directory_ + " is neither empty nor a backup");
    }
    return absl::OkStatus();
  }

  std::vector<engine::HeldFile> Held() const {
    std::vector<engine::HeldFile> held;
    held.reserve(held_.size());
    for (const auto& [id, file] : held_) {
      if (!WasDamaged(id)) held.push_back({id, file.end});
    }
    // The rest are sent again, and compared.
    held.resize(std::min(
        held.size(), engine::kMaxHeldFilesBytes / sizeof(engine::HeldFile)));
    return held;
  }

  absl::Status Begin(const engine::SnapshotInfo& info, Pages pages) override {
    next_.info = info;
    next_.pages = std::move(pages);
    if (previous_.has_value()) FIRMLOG_RETURN_IF_ERROR(CheckContinues());
    FIRMLOG_RETURN_IF_ERROR(
        medium_.OpenFile(draft_, pmem::OpenMode::kCreate).status());
    FIRMLOG_RETURN_IF_ERROR(lock_->Sync());
    FIRMLOG_RETURN_IF_ERROR(segments_.CreateDirectory());
    FIRMLOG_ASSIGN_OR_RETURN(opened_archive_, segments_.OpenDirectory());
    return absl::OkStatus();
  }

  absl::Status Write(const engine::FilePiece& piece,
                     std::string_view bytes) override {
    const engine::SnapshotFile& file = piece.file;
    if (file_ == nullptr) FIRMLOG_RETURN_IF_ERROR(OpenFile(file));
    const uint64_t end = piece.place + bytes.size();
    std::string had(std::clamp(held_end_, piece.place, end) - piece.place,
                    '\0');
    FIRMLOG_RETURN_IF_ERROR(file_->Read(piece.place, had).status());
    if (!std::ranges::equal(had, bytes.substr(0, had.size()), MayBeSame)) {
      return Differs(file);
    }
    if (had != bytes.substr(0, had.size())) {
      FIRMLOG_RETURN_IF_ERROR(FillHoles(piece, had, bytes));
    }
    if (had.size() < bytes.size()) {
      FIRMLOG_RETURN_IF_ERROR(
          file_->Write(piece.place + had.size(), bytes.substr(had.size())));
      file_->StartWriteback();
    }
    if (end == file.end) file_ = nullptr;
    return absl::OkStatus();
  }

  absl::Status Finish() override {
    FIRMLOG_RETURN_IF_ERROR(unsynced_.Sync());
    FIRMLOG_RETURN_IF_ERROR(opened_archive_->Sync());
    {
      FIRMLOG_ASSIGN_OR_RETURN(const auto store, OpenNext());
      FIRMLOG_RETURN_IF_ERROR(CheckNothingIsGivenUp(*store));
      FIRMLOG_RETURN_IF_ERROR(Inspect(*store));
      FIRMLOG_RETURN_IF_ERROR(ListDamage(*store));
    }
    FIRMLOG_RETURN_IF_ERROR(next_.Write(medium_, draft_));
    FIRMLOG_RETURN_IF_ERROR(
        medium_.Rename(draft_, Manifest::PathIn(directory_)));
    FIRMLOG_RETURN_IF_ERROR(lock_->Sync());
    return Prune();
  }

  // After Finish().
  const BackupResult& result() const { return result_; }

 private:
  // Damaged frames of the backup before, as offsets in a log's stream.
  struct Hole {
    uint64_t begin = 0;
    uint64_t end = 0;
  };

  bool WasDamaged(const SegmentId& id) const {
    return damaged_.contains(SegmentStore::NameOf(id));
  }

  // Nothing else is written over: the daemon's copy may have rotted there.
  absl::Status FillHoles(const engine::FilePiece& piece, std::string_view had,
                         std::string_view bytes) {
    const engine::BlockLayout layout(next_.info.archive_block_bytes);
    const uint64_t first = piece.file.id.first.offset;
    const auto index_of = [&](uint64_t place) {
      return std::clamp(place, piece.place, piece.place + had.size()) -
             piece.place;
    };
    for (const Hole& hole : holes_[piece.file.id.log_id]) {
      if (hole.end <= first) continue;
      // With the stamps at its two ends.
      const size_t begin = index_of(
          hole.begin > first ? layout.FileBytes(hole.begin - first) : 0);
      const size_t end = index_of(layout.Place(hole.end - first));
      std::string merged(had.substr(begin, end - begin));
      std::ranges::transform(merged, bytes.substr(begin), merged.begin(),
                             std::bit_or<char>());
      if (merged.empty()) continue;
      FIRMLOG_RETURN_IF_ERROR(file_->Write(piece.place + begin, merged));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<OfflineStore>> OpenNext() {
    Manifest copy{.info = next_.info, .files = next_.files};
    for (const auto& page : next_.pages) {
      copy.pages.push_back(std::make_unique<pmem::Page>(*page));
    }
    return OfflineStore::FromBackup(medium_, directory_, std::move(copy));
  }

  // Checks the records that the backup before did not have intact.
  absl::Status Inspect(OfflineStore& store) {
    result_ = {.info = next_.info};
    for (engine::LogView log : store.Logs()) {
      ++result_.log_count;
      result_.stored_bytes += log.end.offset - log.first.offset;
      if (checked_[log.id].lsn > log.first.lsn) log.first = checked_[log.id];
      FIRMLOG_RETURN_IF_ERROR(InspectLog(store, log, result_.damage));
    }
    std::erase_if(result_.damage, [](const Finding& finding) {
      return finding.kind == Finding::Kind::kGap;
    });
    return absl::OkStatus();
  }

  absl::Status ListDamage(OfflineStore& store) {
    std::string names;
    for (const Finding& finding : result_.damage) {
      const engine::LogView log =
          store.ViewOf(*store.state().FindByName(finding.log));
      for (const auto& [id, end] : store.catalog().Extents(log)) {
        if (id.first.lsn < finding.end_lsn && finding.first_lsn < end.lsn) {
          names += SegmentStore::NameOf(id) + "\n";
        }
      }
    }
    const std::string path = directory_ + "/" + kDamageListName;
    if (names.empty()) return medium_.Remove(path);
    FIRMLOG_RETURN_IF_ERROR(engine::ReplaceFile(
        medium_, path, [&](pmem::File& file) { return file.Write(0, names); }));
    return lock_->Sync();
  }

  absl::Status LoadDamageList() {
    const std::string path = directory_ + "/" + kDamageListName;
    std::string names(medium_.FileSize(path).value_or(0), '\0');
    FIRMLOG_RETURN_IF_ERROR(
        pmem::PaddedReader(medium_, path).Read(0, names).status());
    damaged_ = absl::StrSplit(names, '\n');
    return absl::OkStatus();
  }

  absl::Status LoadPrevious() {
    FIRMLOG_ASSIGN_OR_RETURN(Manifest manifest,
                             Manifest::Read(medium_, directory_));
    previous_ = manifest.info;
    FIRMLOG_RETURN_IF_ERROR(LoadDamageList());
    const std::vector<engine::SnapshotFile> files = manifest.files;
    FIRMLOG_ASSIGN_OR_RETURN(
        const auto store,
        OfflineStore::FromBackup(medium_, directory_, std::move(manifest)));
    for (const auto& [name, log] : store->state().logs()) {
      const engine::LogRow& row = store->state().Row(log);
      checked_[row.id] = row.end;
      previous_ids_[engine::LogSalt(previous_->store, row)] = row.id;
    }
    for (const engine::SnapshotFile& file : files) {
      if (segments_.Size(file.id).value_or(0) >= file.end) {
        held_[file.id] = file;
        engine::Position& checked = checked_[file.id.log_id];
        if (WasDamaged(file.id) && file.id.first.lsn < checked.lsn)
          checked = file.id.first;
      } else {
        checked_.erase(file.id.log_id);
      }
    }
    return FindHoles(*store);
  }

  absl::Status FindHoles(OfflineStore& store) {
    for (const engine::LogView& log : store.Logs()) {
      engine::Scanner scanner(store.archive(), log);
      const engine::Position checked = checked_[log.id];
      for (auto at = checked.lsn > log.first.lsn ? checked : log.first;
           at.lsn < log.end.lsn;) {
        FIRMLOG_ASSIGN_OR_RETURN(const engine::Span span,
                                 scanner.SpanAt(at, kScanBytes));
        if (!span.frame.has_value()) {
          holes_[log.id].push_back({at.offset, span.end.offset});
        }
        at = span.end;
      }
    }
    return absl::OkStatus();
  }

  absl::Status Diverged(std::string_view how) const {
    return absl::FailedPreconditionError(absl::StrFormat(
        "the backup in %s cannot be brought up to date: %s. Keep it, and back "
        "up into a new directory",
        directory_, how));
  }
  absl::Status Differs(const engine::SnapshotFile& file) const {
    return Diverged(absl::StrFormat("its %s differs from the daemon's",
                                    SegmentStore::NameOf(file.id)));
  }

  absl::Status CheckContinues() const {
    if (next_.info.store != previous_->store) {
      return Diverged(absl::StrFormat("it is of the store %s, not %s",
                                      pmem::FormatStoreId(previous_->store),
                                      pmem::FormatStoreId(next_.info.store)));
    }
    if (next_.info.sequence < previous_->sequence) {
      return Diverged("it is newer than the daemon's store");
    }
    // It may have the only copy of what the store has lost.
    absl::Status status;
    for (const auto& page : next_.pages) {
      if (engine::RowHeap::KindOf(*page) != engine::kLogRow) continue;
      Pages one;
      one.push_back(std::make_unique<pmem::Page>(*page));
      const engine::RowHeap heap(std::move(one));
      heap.ForEach(engine::kLogRow, [&](engine::RowRef ref) {
        const auto& row = heap.Get<engine::LogRow>(ref);
        // A survivor's sequences may be behind those of the group before it.
        const auto before =
            previous_ids_.find(engine::LogSalt(previous_->store, row));
        if (row.repaired_sequence <= previous_->sequence &&
            (before == previous_ids_.end() || before->second == row.id)) {
          return;
        }
        status = Diverged(absl::StrFormat("log %s has been repaired since",
                                          Quote(row.name.view())));
      });
    }
    return status;
  }

  // A store that has lost a file no longer lists it, and Prune() would then
  // remove what may be the only copy.
  absl::Status CheckNothingIsGivenUp(OfflineStore& store) {
    std::map<std::string, engine::SnapshotFile> dropped;
    for (const auto& [id, file] : held_)
      dropped[SegmentStore::NameOf(id)] = file;
    for (const auto& file : next_.files)
      dropped.erase(SegmentStore::NameOf(file.id));
    const engine::BlockLayout& layout = store.catalog().layout();
    for (const auto& [name, file] : dropped) {
      const engine::State::Log* const log =
          store.state().FindById(file.id.log_id);
      if (log == nullptr) continue;
      engine::LogView view = store.ViewOf(*log);
      const uint64_t end = file.id.first.offset + layout.StreamBytes(file.end);
      if (end <= view.first.offset) continue;
      // Another member may only have divided the same records differently.
      if (file.id.first.lsn > view.first.lsn) view.first = file.id.first;
      engine::Scanner scanner(store.archive(), view);
      for (engine::Position at = view.first;
           at.offset < std::min(end, view.end.offset);) {
        FIRMLOG_ASSIGN_OR_RETURN(const auto frame,
                                 scanner.TryFrame(at, kScanBytes));
        if (!frame.has_value()) {
          return Diverged(absl::StrFormat(
              "the daemon has lost records that its %s holds", name));
        }
        at = frame->next;
      }
    }
    return absl::OkStatus();
  }

  absl::Status OpenFile(const engine::SnapshotFile& file) {
    FIRMLOG_ASSIGN_OR_RETURN(
        file_, segments_.Open(unsynced_, file.id, pmem::OpenMode::kCreate));
    next_.files.push_back(file);
    held_end_ = 0;
    if (const auto held = held_.find(file.id); held != held_.end()) {
      held_end_ = held->second.end;
      const bool grew =
          file.begin >= held->second.begin && file.end >= held_end_;
      return grew ? absl::OkStatus() : Differs(file);
    }
    return file_->Write(0, pmem::BytesOf(engine::SegmentHeader(
                               next_.info.store, file.salt, file.id)));
  }

  // Drops what has been trimmed or deleted.
  absl::Status Prune() {
    std::set<SegmentId> kept;
    for (const engine::SnapshotFile& file : next_.files) {
      kept.insert(file.id);
      const auto held = held_.find(file.id);
      const uint64_t end = pmem::AlignDown(file.begin, pmem::kBlockBytes);
      if (held == held_.end() || held->second.begin == file.begin ||
          end <= pmem::kBlockBytes) {
        continue;
      }
      FIRMLOG_ASSIGN_OR_RETURN(const auto opened,
                               segments_.Open(file.id, pmem::OpenMode::kWrite));
      opened->Discard(pmem::kBlockBytes, end - pmem::kBlockBytes);
    }
    return segments_.RemoveAllBut(
        [&](const SegmentId& id) { return kept.contains(id); },
        /*strays_too=*/false);
  }

  pmem::Medium& medium_;
  const std::string directory_;
  const SegmentStore segments_;
  const std::string draft_;
  std::unique_ptr<pmem::Directory> lock_;
  std::unique_ptr<pmem::Directory> opened_archive_;

  std::optional<engine::SnapshotInfo> previous_;
  std::map<SegmentId, engine::SnapshotFile> held_;
  std::map<uint64_t, engine::Position> checked_;  // By log.
  std::map<uint64_t, std::vector<Hole>> holes_;   // By log.
  // By salt, which a log keeps through any number of rewinds.
  std::map<uint64_t, uint64_t> previous_ids_;
  std::set<std::string> damaged_;  // Of `held_`.

  Manifest next_;
  BackupResult result_;
  pmem::UnsyncedFiles unsynced_{medium_};
  pmem::File* file_ = nullptr;  // Within a file, of `unsynced_`.
  uint64_t held_end_ = 0;       // Of that file.
};

}  // namespace

absl::StatusOr<BackupResult> Backup(pmem::Medium& medium,
                                    const std::string& directory,
                                    SnapshotSource source,
                                    const Progress& progress) {
  BackupWriter writer(medium, directory);
  FIRMLOG_RETURN_IF_ERROR(writer.Open());
  engine::SnapshotDecoder decoder(writer);
  const absl::Status status =
      source(writer.Held(), [&](std::string_view chunk) {
        FIRMLOG_RETURN_IF_ERROR(decoder.Add(chunk));
        if (progress) progress(decoder.bytes(), decoder.info().total_bytes);
        return absl::OkStatus();
      });
  if (decoder.done()) return writer.result();
  return status.ok() ? absl::UnavailableError("the snapshot was cut short")
                     : status;
}

}  // namespace firmlog::tools
