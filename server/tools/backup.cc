#include "server/tools/backup.h"

#include <algorithm>
#include <memory>
#include <set>
#include <utility>

#include "firmlog/error.h"
#include "pmem/check.h"
#include "pmem/unsynced_files.h"
#include "server/engine/store/plain_files.h"
#include "server/tools/manifest.h"
#include "server/tools/offline_store.h"
#include "server/tools/previous_backup.h"

namespace firmlog::tools {
namespace {

using engine::SegmentId;
using engine::SegmentStore;

// The next manifest. It is made before anything else, so it also marks a first
// backup that was cut short.
constexpr char kManifestDraftName[] = "backup.new";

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
      FIRMLOG_RETURN_IF_ERROR(previous_.Load());
    } else if (!names.empty() &&
               std::ranges::count(names, kManifestDraftName) == 0) {
      return Refusal(Reason::kInvalidArgument,
                     directory_ + " is neither empty nor a backup");
    }
    return absl::OkStatus();
  }

  absl::Status Begin(const engine::SnapshotInfo& info, Pages pages) override {
    next_.info = info;
    next_.pages = std::move(pages);
    FIRMLOG_RETURN_IF_ERROR(previous_.CheckContinues(next_));
    FIRMLOG_RETURN_IF_ERROR(
        medium_.OpenFile(draft_, pmem::OpenMode::kCreate).status());
    FIRMLOG_RETURN_IF_ERROR(lock_->Sync());
    FIRMLOG_RETURN_IF_ERROR(segments_.CreateDirectory());
    FIRMLOG_ASSIGN_OR_RETURN(opened_archive_, segments_.OpenDirectory());
    return absl::OkStatus();
  }

  absl::Status Write(const engine::SegmentPiece& piece,
                     std::string_view bytes) override {
    const engine::SnapshotSegment& file = piece.file;
    if (file_ == nullptr) FIRMLOG_RETURN_IF_ERROR(OpenFile(file));
    const uint64_t end = piece.place + bytes.size();
    std::string had(std::clamp(held_end_, piece.place, end) - piece.place,
                    '\0');
    FIRMLOG_RETURN_IF_ERROR(file_->Read(piece.place, had).status());
    if (!std::ranges::equal(had, bytes.substr(0, had.size()), MayBeSame)) {
      return previous_.Differs(file);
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
      FIRMLOG_RETURN_IF_ERROR(previous_.CheckNothingIsGivenUp(next_, *store));
      FIRMLOG_RETURN_IF_ERROR(Inspect(*store));
      FIRMLOG_RETURN_IF_ERROR(ListDamage(*store));
    }
    FIRMLOG_RETURN_IF_ERROR(next_.Write(medium_, draft_));
    FIRMLOG_RETURN_IF_ERROR(
        medium_.Rename(draft_, Manifest::PathIn(directory_)));
    FIRMLOG_RETURN_IF_ERROR(lock_->Sync());
    return Prune();
  }

  const PreviousBackup& previous() const { return previous_; }
  // After Finish().
  const BackupResult& result() const { return result_; }

 private:
  // Nothing else is written over: the daemon's copy may have rotted there.
  absl::Status FillHoles(const engine::SegmentPiece& piece,
                         std::string_view had, std::string_view bytes) {
    const engine::BlockLayout layout(next_.info.archive_block_bytes);
    const uint64_t first = piece.file.id.first.offset;
    const auto index_of = [&](uint64_t place) {
      return std::clamp(place, piece.place, piece.place + had.size()) -
             piece.place;
    };
    for (const auto& hole : previous_.Holes(piece.file.id.log_id)) {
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
      log.first = previous_.FirstUnchecked(log);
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
      for (const auto& [id, end, no_tail] : store.catalog().Extents(log)) {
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

  absl::Status OpenFile(const engine::SnapshotSegment& file) {
    FIRMLOG_ASSIGN_OR_RETURN(
        file_, segments_.Open(unsynced_, file.id, pmem::OpenMode::kCreate));
    next_.files.push_back(file);
    held_end_ = 0;
    if (const auto* const held = previous_.Find(file.id)) {
      held_end_ = held->end;
      const bool grew = file.begin >= held->begin && file.end >= held_end_;
      return grew ? absl::OkStatus() : previous_.Differs(file);
    }
    return file_->Write(0, pmem::BytesOf(engine::SegmentHeader(
                               next_.info.store, file.salt, file.id)));
  }

  // Drops what has been trimmed or deleted.
  absl::Status Prune() {
    std::set<SegmentId> kept;
    for (const engine::SnapshotSegment& file : next_.files) {
      kept.insert(file.id);
      const auto* const held = previous_.Find(file.id);
      const uint64_t end = pmem::AlignDown(file.begin, pmem::kBlockBytes);
      if (held == nullptr || held->begin == file.begin ||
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

  PreviousBackup previous_{segments_};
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
      source(writer.previous().Held(), [&](std::string_view chunk) {
        FIRMLOG_RETURN_IF_ERROR(decoder.Add(chunk));
        if (progress) progress(decoder.bytes(), decoder.info().total_bytes);
        return absl::OkStatus();
      });
  if (decoder.done()) return writer.result();
  return status.ok() ? absl::UnavailableError("the snapshot was cut short")
                     : status;
}

}  // namespace firmlog::tools
