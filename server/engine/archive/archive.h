// Moves committed records from the journal, through the catalog, into segments.

#ifndef FIRMLOG_SERVER_ENGINE_ARCHIVE_ARCHIVE_H_
#define FIRMLOG_SERVER_ENGINE_ARCHIVE_ARCHIVE_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "pmem/medium.h"
#include "pmem/unsynced_files.h"
#include "server/engine/archive/catalog.h"
#include "server/engine/archive/pin.h"
#include "server/engine/archive/readable_archive.h"
#include "server/engine/base/signals.h"
#include "server/engine/journal/journal.h"

namespace firmlog::engine {

// Thread-safe. A full disk gives kResourceExhausted, which is safe to retry;
// any other failure has been passed to StoreHealth::Fail(). A file that is
// taken away is no failure: its loss is reported, and its log goes on in a new
// one.
class Archive : public ReadableArchive {
 public:
  // Where a sync leaves the short ends of many segments.
  enum class Tails : uint8_t { kInSegments, kTogether };

  // The references must outlive it. `directory` is that of `segments`, and
  // `required_level` the store's at its start.
  Archive(SegmentStore segments, std::unique_ptr<pmem::Directory> directory,
          Catalog& catalog, Journal& journal, const Tuning& tuning,
          Signals& signals, uint32_t required_level);

  // Puts everything committed so far in the catalog. It waits for the disk only
  // if the catalog's buffers are full.
  void CatchUp();

  // See Catalog::Watch().
  bool Watch(Watcher& watcher, uint64_t lsn);
  Watchers& watchers() { return catalog_.watchers(); }
  Catalog& writable_catalog() { return catalog_; }
  Pin PinAll() { return Pin(catalog_); }
  size_t buffered_bytes() const { return catalog_.buffers().buffered_bytes(); }

  // Before any thread uses it. `guard` is called before a trim or a delete
  // takes anything off the disk.
  void SetBeforeReclaim(std::function<absl::Status()> guard) {
    before_reclaim_ = std::move(guard);
  }

  // One round of the archiver's thread.
  void Step();

  // Makes everything committed so far durable in the archive.
  absl::Status Sync(Tails tails = Tails::kInSegments);
  // Whether there is a file of tails, which later syncs will empty.
  bool has_tails() const { return has_tails_.load(); }
  // The size of that file, as last written.
  uint64_t tail_bytes() const { return tail_bytes_.get(); }

  // Looks for segments that have gone or shrunk, as a quiet log's would
  // unnoticed: at some of them in turn, or at `all`. It frees idle buffers too.
  // One thread.
  void Patrol(bool all = false);

  // For a sealed segment that is all written, and that a checkpoint covers.
  // One thread at a time for each. kNotFound if it has been dropped, and
  // kAborted if a snapshot is in the way.

  // Adds the form, or replaces it, durably.
  absl::Status AddForm(const SegmentId& id, Form form, std::string_view file);
  // It must have another that is whole.
  absl::Status RemoveForms(const SegmentId& id, std::span<const Form> forms);
  // Call it before the first of those two. Afterwards no segment that is all
  // written depends on the file of tails.
  absl::Status SettleTails();

  // Whether the disk will soon refuse appends.
  bool needs_room() const {
    return free_bytes() <
           2 * journal_.geometry().total_bytes() + 4 * tuning_.segment_bytes;
  }

  // For a simulation, whose one thread cannot take another step meanwhile.
  bool in_chores() const { return in_chores_.load(); }

  // See pmem::Directory.
  uint64_t directory_fingerprint() {
    const std::lock_guard lock(chores_mutex_);
    return directory_->fingerprint();
  }

  // As of the last Step().
  uint64_t free_bytes() const { return free_bytes_.get(); }

 private:
  // CatchUp(). With `writing`, it also writes the buffers that fill meanwhile.
  void Ingest(bool writing);
  // With `tails`, it may leave some undone, and their file's contents there.
  absl::Status DoChores(bool all, std::string* tails = nullptr);
  // Durably. With no `file`, there is none afterwards.
  absl::Status KeepTails(std::string_view file, pmem::Directory& directory);
  void MeasureSpace();
  bool IsShort(const SegmentId& id) const;

  absl::Status ChangeForms(const SegmentId& id,
                           absl::FunctionRef<absl::Status()> change);

  // These need `chores_mutex_`.
  bool MayKeepTails() const;
  std::string SetTailsAside(std::vector<Chore>& chores) const;
  absl::Status DoEach(const std::vector<Chore>& chores);
  absl::Status Remove(const SegmentId& id);
  absl::Status Write(const Chore& chore);
  absl::Status WriteTo(pmem::File& file, const Chore& chore);
  absl::StatusOr<pmem::File*> Create(const SegmentId& id);
  // Fails unless the file at its path is the one that the chore continues.
  absl::StatusOr<pmem::File*> Reopen(const Chore& chore);
  absl::Status Abandon(const SegmentId& id, std::string_view cause);
  absl::Status KeepDirectory();

  Catalog& catalog_;
  Journal& journal_;
  const Tuning& tuning_;
  const uint32_t required_level_;
  Gauge free_bytes_;
  Gauge tail_bytes_;
  std::function<absl::Status()> before_reclaim_;

  std::vector<SegmentId> unpatrolled_;
  std::atomic<bool> in_chores_{false};

  std::mutex sync_mutex_;  // Taken first. Only its holder changes the tails.
  std::atomic<bool> has_tails_{segments_.HasTails()};

  std::mutex chores_mutex_;  // Guards the rest.
  std::shared_ptr<pmem::Directory> directory_;
  pmem::UnsyncedFiles unsynced_{segments_.medium()};
  // An earlier process may have left names that are not durable.
  bool unsynced_names_ = true;
  bool abandoned_any_ = false;  // Since the chores were taken.
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_ARCHIVE_ARCHIVE_H_
