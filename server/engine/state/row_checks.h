// What the state takes for granted about its pages.

#ifndef FIRMLOG_SERVER_ENGINE_STATE_ROW_CHECKS_H_
#define FIRMLOG_SERVER_ENGINE_STATE_ROW_CHECKS_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>

#include "pmem/page_store.h"
#include "server/engine/format/control.h"
#include "server/engine/format/levels.h"
#include "server/engine/format/rows.h"
#include "server/engine/state/row_heap.h"

namespace firmlog::engine {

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

// A checksum shows only that a page is as it was written. This shows that it is
// safe to use, whoever wrote it.
bool RowsAreConsistent(std::span<const std::unique_ptr<pmem::Page>> pages,
                       const Counters& counters);

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_STATE_ROW_CHECKS_H_
