// Reading every record of a stopped store or a backup.

#ifndef FIRMLOG_SERVER_TOOLS_INSPECT_H_
#define FIRMLOG_SERVER_TOOLS_INSPECT_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/engine/read/scanner.h"
#include "server/tools/offline_store.h"
#include "server/tools/progress.h"

namespace firmlog::tools {

struct Finding {
  enum class Kind : uint8_t {
    kDamaged,  // A file, which may have cost no record.
    kLost,     // Records.
    kRewound,  // A log may have lost any number of records from its end.
    kGap,      // Records that an earlier repair gave up. It is not damage.
  };

  // "damaged" and so on.
  std::string_view KindName() const;
  // One line for people.
  std::string Describe() const;

  Kind kind{};
  std::string log;  // Empty if it is of no one log.
  // Half-open. For a rewound log, both are its next LSN.
  uint64_t first_lsn = 0;
  uint64_t end_lsn = 0;
  std::string detail;
};

struct Report {
  bool damaged() const;

  uint64_t log_count = 0;
  uint64_t record_count = 0;       // The intact ones.
  uint64_t unchecked_records = 0;  // In a bucket that was passed over.
  std::vector<Finding> findings;
};

// Is given the intact frames of records.
using FrameVisitor = std::function<absl::Status(const engine::Frame&)>;

// Reads what is in reach of [log.first, log.end), and adds what it finds.
absl::Status InspectLog(OfflineStore& store, const engine::LogView& log,
                        std::vector<Finding>& findings,
                        const FrameVisitor& visit = nullptr);

// Where to read from for `lsn`, which is 0 for the oldest record. If that
// record is damaged, it is where the damage starts.
absl::StatusOr<engine::Position> StartAt(OfflineStore& store,
                                         const engine::LogView& log,
                                         uint64_t lsn);

// Checks everything, and says what a repair would give up.
absl::StatusOr<Report> Verify(OfflineStore& store,
                              const Progress& progress = nullptr);

}  // namespace firmlog::tools

#endif  // FIRMLOG_SERVER_TOOLS_INSPECT_H_
