// Making it plain to clients that a state has lost its latest changes.

#ifndef FIRMLOG_SERVER_TOOLS_REWIND_H_
#define FIRMLOG_SERVER_TOOLS_REWIND_H_

#include <cstdint>
#include <map>
#include <set>

#include "pmem/file_header.h"
#include "server/engine/state/state.h"

namespace firmlog::tools {

struct Rewound {
  engine::Counters counters;
  std::map<uint64_t, uint64_t> new_ids;  // By old id.
};

// Gives each log that is not in `complete` a new id, and each fenced log a
// token that nobody has. Ids and tokens go on from `now` in microseconds: no
// store hands them out that fast, so that is past any that were lost, and past
// those of an earlier rewind of the same state. If the clock is behind them,
// they take a large random step. Afterwards only the heap of `state` is of use.
Rewound Rewind(engine::State& state, const pmem::StoreId& store,
               const std::set<uint64_t>& complete, int64_t now);

}  // namespace firmlog::tools

#endif  // FIRMLOG_SERVER_TOOLS_REWIND_H_
