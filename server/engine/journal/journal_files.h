// The journal's files, and how positions map onto them.

#ifndef FIRMLOG_SERVER_ENGINE_JOURNAL_JOURNAL_FILES_H_
#define FIRMLOG_SERVER_ENGINE_JOURNAL_JOURNAL_FILES_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "pmem/medium.h"
#include "server/engine/store/store_files.h"

namespace firmlog::engine {

// Each use of a file is a section. Sections are numbered from 0 for ever, and
// section s holds the positions [s * file_bytes, (s + 1) * file_bytes).
class JournalFiles {
 public:
  // A file's header fills its first block.
  static constexpr uint64_t kFirstEntryOffset = pmem::kBlockBytes;

  static absl::StatusOr<JournalFiles> Open(pmem::Medium& medium,
                                           const StoreFiles& store,
                                           const JournalGeometry& geometry);

  const JournalGeometry& geometry() const { return geometry_; }
  size_t unit_bytes() const { return unit_bytes_; }
  bool byte_addressable() const { return unit_bytes_ == pmem::kLineBytes; }

  pmem::Region& region(uint64_t section) const {
    return *regions_[section % regions_.size()];
  }
  const std::string& path(uint64_t section) const {
    return paths_[section % paths_.size()];
  }
  uint64_t Base(uint64_t section) const {
    return section * geometry_.file_bytes;
  }
  // The very end of a section still belongs to it.
  uint64_t SectionOf(uint64_t position) const {
    return (position - 1) / geometry_.file_bytes;
  }
  // The first section whose file a checkpoint at `position` still needs.
  uint64_t SectionLimit(uint64_t position) const {
    return SectionOf(position) + geometry_.file_count;
  }

 private:
  JournalGeometry geometry_;
  size_t unit_bytes_ = 0;
  std::vector<std::unique_ptr<pmem::Region>> regions_;
  std::vector<std::string> paths_;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_JOURNAL_JOURNAL_FILES_H_
