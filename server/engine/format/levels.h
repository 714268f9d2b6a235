// Format levels. A store's level is the highest of any entry that it has ever
// taken, so it stays open to older daemons until a newer feature is used.

#ifndef FIRMLOG_SERVER_ENGINE_FORMAT_LEVELS_H_
#define FIRMLOG_SERVER_ENGINE_FORMAT_LEVELS_H_

#include <algorithm>
#include <cstdint>

#include "pmem/file_header.h"
#include "server/engine/format/entry_format.h"
#include "server/engine/format/rows.h"
#include "server/engine/state/row_heap.h"

namespace firmlog::engine {

inline constexpr uint32_t kFirstLevel = 1;
// From this one on, pages may hold dead keys and producers.
inline constexpr uint32_t kSweepingLevel = 2;
inline constexpr uint32_t kLatestLevel = pmem::kFormatVersion;

// The one table of what needs which level. An append needs only the first.
constexpr uint32_t LevelOf(const ChangeFields& fields) {
  switch (fields.type) {
    case EntryType::kSetCursor:
      return fields.token != 0 ? 2 : kFirstLevel;
    case EntryType::kRedate:
      return 2;
    case EntryType::kCreateLog:
    case EntryType::kUpdateLog:
      return fields.settings.forget_keys != 0 ? kSweepingLevel : kFirstLevel;
    case EntryType::kDeleteLog:
      return fields.holds != 0 ? kSweepingLevel : kFirstLevel;
    case EntryType::kAppend:
    case EntryType::kFence:
    case EntryType::kTrim:
    case EntryType::kDeleteCursor:
    case EntryType::kDeleteProducer:
    case EntryType::kExpireProducers:
      break;
  }
  return kFirstLevel;
}

// Of the state in these pages, given by pointers of any kind.
template <typename Pages>
uint32_t LevelOfPages(const Pages& pages) {
  uint64_t level = kFirstLevel;
  for (const auto& page : pages) {
    if (RowHeap::KindOf(*page) != kLevelRow) continue;
    RowHeap::AllRows(*page, [&level](std::string_view row) {
      level = std::max(level, pmem::Load<LevelRow>(row.data()).level);
      return true;
    });
  }
  return level;
}

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_FORMAT_LEVELS_H_
