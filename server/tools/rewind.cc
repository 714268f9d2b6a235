#include "server/tools/rewind.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "firmlog/units.h"
#include "server/engine/archive_format.h"

namespace firmlog::tools {

absl::StatusOr<Rewound> Rewind(engine::State& state, const pmem::StoreId& store,
                               const std::set<uint64_t>& complete,
                               int64_t now) {
  const uint64_t base = std::max<int64_t>(now, 0) / 1000;
  if (base <= std::max(state.counters().last_log_id,
                       state.counters().last_fence_token)) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "the clock reads %s, which is before this store was last restored or "
        "repaired: set it right, as new ids and tokens are taken from it",
        FormatTime(now)));
  }
  Rewound rewound{.counters = {base, base}};
  engine::RowHeap& heap = state.heap();
  for (const auto& [name, log] : state.logs()) {
    auto& row = heap.Edit<engine::LogRow>(log.row);
    if (row.fence_token != 0) {
      row.fence_token = ++rewound.counters.last_fence_token;
    }
    if (complete.contains(row.id)) continue;
    row.kept_salt = engine::LogSalt(store, row);
    row.rewound_to_lsn = row.end.lsn;
    row.previous_id = std::exchange(row.id, ++rewound.counters.last_log_id);
    rewound.new_ids[row.previous_id] = row.id;
  }
  for (const uint16_t kind :
       {engine::kProducerRow, engine::kCursorRow, engine::kKeyRow}) {
    heap.ForEach(kind, [&](engine::RowRef row) {
      const auto id = rewound.new_ids.find(heap.Get<uint64_t>(row));
      if (id != rewound.new_ids.end()) heap.Edit<uint64_t>(row) = id->second;
    });
  }
  return rewound;
}

}  // namespace firmlog::tools
