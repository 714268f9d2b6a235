// What readers ask of the catalog: the logs, which segments hold their
// committed records, and the bytes that are not in those yet.

#ifndef FIRMLOG_SERVER_ENGINE_ARCHIVE_READABLE_CATALOG_H_
#define FIRMLOG_SERVER_ENGINE_ARCHIVE_READABLE_CATALOG_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "server/engine/archive/segment.h"
#include "server/engine/format/rows.h"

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

// What a log's segments take, beside the size of its stream.
struct Footprint {
  uint64_t DiskBytes(uint64_t stream_bytes) const {
    return std::max<int64_t>(static_cast<int64_t>(stream_bytes) - saved_bytes,
                             0);
  }

  int64_t saved_bytes = 0;
  uint64_t object_bytes = 0;
};

// Thread-safe.
class ReadableCatalog {
 public:
  const pmem::StoreId& store_id() const { return store_id_; }
  const BlockLayout& layout() const { return layout_; }

  // Fails with the typed error for a bad, unknown or replaced log.
  absl::StatusOr<LogView> View(LogRef log) const;
  // In order of id.
  std::vector<LogView> Views(
      bool (*wanted)(const LogSettings&) = nullptr) const;
  // The segment with this byte of the stream, or else the next. Null if there
  // is neither.
  std::optional<Extent> ExtentAt(uint64_t log_id, uint64_t offset) const;
  // All from the log's first record on.
  std::vector<Extent> Extents(const LogView& log) const;
  // See SegmentBuffer::CopyBuffered(). All of `out` is left to the disk if the
  // segment is gone.
  size_t CopyBuffered(const SegmentId& id, uint64_t place,
                      std::span<char> out) const;
  // Those that are not abandoned, in no order.
  std::vector<SegmentId> LiveSegments() const;
  // How much of the segment should be on disk by now; 0 if it is gone.
  uint64_t WrittenBytes(const SegmentId& id) const;
  // Zeros if the log has gone.
  Footprint FootprintOf(uint64_t log_id) const;

 protected:
  struct Log {
    LogView view;
    SegmentList segments;
    Footprint footprint;   // Of those, trimmed parts included.
    bool watched = false;  // It may have watchers. It saves appends a lookup.
  };

  ReadableCatalog(const pmem::StoreId& store_id, BlockLayout layout)
      : store_id_(store_id), layout_(layout) {}

  // These need the lock.
  static size_t IndexAt(const Log& log, uint64_t offset);
  static uint64_t EndLsn(const Log& log, size_t index);
  Segment* Find(const SegmentId& id) const;

  const pmem::StoreId store_id_;
  const BlockLayout layout_;
  mutable std::mutex mutex_;  // Guards the rest, and every Segment.
  absl::flat_hash_map<uint64_t, std::unique_ptr<Log>> logs_;
  absl::flat_hash_map<absl::string_view, Log*> by_name_;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_ARCHIVE_READABLE_CATALOG_H_
