// A consistent image of a live store, in chunks.
//
//   auto snapshot = engine.TakeSnapshot();
//   while (!snapshot->done()) send(snapshot->Next());

#ifndef FIRMLOG_SERVER_ENGINE_SNAPSHOT_SNAPSHOT_H_
#define FIRMLOG_SERVER_ENGINE_SNAPSHOT_SNAPSHOT_H_

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/engine/archive/archive.h"
#include "server/engine/archive/pin.h"
#include "server/engine/snapshot/snapshot_format.h"
#include "server/engine/state/row_heap.h"

namespace firmlog::engine {

// For a store that has been closed. It lists at most `max_files`.
absl::StatusOr<Holdings> ListHoldings(Archive& archive, const Journal& journal,
                                      size_t max_files);

// It keeps the state's pages and the files that it has yet to send, whatever is
// changed, trimmed or deleted meanwhile. One thread at a time; it must not
// outlive its archive.
class Snapshot {
 public:
  // Make it before the state is looked at, so that no trim after that can
  // overtake it. The receiver takes the forms up to `last_form`.
  Snapshot(Archive& archive, Form last_form)
      : archive_(archive), last_form_(last_form), pin_(archive.PinAll()) {}
  // Then call this once, with a committed state. It fills in `info`'s counts.
  void Begin(const SnapshotInfo& info, uint32_t level, SharedPages pages,
             std::span<const HeldSegment> held);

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
  struct File {
    SegmentPiece next;
    uint64_t log_end_offset = 0;
    bool is_held = false;  // All of it.
    // The receiver must not trade records that it has for a stub.
    bool may_be_stub = false;
    bool is_begun = false;
  };

  void ListFiles(const std::map<uint64_t, LogView>& logs,
                 std::span<const HeldSegment> held);
  void AddPages(std::string& chunk);
  // Sets `whole_`, if it can.
  absl::Status LoadWhole(const File& file);
  void AddToWhole(std::string& chunk);
  void EndFile();
  absl::Status AddPiece(std::string& chunk);
  absl::Status ReadPiece(const SegmentPiece& piece, std::span<char> out);

  Archive& archive_;
  const Form last_form_;
  Pin pin_;
  SnapshotInfo info_;
  uint32_t level_ = 0;
  bool padded_ = false;
  SharedPages pages_;
  std::vector<File> files_;
  // If the next of those goes as it is.
  std::optional<WholeFile> whole_;
  std::string whole_bytes_;
  size_t whole_sent_ = 0;
  uint64_t chunks_ = 0;
  size_t next_page_ = 0;
  size_t next_file_ = 0;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_SNAPSHOT_SNAPSHOT_H_
