// A copy of a queue's rows, as they were when its term began.

#ifndef FIRMLOG_SERVER_ENGINE_QUEUE_QUEUE_IMAGE_H_
#define FIRMLOG_SERVER_ENGINE_QUEUE_QUEUE_IMAGE_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/btree_map.h"
#include "server/engine/format/rows.h"
#include "server/engine/state/state.h"

namespace firmlog::engine {

// One thread at a time.
class QueueImage {
 public:
  // Copies some more rows, so that no turn is long. True once it has all.
  bool CopySome(const State& state, const QueueTable::Queue& queue);

  uint64_t floor() const { return floor_; }
  // No record from here on has a row.
  uint64_t end() const { return end_; }
  // Of the last record that had been handed out and noted, or 0.
  uint64_t last_noted() const { return last_noted_; }
  // Those that workers held, in order.
  const std::vector<uint64_t>& leased() const { return leased_; }
  size_t noted() const { return attempts_.size(); }

  // The first from `lsn` on that was unfinished.
  uint64_t NextUnfinished(uint64_t lsn) const;
  // Gives up a record's attempts, if it had any. Nobody may ask about that
  // record again.
  std::optional<Attempts> TakeAttempts(uint64_t lsn);

 private:
  uint64_t floor_ = 0;
  uint64_t passed_below_ = 0;  // QueueRow::floor.
  uint64_t end_ = 0;
  uint64_t last_noted_ = 0;
  std::vector<FinishedRow> finished_;  // In order.
  std::vector<uint64_t> leased_;
  absl::btree_map<uint64_t, Attempts> attempts_;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_QUEUE_QUEUE_IMAGE_H_
