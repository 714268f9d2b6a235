// SegmentStore: the forms of one segment.

#include <algorithm>

#include "pmem/check.h"
#include "pmem/padded_reader.h"
#include "server/engine/store/segment_reader.h"
#include "server/engine/store/segment_store.h"

namespace firmlog::engine {
namespace {

// Null if it is damaged.
absl::StatusOr<std::optional<ChunkTable>> ReadTable(pmem::PaddedReader& file,
                                                    uint64_t place,
                                                    uint64_t size) {
  if (size > kMaxTableBytes) return std::nullopt;
  std::string bytes(size, '\0');
  FIRMLOG_RETURN_IF_ERROR(file.Read(place, bytes).status());
  return ChunkTable::Decode(bytes);
}

template <typename Value>
absl::StatusOr<Value> ReadValue(pmem::PaddedReader& file, uint64_t place) {
  std::array<char, sizeof(Value)> bytes{};
  FIRMLOG_RETURN_IF_ERROR(file.Read(place, bytes).status());
  return pmem::Load<Value>(bytes.data());
}

}  // namespace

void SegmentStore::ExpireCaches() const {
  decoded_->Expire();
  if (cold_ != nullptr) cold_->Expire();
}

std::string SegmentStore::Describe(const SegmentId& id) const {
  const auto* const form =
      std::ranges::find_if(kForms, [&](Form each) { return Has(id, each); });
  return PathOf(id, form == kForms.end() ? Form::kPlain : *form);
}

absl::StatusOr<ColdStore::Table> SegmentStore::TableOf(const SegmentId& id,
                                                       Form form,
                                                       bool both) const {
  const absl::StatusOr<uint64_t> size = medium_.FileSize(PathOf(id, form));
  if (absl::IsNotFound(size.status())) return nullptr;
  FIRMLOG_RETURN_IF_ERROR(size.status());
  if (*size < ChunkTable::FirstPlace(0)) return nullptr;
  pmem::PaddedReader file(medium_, PathOf(id, form));
  FIRMLOG_ASSIGN_OR_RETURN(
      const auto fields,
      ReadValue<TableFields>(file, sizeof(pmem::FileHeader)));
  FIRMLOG_ASSIGN_OR_RETURN(auto table, ReadTable(file, sizeof(pmem::FileHeader),
                                                 fields.table_bytes()));
  if (table.has_value() == both) {
    const uint64_t end = *size - sizeof(uint32_t);
    FIRMLOG_ASSIGN_OR_RETURN(const uint64_t bytes,
                             ReadValue<uint32_t>(file, end));
    FIRMLOG_ASSIGN_OR_RETURN(
        table, ReadTable(file, end - std::min(bytes, end), bytes));
  }
  if (!table.has_value() || table->fields.segment_offset != id.first.offset ||
      table->object.empty() == (form == Form::kStub)) {
    return nullptr;
  }
  return std::make_shared<const ChunkTable>(*std::move(table));
}

absl::StatusOr<bool> SegmentStore::HasIntactTables(const SegmentId& id) const {
  for (const Form form : {Form::kCompressed, Form::kStub}) {
    if (!Has(id, form)) continue;
    FIRMLOG_ASSIGN_OR_RETURN(const ColdStore::Table table,
                             TableOf(id, form, /*both=*/true));
    if (table == nullptr && Has(id, form)) return false;
  }
  return true;
}

absl::StatusOr<uint64_t> SegmentStore::Size(const SegmentId& id,
                                            Form last) const {
  absl::StatusOr<uint64_t> size = medium_.FileSize(PathOf(id));
  for (const Form form : {Form::kCompressed, Form::kStub}) {
    if (form > last || (!size.ok() && !absl::IsNotFound(size.status()))) break;
    const absl::StatusOr<uint64_t> bytes = medium_.FileSize(PathOf(id, form));
    if (absl::IsNotFound(bytes.status())) continue;
    FIRMLOG_ASSIGN_OR_RETURN(const ColdStore::Table table, TableOf(id, form));
    size = size.value_or(0);
    if (table == nullptr) continue;
    size_t whole = table->chunk_count();
    while (form != Form::kStub && whole > 0 &&
           table->rows[whole].place > bytes.value_or(0))
      --whole;
    size = std::max(*size, table->PlainPlace(whole));
  }
  return size;
}

absl::StatusOr<Copies> SegmentStore::CopiesOf(const SegmentId& id) const {
  Copies copies{.plain = Has(id, Form::kPlain)};
  for (const Form form : {Form::kCompressed, Form::kStub}) {
    FIRMLOG_ASSIGN_OR_RETURN(const ColdStore::Table table, TableOf(id, form));
    if (table == nullptr) continue;
    (form == Form::kStub ? copies.object_bytes : copies.compressed_bytes) =
        table->file_bytes();
  }
  return copies;
}

absl::StatusOr<std::string> SegmentStore::Load(const SegmentId& id,
                                               Form form) const {
  FIRMLOG_ASSIGN_OR_RETURN(const uint64_t size,
                           medium_.FileSize(PathOf(id, form)));
  std::string bytes(size, '\0');
  FIRMLOG_ASSIGN_OR_RETURN(
      const bool whole,
      pmem::PaddedReader(medium_, PathOf(id, form)).Read(0, bytes));
  if (!whole && !Has(id, form))
    return absl::NotFoundError(PathOf(id, form) + " has gone");
  return bytes;
}

absl::Status SegmentStore::Replace(const SegmentId& id, FileFiller fill) const {
  FIRMLOG_RETURN_IF_ERROR(ReplaceFile(medium_, PathOf(id), fill));
  if (!IsFinal(id)) return absl::OkStatus();
  FIRMLOG_ASSIGN_OR_RETURN(const auto directory, OpenDirectory());
  FIRMLOG_RETURN_IF_ERROR(directory->Sync());
  FIRMLOG_RETURN_IF_ERROR(Remove(id, std::span(kForms).subspan(1)));
  // They must not come back beside a file that has changed since.
  return directory->Sync();
}

absl::Status SegmentStore::MakePlain(const SegmentId& id) const {
  if (!IsFinal(id)) return absl::OkStatus();
  FIRMLOG_ASSIGN_OR_RETURN(const uint64_t size, Size(id));
  SegmentReader reader(*this, id);
  std::string bytes;
  return Replace(id, [&](pmem::File& file) {
    for (uint64_t place = 0; place < size; place += bytes.size()) {
      bytes.resize(std::min<uint64_t>(size - place, pmem::kMaxUnsyncedBytes));
      FIRMLOG_RETURN_IF_ERROR(reader.Read(place, bytes).status());
      FIRMLOG_RETURN_IF_ERROR(file.Write(place, bytes));
    }
    return absl::OkStatus();
  });
}

absl::Status SegmentStore::WriteDraft(const SegmentId& id, Form form,
                                      std::string_view file) const {
  FIRMLOG_RETURN_IF_ERROR(RemoveDraft(id, form));
  FIRMLOG_ASSIGN_OR_RETURN(
      const auto draft,
      medium_.OpenFile(DraftOf(PathOf(id, form)), pmem::OpenMode::kCreate));
  for (uint64_t place = 0; place < file.size();
       place += pmem::kMaxUnsyncedBytes) {
    FIRMLOG_RETURN_IF_ERROR(
        draft->Write(place, file.substr(place, pmem::kMaxUnsyncedBytes)));
    FIRMLOG_RETURN_IF_ERROR(draft->Sync());
  }
  return absl::OkStatus();
}

void SegmentStore::DiscardBefore(const SegmentId& id, uint64_t place) const {
  const auto discard = [&](Form form, uint64_t begin, uint64_t end) {
    begin = pmem::AlignUp(begin, pmem::kBlockBytes);
    end = pmem::AlignDown(end, pmem::kBlockBytes);
    if (begin >= end) return;
    const auto file =
        medium_.OpenFile(PathOf(id, form), pmem::OpenMode::kWrite);
    if (file.ok()) (*file)->Discard(begin, end - begin);
  };
  discard(Form::kPlain, sizeof(pmem::FileHeader), place);
  if (const auto table = TableOf(id, Form::kCompressed).value_or(nullptr)) {
    discard(Form::kCompressed, table->rows.front().place,
            table->rows[table->ChunkAt(place)].place);
  }
}

absl::Status SegmentStore::Rename(const SegmentId& from,
                                  const SegmentId& to) const {
  for (const Form form : kForms) {
    if (!Has(from, form)) continue;
    FIRMLOG_RETURN_IF_ERROR(
        medium_.Rename(PathOf(from, form), PathOf(to, form)));
  }
  return absl::OkStatus();
}

absl::Status SegmentStore::Remove(const SegmentId& id,
                                  std::span<const Form> forms) const {
  for (const Form form : forms) {
    if (Has(id, form))
      FIRMLOG_RETURN_IF_ERROR(medium_.Remove(PathOf(id, form)));
  }
  return absl::OkStatus();
}

}  // namespace firmlog::engine
