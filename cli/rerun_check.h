// Telling early that an input is not the one that a producer stored.

#ifndef FIRMLOG_CLI_RERUN_CHECK_H_
#define FIRMLOG_CLI_RERUN_CHECK_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string_view>

#include "firmlog/client.h"

namespace firmlog::cli {

// The producer's checksum settles that only once the input has as many records.
// Until then, this looks for the input's records in the log. A record does not
// name its producer, but the producer's Nth has an LSN of N at least, and
// leaves room for the rest below its last.
//
// It borrows its arguments. For the main thread, after CatchInterrupts().
class RerunCheck {
 public:
  RerunCheck(Client& client, LogRef log, const ProducerInfo& producer);

  // Takes the next record of the input, in packed form.
  void Note(std::string_view packed);
  // Reads on in the log for a moment. Returns whether the inputs certainly
  // differ.
  bool FindsDifference();

 private:
  bool Matches(const Record& record) const;
  void PassRecord();

  Client& client_;
  const LogRef log_;
  const uint64_t last_lsn_;
  const uint64_t foreign_;  // Records of other writers below that.

  std::deque<size_t> sought_;  // Hashes of the input's latest records.
  uint64_t number_ = 1;        // Of the first of those, within the input.
  uint64_t next_lsn_ = 1;      // It is not below this.
  uint64_t first_lsn_ = 1;     // Those below are trimmed.
  bool blind_ = false;         // The log cannot be read.
};

}  // namespace firmlog::cli

#endif  // FIRMLOG_CLI_RERUN_CHECK_H_
