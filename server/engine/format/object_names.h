// What a store keeps in a bucket.
//
//   object = URL/LINEAGE/LOG/END-FIRST-HASH   a compressed segment
//   marker = URL/LINEAGE/LOG/END~TIME         empty: those up to END may go
//   then
//
// END and FIRST are offsets in the log's stream. Numbers have 16 hex digits, so
// that names sort as they do. HASH is of the object's bytes, so no name ever
// stands for two things.

#ifndef FIRMLOG_SERVER_ENGINE_FORMAT_OBJECT_NAMES_H_
#define FIRMLOG_SERVER_ENGINE_FORMAT_OBJECT_NAMES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "server/engine/format/chunk_table.h"

namespace firmlog::engine {

struct ObjectName {
  // `name` starts with `home`. Null if no store has made it.
  static std::optional<ObjectName> Parse(std::string_view home,
                                         std::string_view name);

  uint64_t log_id = 0;
  uint64_t end_offset = 0;
  std::optional<int64_t> due_seconds;  // Of a marker.
};

// URL/LINEAGE/
std::string HomeOf(std::string_view url, uint64_t lineage);
// The same, of an object's name.
std::string_view HomeIn(std::string_view name);
std::string ObjectHash(std::string_view bytes);
// The hash that an object's name ends with.
std::string_view HashIn(std::string_view name);
std::string NameOfObject(std::string_view home, uint64_t log_id,
                         const ChunkTable& table, std::string_view hash);
std::string NameOfMarker(std::string_view home, const ObjectName& marker);
// It sorts behind all of the log's, and before the next log's.
std::string NameAfterLog(std::string_view home, uint64_t log_id);

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_FORMAT_OBJECT_NAMES_H_
