// One key's records, oldest first, found by their links to the record before.

#ifndef FIRMLOG_SERVER_ENGINE_READ_KEY_HISTORY_H_
#define FIRMLOG_SERVER_ENGINE_READ_KEY_HISTORY_H_

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "server/engine/read/scanner.h"

namespace firmlog::engine {

// What the key index said at one committed moment.
struct KeySnapshot {
  Position last;  // An LSN of 0 if the key was new.
  Position log_end;
};

// The links run backwards, so it walks them once to the oldest record, noting
// every `span`th, and then once more for each span. Its memory is a position
// for each span and for each record of one span. One thread at a time.
class KeyHistory {
 public:
  // The records from `from_lsn` up to `last`, the key's latest.
  KeyHistory(Position last, uint64_t from_lsn, size_t span);

  bool empty() const {
    return !walking() && span_starts_.empty() && ready_.empty();
  }

  // While this is so, the oldest record is not known yet: call Walk().
  bool walking() const { return walk_.lsn >= from_lsn_; }
  // Follows one link. Returns how many bytes it looked at.
  absl::StatusOr<size_t> Walk(Scanner& scanner);

  Position front() const { return ready_.back(); }
  void PopFront();

 private:
  const size_t span_;
  uint64_t from_lsn_;  // Where the walk stops.
  Position walk_;      // The next record to walk over.
  // Newest first.
  std::vector<Position> span_starts_;
  std::vector<Position> ready_;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_READ_KEY_HISTORY_H_
