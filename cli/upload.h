// The records of one run of `firmlog append`, on their way to a log.

#ifndef FIRMLOG_CLI_UPLOAD_H_
#define FIRMLOG_CLI_UPLOAD_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "cli/rerun_check.h"
#include "firmlog/client.h"

namespace firmlog::cli {

struct UploadOptions {
  WriterOptions writer;
  // The same for every record.
  std::string key;
  std::vector<Header> headers;
  std::optional<int64_t> writer_time;
  // Of the first record. Later batches expect to follow the one before.
  AppendOptions conditions;

  // Borrows from `headers`.
  std::vector<HeaderView> HeaderViews() const;
  // Gives a record the key, the time and, after its own, the headers. Fails if
  // it has another key or time.
  absl::Status ApplyTo(Record& record) const;
};

// Sends records in order, many batches at a time, but skips and verifies those
// that a named producer has stored before. Waits end early on an interrupt. It
// borrows the client, the name and the options, and is not thread-safe.
class Upload {
 public:
  // Unless batches are `atomic`, one that is over the log's quota is divided,
  // and the records that fit are stored.
  Upload(Client& client, std::string_view log, std::unique_ptr<Writer> writer,
         const UploadOptions& options, bool atomic);

  // Adds the next record of the input to the batch, or says which limit it
  // breaks.
  absl::Status Add(std::string_view body);
  // The same for a whole record, which takes nothing from the options.
  absl::Status AddRecord(const Record& record);
  // Whether it is time to send. If not, any record fits.
  bool BatchFull() const;
  // Sends the batch, if it has records. Waits while too much is in flight.
  absl::Status Send();

  // Takes the answers that have come, and returns the first failure.
  absl::Status Collect();
  // Waits for every answer.
  absl::Status Drain();
  // At the end of the input: fails if the producer has stored more than it had.
  absl::Status CheckNothingLeftToSkip() const;
  // Before that: fails if the log shows that the producer stored another input.
  absl::Status LookForMismatch();

  // Whether an earlier run stored the record that was added last.
  bool skipping() const { return added_ <= stored_before_; }
  // How many of the input's next records an earlier run stored.
  uint64_t left_to_skip() const {
    return skipping() ? stored_before_ - added_ : 0;
  }
  bool idle() const { return in_flight_.empty(); }
  // Records that Add() has taken.
  uint64_t added() const { return added_; }
  // Records that an earlier run stored; 0 until all of them are verified.
  uint64_t skipped() const { return verified_ ? stored_before_ : 0; }
  // Of the rest. Its last LSN is that of a skipped record, failing another.
  WriterProgress progress() const;

 private:
  struct Sent {
    AppendFuture answer;
    RecordBatch batch;
    uint64_t expected_next_lsn = 0;
  };

  // Of the record that starts at `offset` in the packed batch.
  void NoteAdded(size_t offset);
  absl::Status VerifyBatch();
  absl::Status AwaitOldest();
  absl::StatusOr<AppendResult> Await(AppendFuture& answer);
  // After the quota has refused the oldest batch in flight.
  absl::Status StoreWhatFits();
  // Replaces a writer that a refusal has stopped.
  absl::Status ReopenWriter();
  absl::Status Mismatch(std::string_view problem) const;

  Client& client_;
  const LogRef log_;
  std::unique_ptr<Writer> writer_;
  const UploadOptions& options_;
  const bool atomic_;
  const std::vector<HeaderView> headers_;
  const ProducerInfo start_;
  const uint64_t stored_before_;
  RerunCheck rerun_check_;
  uint32_t checksum_ = 0;
  bool verified_ = false;

  WriterProgress earlier_;  // Of the writers that were replaced.
  RecordBatch batch_;
  RecordBatch spare_;  // For its memory.
  uint64_t added_ = 0;
  AppendOptions conditions_;  // Of the next batch.
  std::deque<Sent> in_flight_;
  size_t in_flight_bytes_ = 0;
};

}  // namespace firmlog::cli

#endif  // FIRMLOG_CLI_UPLOAD_H_
