// Matches the archive's files with the checkpoint and the journal, at start.

#ifndef FIRMLOG_SERVER_ENGINE_ARCHIVE_RECOVERY_H_
#define FIRMLOG_SERVER_ENGINE_ARCHIVE_RECOVERY_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "pmem/medium.h"
#include "server/engine/catalog.h"
#include "server/engine/state.h"

namespace firmlog::engine {

// By log, in order. Each ends where its size says; the LSN there is not known.
using FoundFiles = std::map<uint64_t, std::vector<Extent>>;

// Finds none in a directory that is missing.
absl::StatusOr<FoundFiles> ListArchive(pmem::Medium& medium,
                                       const std::string& path,
                                       const BlockLayout& layout);

// Call its steps in order, on one thread. The arguments must outlive it.
class ArchiveRecovery {
 public:
  ArchiveRecovery(pmem::Medium& medium, std::string path, Catalog& catalog)
      : medium_(medium), path_(std::move(path)), catalog_(catalog) {}

  // Fills the catalog as of the checkpoint, whose state this is. What the files
  // hold beyond that may be torn, and replay writes it again.
  absl::Status Load(const State& state);

  // After replay: every record must be somewhere, and the archive must hold
  // none that the journal has lost.
  absl::Status Verify(const State& state) const;

  // Removes the files that the checkpoint does not know, and opens the
  // directory. The only step that writes.
  absl::StatusOr<std::unique_ptr<pmem::Directory>> Cut();

 private:
  absl::Status VerifyCovered(const LogView& log) const;

  pmem::Medium& medium_;
  const std::string path_;
  Catalog& catalog_;
  FoundFiles found_;
  std::vector<ArchiveFileId> surplus_;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_ARCHIVE_RECOVERY_H_
