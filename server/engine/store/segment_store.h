// The archive of a store or a backup, as segments. Nothing else knows how they
// are named, or where they lie.

#ifndef FIRMLOG_SERVER_ENGINE_STORE_SEGMENT_STORE_H_
#define FIRMLOG_SERVER_ENGINE_STORE_SEGMENT_STORE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "pmem/medium.h"
#include "pmem/unsynced_files.h"
#include "server/engine/format/archive_format.h"
#include "server/engine/format/segment_form.h"
#include "server/engine/store/cold_store.h"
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

// Which forms a segment has.
struct Copies {
  bool is_local() const { return plain || compressed_bytes != 0; }
  // Then nothing may be added to it.
  bool is_final() const { return compressed_bytes != 0 || object_bytes != 0; }

  bool plain = true;
  uint64_t compressed_bytes = 0;
  uint64_t object_bytes = 0;
};

// A segment, and where its part of the stream ends.
struct Extent {
  SegmentId segment;
  Position end;
  std::shared_ptr<const Tail> tail;  // Only from SegmentStore::List().
  Copies copies;
};

// By log, in order. Each ends where its size or its tail says; the LSN there is
// not known. One with a tail may have no file.
using FoundSegments = std::map<uint64_t, std::vector<Extent>>;

inline pmem::FileHeader SegmentHeader(const pmem::StoreId& store,
                                      uint64_t log_salt, const SegmentId& id) {
  return pmem::MakeFileHeader(ArchiveLabel(store, log_salt, id.first.offset));
}

// Sizes and places are those of archive_format.h, whatever the form, and
// failures the medium's. Whoever creates, renames or removes a segment syncs
// the directory. Thread-safe, and it may be copied. `medium` must outlive it.
class SegmentStore {
 public:
  using ChunkCache = PassingCache<std::shared_ptr<const char[]>>;

  // `owner` is the directory of the store or the backup. Without
  // `tier.connect`, what is only in a bucket cannot be read.
  SegmentStore(pmem::Medium& medium, const std::string& owner,
               const TierOptions& tier = {})
      : medium_(medium),
        owner_(owner),
        directory_(DirectoryIn(owner)),
        cold_(tier.connect ? std::make_shared<ColdStore>(tier) : nullptr) {}

  static std::string DirectoryIn(const std::string& owner) {
    return owner + "/archive";
  }
  pmem::Medium& medium() const { return medium_; }
  ColdStore* cold() const { return cold_.get(); }  // May be null.
  // Frees what readers have left.
  void ExpireCaches() const;
  const std::string& owner() const { return owner_; }
  const std::string& directory() const { return directory_; }
  absl::Status CreateDirectory() const {
    return medium_.CreateDirectory(directory_);
  }
  absl::StatusOr<std::unique_ptr<pmem::Directory>> OpenDirectory() const {
    return medium_.OpenDirectory(directory_, /*lock=*/false);
  }

  // For people: where it is, and what it is called there.
  std::string Describe(const SegmentId& id) const;
  static std::string NameOf(const SegmentId& id, Form form = Form::kPlain);
  std::string PathOf(const SegmentId& id, Form form = Form::kPlain) const;

  // To these three, a missing directory is an empty one. The last two count
  // files of any name.
  absl::StatusOr<FoundSegments> List(const pmem::StoreId& store,
                                     const BlockLayout& layout) const;
  absl::StatusOr<bool> IsEmpty() const;
  absl::StatusOr<bool> HasFileOf(const pmem::StoreId& store) const;

  // That of its longest form, up to `last`.
  absl::StatusOr<uint64_t> Size(const SegmentId& id,
                                Form last = Form::kStub) const;
  absl::StatusOr<Copies> CopiesOf(const SegmentId& id) const;
  bool Has(const SegmentId& id, Form form) const {
    return !absl::IsNotFound(medium_.FileSize(PathOf(id, form)).status());
  }
  // Whether it has a form that older daemons cannot read.
  bool IsFinal(const SegmentId& id) const {
    return Has(id, Form::kCompressed) || Has(id, Form::kStub);
  }
  // Whether `bytes` start with its header. See pmem::HasLabel().
  absl::StatusOr<bool> IsHeader(std::string_view bytes,
                                const pmem::StoreId& store, uint64_t log_salt,
                                const SegmentId& id) const {
    return pmem::HasLabel(bytes, ArchiveLabel(store, log_salt, id.first.offset),
                          PathOf(id));
  }

  // Of a form that is not plain. Null if there is no such file, or both its
  // tables are damaged. With `both`, also if one is.
  absl::StatusOr<ColdStore::Table> TableOf(const SegmentId& id, Form form,
                                           bool both = false) const;
  absl::StatusOr<bool> HasIntactTables(const SegmentId& id) const;
  // All the bytes of that file.
  absl::StatusOr<std::string> Load(const SegmentId& id, Form form) const;

  // The plain file itself. To read records, use a SegmentReader.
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

  // With a plain file, which is then its only one.
  absl::Status Replace(const SegmentId& id, FileFiller fill) const;
  // The same with what it holds now, if it has another form. Do so before
  // writing to a segment that may be final.
  absl::Status MakePlain(const SegmentId& id) const;
  // A form is added in two steps. The first leaves `file` durable.
  absl::Status WriteDraft(const SegmentId& id, Form form,
                          std::string_view file) const;
  absl::Status AcceptDraft(const SegmentId& id, Form form) const {
    return medium_.Rename(DraftOf(PathOf(id, form)), PathOf(id, form));
  }
  absl::Status RemoveDraft(const SegmentId& id, Form form) const {
    return medium_.Remove(DraftOf(PathOf(id, form)));
  }
  // Those that a crash has left.
  absl::Status RemoveDrafts() const;
  // Gives back the space of trimmed bytes, where it can.
  void DiscardBefore(const SegmentId& id, uint64_t place) const;
  absl::Status Rename(const SegmentId& from, const SegmentId& to) const;
  absl::Status Remove(const SegmentId& id,
                      std::span<const Form> forms = kForms) const;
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

  pmem::Medium& medium_;
  const std::string owner_;
  const std::string directory_;
  const std::shared_ptr<ColdStore> cold_;
  // A read goes on in the chunk in which its last call ended.
  const std::shared_ptr<ChunkCache> decoded_ =
      std::make_shared<ChunkCache>(size_t{16} << 20);
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_STORE_SEGMENT_STORE_H_
