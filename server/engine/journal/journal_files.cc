#include "server/engine/journal/journal_files.h"

#include "pmem/check.h"

namespace firmlog::engine {

absl::StatusOr<JournalFiles> JournalFiles::Open(
    pmem::Medium& medium, const StoreFiles& store,
    const JournalGeometry& geometry) {
  JournalFiles files;
  files.geometry_ = geometry;
  files.unit_bytes_ = medium.traits().unit_bytes;
  for (uint64_t i = 0; i < geometry.file_count; ++i) {
    const std::string& path = files.paths_.emplace_back(store.JournalPath(i));
    FIRMLOG_ASSIGN_OR_RETURN(
        files.regions_.emplace_back(),
        pmem::OpenLabelledRegion(medium, path, pmem::FileKind::kJournal,
                                 store.id, i));
    if (files.regions_.back()->size() != geometry.file_bytes) {
      return absl::DataLossError(path + " is corrupt: it has the wrong size");
    }
  }
  return files;
}

}  // namespace firmlog::engine
