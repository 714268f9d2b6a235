// Logs, producers, clients, cursors, queues, fences and keys, as of the last
// entry.

#ifndef FIRMLOG_SERVER_ENGINE_STATE_STATE_H_
#define FIRMLOG_SERVER_ENGINE_STATE_STATE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/hash/hash.h"
#include "absl/status/statusor.h"
#include "firmlog/types.h"
#include "server/engine/format/control.h"
#include "server/engine/format/entry_format.h"
#include "server/engine/format/levels.h"
#include "server/engine/format/rows.h"
#include "server/engine/state/client_table.h"
#include "server/engine/state/key_index.h"
#include "server/engine/state/note_table.h"
#include "server/engine/state/queue_table.h"
#include "server/engine/state/row_heap.h"
#include "server/engine/state/row_table.h"
#include "server/engine/state/sweep_plan.h"

namespace firmlog::engine {

// Only journal entries change it, and they do so the same way when they are
// written and when they are replayed. A sweep frees only rows that no lookup
// finds any more, so each member sweeps at its own pace. References that it
// returns are good until the next change. One thread: recovery's, then the
// sequencer's.
class State {
 public:
  // Finds a log's rows.
  struct Log {
    RowRef row = 0;
    RowRef key_floor = 0;
    RowRef lead = 0;
    // The producer that appended last, or 0. It saves a lookup.
    mutable RowRef last_producer = 0;
    // See AppendFields::follows_shared. After a load it errs towards true.
    mutable bool last_append_shared = false;
    RowTable producers;
    uint64_t temporary_producers = 0;  // How many of those.
    std::map<std::string, RowRef, std::less<>> cursors;
    std::map<std::string, uint64_t, std::less<>> queues;  // Their ids.
  };
  // Of the logs that exist.
  struct Counts {
    uint64_t keys = 0;
    uint64_t named_producers = 0;
    uint64_t temporary_producers = 0;
    uint64_t cursors = 0;
  };
  // What keeps a log's records from being trimmed.
  struct Hold {
    uint64_t lsn = 0;
    std::string_view name;
    bool is_queue = false;

    // See firmlog.v1.Log.held_by.
    std::string Describe() const {
      return std::string(is_queue ? "queue " : "").append(name);
    }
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
    if (last_named_.second != nullptr && last_named_.first == name) {
      return last_named_.second;
    }
    const auto found = by_name_.find({name.data(), name.size()});
    if (found == by_name_.end()) return nullptr;
    last_named_ = {{found->first.data(), found->first.size()}, found->second};
    return found->second;
  }
  const Log* FindById(uint64_t id) const;

  const LogRow& Row(const Log& log) const { return heap_.Get<LogRow>(log.row); }
  // 0 if there is none.
  RowRef FindProducer(const Log& log, std::string_view name) const {
    const auto has_name = [&](RowRef row) {
      return Producer(row).name.view() == name;
    };
    return log.last_producer != 0 && has_name(log.last_producer)
               ? log.last_producer
               : log.producers.Find(HashOfName(name), has_name);
  }
  // What an append to this log will look at, in two steps. Any id will do.
  void PrefetchLog(uint64_t id) const { __builtin_prefetch(FindById(id)); }
  void PrefetchRows(uint64_t id) const;
  const ProducerRow& Producer(RowRef row) const {
    return heap_.Get<ProducerRow>(row);
  }
  // Whether it is temporary, and has not appended since `cutoff`.
  bool HasExpired(RowRef producer, int64_t cutoff) const;
  const CursorRow& Cursor(RowRef row) const {
    return heap_.Get<CursorRow>(row);
  }
  const CursorRow* FindCursor(const Log& log, std::string_view name) const;
  // The holding cursor or the queue that is furthest behind.
  std::optional<Hold> Holder(const Log& log) const;

  const NoteTable& notes() const { return notes_; }
  // See LeadRow. UINT64_MAX if that is not known.
  uint64_t WritersLead(const Log& log) const;

  const QueueTable& queues() const { return queues_; }
  // Fails with the typed error for a bad or unknown name.
  absl::StatusOr<const QueueTable::Queue*> FindQueue(
      const Log& log, std::string_view name) const;
  // Some pages are kept for the progress of queues, which must be able to drain
  // since they hold back trims.
  bool MayGrowBy(size_t pages) const {
    const bool reserves = pages != 0 && !queues_.all().empty();
    return heap_.MayGrowBy(reserves ? pages + kQueueReservePages : pages);
  }
  bool HasRoomForRow(RowKind kind, size_t size) const {
    return MayGrowBy(heap_.NewPagesFor(kind, size, 1));
  }
  absl::Status NoRoomError() const;
  // An LSN of 0 if the key is new or forgotten.
  Position FindKey(const Log& log, std::string_view key) const;
  // It also has the dead keys that are yet to be swept.
  const KeyIndex& keys() const { return keys_; }

  const ClientTable& clients() const { return clients_; }

  const Counters& counters() const { return counters_; }
  uint32_t level() const { return level_; }
  LineageEntry lineage() const {
    return lineage_row_ == 0 ? LineageEntry()
                             : heap_.Get<LineageEntry>(lineage_row_);
  }
  const Counts& counts() const { return counts_; }

  // `entry` must continue `log` and, if it has one, its `producer` (0 if that
  // is new). Stores the entry's key links at `links` unless that is null.
  void Append(const Log& log, RowRef producer, const AppendEntry& entry,
              char* links);
  // Does the rest of an entry that fits, once its appends are done.
  void Conclude(const AtomicEntry& entry);
  // For a repair: clients may have stored batches that have no receipt.
  void DoubtReceipts();
  // False, with nothing changed, if the entry does not fit the state.
  bool Apply(const Entry& entry);
  bool Replay(std::string_view payload) {
    const std::optional<Entry> entry = DecodeEntry(payload);
    return entry.has_value() && Apply(*entry);
  }

  // Whether freeing the log's rows at once would visit more pages than this.
  bool LeavesMuchToSweep(const Log& log, size_t max_pages) const;
  bool sweep_pending() const { return sweep_.pending(); }
  // Frees about this many dead rows. False if it must first have a tick.
  bool Sweep(size_t rows);
  void TickSweep() { sweep_.Tick(); }

  std::vector<EpochStart> Epochs() const;
  uint64_t last_epoch() const { return last_epoch_; }
  // Says whose the next entry is.
  void NoteEpoch(EpochStart next) {
    if (next.epoch != last_epoch_) ChangeEpoch(next);
  }

  const RowHeap& heap() const { return heap_; }
  RowHeap& heap() { return heap_; }

 private:
  static constexpr size_t kQueueReservePages = 32;

  State(std::vector<std::unique_ptr<pmem::Page>> pages, Counters counters);

  static uint32_t HashOfName(std::string_view name) {
    return absl::HashOf(absl::string_view(name.data(), name.size()));
  }

  void ChangeEpoch(EpochStart next);
  void AddLog(RowRef row);
  void RaiseLevel(uint32_t needed);
  bool Fits(const Log& log, const AppendEntry& entry) const;
  bool Fits(const ProgressEntry& entry) const;
  // Apply(), for each kind.
  bool Change(const CreateLogEntry& entry);
  bool Change(const LineageEntry& entry);
  bool Change(const ExpireProducersEntry& entry);
  bool Change(const AtomicEntry& entry);
  bool Change(const ForgetClientsEntry& entry);
  bool Change(Log& log, const AppendEntry& entry);
  bool Change(Log& log, const UpdateLogEntry& entry);
  bool Change(Log& log, const DeleteLogEntry& entry);
  bool Change(Log& log, const FenceEntry& entry);
  bool Change(Log& log, const TrimEntry& entry);
  bool Change(Log& log, const SetCursorEntry& entry);
  bool Change(Log& log, const DeleteCursorEntry& entry);
  bool Change(Log& log, const DeleteProducerEntry& entry);
  bool Change(Log& log, const RedateEntry& entry);
  bool Change(Log& log, const SetQueueEntry& entry);
  bool Change(Log& log, const DeleteQueueEntry& entry);
  void DeleteQueue(uint64_t id);
  void AddProducer(Log& log, RowRef row);
  void DeleteProducer(Log& log, RowRef row);
  void NoteLead(const Log& log, const AppendEntry& entry);
  void RecordBatch(RowRef producer, const AppendEntry& entry);
  // Keys whose last record is below this are forgotten.
  uint64_t KeyFloor(const Log& log) const;
  uint64_t IndexKeys(const Log& log, const AppendEntry& entry, char* links);
  // These return their effort.
  size_t SweepNextPage();
  size_t SweepKeys(uint32_t page);
  size_t SweepProducers(uint32_t page);

  RowHeap heap_;
  KeyIndex keys_;
  ClientTable clients_;
  QueueTable queues_;
  NoteTable notes_;
  Counters counters_;
  Logs logs_;
  // These point into `logs_`.
  absl::flat_hash_map<absl::string_view, Log*> by_name_;
  absl::flat_hash_map<uint64_t, Log*> by_id_;
  mutable std::pair<std::string_view, const Log*> last_named_;
  Counts counts_;
  SweepPlan sweep_;
  uint64_t keys_since_sweep_ = 0;
  RowRef epochs_row_ = 0;
  RowRef lineage_row_ = 0;
  RowRef level_row_ = 0;
  uint32_t level_ = kFirstLevel;  // What that says.
  uint64_t last_epoch_ = 0;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_STATE_STATE_H_
