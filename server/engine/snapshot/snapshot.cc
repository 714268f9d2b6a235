#include "server/engine/snapshot/snapshot.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "pmem/bytes.h"
#include "pmem/check.h"
#include "server/engine/base/entropy.h"
#include "server/engine/core.h"
#include "server/engine/state/row_checks.h"

namespace firmlog::engine {

absl::StatusOr<Holdings> ListHoldings(Core& core, size_t max_files) {
  FIRMLOG_RETURN_IF_ERROR(core.archive().Sync());
  const ReadableCatalog& catalog = core.archive().catalog();
  Holdings holdings{.sequence = core.journal().committed_sequence()};
  for (const LogView& log : catalog.Views()) {
    for (const auto& [id, stream_end] : catalog.Extents(log)) {
      if (holdings.files.size() == max_files) return holdings;
      const uint64_t end =
          catalog.layout().FileBytes(stream_end.offset - id.first.offset);
      // One that is missing or too short is sent anew.
      if (core.archive().segments().Size(id).value_or(0) < end) continue;
      holdings.files.push_back({id, end});
    }
  }
  return holdings;
}

absl::StatusOr<std::unique_ptr<Snapshot>> Snapshot::Take(
    Core& core, std::span<const HeldFile> held) {
  // The pin comes first, so that no trim after the turn can overtake it.
  std::unique_ptr<Snapshot> snapshot(new Snapshot(core.archive()));
  SnapshotInfo& info = snapshot->info_;
  info = {.store = core.store().id,
          .archive_block_bytes = core.store().archive_block_bytes,
          .time = core.signals().Now(),
          .journal_bytes = core.journal().geometry().total_bytes()};
  PageTable::Image image;
  const auto describe = [&](const State& state) {
    info.epoch = std::max(state.last_epoch(), core.promised_epoch());
    info.counters = state.counters();
    snapshot->level_ = state.level();
  };
  const absl::Status status = core.Read([&](Turn& turn) {
    info.sequence = core.journal().last_sequence();
    image = turn.SharePages();
    describe(turn.state());
    return absl::OkStatus();
  });
  // A leader that lacks replicas needs this snapshot in order to get them.
  if (HasReason(status, Reason::kTooFewReplicas)) {
    FIRMLOG_ASSIGN_OR_RETURN(const auto state,
                             core.RebuildCommitted(info.sequence));
    image = state->heap().pages().Share();
    describe(*state);
  } else {
    FIRMLOG_RETURN_IF_ERROR(status);
  }
  snapshot->pages_ = image.Pages();
  info.page_count = snapshot->pages_.size();
  info.total_bytes = info.page_count * sizeof(pmem::Page);

  core.archive().CatchUp();
  std::map<uint64_t, LogView> logs;
  for (const auto& page : snapshot->pages_) {
    if (RowHeap::KindOf(*page) != kLogRow) continue;
    RowHeap::AllRows(*page, [&](std::string_view bytes) {
      const auto row = pmem::Load<LogRow>(bytes.data());
      return logs.emplace(row.id, ViewOf(info.store, row)).second;
    });
  }
  snapshot->ListFiles(logs, held);
  return snapshot;
}

void Snapshot::ListFiles(const std::map<uint64_t, LogView>& logs,
                         std::span<const HeldFile> held) {
  std::map<std::pair<uint64_t, uint64_t>, uint64_t> held_ends;
  for (const HeldFile& file : held) {
    held_ends[{file.id.log_id, file.id.first.offset}] = file.end;
  }
  const BlockLayout& layout = archive_.catalog().layout();
  for (const auto& [id, end] : pin_.Narrow(logs)) {
    const LogView& log = logs.at(id.log_id);
    const uint64_t base = id.first.offset;
    const SnapshotFile file{
        id, log.salt,
        layout.StampPlace(std::max(log.first.offset, base) - base),
        layout.FileBytes(end.offset - base)};
    const uint64_t has = std::min(held_ends[{id.log_id, base}], file.end);
    const uint64_t place =
        std::max(has, file.begin + kHeldOverlapBytes) - kHeldOverlapBytes;
    files_.push_back({file, place});
    info_.total_bytes += file.end - place;
  }
  info_.file_count = files_.size();
}

absl::StatusOr<std::string> Snapshot::Next() {
  FIRMLOG_CHECK(!done());
  std::string chunk(sizeof(ChunkHeader), '\0');
  ChunkKind kind = ChunkKind::kFile;
  if (chunks_ == 0) {
    kind = ChunkKind::kInfo;
    chunk += pmem::BytesOf(info_);
  } else if (next_page_ < pages_.size()) {
    kind = ChunkKind::kPages;
    AddPages(chunk);
  } else {
    FIRMLOG_RETURN_IF_ERROR(AddPiece(chunk));
  }
  SealChunk(kind, chunks_++, level_, chunk);
  return chunk;
}

void Snapshot::AddPages(std::string& chunk) {
  while (next_page_ < pages_.size() &&
         chunk.size() + sizeof(pmem::Page) <= kMaxSnapshotChunkBytes) {
    const auto page = std::move(pages_[next_page_++]);
    chunk.append(page->bytes.data(), page->bytes.size());
  }
}

absl::Status Snapshot::AddPiece(std::string& chunk) {
  FilePiece& piece = files_[next_file_];
  chunk += pmem::BytesOf(piece);
  const size_t size = std::min<uint64_t>(piece.file.end - piece.place,
                                         kMaxSnapshotChunkBytes - chunk.size());
  chunk.resize(chunk.size() + size);
  const absl::Status status = ReadPiece(piece, std::span(chunk).last(size));
  if (!pin_.Kept(piece.place)) {
    return Refusal(Reason::kDiskFull,
                   "the daemon's disk is full, so it could not keep trimmed "
                   "records for the snapshot: take it again");
  }
  FIRMLOG_RETURN_IF_ERROR(status);
  piece.place += size;
  if (piece.place == piece.file.end) {
    pin_.DropFront();
    ++next_file_;
  }
  return absl::OkStatus();
}

absl::Status Snapshot::ReadPiece(const FilePiece& piece, std::span<char> out) {
  out = out.first(pin_.CopyBuffered(piece.place, out));
  if (out.empty()) return absl::OkStatus();
  SegmentReader reader(archive_.segments(), piece.file.id);
  FIRMLOG_ASSIGN_OR_RETURN(const bool whole, reader.Read(piece.place, out));
  if (whole || !pin_.Kept(piece.place)) return absl::OkStatus();
  padded_ = true;
  archive_.signals().NoticeCorruption(absl::DataLossError(
      reader.unreadable().ok()
          ? absl::StrFormat("corrupt: %s is missing or too short",
                            archive_.segments().Describe(piece.file.id))
          : absl::StrFormat("corrupt: %s", reader.unreadable().message())));
  return absl::OkStatus();
}

void Installer::Keep(const Holdings& holdings) {
  min_sequence_ = holdings.sequence;
  for (const HeldFile& file : holdings.files) {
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

absl::Status Installer::Write(const FilePiece& piece, std::string_view bytes) {
  const SnapshotFile& file = piece.file;
  if (file_ == nullptr) {
    installed_ends_[file.id] = file.end;
    held_end_ = held_ends_[file.id];
    if (piece.place != file.begin && piece.place > held_end_) {
      return absl::InvalidArgumentError(
          "a store can only be made from a whole snapshot");
    }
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

absl::Status Installer::RemoveFilesBut(const Ends& kept) {
  return segments_.RemoveAllBut(
      [&](const SegmentId& id) { return kept.contains(id); },
      /*strays_too=*/true);
}

absl::Status Installer::Finish() {
  FIRMLOG_RETURN_IF_ERROR(RemoveFilesBut(installed_ends_));
  FIRMLOG_RETURN_IF_ERROR(unsynced_.Sync());
  FIRMLOG_RETURN_IF_ERROR(archive_->Sync());
  FIRMLOG_RETURN_IF_ERROR(store_->FinishInstall(medium_));
  archive_.reset();
  store_.reset();
  return absl::OkStatus();
}

}  // namespace firmlog::engine
