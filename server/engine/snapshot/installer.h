// Making a store from a snapshot.
//
//   Installer installer(medium, options);
//   SnapshotDecoder decoder(installer);
//   while (!decoder.done()) decoder.Add(receive());

#ifndef FIRMLOG_SERVER_ENGINE_SNAPSHOT_INSTALLER_H_
#define FIRMLOG_SERVER_ENGINE_SNAPSHOT_INSTALLER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "pmem/unsynced_files.h"
#include "server/engine/snapshot/snapshot_format.h"
#include "server/engine/store/segment_store.h"
#include "server/engine/store/store_files.h"

namespace firmlog::engine {

// Makes a store with the snapshot's id, logs and counters, whose next entry
// follows the snapshot's sequence, in a journal of its own. Until Finish() has
// all but returned, the directories refuse to open (kFailedPrecondition), and
// another installer may start over in them. It holds them locked from Begin()
// to Finish(). One thread at a time.
class Installer final : public SnapshotSink {
 public:
  // `medium` must outlive it. Without `options.journal_bytes`, the journal is
  // as large as the source's. See StoreFiles::BeginInstall() for `replace`.
  Installer(pmem::Medium& medium, Options options, Tuning tuning = {},
            bool replace = false)
      : medium_(medium),
        options_(std::move(options)),
        tuning_(tuning),
        replace_(replace) {}

  // Before Begin(), for a snapshot that was taken with these files as held.
  // They are of the store that it replaces, and share the snapshot's history.
  void Keep(const Holdings& holdings);

  absl::Status Begin(const SnapshotInfo& info, Pages pages) override;
  absl::Status Write(const SegmentPiece& piece,
                     std::string_view bytes) override;
  absl::Status WriteWhole(const WholeFile& whole, std::string bytes) override;
  absl::Status Finish() override;

 private:
  using Ends = std::map<SegmentId, uint64_t>;

  absl::Status RemoveFilesBut(const Ends& kept);

  pmem::Medium& medium_;
  const Options options_;
  const Tuning tuning_;
  const bool replace_;
  const SegmentStore segments_{medium_, options_.data_dir};
  uint64_t min_sequence_ = 0;
  Ends held_ends_;
  Ends installed_ends_;
  std::optional<StoreFiles> store_;
  std::unique_ptr<pmem::Directory> archive_;
  pmem::UnsyncedFiles unsynced_{medium_};
  pmem::File* file_ = nullptr;  // Within a file, of `unsynced_`.
  uint64_t held_end_ = 0;       // Of that file.
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_SNAPSHOT_INSTALLER_H_
