// Where the scrub is, kept in a file for the next start.

#ifndef FIRMLOG_SERVER_ENGINE_UPKEEP_SCRUB_HINT_H_
#define FIRMLOG_SERVER_ENGINE_UPKEEP_SCRUB_HINT_H_

#include <cstdint>
#include <optional>

#include "server/engine/archive/readable_archive.h"

namespace firmlog::engine {

// The file is never synced. Without it, some records are only checked twice.
struct ScrubHint {
  // Null if the file is missing, damaged or another store's.
  static std::optional<ScrubHint> Load(const ReadableArchive& archive);
  void Save(const ReadableArchive& archive) const;

  // When the latest pass began, in seconds since the Unix epoch.
  int64_t began = 0;
  // A pass goes from the highest id down. 0 between passes.
  uint64_t log_id = 0;
  // What is left of that log.
  uint64_t next_lsn = 0;
  uint64_t end_lsn = 0;
  // Of the pass so far.
  uint64_t bytes = 0;
  uint64_t damaged_places = 0;
  uint64_t skipped_files = 0;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_UPKEEP_SCRUB_HINT_H_
