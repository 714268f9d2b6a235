// Where a source's WAL joins what a log holds.

#ifndef FIRMLOG_POSTGRES_JUNCTION_H_
#define FIRMLOG_POSTGRES_JUNCTION_H_

#include "absl/status/statusor.h"
#include "firmlog/append.h"
#include "postgres/source.h"
#include "postgres/wal.h"
#include "postgres/wal_log.h"

namespace firmlog::postgres {

struct Junction {
  // Of the next piece. Its `first_lsn` is 0 if that begins a file.
  Place place;
  // Where the source leaves that timeline.
  Position end = 0;
  // Stored with the next piece, so that no recovery sees a timeline begin and
  // finds none of its WAL.
  RecordBatch histories;
};

// For a log that holds WAL. It changes nothing, and is a Mismatch() unless the
// source goes on from that WAL.
absl::StatusOr<Junction> FindJunction(const WalLog& log, Source& source,
                                      const Identity& identity);

// For an empty log, which begins with the whole segment that has `position`.
absl::StatusOr<Junction> FirstJunction(Source& source, const Identity& identity,
                                       Position position);

// For WAL that the source no longer has.
absl::Status Gap(const Place& place, const absl::Status& cause);

}  // namespace firmlog::postgres

#endif  // FIRMLOG_POSTGRES_JUNCTION_H_
