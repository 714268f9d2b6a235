// What a read says on standard error while it has no records to print.

#ifndef FIRMLOG_CLI_READ_PROGRESS_H_
#define FIRMLOG_CLI_READ_PROGRESS_H_

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "command/output.h"
#include "firmlog/units.h"

namespace firmlog::cli {

inline void SayOutage(const absl::Status& status) {
  Say(status.ok() ? "the daemon is back, and the read goes on"
                  : absl::StrCat("lost the daemon, and will keep trying: ",
                                 status.message()));
}

// Shows how far a search has got, on a terminal, once it has found nothing for
// a moment. For the main thread.
class SearchProgress {
 public:
  // Call before records are printed, and when the read has caught up.
  void Hide() { line_.emplace(); }

  void Add(uint64_t scanned_records, std::optional<int64_t> reached_time) {
    scanned_records_ += scanned_records;
    if (scanned_records == 0 || !line_->Due()) return;
    line_->Show(absl::StrCat(
        "searched ", scanned_records_, " records",
        reached_time ? ", as far as " + FormatTime(*reached_time) : ""));
  }

 private:
  std::optional<ProgressLine> line_{std::in_place};
  uint64_t scanned_records_ = 0;
};

}  // namespace firmlog::cli

#endif  // FIRMLOG_CLI_READ_PROGRESS_H_
