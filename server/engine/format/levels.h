// Format levels. A store's level is the highest of any entry that it has ever
// taken, so it stays open to older daemons until a newer feature is used.

#ifndef FIRMLOG_SERVER_ENGINE_FORMAT_LEVELS_H_
#define FIRMLOG_SERVER_ENGINE_FORMAT_LEVELS_H_

#include <cstdint>

#include "pmem/file_header.h"
#include "server/engine/format/entry_format.h"

namespace firmlog::engine {

inline constexpr uint32_t kFirstLevel = 1;
// From this one on, pages may hold dead keys and producers.
inline constexpr uint32_t kSweepingLevel = 2;
// A store that is closed to older daemons may keep tails. That needs no entry,
// since each member does so by itself.
inline constexpr uint32_t kTailsLevel = 2;
// Commits, and batches that a client has numbered.
inline constexpr uint32_t kAtomicLevel = 2;
inline constexpr uint32_t kQueueLevel = 2;
// Records with a writer's time, long keys or nulls; wrapping sequences; notes.
inline constexpr uint32_t kExtendedLevel = 2;
// Compressed segments need no entry. Objects in a bucket need a
// lineage.
inline constexpr uint32_t kCompressedLevel = 2;
inline constexpr uint32_t kLatestLevel = pmem::kFormatVersion;

// The one table of what needs which level.
inline uint32_t LevelOf(const Entry& entry) {
  return VisitEntry(
      entry,
      [](const AppendEntry& e) {
        return e.fields.is_extended != 0 ? kExtendedLevel : kFirstLevel;
      },
      [](const SetCursorEntry& e) {
        return e.owner != 0 || e.note ? 2 : kFirstLevel;
      },
      [](const LineageEntry&) { return kCompressedLevel; },
      [](const RedateEntry&) { return uint32_t{2}; },
      [](const OneOf<CreateLogEntry, UpdateLogEntry> auto& e) {
        if (e.note) return kExtendedLevel;
        return e.settings.forget_keys != 0 ? kSweepingLevel : kFirstLevel;
      },
      [](const DeleteLogEntry& e) {
        return e.swept_later ? kSweepingLevel : kFirstLevel;
      },
      [](const OneOf<AtomicEntry, ForgetClientsEntry> auto&) {
        return kAtomicLevel;
      },
      [](const OneOf<SetQueueEntry, DeleteQueueEntry> auto&) {
        return kQueueLevel;
      },
      [](const OneOf<FenceEntry, TrimEntry, DeleteCursorEntry,
                     DeleteProducerEntry, ExpireProducersEntry> auto&) {
        return kFirstLevel;
      });
}

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_FORMAT_LEVELS_H_
