#include "server/tools/rewind.h"

#include <algorithm>
#include <utility>

#include "server/engine/base/entropy.h"
#include "server/engine/format/archive_format.h"

namespace firmlog::tools {

Rewound Rewind(engine::State& state, const pmem::StoreId& store,
               const std::set<uint64_t>& complete, int64_t now) {
  const uint64_t highest =
      std::max(state.counters().last_log_id, state.counters().last_fence_token);
  uint64_t base = std::max<int64_t>(now, 0) / 1000;
  if (base <= highest) {
    // Either the clock is wrong, or it was.
    constexpr uint64_t kMargin = uint64_t{1} << 36;
    base = highest + kMargin + engine::Entropy(std::nullopt).Next() % kMargin;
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
       {engine::kProducerRow, engine::kCursorRow, engine::kKeyRow,
        engine::kKeyFloorRow, engine::kQueueRow, engine::kNoteRow,
        engine::kLeadRow}) {
    heap.ForEach(kind, [&](engine::RowRef row) {
      const auto id = rewound.new_ids.find(heap.Get<uint64_t>(row));
      if (id != rewound.new_ids.end()) heap.Edit<uint64_t>(row) = id->second;
    });
  }
  heap.ForEach(engine::kQueueRow, [&](engine::RowRef row) {
    uint64_t& dead_letters = heap.Edit<engine::QueueRow>(row).redriven.log_id;
    const auto id = rewound.new_ids.find(dead_letters);
    if (id != rewound.new_ids.end()) dead_letters = id->second;
  });
  // The store that it was may live on, with its objects.
  heap.ForEach(engine::kLineageRow, [&](engine::RowRef row) {
    heap.Edit<engine::LineageEntry>(row) = {};
  });
  return rewound;
}

}  // namespace firmlog::tools
