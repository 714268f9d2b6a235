// Standard output, with a count of what its reader is done with.

#ifndef FIRMLOG_CLI_COUNTED_OUTPUT_H_
#define FIRMLOG_CLI_COUNTED_OUTPUT_H_

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include "absl/status/status.h"

namespace firmlog::cli {

// A file or a terminal has taken whatever was written to it. The reader of a
// pipe or a socket, such as `head`, may read far more than it uses, so there
// bytes are taken only once it has come back for later ones. The last byte is
// kept back, so that there is always something to come back for. One thread
// at a time, after CatchInterrupts().
class CountedOutput {
 public:
  // `on_progress` is called while it writes or waits. Its failure ends that.
  explicit CountedOutput(std::function<absl::Status()> on_progress);

  absl::Status Write(std::string_view bytes);
  // Waits until the reader has read everything, and so taken all but the last
  // byte.
  absl::Status Drain();
  // After that, counts the last byte too. Nothing shows whether the reader has
  // come back since.
  void TakeLastByte() { taken_ = std::max(taken_, read_); }
  static bool ReaderHasGone();

  // Both count from the first byte given to Write().
  uint64_t given() const { return given_; }
  uint64_t taken() const { return taken_; }

 private:
  enum class Kind : uint8_t { kFile, kPipe, kSocket };

  static Kind KindOfOutput();
  absl::Status Send(std::string_view bytes);
  absl::Status SendLastByte();
  // Waits until the reader has read all that was sent, or for room to send.
  enum class Until : uint8_t { kRead, kRoom };
  absl::Status Await(Until until);
  void Look();

  const Kind kind_ = KindOfOutput();
  const std::function<absl::Status()> on_progress_;
  std::optional<char> last_byte_;
  // Each is at most the one before it.
  uint64_t given_ = 0;
  uint64_t sent_ = 0;
  uint64_t read_ = 0;  // At the last look.
  uint64_t taken_ = 0;
};

}  // namespace firmlog::cli

#endif  // FIRMLOG_CLI_COUNTED_OUTPUT_H_
