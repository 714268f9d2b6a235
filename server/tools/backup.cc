#include "server/tools/backup.h"

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "firmlog/error.h"
#include "pmem/check.h"
#include "pmem/unsynced_files.h"
#include "server/engine/format/object_names.h"
#include "server/engine/store/plain_files.h"
#include "server/engine/store/segment_reader.h"
#include "server/tools/manifest.h"
#include "server/tools/offline_store.h"
#include "server/tools/previous_backup.h"

namespace firmlog::tools {
namespace {

using engine::Form;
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
    if (file_ == nullptr && segments_.IsFinal(file.id)) {
      FIRMLOG_ASSIGN_OR_RETURN(const bool is_taken,
                               TakeBesideFinal(piece, bytes));
      if (is_taken) return absl::OkStatus();
    }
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

  absl::Status WriteWhole(const engine::WholeFile& whole,
                          std::string bytes) override {
    const engine::SnapshotSegment& file = whole.file;
    const engine::SnapshotSegment* const held = previous_.Find(file.id);
    if (held == nullptr ? bytes.empty()
                        : file.begin < held->begin ||
                              (bytes.empty() && file.end > held->end)) {
      return previous_.Differs(file);
    }
    // The daemon has not been told of a file past the bound of Held().
    const bool is_needless_stub = held != nullptr && whole.form == Form::kStub;
    if (is_needless_stub &&
        (file.end > held->end || previous_.WasDamaged(file.id)))
      return previous_.WouldTradeForStub(file.id);
    if (bytes.empty() || is_needless_stub) {
      next_.files.push_back(file);
      return absl::OkStatus();
    }
    FIRMLOG_RETURN_IF_ERROR(AddForm(file, whole.form, std::move(bytes)));
    // Reads try these first, so they may hold only what is known to be right.
    const std::span earlier =
        std::span(engine::kForms).first(static_cast<size_t>(whole.form));
    if (held == nullptr || previous_.WasDamaged(file.id)) {
      if (!std::ranges::any_of(
              earlier, [&](Form form) { return segments_.Has(file.id, form); }))
        return absl::OkStatus();
      FIRMLOG_RETURN_IF_ERROR(opened_archive_->Sync());
      return segments_.Remove(file.id, earlier);
    }
    if (!segments_.Has(file.id, Form::kPlain)) return absl::OkStatus();
    FIRMLOG_ASSIGN_OR_RETURN(const auto plain,
                             segments_.Open(file.id, pmem::OpenMode::kWrite));
    FIRMLOG_RETURN_IF_ERROR(plain->Truncate(std::min(
        held->end, segments_.Size(file.id, Form::kPlain).value_or(0))));
    FIRMLOG_RETURN_IF_ERROR(plain->Sync());
    return CheckContinues(*held, file);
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
    const bool has_final = std::ranges::any_of(
        next_.files,
        [this](const auto& file) { return segments_.IsFinal(file.id); });
    FIRMLOG_RETURN_IF_ERROR(next_.Write(
        medium_, draft_,
        has_final ? engine::kCompressedLevel : engine::kFirstLevel));
    FIRMLOG_RETURN_IF_ERROR(
        medium_.Rename(draft_, Manifest::PathIn(directory_)));
    FIRMLOG_RETURN_IF_ERROR(lock_->Sync());
    return Prune();
  }

  const PreviousBackup& previous() const { return previous_; }
  // After Finish().
  const BackupResult& result() const { return result_; }

 private:
  // Atomically. The segment's other forms go with the next manifest.
  absl::Status AddForm(const engine::SnapshotSegment& file, Form form,
                       std::string bytes) {
    next_.files.push_back(file);
    new_forms_[file.id] = form;
    if (form == Form::kStub) {
      if (const auto stub = engine::TableOfIntact(bytes))
        result_.buckets.emplace(engine::HomeIn(stub->object));
    }
    pmem::Store(engine::SegmentHeader(next_.info.store, file.salt, file.id),
                bytes.data());
    const std::string old = segments_.Load(file.id, form).value_or("");
    if (old == bytes) return absl::OkStatus();
    FIRMLOG_RETURN_IF_ERROR(segments_.WriteDraft(file.id, form, bytes));
    // The old one may have more, which the manifest that still counts needs.
    if (const auto table = engine::TableOfIntact(old, file.begin);
        table && table->PlainPlace(table->chunk_count()) >= file.end) {
      drafts_.emplace_back(file.id, form);
      return absl::OkStatus();
    }
    return segments_.AcceptDraft(file.id, form);
  }

  // Whether the new compressed file has the end of the plain one.
  absl::Status CheckContinues(const engine::SnapshotSegment& held,
                              const engine::SnapshotSegment& file) {
    const uint64_t end = std::min(held.end, file.end);
    const uint64_t place =
        std::max(end, file.begin + engine::kHeldOverlapBytes) -
        engine::kHeldOverlapBytes;
    std::string had(std::max(end, place) - place, '\0');
    std::string sent = had;
    FIRMLOG_RETURN_IF_ERROR(
        engine::SegmentReader(segments_, file.id).Read(place, had).status());
    FIRMLOG_RETURN_IF_ERROR(engine::SegmentReader(segments_, file.id,
                                                  pmem::OpenMode::kRead,
                                                  Form::kCompressed)
                                .Read(place, sent)
                                .status());
    if (std::ranges::equal(had, sent, MayBeSame)) return absl::OkStatus();
    FIRMLOG_RETURN_IF_ERROR(
        segments_.Remove(file.id, std::array{Form::kCompressed}));
    return previous_.Differs(file);
  }

  // For a segment that is plain at its source, or damaged there, and not here.
  // False if it has been made plain here too, and the piece is still to write.
  absl::StatusOr<bool> TakeBesideFinal(const engine::SegmentPiece& piece,
                                       std::string_view bytes) {
    const engine::SnapshotSegment& file = piece.file;
    const bool is_last = piece.place + bytes.size() == file.end;
    if (const auto* const held = previous_.Find(file.id)) {
      if (held->end < file.end || previous_.WasDamaged(file.id)) {
        FIRMLOG_RETURN_IF_ERROR(segments_.MakePlain(file.id));
        return false;
      }
      if (is_last) next_.files.push_back(file);
      return true;
    }
    // Half of it would hide the stub from the manifest that still counts.
    gathered_.resize(piece.place);
    gathered_ += bytes;
    if (is_last)
      FIRMLOG_RETURN_IF_ERROR(
          AddForm(file, Form::kPlain, std::exchange(gathered_, {})));
    return true;
  }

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
    result_.info = next_.info;
    for (engine::LogView log : store.Logs()) {
      ++result_.log_count;
      result_.stored_bytes += log.end.offset - log.first.offset;
      result_.bucket_bytes += log.end.offset - log.first.offset;
      for (const engine::LogView& part : store.PartsInReach(log))
        result_.bucket_bytes -= part.end.offset - part.first.offset;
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
      for (const auto& [id, end, no_tail, copies] :
           store.catalog().Extents(log)) {
        if (id.first.lsn < finding.end_lsn && finding.first_lsn < end.lsn) {
          names += SegmentStore::NameOf(id) + "\n";
          new_forms_.erase(id);  // Another may have what this one lacks.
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
      return file.begin >= held->begin ? absl::OkStatus()
                                       : previous_.Differs(file);
    }
    return file_->Write(0, pmem::BytesOf(engine::SegmentHeader(
                               next_.info.store, file.salt, file.id)));
  }

  // Drops what has been trimmed or deleted.
  absl::Status Prune() {
    for (const auto& [id, form] : drafts_)
      FIRMLOG_RETURN_IF_ERROR(segments_.AcceptDraft(id, form));
    if (!drafts_.empty()) FIRMLOG_RETURN_IF_ERROR(opened_archive_->Sync());
    std::set<SegmentId> kept;
    for (const engine::SnapshotSegment& file : next_.files) {
      kept.insert(file.id);
      const auto* const held = previous_.Find(file.id);
      if (held != nullptr && held->begin != file.begin)
        segments_.DiscardBefore(file.id, file.begin);
    }
    for (const auto& [id, form] : new_forms_) {
      for (const Form other : engine::kForms) {
        if (other != form)
          FIRMLOG_RETURN_IF_ERROR(segments_.Remove(id, {&other, 1}));
      }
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
  std::map<SegmentId, Form> new_forms_;
  std::vector<std::pair<SegmentId, Form>> drafts_;
  std::string gathered_;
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
  if (decoder.done()) {
    BackupResult result = writer.result();
    result.info.total_bytes = decoder.bytes();
    return result;
  }
  return status.ok() ? absl::UnavailableError("the snapshot was cut short")
                     : status;
}

}  // namespace firmlog::tools
