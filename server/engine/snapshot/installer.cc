#include "server/engine/snapshot/installer.h"

#include <algorithm>
#include <iterator>

#include "pmem/bytes.h"
#include "pmem/check.h"
#include "server/engine/base/entropy.h"
#include "server/engine/format/levels.h"
#include "server/engine/state/row_checks.h"

namespace firmlog::engine {
namespace {

absl::Status NotWhole() {
  return absl::InvalidArgumentError(
      "a store can only be made from a whole snapshot");
}

}  // namespace

void Installer::Keep(const Holdings& holdings) {
  min_sequence_ = holdings.sequence;
  for (const HeldSegment& file : holdings.files) {
    held_ends_[file.id] = file.end;
  }
}

absl::Status Installer::Begin(const SnapshotInfo& info, Pages pages) {
  if (info.sequence < min_sequence_) {
    return absl::FailedPreconditionError(
        "the snapshot is older than the store that it would replace");
  }
  Control control{.salt = Entropy(tuning_.seed).Next(),
                  .epoch = info.epoch,
                  .point = {pmem::kBlockBytes, info.sequence},
                  .counters = info.counters,
                  .clean_shutdown = 1};
  if (tuning_.geometry.has_value()) {
    control.geometry = *tuning_.geometry;
  } else {
    // The source's files were rounded down.
    FIRMLOG_ASSIGN_OR_RETURN(
        control.geometry,
        GeometryFor(options_.journal_bytes.value_or(
            pmem::AlignUp(info.journal_bytes, uint64_t{1} << 20))));
  }
  FIRMLOG_ASSIGN_OR_RETURN(
      store_, StoreFiles::BeginInstall(medium_, options_, info.store,
                                       info.archive_block_bytes,
                                       LevelOfPages(pages), replace_));
  FIRMLOG_ASSIGN_OR_RETURN(archive_, segments_.OpenDirectory());
  FIRMLOG_RETURN_IF_ERROR(RemoveFilesBut(held_ends_));
  return store_->CreateJournal(medium_, tuning_, control,
                               {std::make_move_iterator(pages.begin()),
                                std::make_move_iterator(pages.end())},
                               store_->ControlPath());
}

absl::Status Installer::Write(const SegmentPiece& piece,
                              std::string_view bytes) {
  const SnapshotSegment& file = piece.file;
  if (file_ == nullptr) {
    installed_ends_[file.id] = file.end;
    held_end_ = held_ends_[file.id];
    if (held_end_ >= file.end) return absl::OkStatus();
    if (piece.place != file.begin && piece.place > held_end_) return NotWhole();
    FIRMLOG_RETURN_IF_ERROR(segments_.MakePlain(file.id));
    FIRMLOG_ASSIGN_OR_RETURN(
        file_, segments_.Open(unsynced_, file.id, pmem::OpenMode::kCreate));
    FIRMLOG_RETURN_IF_ERROR(file_->Write(
        0, pmem::BytesOf(SegmentHeader(store_->id, file.salt, file.id))));
  }
  // What it holds stays, since the source's copy may be damaged.
  const uint64_t end = piece.place + bytes.size();
  if (const uint64_t from = std::max(held_end_, piece.place); from < end) {
    FIRMLOG_RETURN_IF_ERROR(
        file_->Write(from, bytes.substr(from - piece.place)));
    file_->StartWriteback();
  }
  if (end == file.end) file_ = nullptr;
  return absl::OkStatus();
}

absl::Status Installer::WriteWhole(const WholeFile& whole, std::string bytes) {
  const SnapshotSegment& file = whole.file;
  installed_ends_[file.id] = file.end;
  if (bytes.empty()) {
    return held_ends_[file.id] >= file.end ? absl::OkStatus() : NotWhole();
  }
  FIRMLOG_RETURN_IF_ERROR(segments_.Remove(file.id));
  FIRMLOG_ASSIGN_OR_RETURN(pmem::File* const to,
                           unsynced_.Open(segments_.PathOf(file.id, whole.form),
                                          pmem::OpenMode::kCreate));
  pmem::Store(SegmentHeader(store_->id, file.salt, file.id), bytes.data());
  FIRMLOG_RETURN_IF_ERROR(to->Write(0, bytes));
  to->StartWriteback();
  return absl::OkStatus();
}

absl::Status Installer::RemoveFilesBut(const Ends& kept) {
  return segments_.RemoveAllBut(
      [&](const SegmentId& id) { return kept.contains(id); },
      /*strays_too=*/true);
}

absl::Status Installer::Finish() {
  FIRMLOG_RETURN_IF_ERROR(RemoveFilesBut(installed_ends_));
  FIRMLOG_RETURN_IF_ERROR(unsynced_.Sync());
  FIRMLOG_RETURN_IF_ERROR(archive_->Sync());
  const auto is_final = [this](const auto& file) {
    return segments_.IsFinal(file.first);
  };
  if (std::ranges::any_of(installed_ends_, is_final)) {
    FIRMLOG_RETURN_IF_ERROR(
        store_->RequireLevelOfInstall(medium_, kLatestLevel));
  }
  FIRMLOG_RETURN_IF_ERROR(store_->FinishInstall(medium_));
  archive_.reset();
  store_.reset();
  return absl::OkStatus();
}

}  // namespace firmlog::engine
