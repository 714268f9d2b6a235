// What a store keeps in a bucket.
//
//   object = URL/LINEAGE/LOG/END-FIRST-HASH   a compressed segment
//   marker = URL/LINEAGE/LOG/END~TIME         empty: those up to END go then
//   claim  = URL/LINEAGE/claim                RUN EPOCH SEQUENCE PERIOD
//
// END and FIRST are offsets in the log's stream. Numbers have 16 hex digits, so
// that names sort as they do. HASH is of the object's bytes, so no segment's
// name ever stands for two things.

#ifndef FIRMLOG_SERVER_ENGINE_FORMAT_OBJECT_NAMES_H_
#define FIRMLOG_SERVER_ENGINE_FORMAT_OBJECT_NAMES_H_

#include <cstddef>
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

// Who leads a lineage, and how far its journal has come.
struct Claim {
  static constexpr size_t kBytes = 68;
  static constexpr int64_t kMaxPeriodSeconds = 20;

  static std::optional<Claim> Parse(const std::string& text);
  std::string Encode() const;
  bool operator==(const Claim&) const = default;

  uint64_t run = 0;  // Random at each start.
  uint64_t epoch = 0;
  uint64_t sequence = 0;  // All ones once two have held it, so that both go.
  int64_t period_seconds = 0;  // Between the holder's looks at it.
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
std::string NameOfClaim(std::string_view home);
// It sorts behind all of the log's, and before the next log's.
std::string NameAfterLog(std::string_view home, uint64_t log_id);

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_FORMAT_OBJECT_NAMES_H_
