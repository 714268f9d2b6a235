// The committed records of every log: which files hold them, and the bytes that
// are not in those files yet. It does no I/O.

#ifndef FIRMLOG_SERVER_ENGINE_ARCHIVE_CATALOG_H_
#define FIRMLOG_SERVER_ENGINE_ARCHIVE_CATALOG_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "server/engine/archive/segment.h"
#include "server/engine/base/signals.h"
#include "server/engine/base/tuning.h"
#include "server/engine/format/rows.h"
#include "server/engine/journal/journal.h"
#include "server/engine/store/store_files.h"

namespace firmlog::engine {

// A log at one moment.
struct LogView {
  uint64_t id = 0;
  std::string name;
  LogSettings settings;
  Position first;
  Position end;
  int64_t last_time = 0;
  uint64_t salt = 0;
  uint64_t gaps_end_lsn = 0;
  TimeCeilings ceilings{};
};

LogView ViewOf(const pmem::StoreId& store, const LogRow& row);

// Thread-safe.
class Catalog {
 public:
  // A reader that waits for a log to grow. The reader owns it.
  struct Watcher {
    uint64_t log_id = 0;
    std::function<void()> wake;
    bool stale = false;
    int64_t until = INT64_MAX;  // By the store's clock.
  };

  struct Holding;
  // What is to be done to one file.
  struct Chore {
    std::shared_ptr<Holding> holding;
    SegmentId segment;
    uint64_t salt = 0;
    bool remove = false;
    // To write.
    uint64_t place = 0;
    std::string_view bytes;
    // The file's bytes before this place are trimmed; 0 if that is no news.
    uint64_t trimmed_place = 0;
  };

  // The records of a log that were left in an abandoned file.
  struct Loss {
    LogView log;
    uint64_t first_lsn = 0;
    uint64_t end_lsn = 0;
  };

  // Keeps files whole through trims and deletes, until the disk is full. It
  // starts with every file there is, and takes in each new one until Narrow().
  // One thread at a time. The catalog must outlive it.
  class Pin {
   public:
    explicit Pin(Catalog& catalog);
    Pin(const Pin&) = delete;
    Pin& operator=(const Pin&) = delete;
    ~Pin();

    // Keeps only the files that hold records of these logs, and returns them in
    // order of log id and offset. Call it once.
    std::vector<Extent> Narrow(const std::map<uint64_t, LogView>& logs);

    // The rest are about the first of those files that has not been dropped.

    // See SegmentBuffer::CopyBuffered().
    size_t CopyBuffered(uint64_t place, std::span<char> out) const;
    // Whether it is still whole from `place` on. Ask after reading.
    bool Kept(uint64_t place) const;
    void DropFront();

   private:
    friend class Catalog;

    void Add(const std::shared_ptr<Holding>& holding);

    Catalog& catalog_;
    std::deque<std::shared_ptr<Holding>> files_;  // Under the catalog's lock.
  };

  // `tuning` and `signals` must outlive it.
  Catalog(const StoreFiles& store, const Tuning& tuning, Signals& signals);

  const pmem::StoreId& store_id() const { return store_id_; }
  const BlockLayout& layout() const { return layout_; }

  // For recovery: a log of the checkpoint, with its files in order; and an
  // entry that followed it.
  void AddLog(const LogRow& row, std::span<const Extent> files);
  void Replay(std::string_view payload);

  // Takes some of the journal's committed entries. Returns how many bytes of
  // them were waiting before, and how many it took.
  std::pair<size_t, size_t> Ingest(Journal& journal);
  size_t buffered_bytes() const;
  // Whether a file has had a write's worth waiting since the last TakeChores().
  bool has_full_buffer() const;

  // Fails with the typed error for a bad, unknown or replaced log.
  absl::StatusOr<LogView> View(LogRef log) const;
  std::vector<LogView> Views(bool (*wanted)(const LogSettings&)) const;
  // The file with this byte of the stream, or else the next file. Null if
  // there is neither.
  std::optional<Extent> ExtentAt(uint64_t log_id, uint64_t offset) const;
  // See SegmentBuffer::CopyBuffered(). All of `out` is left to the disk if the
  // file is gone.
  size_t CopyBuffered(const SegmentId& file, uint64_t place,
                      std::span<char> out) const;
  // Those that are not abandoned, in no order.
  std::vector<SegmentId> Files() const;
  // How much of the file should be on disk by now; 0 if it is gone.
  uint64_t WrittenBytes(const SegmentId& file) const;

  // Calls `watcher.wake`, under the lock, once the log is deleted or has a
  // record at `lsn`. False if that is so already.
  bool Watch(Watcher& watcher, uint64_t lsn);
  // False if it was not waiting.
  bool Unwatch(Watcher& watcher);
  // Wakes those whose time is up, and those that Signals has dismissed.
  void WakeOverdueWatchers();

  // For one thread at a time. Removals come first. Without `all`, small writes
  // are left for later. A write that is not finished is handed out again.
  std::vector<Chore> TakeChores(bool all);
  void FinishWrite(const Chore& chore);
  // For that thread too, in place of a write. Nothing more goes into this file,
  // which has been written to: what waits for it goes into a new one. Null if
  // it is abandoned already, or all that it was given is trimmed.
  std::optional<Loss> Abandon(const SegmentId& file);

 private:
  struct Log {
    LogView view;
    std::deque<std::shared_ptr<Holding>> files;
    absl::flat_hash_set<Watcher*> watchers;
  };

  static size_t FileIndex(const Log& log, uint64_t offset);
  static uint64_t EndLsn(const Log& log, size_t index);
  void InsertFile(Log& log, size_t index, SegmentBuffer file);
  const SegmentBuffer* Find(const SegmentId& file) const;
  Log& NewLog(LogView view);
  void Apply(std::string_view payload);
  void AddRecords(const AppendEntry& entry);
  void Reclaim(Log& log);
  void Touch(const std::shared_ptr<Holding>& holding);
  void WakeWatchers(Log& log);

  const pmem::StoreId store_id_;
  const BlockLayout layout_;
  const Tuning& tuning_;
  Signals& signals_;

  mutable std::mutex mutex_;
  absl::flat_hash_map<uint64_t, std::unique_ptr<Log>> logs_;
  absl::flat_hash_map<absl::string_view, Log*> by_name_;
  std::vector<std::shared_ptr<Holding>> touched_;  // They may have chores.
  std::vector<Pin*> open_pins_;                    // Not yet narrowed.
  size_t buffered_bytes_ = 0;
  bool has_full_buffer_ = false;
  // Saves a busy log from growing a new buffer for each write.
  std::string spare_buffer_;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_ARCHIVE_CATALOG_H_
