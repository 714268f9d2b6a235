// A consistent image of a live store, and making a store from one.
//
//   source:    auto snapshot = Snapshot::Take(core);
//              while (!snapshot->done()) send(snapshot->Next());
//   receiver:  Installer installer(medium, options);
//              SnapshotDecoder decoder(installer);
//              while (!decoder.done()) decoder.Add(receive());

#ifndef FIRMLOG_SERVER_ENGINE_SNAPSHOT_SNAPSHOT_H_
#define FIRMLOG_SERVER_ENGINE_SNAPSHOT_SNAPSHOT_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "pmem/medium.h"
#include "pmem/unsynced_files.h"
#include "server/engine/archive/archive.h"
#include "server/engine/archive/pin.h"
#include "server/engine/snapshot/snapshot_format.h"

namespace firmlog::engine {

class Core;

// What a store that is behind need not be sent again.
struct Holdings {
  uint64_t sequence = 0;  // It has committed the entries up to this one.
  std::vector<HeldFile> files;
};

// For a core that has been closed. It lists at most `max_files`.
absl::StatusOr<Holdings> ListHoldings(Core& core, size_t max_files);

// It keeps the state's pages and the files that it has yet to send, whatever is
// changed, trimmed or deleted meanwhile. One thread at a time; it must not
// outlive its core.
class Snapshot {
 public:
  // Takes one turn of the sequencer, and waits until what that saw is
  // committed. So it is never for the sequencer's thread.
  static absl::StatusOr<std::unique_ptr<Snapshot>> Take(
      Core& core, std::span<const HeldFile> held = {});

  const SnapshotInfo& info() const { return info_; }
  bool done() const {
    return chunks_ != 0 && next_page_ == pages_.size() &&
           next_file_ == files_.size();
  }

  // Whether zeros have stood in for bytes that the disk has lost.
  bool padded() const { return padded_; }

  // The next chunk, of at most kMaxSnapshotChunkBytes. May wait for the disk.
  // Fails with Reason::kDiskFull if the store had to take back trimmed records'
  // space. Files are copied as they are: frames carry their own checksums. What
  // the disk has lost or cannot read becomes zeros, and so stays damage.
  absl::StatusOr<std::string> Next();

 private:
  explicit Snapshot(Archive& archive)
      : archive_(archive), pin_(archive.PinAll()) {}

  void ListFiles(const std::map<uint64_t, LogView>& logs,
                 std::span<const HeldFile> held);
  void AddPages(std::string& chunk);
  absl::Status AddPiece(std::string& chunk);
  absl::Status ReadPiece(const FilePiece& piece, std::span<char> out);

  Archive& archive_;
  Pin pin_;
  SnapshotInfo info_;
  uint32_t level_ = 0;
  bool padded_ = false;
  SharedPages pages_;
  std::vector<FilePiece> files_;  // Each with the place of its next piece.
  uint64_t chunks_ = 0;
  size_t next_page_ = 0;
  size_t next_file_ = 0;
};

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
  absl::Status Write(const FilePiece& piece, std::string_view bytes) override;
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

#endif  // FIRMLOG_SERVER_ENGINE_SNAPSHOT_SNAPSHOT_H_
