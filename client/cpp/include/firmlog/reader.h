// Reading a log.

#ifndef FIRMLOG_READER_H_
#define FIRMLOG_READER_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace firmlog {

struct Header {
  std::string name;
  std::string value;

  bool operator==(const Header&) const = default;
};

struct Record {
  uint64_t lsn = 0;
  int64_t time_unix_nanos = 0;
  std::string key;
  std::vector<Header> headers;
  std::string body;
  // Any time that its writer gave. `time_unix_nanos` is the daemon's.
  std::optional<int64_t> writer_time_unix_nanos;
  // Kafka's clients see a null where this has something empty, or the reverse.
  bool has_nulls = false;
};

// One response of the daemon. It may have no records; the first never has.
struct ReadBatch {
  std::vector<Record> records;
  // Where to resume, or to set a cursor, once these records are handled. It is
  // 0 while the daemon looks for the last matches. In a reverse read it stays
  // put, and `end_lsn` falls.
  uint64_t next_lsn = 0;
  // The reader has had everything that was durable when this was sent.
  bool caught_up = false;
  uint64_t log_id = 0;
  // The read ends before this LSN at the latest; 0 if it follows with no end.
  uint64_t end_lsn = 0;
  // No later batch has a record older than this or, in reverse, newer.
  std::optional<int64_t> reached_unix_nanos;
  // The read has filters or goes in reverse, and the daemon has got through
  // this many records since the batch before.
  bool searching = false;
  uint64_t scanned_records = 0;
};

// Called within Reader::Next(): with the cause when a read has lost its daemon
// and starts to retry, and with OK once it goes on.
using OutageObserver = std::function<void(const absl::Status&)>;

// Records in LSN order, or its reverse. After a lost connection it resumes by
// itself, with no gap and no repeat, and with the same times, limit and end.
// Only Cancel() may be called while another call runs.
//
//   for (firmlog::ReadBatch batch; reader->Next(batch);) { ... }
//   if (!reader->status().ok()) { ... }
class Reader {
 public:
  virtual ~Reader() = default;

  // Waits for the next response and puts it in `batch`, reusing its memory.
  // Returns false once the read has ended.
  virtual bool Next(ReadBatch& batch) = 0;
  // Why Next() returned false: OK if the read reached its end.
  virtual absl::Status status() const = 0;
  // Ends the read with kCancelled, and wakes a thread that is in Next().
  virtual void Cancel() = 0;
};

}  // namespace firmlog

#endif  // FIRMLOG_READER_H_
