// Each queue's settings, and which of its records are finished.

#ifndef FIRMLOG_SERVER_ENGINE_STATE_QUEUE_TABLE_H_
#define FIRMLOG_SERVER_ENGINE_STATE_QUEUE_TABLE_H_

#include <cstddef>
#include <cstdint>
#include <map>

#include "absl/container/btree_map.h"
#include "server/engine/format/queue_format.h"
#include "server/engine/format/rows.h"
#include "server/engine/state/row_heap.h"

namespace firmlog::engine {

// It stores the exceptions to "all below the floor, and none above", so neither
// a backlog nor what is finished behind a stuck record costs rows. One thread.
class QueueTable {
 public:
  struct Queue {
    using Rows = absl::btree_map<uint64_t, RowRef>;

    RowRef row = 0;
    Rows finished;  // By their first LSN.
    Rows attempts;  // By LSN.
    // How many of those.
    uint64_t leased = 0;
    uint64_t rejected = 0;
  };
  using Queues = std::map<uint64_t, Queue>;  // By id.

  // `heap` must outlive it.
  explicit QueueTable(RowHeap& heap);

  const Queues& all() const { return queues_; }
  const Queue* Find(uint64_t id) const;
  const QueueRow& Row(const Queue& queue) const {
    return heap_.Get<QueueRow>(queue.row);
  }
  // Whether it found rows of deleted queues when it was made.
  bool had_dead_rows() const { return had_dead_rows_; }

  bool IsFinished(const Queue& queue, uint64_t lsn) const;
  bool IsRejected(const Queue& queue, uint64_t lsn) const;
  // The oldest unfinished record, or else the log's next.
  uint64_t Floor(const Queue& queue) const;

  // One that would leave it as it is. It borrows the row.
  SetQueueEntry EntryFor(const Queue& queue) const;

  void Set(const SetQueueEntry& entry);
  // Returns whether it has left rows for SweepPage().
  bool Delete(uint64_t id);
  // Its queue must exist.
  void Apply(const ProgressEntry& entry);
  // For a trim, which passes a floor only where a repair lost what moved that.
  void FinishBelow(uint64_t id, uint64_t lsn);
  // Frees those rows in a page of kFinishedRow or kAttemptsRow.
  void SweepPage(uint32_t page);

 private:
  static void Count(Queue& queue, Standing standing, int change);
  bool IsPassed(const Queue& queue, uint64_t lsn) const;
  void Note(Queue& queue, const AttemptsFields& fields, std::string_view error);
  // False if it was finished already.
  bool Finish(Queue& queue, uint64_t lsn);
  void SetBit(Queue& queue, uint64_t lsn);
  void RaiseFloor(Queue& queue, uint64_t floor);
  void MergeFullRow(Queue& queue, uint64_t begin);
  const FinishedRow& Finished(RowRef row) const {
    return heap_.Get<FinishedRow>(row);
  }
  QueueRow& EditProgress(const Queue& queue) {
    return heap_.Edit<QueueRow>(queue.row, 0, offsetof(QueueRow, term));
  }

  RowHeap& heap_;
  Queues queues_;
  bool had_dead_rows_ = false;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_STATE_QUEUE_TABLE_H_
