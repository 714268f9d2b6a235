#include "server/engine/snapshot/snapshot.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "pmem/bytes.h"
#include "pmem/check.h"

namespace firmlog::engine {

absl::StatusOr<Holdings> ListHoldings(Archive& archive, const Journal& journal,
                                      size_t max_files) {
  FIRMLOG_RETURN_IF_ERROR(archive.Sync());
  const ReadableCatalog& catalog = archive.catalog();
  Holdings holdings{.sequence = journal.committed_sequence()};
  for (const LogView& log : catalog.Views()) {
    for (const Extent& extent : catalog.Extents(log)) {
      const SegmentId& id = extent.segment;
      if (holdings.files.size() == max_files) return holdings;
      const uint64_t end =
          catalog.layout().FileBytes(extent.end.offset - id.first.offset);
      // One that is missing or too short is sent anew.
      if (archive.segments().Size(id).value_or(0) < end) continue;
      holdings.files.push_back({id, end});
    }
  }
  return holdings;
}

void Snapshot::Begin(const SnapshotInfo& info, uint32_t level,
                     SharedPages pages, std::span<const HeldSegment> held) {
  info_ = info;
  level_ = level;
  pages_ = std::move(pages);
  info_.page_count = pages_.size();
  info_.total_bytes = info_.page_count * sizeof(pmem::Page);

  archive_.CatchUp();
  std::map<uint64_t, LogView> logs;
  for (const auto& page : pages_) {
    if (RowHeap::KindOf(*page) != kLogRow) continue;
    RowHeap::AllRows(*page, [&](std::string_view bytes) {
      const auto row = pmem::Load<LogRow>(bytes.data());
      return logs.emplace(row.id, ViewOf(info_.store, row)).second;
    });
  }
  ListFiles(logs, held);
}

void Snapshot::ListFiles(const std::map<uint64_t, LogView>& logs,
                         std::span<const HeldSegment> held) {
  std::map<std::pair<uint64_t, uint64_t>, uint64_t> held_ends;
  for (const HeldSegment& file : held) {
    held_ends[{file.id.log_id, file.id.first.offset}] = file.end;
  }
  const BlockLayout& layout = archive_.catalog().layout();
  for (const auto& [id, end, no_tail] : pin_.Narrow(logs)) {
    const LogView& log = logs.at(id.log_id);
    const uint64_t base = id.first.offset;
    const SnapshotSegment file{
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
  SegmentPiece& piece = files_[next_file_];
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

absl::Status Snapshot::ReadPiece(const SegmentPiece& piece,
                                 std::span<char> out) {
  out = out.first(pin_.CopyBuffered(piece.place, out));
  if (out.empty()) return absl::OkStatus();
  SegmentReader reader(archive_.segments(), piece.file.id);
  FIRMLOG_ASSIGN_OR_RETURN(const bool whole, reader.Read(piece.place, out));
  if (whole || !pin_.Kept(piece.place)) return absl::OkStatus();
  padded_ = true;
  archive_.signals().health.NoticeCorruption(absl::DataLossError(
      reader.unreadable().ok()
          ? absl::StrFormat("corrupt: %s is missing or too short",
                            archive_.segments().Describe(piece.file.id))
          : absl::StrFormat("corrupt: %s", reader.unreadable().message())));
  return absl::OkStatus();
}

}  // namespace firmlog::engine
