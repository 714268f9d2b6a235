// Logs, producers, cursors, fences and keys, as of the last entry written.

#ifndef FIRMLOG_SERVER_ENGINE_STATE_H_
#define FIRMLOG_SERVER_ENGINE_STATE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "firmlog/types.h"
#include "server/engine/entry_format.h"
#include "server/engine/key_index.h"
#include "server/engine/levels.h"
#include "server/engine/row_heap.h"
#include "server/engine/rows.h"
#include "server/engine/store_files.h"

namespace firmlog::engine {

// Only journal entries change it, and they do so the same way when they are
// written and when they are replayed. References that it returns are good until
// the next change. One thread: recovery's, then the sequencer's.
class State {
 public:
  // Finds a log's rows.
  struct Log {
    RowRef row = 0;
    absl::flat_hash_map<std::string, RowRef> producers;
    std::map<std::string, RowRef, std::less<>> cursors;
  };
  using Logs = std::map<std::string, Log, std::less<>>;

  State() : State({}, {}) {}
  // kDataLoss if the rows contradict each other. `source` is for that message.
  static absl::StatusOr<std::unique_ptr<State>> Load(
      std::vector<std::unique_ptr<pmem::Page>> pages, Counters counters,
      std::string_view source);

  const Logs& logs() const { return logs_; }
  // Fails with the typed error for a bad, unknown or replaced log.
  absl::StatusOr<const Log*> Find(LogRef log) const;
  const Log* FindByName(std::string_view name) const {
    const auto found = by_name_.find({name.data(), name.size()});
    return found == by_name_.end() ? nullptr : found->second;
  }
  const Log* FindById(uint64_t id) const;

  const LogRow& Row(const Log& log) const { return heap_.Get<LogRow>(log.row); }
  // 0 if there is none.
  static RowRef FindProducer(const Log& log, std::string_view name) {
    const auto found =
        log.producers.find(absl::string_view(name.data(), name.size()));
    return found == log.producers.end() ? 0 : found->second;
  }
  const ProducerRow& Producer(RowRef row) const {
    return heap_.Get<ProducerRow>(row);
  }
  const CursorRow& Cursor(RowRef row) const {
    return heap_.Get<CursorRow>(row);
  }
  const CursorRow* FindCursor(const Log& log, std::string_view name) const;
  // The holding cursor that is furthest behind, or null.
  const CursorRow* Holder(const Log& log) const;
  bool HasRoomForRow(RowKind kind, size_t size) const {
    return heap_.MayGrowBy(heap_.NewPagesFor(kind, size, 1));
  }
  const KeyIndex& keys() const { return keys_; }

  const Counters& counters() const { return counters_; }
  uint32_t level() const {
    return level_row_ == 0 ? kFirstLevel
                           : heap_.Get<LevelRow>(level_row_).level;
  }
  uint64_t producer_count() const { return producer_count_; }
  uint64_t cursor_count() const { return cursor_count_; }
  // Whether kExpireProducers with this time would do anything.
  bool HasExpiredProducers(int64_t time) const;

  // `entry` must continue `log` and, if it has one, its `producer` (0 if that
  // is new). Stores the entry's key links at `links` unless that is null.
  void Append(const Log& log, RowRef producer, const AppendEntry& entry,
              char* links);
  // False, with nothing changed, if the entry does not fit the state.
  bool Apply(const ChangeEntry& entry);
  bool Replay(std::string_view payload);

  std::vector<EpochStart> Epochs() const;
  uint64_t last_epoch() const { return last_epoch_; }
  // Says whose the next entry is.
  void NoteEpoch(EpochStart next) {
    if (next.epoch != last_epoch_) ChangeEpoch(next);
  }

  const RowHeap& heap() const { return heap_; }
  RowHeap& heap() { return heap_; }

 private:
  State(std::vector<std::unique_ptr<pmem::Page>> pages, Counters counters);

  void ChangeEpoch(EpochStart next);
  void AddLog(RowRef row);
  bool Change(const ChangeEntry& entry);
  void Redate(const Log& log, int64_t time);
  bool CreateLog(const ChangeEntry& entry);
  void DeleteLog(Log& log);
  void SetCursor(Log& log, const ChangeEntry& entry);
  bool DeleteCursor(Log& log, std::string_view name);
  bool DeleteProducer(Log& log, std::string_view name);
  bool IsExpired(RowRef producer, int64_t time) const;
  void RecordBatch(RowRef producer, const AppendEntry& entry);
  uint64_t IndexKeys(const AppendEntry& entry, Position position, char* links);

  RowHeap heap_;
  KeyIndex keys_;
  Counters counters_;
  Logs logs_;
  // These point into `logs_`.
  absl::flat_hash_map<absl::string_view, Log*> by_name_;
  absl::flat_hash_map<uint64_t, Log*> by_id_;
  uint64_t producer_count_ = 0;
  uint64_t cursor_count_ = 0;
  RowRef epochs_row_ = 0;
  RowRef level_row_ = 0;
  uint64_t last_epoch_ = 0;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_STATE_H_
