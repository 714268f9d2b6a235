// All that reading the archive takes, with or without a running engine.

#ifndef FIRMLOG_SERVER_ENGINE_ARCHIVE_READABLE_ARCHIVE_H_
#define FIRMLOG_SERVER_ENGINE_ARCHIVE_READABLE_ARCHIVE_H_

#include <cstdint>
#include <utility>

#include "server/engine/archive/readable_catalog.h"
#include "server/engine/base/signals.h"
#include "server/engine/store/segment_store.h"

namespace firmlog::engine {

// What becomes of bytes that the disk cannot read. Whoever would give up
// damaged records for good must not take them for such: another try may yet
// read them.
enum class Unreadable : uint8_t { kIsDamage, kFails };

// Thread-safe.
class ReadableArchive {
 public:
  // The references must outlive it.
  ReadableArchive(SegmentStore segments, const ReadableCatalog& catalog,
                  Signals& signals, Unreadable unreadable = Unreadable::kFails)
      : segments_(std::move(segments)),
        signals_(signals),
        readable_(catalog),
        unreadable_(unreadable) {}

  const SegmentStore& segments() const { return segments_; }
  const ReadableCatalog& catalog() const { return readable_; }
  Signals& signals() const { return signals_; }
  Unreadable unreadable() const { return unreadable_; }

 protected:
  const SegmentStore segments_;
  Signals& signals_;

 private:
  const ReadableCatalog& readable_;
  const Unreadable unreadable_;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_ARCHIVE_READABLE_ARCHIVE_H_
