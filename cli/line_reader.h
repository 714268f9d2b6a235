// Splitting standard input into lines, in bounded memory.

#ifndef FIRMLOG_CLI_LINE_READER_H_
#define FIRMLOG_CLI_LINE_READER_H_

#include <chrono>
#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace firmlog::cli {

// Only "\n" ends a line, and every other byte is part of one. Not thread-safe.
class LineReader {
 public:
  explicit LineReader(size_t max_line_bytes);

  // Reads what has arrived, waiting for it up to `wait` or an interrupt.
  // Returns whether anything has, the end included. Call it only when Next()
  // has nothing.
  absl::StatusOr<bool> Fill(std::chrono::milliseconds wait);

  // The next line that is complete, without its newline. Valid until Fill(). Of
  // a line over the limit it may give only a start, which is over the limit
  // too.
  std::optional<std::string_view> Next();

  bool ended() const { return ended_; }

 private:
  const size_t max_line_bytes_;
  std::vector<char> buffer_;
  std::string_view unread_;  // Within buffer_.
  size_t searched_ = 0;      // This much of unread_ has no newline.
  bool dropping_ = false;    // The rest of a line that is over the limit.
  bool ended_ = false;
};

}  // namespace firmlog::cli

#endif  // FIRMLOG_CLI_LINE_READER_H_
