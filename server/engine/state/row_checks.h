// What the state takes for granted about its pages.

#ifndef FIRMLOG_SERVER_ENGINE_STATE_ROW_CHECKS_H_
#define FIRMLOG_SERVER_ENGINE_STATE_ROW_CHECKS_H_

#include <cstdint>
#include <memory>
#include <span>

#include "pmem/page_store.h"
#include "server/engine/format/entry_format.h"
#include "server/engine/store/store_files.h"

namespace firmlog::engine {

// No stored LSN, offset, id, token, sequence or position is this large, so sums
// of them cannot overflow.
inline constexpr uint64_t kMaxStoredNumber = uint64_t{1} << 62;

// Whether some records could start at `from` and end at `to`.
bool IsRun(Position from, Position to);

// Whether the entry holds valid records, as many as it says and at least one.
bool HasItsRecords(const AppendEntry& entry);

// A checksum shows only that a page is as it was written. This shows that it is
// safe to use, whoever wrote it.
bool RowsAreConsistent(std::span<const std::unique_ptr<pmem::Page>> pages,
                       const Counters& counters);

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_STATE_ROW_CHECKS_H_
