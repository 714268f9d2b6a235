// Ordered appends to one log.

#ifndef FIRMLOG_WRITER_H_
#define FIRMLOG_WRITER_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "firmlog/append.h"
#include "firmlog/types.h"

namespace firmlog {

namespace client {
struct Lane;
}  // namespace client

struct WriterOptions {
  // A name that outlasts the process. It may be empty.
  std::string producer;
  // The named producer's number for the first record; 0 means its next one. A
  // writer that is given a number never merges appends, so that a later run can
  // repeat them exactly.
  uint64_t sequence = 0;
  uint64_t fence_token = 0;
};

// Counts of records. In the order that they were appended, the durable ones
// come first, then those whose outcome is unknown, then those not written.
struct WriterProgress {
  uint64_t durable = 0;
  uint64_t unknown = 0;
  uint64_t not_written = 0;
  // Not answered yet; 0 after Flush().
  uint64_t pending = 0;
  // Of the last durable record; 0 if there is none.
  uint64_t last_lsn = 0;
  // The failure that stopped the writer, if one has.
  absl::Status status;
};

// Its appends commit in the order of the calls, and none commits after one that
// failed for any reason: the rest fail as kAborted, as does every later one.
// Thread-safe. Destroying it does not stop the appends that it accepted.
class Writer {
 public:
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  ~Writer();

  // Returns once the records are durable.
  absl::StatusOr<AppendResult> Append(const Records& records,
                                      const AppendOptions& options = {});
  // Waits only while the client's buffer is full.
  AppendFuture AppendAsync(const Records& records,
                           const AppendOptions& options = {});

  // Waits for the answers to all appends so far. Returns the failure that
  // stopped the writer, if one has.
  absl::Status Flush();
  WriterProgress progress() const;

  uint64_t log_id() const;
  // Where a named producer stood when the writer was opened.
  const ProducerInfo& start() const { return start_; }

 private:
  friend class Client;
  Writer(std::shared_ptr<client::Pipeline> pipeline,
         std::shared_ptr<client::Lane> lane, const ProducerInfo& start);

  const std::shared_ptr<client::Pipeline> pipeline_;
  const std::shared_ptr<client::Lane> lane_;
  const ProducerInfo start_;
};

}  // namespace firmlog

#endif  // FIRMLOG_WRITER_H_
