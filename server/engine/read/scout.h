// Letting a long search use a second core, while appends want none.

#ifndef FIRMLOG_SERVER_ENGINE_READ_SCOUT_H_
#define FIRMLOG_SERVER_ENGINE_READ_SCOUT_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <future>
#include <optional>

#include "firmlog/types.h"
#include "server/engine/archive/archive.h"
#include "server/engine/read/scanner.h"
#include "server/engine/read/sifter.h"

namespace firmlog::engine {

// For one step of a search, it looks further on in the log on a thread of its
// own. It stops at whatever is amiss, and leaves that for the search to meet.
class Scout {
 public:
  // The references must outlive it.
  Scout(Archive& archive, const LogView& log, const ReadOptions& options,
        Position start, Sifter::End end, size_t max_bytes);
  ~Scout() { recalled_.store(true); }

  // The records that pass, as far as it has got. Call it once.
  SiftedStretch Recall();

 private:
  std::atomic<bool> recalled_{false};
  std::future<SiftedStretch> found_;  // Its destructor waits for the thread.
};

// Chooses where a scout starts: where the search itself will get to, if it goes
// as fast as in its last step. One thread at a time.
class ScoutPlacer {
 public:
  // Null if this step is to have no scout.
  std::optional<Position> Place(Archive& archive, Scanner& scanner,
                                Position from, uint64_t end_lsn);
  // The search took this `share` of a step for so many bytes of the log.
  void Note(uint64_t bytes, double share);

 private:
  uint64_t lead_bytes_ = 0;
  uint64_t seen_barriers_ = 0;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_READ_SCOUT_H_
