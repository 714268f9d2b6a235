// Reading one log.

#ifndef FIRMLOG_SERVER_ENGINE_BASE_READER_H_
#define FIRMLOG_SERVER_ENGINE_BASE_READER_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "firmlog/records.h"
#include "firmlog/types.h"

namespace firmlog::engine {

// A committed record. Its views live until the visitor returns.
struct StoredRecord {
  uint64_t lsn = 0;
  int64_t time_unix_nanos = 0;
  RecordView record;
};

using RecordVisitor = absl::FunctionRef<void(const StoredRecord&)>;
// False leaves the record to be offered again.
using RecordTaker = absl::FunctionRef<bool(const StoredRecord&)>;

struct ReadProgress {
  // It has had everything that is committed.
  bool caught_up = false;
  // The read is over: its limit, its end time or, unless it follows, its end.
  bool finished = false;
  // The clock has passed its end time. The next call waits for the sequencer,
  // to learn whether earlier records are still on their way.
  bool overdue = false;
  // Of the log, as it was in that call.
  uint64_t first_lsn = 0;
  uint64_t next_lsn = 0;
  // No record that is yet to come is older or, in reverse, newer.
  std::optional<int64_t> reached_time;
  // How many records a search has got through in that call.
  uint64_t scanned_records = 0;
};

// A read leaves out the records that are older than this.
inline int64_t EarliestTimeOf(const ReadOptions& options) {
  return std::max(options.since_unix_nanos.value_or(INT64_MIN),
                  options.min_time_unix_nanos.value_or(INT64_MIN));
}

// A position in a log. It holds no buffer and no descriptor between calls. One
// thread at a time; it must not outlive its engine.
class Reader {
 public:
  virtual ~Reader() = default;

  virtual uint64_t log_id() const = 0;
  // The LSN that would resume this read; 0 if its own start still would.
  virtual uint64_t next_lsn() const = 0;
  // The LSN before which it ends; 0 if it has none. In reverse, it falls.
  virtual uint64_t end_lsn() const = 0;

  // Visits the next records, until it has looked at `max_bytes` of archive (so
  // it may visit none, and goes over by at most one record). May wait for the
  // disk, but for the sequencer only if it was `overdue`. It visits nothing in
  // a call that fails. A search counts only the records that it visits, and
  // also stops after a few milliseconds.
  absl::StatusOr<ReadProgress> Read(size_t max_bytes, RecordVisitor visit) {
    return Offer(max_bytes, [visit](const StoredRecord& record) {
      visit(record);
      return true;
    });
  }
  // The same, but it stops at a record that is not taken.
  virtual absl::StatusOr<ReadProgress> Offer(size_t max_bytes,
                                             RecordTaker take) = 0;

  // Returns false if Read() has something to report now. Otherwise calls `wake`
  // once, on any thread, when it has. `wake` runs under an engine lock: it must
  // not block or call the engine.
  virtual bool Watch(std::function<void()> wake) = 0;
  // Ends a watch, as destruction does. Returns true if `wake` will never be
  // called, and false if it has returned already.
  virtual bool Unwatch() = 0;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_BASE_READER_H_
