// Extends a directory's lock to other hosts. Private to pmem/.

#ifndef FIRMLOG_PMEM_LOCK_FILE_H_
#define FIRMLOG_PMEM_LOCK_FILE_H_

#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "pmem/posix.h"

namespace firmlog::pmem {

// kUnavailable if another has it. `directory` is for the message.
absl::Status Lock(int fd, int operation, const std::string& directory);

// NFS, SMB and FUSE tell their server of locks on regular files, but not of
// those on directories. Whoever makes the file removes it again, so that a
// directory that is only looked at stays as it was.
class LockFile {
 public:
  static constexpr std::string_view kName = "firmlog.lock";

  // Null in a directory that cannot be written, and that nobody has locked.
  static absl::StatusOr<std::unique_ptr<LockFile>> Acquire(
      const std::string& directory);

  LockFile(const LockFile&) = delete;
  LockFile& operator=(const LockFile&) = delete;
  ~LockFile();

 private:
  LockFile(Descriptor file, bool made) : file_(std::move(file)), made_(made) {}

  const Descriptor file_;
  const bool made_;
};

}  // namespace firmlog::pmem

#endif  // FIRMLOG_PMEM_LOCK_FILE_H_
