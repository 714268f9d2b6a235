// Prints records, and moves a cursor past those that have been taken.

#ifndef FIRMLOG_CLI_CURSOR_PRINTER_H_
#define FIRMLOG_CLI_CURSOR_PRINTER_H_

#include <chrono>
#include <cstdint>
#include <deque>
#include <stop_token>
#include <thread>

#include "absl/status/status.h"
#include "cli/counted_output.h"
#include "cli/owned_cursor.h"
#include "cli/record_printer.h"
#include "firmlog/reader.h"

namespace firmlog::cli {

// For the main thread. Between calls, a thread of its own may use the cursor.
class CursorPrinter {
 public:
  // `cursor` and `source` must outlive it. It cancels `source` if the cursor
  // cannot be moved.
  CursorPrinter(RecordPrinter printer, bool follow, OwnedCursor& cursor,
                Reader& source);

  absl::Status Print(const ReadBatch& batch);
  // Whatever ended the read, the cursor gets past what has been taken.
  absl::Status Finish(absl::Status status);

 private:
  // Once so many bytes are taken, so is every record below that LSN.
  struct Mark {
    uint64_t bytes;
    uint64_t next_lsn;
  };

  void CountTaken();
  // After a failure, it only returns that.
  absl::Status Commit();
  void CommitLastRecordLater(const std::stop_token& stop);

  const bool follow_;
  RecordPrinter printer_;
  OwnedCursor& cursor_;
  Reader& source_;
  CountedOutput output_;
  // Of about one batch, and of what the pipe holds.
  std::deque<Mark> marks_;
  uint64_t taken_below_ = 0;
  absl::Status committed_;
  std::chrono::steady_clock::time_point last_record_due_;
  std::jthread waiter_;
};

}  // namespace firmlog::cli

#endif  // FIRMLOG_CLI_CURSOR_PRINTER_H_
