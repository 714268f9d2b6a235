// Matches the archive's files with the checkpoint and the journal, at start.

#ifndef FIRMLOG_SERVER_ENGINE_ARCHIVE_ARCHIVE_RECOVERY_H_
#define FIRMLOG_SERVER_ENGINE_ARCHIVE_ARCHIVE_RECOVERY_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "pmem/medium.h"
#include "server/engine/archive/catalog.h"
#include "server/engine/state/state.h"

namespace firmlog::engine {

// Those of the log's segments that begin before its end, each taken to end
// where the next begins, after a stand-in for any that are missing at its
// front. What is not there then reads as damage.
std::vector<Extent> CoverLog(const LogRow& row, const FoundSegments& all);

// The error that tells of an abandoned file.
absl::Status LostFile(const Catalog::Loss& loss, std::string_view cause);

// Call its steps in order, on one thread. The arguments must outlive it.
class ArchiveRecovery {
 public:
  ArchiveRecovery(SegmentStore segments, Catalog& catalog)
      : segments_(std::move(segments)), catalog_(catalog) {}

  // Fills the catalog as of the checkpoint, whose state this is. What the files
  // hold beyond that may be torn, and replay writes it again.
  absl::Status Load(const State& state);

  // After replay: the archive must be there, and hold no record that the
  // journal has lost.
  absl::Status Verify(const State& state);
  // After that: an error for each file that has lost records. Their logs go on
  // in new files.
  const std::vector<absl::Status>& losses() const { return losses_; }

  // Removes the files that the checkpoint does not know, saves the tails that
  // no buffer has taken, and opens the directory. The only step that writes.
  absl::StatusOr<std::unique_ptr<pmem::Directory>> Cut();

 private:
  // Nothing if replay has removed the segment.
  std::optional<Extent> CurrentExtent(const SegmentId& id) const;
  bool IsForeign(const Extent& found, uint64_t salt) const;
  bool IsMounted() const;

  const SegmentStore segments_;
  Catalog& catalog_;
  FoundSegments found_;
  std::vector<Extent> stranded_;  // With tails, and followed by a loss.
  std::vector<SegmentId> surplus_;
  std::vector<SegmentId> short_;  // Or missing.
  std::vector<absl::Status> losses_;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_ARCHIVE_ARCHIVE_RECOVERY_H_
