// A group's offset, as a cursor and its note.

#ifndef FIRMLOG_SERVER_KAFKA_TOPICS_COMMITTED_OFFSET_H_
#define FIRMLOG_SERVER_KAFKA_TOPICS_COMMITTED_OFFSET_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "server/engine/base/listing.h"

namespace firmlog::kafka {

inline constexpr size_t kMaxOffsetMetadataBytes = 4096;

struct CommittedOffset {
  std::string group;
  int64_t offset = 0;
  std::string metadata;
  int64_t unix_seconds = 0;  // 0 unless a Kafka client put it there.
};

// For a cursor at `lsn`, which is not the offset's own if that is outside the
// log.
std::string NoteOf(const CommittedOffset& committed, uint64_t lsn);

// A cursor that has been moved through the API has no metadata.
CommittedOffset OffsetOf(const engine::ListedCursor& cursor);

}  // namespace firmlog::kafka

#endif  // FIRMLOG_SERVER_KAFKA_TOPICS_COMMITTED_OFFSET_H_
