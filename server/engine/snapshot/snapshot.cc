#include "server/engine/snapshot/snapshot.h"

#include <algorithm>
#include <utility>

#include "firmlog/error.h"
#include "pmem/bytes.h"
#include "pmem/check.h"
#include "server/engine/store/segment_reader.h"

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
      // One that is missing or too short is sent anew, and so is a stub.
      if (archive.segments().Size(id, Form::kCompressed).value_or(0) < end)
        continue;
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
  // The receiver's files may have been cut by another member.
  const auto has_some_of = [&](const SegmentId& id, uint64_t end_offset) {
    auto last = held_ends.lower_bound({id.log_id, end_offset});
    if (last == held_ends.begin()) return false;
    const auto [log_id, offset] = (--last)->first;
    return log_id == id.log_id &&
           (offset >= id.first.offset ||
            offset + layout.StreamBytes(last->second) > id.first.offset);
  };
  for (const auto& [id, end, no_tail, copies] : pin_.Narrow(logs)) {
    const LogView& log = logs.at(id.log_id);
    const uint64_t base = id.first.offset;
    const SnapshotSegment file{
        id, log.salt,
        layout.StampPlace(std::max(log.first.offset, base) - base),
        layout.FileBytes(end.offset - base)};
    const auto same = held_ends.find({id.log_id, base});
    const uint64_t has =
        same == held_ends.end() ? 0 : std::min(same->second, file.end);
    const uint64_t place =
        std::max(has, file.begin + kHeldOverlapBytes) - kHeldOverlapBytes;
    files_.push_back(
        {{file, place},
         log.end.offset,
         has == file.end,
         last_form_ == Form::kStub && !has_some_of(id, end.offset)});
    uint64_t bytes = file.end - place;
    if (last_form_ != Form::kPlain && copies.is_final()) {
      const bool has_stub =
          files_.back().may_be_stub && copies.object_bytes != 0;
      if (has == file.end || has_stub) {
        bytes = 0;
      } else if (!copies.plain) {
        bytes =
            copies.is_local() ? copies.compressed_bytes : copies.object_bytes;
      }
    }
    info_.total_bytes += bytes;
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
    File& file = files_[next_file_];
    if (!std::exchange(file.is_begun, true))
      FIRMLOG_RETURN_IF_ERROR(LoadWhole(file));
    if (whole_.has_value()) {
      kind = ChunkKind::kWholeFile;
      AddToWhole(chunk);
    } else {
      FIRMLOG_RETURN_IF_ERROR(AddPiece(chunk));
    }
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

// What is damaged goes in pieces, so that every intact record does.
absl::Status Snapshot::LoadWhole(const File& file) {
  const SegmentStore& segments = archive_.segments();
  const SnapshotSegment& segment = file.next.file;
  if (last_form_ == Form::kPlain) return absl::OkStatus();
  const auto take = [&](Form form, absl::StatusOr<std::string> bytes) {
    if (absl::IsNotFound(bytes.status()) || absl::IsDataLoss(bytes.status()))
      return absl::OkStatus();
    FIRMLOG_RETURN_IF_ERROR(bytes.status());
    const auto table = TableOfIntact(*bytes, segment.begin);
    // It may have grown since the snapshot's moment.
    if (table.has_value() &&
        table->PlainPlace(table->chunk_count()) >= segment.end &&
        table->rows.back().first.offset <= file.log_end_offset) {
      whole_bytes_ = *std::move(bytes);
      whole_ = {.file = segment,
                .form = form,
                .size = static_cast<uint32_t>(whole_bytes_.size())};
    }
    return absl::OkStatus();
  };
  if (file.is_held) {
    if (!segments.Has(segment.id, Form::kPlain))
      whole_ = {segment, Form::kCompressed};
    return absl::OkStatus();
  }
  if (file.may_be_stub)
    FIRMLOG_RETURN_IF_ERROR(
        take(Form::kStub, segments.Load(segment.id, Form::kStub)));
  if (whole_.has_value() || segments.Has(segment.id, Form::kPlain))
    return absl::OkStatus();
  FIRMLOG_RETURN_IF_ERROR(
      take(Form::kCompressed, segments.Load(segment.id, Form::kCompressed)));
  if (whole_.has_value() || segments.cold() == nullptr) return absl::OkStatus();
  FIRMLOG_ASSIGN_OR_RETURN(const ColdStore::Table stub,
                           segments.TableOf(segment.id, Form::kStub));
  return stub == nullptr
             ? absl::OkStatus()
             : take(Form::kCompressed, segments.cold()->GetObject(*stub));
}

void Snapshot::AddToWhole(std::string& chunk) {
  chunk += pmem::BytesOf(*whole_);
  const size_t start = chunk.size();
  chunk.append(whole_bytes_, whole_sent_, kMaxSnapshotChunkBytes - start);
  whole_sent_ += chunk.size() - start;
  if (whole_sent_ == whole_bytes_.size()) EndFile();
}

void Snapshot::EndFile() {
  whole_.reset();
  whole_bytes_ = std::string();
  whole_sent_ = 0;
  pin_.DropFront();
  ++next_file_;
}

absl::Status Snapshot::AddPiece(std::string& chunk) {
  SegmentPiece& piece = files_[next_file_].next;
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
  if (piece.place == piece.file.end) EndFile();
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
  std::string cause = reader.flaw();
  if (!reader.unreadable().ok())
    cause = std::string(reader.unreadable().message());
  if (cause.empty())
    cause = archive_.segments().Describe(piece.file.id) +
            " is missing or too short";
  archive_.signals().health.NoticeCorruption(
      absl::DataLossError("corrupt: " + cause));
  return absl::OkStatus();
}

}  // namespace firmlog::engine
