// Makes many files durable, without waiting for the rest of their filesystem.

#ifndef FIRMLOG_PMEM_UNSYNCED_FILES_H_
#define FIRMLOG_PMEM_UNSYNCED_FILES_H_

#include <memory>
#include <string>
#include <unordered_map>

#include "absl/status/statusor.h"
#include "pmem/medium.h"

namespace firmlog::pmem {

// The files that are being written. None is closed before it is synced: the
// kernel may forget a failed writeback together with the inode. One thread at a
// time.
class UnsyncedFiles {
 public:
  // `medium` must outlive it.
  explicit UnsyncedFiles(Medium& medium) : medium_(&medium) {}

  // Null unless the file is open here.
  File* Find(const std::string& path) const;
  // Finds or opens it. It lives until the next Open(), Forget() or Sync(). When
  // descriptors run short, the other files are synced and closed.
  absl::StatusOr<File*> Open(const std::string& path, OpenMode mode);
  // For a file whose contents no longer matter.
  void Forget(const std::string& path) { files_.erase(path); }

  // Syncs and closes them all. The caller syncs their directory.
  absl::Status Sync();
  // Of a sync, there or in Open(). Every later sync fails with it.
  const absl::Status& failure() const { return failure_; }

 private:
  Medium* medium_;
  std::unordered_map<std::string, std::unique_ptr<File>> files_;
  absl::Status failure_;
};

}  // namespace firmlog::pmem

#endif  // FIRMLOG_PMEM_UNSYNCED_FILES_H_
