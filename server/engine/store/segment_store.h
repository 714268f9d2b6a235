// The archive of a store or a backup, as segments. Nothing else knows how they
// are named, or where they lie.

#ifndef FIRMLOG_SERVER_ENGINE_STORE_SEGMENT_STORE_H_
#define FIRMLOG_SERVER_ENGINE_STORE_SEGMENT_STORE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "pmem/medium.h"
#include "pmem/padded_reader.h"
#include "pmem/unsynced_files.h"
#include "server/engine/format/archive_format.h"
#include "server/engine/store/plain_files.h"

namespace firmlog::engine {

struct SegmentId {
  // Whether they begin at the same byte of the same log.
  bool operator==(const SegmentId& other) const {
    return log_id == other.log_id && first.offset == other.first.offset;
  }
  // Unlike that, these tell it from a stray file that claims another LSN.
  auto key() const { return std::tuple(log_id, first.offset, first.lsn); }
  bool operator<(const SegmentId& other) const { return key() < other.key(); }

  uint64_t log_id = 0;
  Position first;
};

// Bytes of a segment that a checkpoint has kept in the file of tails. From
// `place` on, the segment's own may be torn or absent.
struct Tail {
  uint64_t place = 0;
  std::string bytes;
  uint64_t end_offset = 0;  // In the stream.
};

// A segment, and where its part of the stream ends.
struct Extent {
  SegmentId segment;
  Position end;
  std::shared_ptr<const Tail> tail;  // Only from SegmentStore::List().
};

// By log, in order. Each ends where its size or its tail says; the LSN there is
// not known. One with a tail may have no file.
using FoundSegments = std::map<uint64_t, std::vector<Extent>>;

inline pmem::FileHeader SegmentHeader(const pmem::StoreId& store,
                                      uint64_t log_salt, const SegmentId& id) {
  return pmem::MakeFileHeader(ArchiveLabel(store, log_salt, id.first.offset));
}

// Sizes and places are those of archive_format.h, and failures the medium's.
// Whoever creates, renames or removes a segment syncs the directory.
// Thread-safe, and it may be copied. `medium` must outlive it.
class SegmentStore {
 public:
  // `owner` is the directory of the store or the backup.
  SegmentStore(pmem::Medium& medium, const std::string& owner)
      : medium_(medium), owner_(owner), directory_(DirectoryIn(owner)) {}

  static std::string DirectoryIn(const std::string& owner) {
    return owner + "/archive";
  }
  pmem::Medium& medium() const { return medium_; }
  const std::string& owner() const { return owner_; }
  const std::string& directory() const { return directory_; }
  absl::Status CreateDirectory() const {
    return medium_.CreateDirectory(directory_);
  }
  absl::StatusOr<std::unique_ptr<pmem::Directory>> OpenDirectory() const {
    return medium_.OpenDirectory(directory_, /*lock=*/false);
  }

  // For people: where it is, and what it is called there.
  std::string Describe(const SegmentId& id) const { return PathOf(id); }
  static std::string NameOf(const SegmentId& id);

  // To these three, a missing directory is an empty one. The last two count
  // files of any name.
  absl::StatusOr<FoundSegments> List(const pmem::StoreId& store,
                                     const BlockLayout& layout) const;
  absl::StatusOr<bool> IsEmpty() const;
  absl::StatusOr<bool> HasFileOf(const pmem::StoreId& store) const;

  absl::StatusOr<uint64_t> Size(const SegmentId& id) const {
    return medium_.FileSize(PathOf(id));
  }
  // Whether `bytes` start with its header. See pmem::HasLabel().
  absl::StatusOr<bool> IsHeader(std::string_view bytes,
                                const pmem::StoreId& store, uint64_t log_salt,
                                const SegmentId& id) const {
    return pmem::HasLabel(bytes, ArchiveLabel(store, log_salt, id.first.offset),
                          PathOf(id));
  }

  // The file itself. To read records, use a SegmentReader.
  absl::StatusOr<std::unique_ptr<pmem::File>> Open(const SegmentId& id,
                                                   pmem::OpenMode mode) const {
    return medium_.OpenFile(PathOf(id), mode);
  }
  // For writing: the calls of these names on `files`.
  absl::StatusOr<pmem::File*> Open(pmem::UnsyncedFiles& files,
                                   const SegmentId& id,
                                   pmem::OpenMode mode) const {
    return files.Open(PathOf(id), mode);
  }
  pmem::File* Find(const pmem::UnsyncedFiles& files,
                   const SegmentId& id) const {
    return files.Find(PathOf(id));
  }
  void Forget(pmem::UnsyncedFiles& files, const SegmentId& id) const {
    files.Forget(PathOf(id));
  }

  absl::Status Replace(const SegmentId& id, FileFiller fill) const {
    return ReplaceFile(medium_, PathOf(id), fill);
  }
  absl::Status Rename(const SegmentId& from, const SegmentId& to) const {
    return medium_.Rename(PathOf(from), PathOf(to));
  }
  absl::Status Remove(const SegmentId& id) const {
    return medium_.Remove(PathOf(id));
  }
  // Also the tails. A stray has only the ending of a segment's name.
  absl::Status RemoveAllBut(absl::FunctionRef<bool(const SegmentId&)> kept,
                            bool strays_too) const;

  // The file of tails_format.h.
  std::string TailsPath() const { return directory_ + "/tails"; }
  // Also if there is only a draft of it.
  bool HasTails() const;
  // Whatever the file held, and will not, must be durable in the segments
  // first, and so must their names.
  absl::Status ReplaceTails(std::string_view file) const;
  absl::Status RemoveTails() const;
  // Writes those that they have to the segments themselves, and syncs.
  absl::Status WriteTailsOf(const FoundSegments& found) const;

 private:
  friend class SegmentReader;

  absl::StatusOr<std::string> ReadTails(const pmem::StoreId& store) const;

  std::string PathOf(const SegmentId& id) const;

  pmem::Medium& medium_;
  const std::string owner_;
  const std::string directory_;
};

// What is lost of the segment reads as zeros. One thread at a time.
class SegmentReader : public pmem::PaddedReader {
 public:
  SegmentReader(const SegmentStore& segments, const SegmentId& id,
                pmem::OpenMode mode = pmem::OpenMode::kRead)
      : PaddedReader(segments.medium(), segments.PathOf(id), mode) {}
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_STORE_SEGMENT_STORE_H_
