#include "server/engine/snapshot/snapshot_format.h"

#include <utility>

#include "absl/strings/str_format.h"
#include "pmem/bytes.h"
#include "pmem/check.h"
#include "pmem/digest.h"
#include "server/engine/format/levels.h"

namespace firmlog::engine {
namespace {

uint32_t ChunkCrc(std::string_view chunk) {
  return pmem::Crc32c(0, chunk.substr(sizeof(ChunkHeader::crc)));
}

absl::Status BadChunk(std::string_view problem) {
  return absl::DataLossError(
      absl::StrFormat("corrupt: a chunk of the snapshot %s", problem));
}

}  // namespace

void SealChunk(ChunkKind kind, uint64_t index, uint32_t level,
               std::string& chunk) {
  pmem::Store(
      ChunkHeader{
          .level = static_cast<uint16_t>(level), .kind = kind, .index = index},
      chunk.data());
  pmem::Store(ChunkCrc(chunk), chunk.data());
}

absl::Status SnapshotDecoder::Add(std::string_view chunk) {
  if (status_.ok()) status_ = Decode(chunk);
  return status_;
}

absl::Status SnapshotDecoder::Decode(std::string_view chunk) {
  if (chunk.size() < sizeof(ChunkHeader)) return BadChunk("is damaged");
  const auto header = pmem::Load<ChunkHeader>(chunk.data());
  if (header.crc != ChunkCrc(chunk)) return BadChunk("is damaged");
  if (header.level > kLatestLevel) {
    return absl::FailedPreconditionError(
        absl::StrFormat("the snapshot has format version %d, newer than this "
                        "firmlog's %d: upgrade firmlog",
                        header.level, kLatestLevel));
  }
  const bool is_whole = !whole_bytes_.empty() ||
                        (!expected_ && header.kind == ChunkKind::kWholeFile);
  const ChunkKind of_file = is_whole ? ChunkKind::kWholeFile : ChunkKind::kFile;
  const ChunkKind due = chunks_ == 0 ? ChunkKind::kInfo
                        : begun_     ? of_file
                                     : ChunkKind::kPages;
  if (done_ || header.index != chunks_++ || header.kind != due) {
    return BadChunk("is out of order");
  }

  const std::string_view body = chunk.substr(sizeof(ChunkHeader));
  if (due == ChunkKind::kInfo) {
    if (body.size() != sizeof(info_)) return BadChunk("has the wrong size");
    info_ = pmem::Load<SnapshotInfo>(body.data());
    if (!BlockLayout::IsValid(info_.archive_block_bytes)) {
      return BadChunk("describes no valid store");
    }
  } else {
    FIRMLOG_RETURN_IF_ERROR(!begun_    ? AddPages(body)
                            : is_whole ? AddToWhole(body)
                                       : AddPiece(body));
  }
  if (!begun_ && pages_.size() == info_.page_count) {
    begun_ = true;
    FIRMLOG_RETURN_IF_ERROR(sink_.Begin(info_, std::move(pages_)));
  }
  if (begun_ && files_ == info_.file_count) {
    FIRMLOG_RETURN_IF_ERROR(sink_.Finish());
    done_ = true;
  }
  return absl::OkStatus();
}

absl::Status SnapshotDecoder::AddPages(std::string_view body) {
  if (body.size() % sizeof(pmem::Page) != 0 ||
      pages_.size() + body.size() / sizeof(pmem::Page) > info_.page_count) {
    return BadChunk("has the wrong size");
  }
  bytes_ += body.size();
  for (; !body.empty(); body.remove_prefix(sizeof(pmem::Page))) {
    pages_.push_back(std::make_unique<pmem::Page>());
    body.copy(pages_.back()->bytes.data(), sizeof(pmem::Page));
  }
  return absl::OkStatus();
}

absl::Status SnapshotDecoder::AddToWhole(std::string_view body) {
  if (body.size() < sizeof(WholeFile)) return BadChunk("has the wrong size");
  const auto whole = pmem::Load<WholeFile>(body.data());
  body.remove_prefix(sizeof(whole));
  if (whole_bytes_.empty()) whole_ = whole;
  if (pmem::BytesOf(whole) != pmem::BytesOf(whole_) ||
      whole.size > kMaxWholeFileBytes ||
      (whole.size != 0 &&
       (whole.size < sizeof(pmem::FileHeader) || body.empty())) ||
      (whole.form != Form::kCompressed && whole.form != Form::kStub) ||
      whole.file.begin < sizeof(pmem::FileHeader) ||
      whole.file.begin > whole.file.end ||
      whole_bytes_.size() + body.size() > whole.size) {
    return BadChunk("does not continue its file");
  }
  whole_bytes_ += body;
  bytes_ += body.size();
  if (whole_bytes_.size() < whole.size) return absl::OkStatus();
  ++files_;
  return sink_.WriteWhole(whole, std::exchange(whole_bytes_, {}));
}

absl::Status SnapshotDecoder::AddPiece(std::string_view body) {
  if (body.size() <= sizeof(SegmentPiece))
    return BadChunk("has the wrong size");
  const auto piece = pmem::Load<SegmentPiece>(body.data());
  const SnapshotSegment& file = piece.file;
  body.remove_prefix(sizeof(piece));
  if (file.begin < sizeof(pmem::FileHeader) || piece.place < file.begin ||
      piece.place > file.end || body.size() > file.end - piece.place ||
      (expected_ && pmem::BytesOf(*expected_) != pmem::BytesOf(piece))) {
    return BadChunk("does not continue its file");
  }
  FIRMLOG_RETURN_IF_ERROR(sink_.Write(piece, body));
  bytes_ += body.size();
  expected_ = {file, piece.place + body.size()};
  if (expected_->place == file.end) {
    expected_.reset();
    ++files_;
  }
  return absl::OkStatus();
}

}  // namespace firmlog::engine
