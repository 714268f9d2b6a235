// All that reading the archive takes, with or without a running engine.

#ifndef FIRMLOG_SERVER_ENGINE_ARCHIVE_FILES_H_
#define FIRMLOG_SERVER_ENGINE_ARCHIVE_FILES_H_

#include <string>
#include <utility>

#include "pmem/medium.h"
#include "server/engine/catalog.h"
#include "server/engine/signals.h"

namespace firmlog::engine {

// Thread-safe.
class ArchiveFiles {
 public:
  // The references must outlive it. `path` is the archive's directory.
  ArchiveFiles(pmem::Medium& medium, std::string path, Catalog& catalog,
               Signals& signals)
      : medium_(medium),
        path_(std::move(path)),
        catalog_(catalog),
        signals_(signals) {}

  pmem::Medium& medium() const { return medium_; }
  Catalog& catalog() const { return catalog_; }
  Signals& signals() const { return signals_; }
  const std::string& path() const { return path_; }
  std::string PathOf(const ArchiveFileId& file) const {
    return path_ + "/" + file.Name();
  }

 protected:
  pmem::Medium& medium_;
  const std::string path_;
  Catalog& catalog_;
  Signals& signals_;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_ARCHIVE_FILES_H_
