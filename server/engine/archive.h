// Moves committed records from the journal, through the catalog, into files.

#ifndef FIRMLOG_SERVER_ENGINE_ARCHIVE_H_
#define FIRMLOG_SERVER_ENGINE_ARCHIVE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "pmem/medium.h"
#include "server/engine/archive_files.h"
#include "server/engine/catalog.h"
#include "server/engine/journal.h"
#include "server/engine/signals.h"

namespace firmlog::engine {

// Thread-safe. A full disk gives kResourceExhausted, which is safe to retry;
// any other failure has been passed to Signals::Fail().
class Archive : public ArchiveFiles {
 public:
  // The references must outlive it. `directory` is `path`, opened.
  Archive(pmem::Medium& medium, std::string path,
          std::unique_ptr<pmem::Directory> directory, Catalog& catalog,
          Journal& journal, const Tuning& tuning, Signals& signals);

  // Puts everything committed so far in the catalog. It waits for the disk only
  // if the catalog's buffers are full.
  void CatchUp();
  // Has the archiver's thread do that, if there is anything to take.
  void CatchUpSoon();

  // Before any thread uses it. `guard` is called before a trim or a delete
  // takes anything off the disk.
  void SetBeforeReclaim(std::function<absl::Status()> guard) {
    before_reclaim_ = std::move(guard);
  }

  // One round of the archiver's thread.
  void Step();

  // Makes everything committed so far durable in the archive. One thread.
  absl::Status Sync();

  // As of the last Step().
  uint64_t free_bytes() const { return free_bytes_.get(); }

 private:
  struct OpenFile {
    ArchiveFileId id;
    std::shared_ptr<pmem::File> file;
  };
  // What has changed since the last sync.
  struct Unsynced {
    // Kept open, or a failed writeback could be forgotten with the inode.
    std::vector<OpenFile> files;
    bool more_files = false;
    bool names = false;
  };

  // CatchUp(). With `writing`, it also writes the buffers that fill meanwhile.
  void Ingest(bool writing);
  absl::Status DoChores(bool all);
  absl::Status Remove(const ArchiveFileId& id);
  absl::Status Write(const Catalog::Chore& chore);
  absl::Status SyncChanges(const Unsynced& unsynced);
  void MeasureSpace();

  const std::unique_ptr<pmem::Directory> directory_;
  Journal& journal_;
  const Tuning& tuning_;
  Gauge free_bytes_;
  std::function<absl::Status()> before_reclaim_;

  std::mutex chores_mutex_;
  // An earlier process may have left names that are not durable.
  Unsynced unsynced_{.names = true};
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_ARCHIVE_H_
