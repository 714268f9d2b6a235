// Reads the whole archive now and then, to find rot before a reader does.

#ifndef FIRMLOG_SERVER_ENGINE_UPKEEP_SCRUBBER_H_
#define FIRMLOG_SERVER_ENGINE_UPKEEP_SCRUBBER_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "server/engine/archive/readable_archive.h"
#include "server/engine/base/options.h"
#include "server/engine/read/scanner.h"
#include "server/engine/upkeep/scrub_hint.h"

namespace firmlog::engine {

// It reports through Signals, and changes nothing but its hint, from which the
// next one goes on. One thread.
class Scrubber {
 public:
  // `archive` must outlive it.
  Scrubber(ReadableArchive& archive, const ScrubOptions& options)
      : archive_(archive), options_(options) {}

  // Call it once a second.
  void Step();

 private:
  int64_t NowSeconds() const;
  void Resume();
  void BeginPass();
  // Takes up the logs whose ids are at most `last_id`.
  void ListLogs(uint64_t last_id);
  void EnterLog();
  // Goes on with the last of `logs_`, and takes what it reads off `budget`.
  absl::Status ScrubLog(int64_t& budget);
  absl::Status FindNext(Scanner& scanner);
  void SkipFile(const absl::Status& cause);
  void EndPass();

  ReadableArchive& archive_;
  const ScrubOptions options_;
  bool resumed_ = false;
  int64_t steps_until_pass_ = 0;
  bool in_pass_ = false;
  std::vector<LogView> logs_;  // Those left, as they were when listed.
  ScrubHint hint_;
  std::optional<uint64_t> next_offset_;  // Of `hint_.next_lsn`, once found.
  int failed_steps_ = 0;                 // In a row.
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_UPKEEP_SCRUBBER_H_
