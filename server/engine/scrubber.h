// Reads the whole archive now and then, to find rot before a reader does.

#ifndef FIRMLOG_SERVER_ENGINE_SCRUBBER_H_
#define FIRMLOG_SERVER_ENGINE_SCRUBBER_H_

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "server/engine/archive_files.h"
#include "server/engine/options.h"
#include "server/engine/scanner.h"

namespace firmlog::engine {

// It reports through Signals, and changes nothing. Its place is not saved, so
// each start begins a pass. One thread.
class Scrubber {
 public:
  // `archive` must outlive it.
  Scrubber(ArchiveFiles& archive, const ScrubOptions& options);

  // Call it once a second.
  void Step();

 private:
  void BeginPass();
  // Goes on with the last of `logs_`, and takes what it reads off `budget`.
  // Fails if the log is to be left.
  absl::Status ScrubLog(int64_t& budget);
  void EndPass();

  ArchiveFiles& archive_;
  const ScrubOptions options_;
  int64_t steps_until_pass_;
  bool in_pass_ = false;
  std::vector<LogView> logs_;  // Those left, as they were when the pass began.
  Position next_;
  uint64_t pass_bytes_ = 0;
  uint64_t pass_damage_ = 0;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_SCRUBBER_H_
