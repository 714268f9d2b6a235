// All that reading the archive takes, with or without a running engine.

#ifndef FIRMLOG_SERVER_ENGINE_ARCHIVE_ARCHIVE_FILES_H_
#define FIRMLOG_SERVER_ENGINE_ARCHIVE_ARCHIVE_FILES_H_

#include <cstdint>
#include <string>
#include <utility>

#include "absl/strings/str_format.h"
#include "pmem/medium.h"
#include "server/engine/archive/catalog.h"
#include "server/engine/base/signals.h"

namespace firmlog::engine {

// What becomes of bytes that the disk cannot read. Whoever would give up
// damaged records for good must not take them for such: another try may yet
// read them.
enum class Unreadable : uint8_t { kIsDamage, kFails };

// Thread-safe.
class ArchiveFiles {
 public:
  // The references must outlive it. `path` is the archive's directory.
  ArchiveFiles(pmem::Medium& medium, std::string path, Catalog& catalog,
               Signals& signals, Unreadable unreadable = Unreadable::kFails)
      : medium_(medium),
        path_(std::move(path)),
        catalog_(catalog),
        signals_(signals),
        unreadable_(unreadable) {}

  pmem::Medium& medium() const { return medium_; }
  Catalog& catalog() const { return catalog_; }
  Signals& signals() const { return signals_; }
  Unreadable unreadable() const { return unreadable_; }
  const std::string& path() const { return path_; }
  std::string data_dir() const { return path_.substr(0, path_.rfind('/')); }
  // Says which byte of which file holds `offset` of a log's stream.
  std::string DescribeDamage(uint64_t log_id, uint64_t offset) const {
    const auto extent = catalog_.ExtentAt(log_id, offset);
    if (extent.has_value() && extent->file.first.offset <= offset) {
      const std::string path = PathOf(extent->file);
      const uint64_t place =
          catalog_.layout().Place(offset - extent->file.first.offset);
      if (medium_.FileSize(path).value_or(0) > place) {
        return absl::StrFormat("%s is damaged near byte %d", path, place);
      }
    }
    return "a file is missing from " + path_ + ", or is too short";
  }

  std::string PathOf(const ArchiveFileId& file) const {
    return path_ + "/" + file.Name();
  }

 protected:
  pmem::Medium& medium_;
  const std::string path_;
  Catalog& catalog_;
  Signals& signals_;
  const Unreadable unreadable_;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_ARCHIVE_ARCHIVE_FILES_H_
