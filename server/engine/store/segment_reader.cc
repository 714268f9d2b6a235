#include "server/engine/store/segment_reader.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "firmlog/error.h"
#include "pmem/check.h"
#include "server/engine/format/chunk_codec.h"

namespace firmlog::engine {
namespace {

// A read of this much is likely to go on.
constexpr size_t kBulkReadBytes = size_t{64} << 10;

}  // namespace

SegmentReader::SegmentReader(const SegmentStore& segments, const SegmentId& id,
                             pmem::OpenMode mode, Form first)
    : segments_(segments),
      id_(id),
      mode_(mode),
      plain_(segments.medium(), segments.PathOf(id), mode),
      compressed_(segments.medium(), segments.PathOf(id, Form::kCompressed),
                  mode) {
  if (first > Form::kPlain) has_plain_ = false;
  if (first > Form::kCompressed) compressed_table_ = nullptr;
}

bool SegmentReader::HasPlain() {
  if (!has_plain_.has_value()) has_plain_ = segments_.Has(id_, Form::kPlain);
  return *has_plain_;
}

// A form goes only once the next is there, so looking in order misses none.
absl::StatusOr<ColdStore::Table> SegmentReader::TableOf(Form form) {
  auto& table = form == Form::kStub ? stub_table_ : compressed_table_;
  if (!table.has_value()) {
    FIRMLOG_ASSIGN_OR_RETURN(table, segments_.TableOf(id_, form));
  }
  return *table;
}

absl::StatusOr<const ChunkTable*> SegmentReader::Table() {
  if (HasPlain()) return nullptr;
  FIRMLOG_ASSIGN_OR_RETURN(ColdStore::Table table, TableOf(Form::kCompressed));
  if (table == nullptr && !object_is_missing_) {
    FIRMLOG_ASSIGN_OR_RETURN(table, TableOf(Form::kStub));
  }
  return table.get();
}

absl::StatusOr<bool> SegmentReader::Read(uint64_t place, std::span<char> out) {
  const bool has_plain = HasPlain();
  if (has_plain) {
    absl::StatusOr<bool> whole = plain_.Read(place, out);
    if (!whole.ok() || *whole) return whole;
    if (!segments_.Has(id_, Form::kPlain)) has_plain_ = false;
  }
  const bool ahead = out.size() >= kBulkReadBytes;
  bool whole = true;
  while (!out.empty()) {
    size_t size = out.size();
    bool found = false;
    for (const Form form : {Form::kCompressed, Form::kStub}) {
      if (found) break;
      FIRMLOG_ASSIGN_OR_RETURN(
          size, ReadFromChunk(form, place, out.first(size), ahead, found));
    }
    // What a short plain file did have stays.
    if (!found && !has_plain) std::ranges::fill(out.first(size), '\0');
    whole &= found;
    place += size;
    out = out.subspan(size);
  }
  return whole;
}

absl::StatusOr<size_t> SegmentReader::ReadFromChunk(Form form, uint64_t place,
                                                    std::span<char> out,
                                                    bool ahead, bool& found) {
  if (place < sizeof(pmem::FileHeader)) {
    out = out.first(std::min(out.size(), sizeof(pmem::FileHeader) - place));
    if (segments_.Has(id_, form)) {
      FIRMLOG_ASSIGN_OR_RETURN(
          found,
          pmem::PaddedReader(segments_.medium(), segments_.PathOf(id_, form))
              .Read(place, out));
    }
    return out.size();
  }
  FIRMLOG_ASSIGN_OR_RETURN(const ColdStore::Table table, TableOf(form));
  if (table == nullptr) return out.size();
  const size_t index = table->ChunkAt(place);
  if (index == table->chunk_count()) return out.size();
  const uint64_t begin = table->PlainPlace(index);
  const uint64_t end = place < begin ? begin : table->PlainPlace(index + 1);
  out = out.first(std::min<uint64_t>(out.size(), end - place));
  if (place < begin) {
    // These were trimmed, and read as they would from a plain file.
    std::ranges::fill(out, '\0');
    found = true;
    return out.size();
  }

  const ChunkRow& row = table->rows[index];
  const std::string key = absl::StrCat(id_.log_id, " ", id_.first.offset, " ",
                                       row.first.offset, " ", row.crc);
  const bool shares = mode_ == pmem::OpenMode::kRead;
  std::shared_ptr<const char[]> decoded = key == last_key_ ? last_ : nullptr;
  if (decoded == nullptr && shares)
    decoded = segments_.decoded_->Find(key).value_or(nullptr);
  if (decoded == nullptr) {
    FIRMLOG_ASSIGN_OR_RETURN(const Bytes chunk, LoadChunk(form, index, ahead));
    if (chunk == nullptr) return out.size();
    if (out.size() == end - begin) {
      found = DecodeChunk(*table, index, *chunk, out);
      return out.size();
    }
    auto bytes = std::make_unique_for_overwrite<char[]>(end - begin);
    if (!DecodeChunk(*table, index, *chunk, {bytes.get(), end - begin}))
      return out.size();
    decoded = std::move(bytes);
    if (shares) segments_.decoded_->Put(key, decoded, end - begin);
  }
  std::copy_n(decoded.get() + (place - begin), out.size(), out.data());
  last_key_ = key;
  last_ = std::move(decoded);
  found = true;
  return out.size();
}

absl::StatusOr<SegmentReader::Bytes> SegmentReader::LoadChunk(Form form,
                                                              size_t index,
                                                              bool ahead) {
  FIRMLOG_ASSIGN_OR_RETURN(const ColdStore::Table table, TableOf(form));
  if (form == Form::kCompressed) {
    const auto bytes =
        std::make_shared<std::string>(table->ChunkBytes(index), '\0');
    FIRMLOG_RETURN_IF_ERROR(
        compressed_.Read(table->rows[index].place, *bytes).status());
    if (table->IsChunk(index, *bytes)) return bytes;
    // Otherwise it has only just made way for its object.
    if (segments_.Has(id_, form)) {
      flaw_ = absl::StrCat(segments_.PathOf(id_, form),
                           " is damaged near byte ", table->rows[index].place);
    }
    return nullptr;
  }
  if (object_is_missing_) return nullptr;
  if (segments_.cold() == nullptr) {
    // What is lost here is damage to those who check only what is here.
    if (HasPlain() || compressed_table_.value_or(nullptr) != nullptr)
      return nullptr;
    return Refusal(Reason::kUnavailable,
                   "the records are only in " + table->object);
  }
  ColdStore::Chunk chunk = segments_.cold()->Get(table, index, ahead);
  object_is_missing_ = absl::IsNotFound(chunk.status());
  if (!object_is_missing_ && !absl::IsDataLoss(chunk.status())) return chunk;
  flaw_ = std::string(chunk.status().message());
  return nullptr;
}

absl::StatusOr<std::optional<ChunkReader>> SegmentReader::ChunkReaderAt(
    uint64_t place) {
  FIRMLOG_ASSIGN_OR_RETURN(const ChunkTable* const table, Table());
  if (table == nullptr) return std::nullopt;
  const size_t index = table->ChunkAt(place);
  if (index == table->chunk_count() || place < table->PlainPlace(index))
    return std::nullopt;
  FIRMLOG_ASSIGN_OR_RETURN(
      const Bytes chunk,
      LoadChunk(table->object.empty() ? Form::kCompressed : Form::kStub, index,
                /*ahead=*/true));
  if (chunk == nullptr) return std::nullopt;
  return ChunkReader::Open(*table, index, *chunk);
}

}  // namespace firmlog::engine
