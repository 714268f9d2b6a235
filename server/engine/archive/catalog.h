// Takes committed entries in, and keeps track of every log and its segments. It
// does no I/O.

#ifndef FIRMLOG_SERVER_ENGINE_ARCHIVE_CATALOG_H_
#define FIRMLOG_SERVER_ENGINE_ARCHIVE_CATALOG_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "server/engine/archive/readable_catalog.h"
#include "server/engine/archive/watchers.h"
#include "server/engine/archive/write_buffers.h"
#include "server/engine/journal/journal.h"
#include "server/engine/store/store_files.h"

namespace firmlog::engine {

// Thread-safe. Its watchers, write buffers and pins share its one lock, so each
// of them sees an entry whole or not at all: a watcher cannot miss a record
// that arrives while it registers, nor a pin a segment that a trim is dropping.
class Catalog : public ReadableCatalog {
 public:
  // The records of a log that were left in an abandoned segment.
  struct Loss {
    LogView log;
    uint64_t first_lsn = 0;
    uint64_t end_lsn = 0;
  };

  // A segment that takes no more frames, at one moment.
  struct Sealed {
    // Of its records that are not trimmed.
    Position begin() const {
      return log.first.offset > extent.segment.first.offset
                 ? log.first
                 : extent.segment.first;
    }
    // A new form would lack trimmed records that a snapshot has yet to send.
    bool IsHeldBack() const {
      return pinned && begin().offset != extent.segment.first.offset;
    }

    LogView log;
    Extent extent;
    bool written = false;       // All of it.
    bool checkpointed = false;  // Before this start.
    bool pinned = false;
  };

  // `tuning` and `signals` must outlive it.
  Catalog(const StoreFiles& store, const Tuning& tuning, Signals& signals,
          std::vector<SealRule> seal_rules = {});

  Watchers& watchers() { return watchers_; }
  WriteBuffers& buffers() { return buffers_; }

  // For recovery: a log of the checkpoint, with its segments in order; and an
  // entry that followed it.
  void AddLog(const LogRow& row, std::span<const Extent> extents);
  void Replay(std::string_view payload);

  // Takes some of the journal's committed entries. Returns how many bytes of
  // them were waiting before, and how many it took.
  std::pair<size_t, size_t> Ingest(Journal& journal);

  // Calls `watcher.wake`, under the lock, once the log is deleted or has a
  // record at `lsn`. False if that is so already.
  bool Watch(Watcher& watcher, uint64_t lsn);

  // For the thread that takes the chores, in place of a write. Nothing more
  // goes into this segment, which has been written to: what waits for it goes
  // into a new one. Null if it is abandoned already, or all that it was given
  // is trimmed.
  std::optional<Loss> Abandon(const SegmentId& id);

  // Seals the segments that a record of this time would. It visits every log
  // if a rule's period has ended since the last call.
  void SealBy(int64_t time);
  // Those that have been sealed since the last call, or were at the start. With
  // `hurry`, the next sync writes their tails to them.
  std::vector<SegmentId> TakeSealed(bool hurry);
  // Null if it has been dropped or abandoned.
  std::optional<Sealed> FindSealed(const SegmentId& id) const;
  // After its files have changed.
  void SetCopies(const SegmentId& id, const Copies& copies);

  // It changes whenever a segment is dropped.
  uint64_t drop_count() const { return drop_count_.get(); }
  bool has_pins() const { return pin_count_.load() != 0; }
  LineageEntry lineage() const;
  void SetLineage(const LineageEntry& lineage);  // The checkpoint's.

 private:
  friend class Pin;

  // These need the lock.
  static void AddToPin(const std::shared_ptr<Segment>& segment,
                       SegmentList& pinned) {
    ++segment->pins;
    pinned.push_back(segment);
  }
  void Insert(Log& log, size_t index, SegmentBuffer buffer);
  Log& NewLog(LogView view);
  void Apply(std::string_view payload);
  void AddRecords(const AppendEntry& entry);
  bool IsSealDue(int64_t last_time, int64_t time, uint64_t bytes) const;
  void Seal(const std::shared_ptr<Segment>& segment);
  static void Account(Log& log, const Segment& segment, int sign);
  void Reclaim(Log& log);
  void WakeWatchers(Log& log);

  const Tuning& tuning_;
  const std::vector<SealRule> seal_rules_;
  Gauge drop_count_;  // Written under the lock.
  std::atomic<int> pin_count_{0};
  Watchers watchers_;
  WriteBuffers buffers_;
  // The rest are under the lock.
  std::vector<SegmentList*> open_pins_;  // Not yet narrowed.
  std::vector<SegmentId> newly_sealed_;
  int64_t sealed_by_ = 0;
  LineageEntry lineage_;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_ARCHIVE_CATALOG_H_
