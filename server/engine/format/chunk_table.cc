#include "server/engine/format/chunk_table.h"

#include <algorithm>

namespace firmlog::engine {
namespace {

uint32_t TableCrc(std::string_view table) {
  return pmem::Crc32c(0, table.substr(sizeof(TableFields::crc)));
}

bool IsValidTable(const ChunkTable& table) {
  const auto breaks = [](const ChunkRow& row, const ChunkRow& next) {
    return !IsRun(row.first, next.first) || row.first.lsn == next.first.lsn ||
           next.first.offset - row.first.offset >
               kMaxChunkBytes + kMaxFrameBytes ||
           next.place <= row.place ||
           next.place - row.place > 4 * (kMaxChunkBytes + kMaxFrameBytes);
  };
  return BlockLayout::IsValid(table.fields.block_bytes) &&
         table.rows.size() >= 2 &&
         table.rows.front().first.offset >= table.fields.segment_offset &&
         table.rows.front().place ==
             ChunkTable::FirstPlace(table.chunk_count()) &&
         std::ranges::adjacent_find(table.rows, breaks) == table.rows.end();
}

}  // namespace

size_t TableFields::table_bytes() const {
  return sizeof(TableFields) + row_count * sizeof(ChunkRow) + name_size +
         endpoint_size;
}

std::optional<ChunkTable> ChunkTable::Decode(std::string_view bytes) {
  if (bytes.size() < sizeof(TableFields)) return std::nullopt;
  ChunkTable table{pmem::Load<TableFields>(bytes.data())};
  if (table.fields.table_bytes() != bytes.size() ||
      table.fields.crc != TableCrc(bytes)) {
    return std::nullopt;
  }
  bytes.remove_prefix(sizeof(TableFields));
  table.rows.resize(table.fields.row_count);
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(table.rows.data()),
                                 table.rows.size() * sizeof(ChunkRow)));
  table.object = bytes.substr(0, table.fields.name_size);
  table.endpoint = bytes.substr(table.fields.name_size);
  if (!IsValidTable(table)) return std::nullopt;
  return table;
}

std::string ChunkTable::EncodeFile(std::string_view header,
                                   std::string_view chunks) const {
  TableFields head = fields;
  head.row_count = rows.size();
  head.name_size = object.size();
  head.endpoint_size = endpoint.size();
  std::string table(pmem::BytesOf(head));
  for (const ChunkRow& row : rows) table += pmem::BytesOf(row);
  table.append(object).append(endpoint);
  pmem::Store(TableCrc(table), table.data());
  const auto size = static_cast<uint32_t>(table.size());
  std::string file;
  file.reserve(header.size() + 2 * table.size() + chunks.size() + sizeof(size));
  file.append(header).append(table).append(chunks).append(table).append(
      pmem::BytesOf(size));
  return file;
}

uint32_t ChunkTable::FirstPlace(size_t chunk_count) {
  return sizeof(pmem::FileHeader) + sizeof(TableFields) +
         (chunk_count + 1) * sizeof(ChunkRow);
}

size_t ChunkTable::ChunkAt(uint64_t plain_place) const {
  const auto begins_by = [&](const ChunkRow& row) {
    return PlainPlace(&row - rows.data()) <= plain_place;
  };
  return std::partition_point(rows.begin() + 1, rows.end(), begins_by) -
         rows.begin() - 1;
}

std::optional<ChunkTable> TableOfIntact(std::string_view file,
                                        uint64_t plain_place) {
  if (file.size() < ChunkTable::FirstPlace(0)) return std::nullopt;
  const std::string_view rest = file.substr(sizeof(pmem::FileHeader));
  const std::string_view front =
      rest.substr(0, pmem::Load<TableFields>(rest.data()).table_bytes());
  std::optional<ChunkTable> table = ChunkTable::Decode(front);
  if (!table.has_value() ||
      !file.ends_with(std::string(front).append(
          pmem::BytesOf(static_cast<uint32_t>(front.size()))))) {
    return std::nullopt;
  }
  if (!table->object.empty()) return table;
  if (table->file_bytes() != file.size()) return std::nullopt;
  for (size_t i = table->ChunkAt(plain_place); i < table->chunk_count(); ++i) {
    if (!table->IsChunk(
            i, file.substr(table->rows[i].place, table->ChunkBytes(i))))
      return std::nullopt;
  }
  return table;
}

}  // namespace firmlog::engine
