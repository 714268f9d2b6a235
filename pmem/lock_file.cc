#include "pmem/lock_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <tuple>

#include "pmem/check.h"

namespace firmlog::pmem {
namespace {

// Each is lost only to a holder that lets go at that very moment.
constexpr int kLockAttempts = 8;

absl::Status InUse(const std::string& directory) {
  return absl::UnavailableError(
      directory + " is locked: it is in use by another firmlog process");
}

// Or what a killed tool of root's left behind would keep the daemon out.
void GiveToOwnerOf(const std::string& directory, int fd) {
  struct stat info{};
  if (geteuid() != 0 || stat(directory.c_str(), &info) != 0) return;
  std::ignore = fchown(fd, info.st_uid, info.st_gid);
}

}  // namespace

absl::Status Lock(int fd, int operation, const std::string& directory) {
  if (flock(fd, operation | LOCK_NB) == 0) return absl::OkStatus();
  // SMB says EACCES.
  if (errno == EWOULDBLOCK || errno == EACCES) return InUse(directory);
  return ErrnoError("lock", directory);
}

absl::StatusOr<std::unique_ptr<LockFile>> LockFile::Acquire(
    const std::string& directory) {
  const std::string path = directory + "/" + std::string(kName);
  const bool read_only = access(directory.c_str(), W_OK) != 0 &&
                         (errno == EROFS || errno == EACCES);
  for (int attempt = 0; attempt < kLockAttempts; ++attempt) {
    auto file = Descriptor::Open(path, read_only ? O_RDONLY : O_RDWR);
    const bool make = absl::IsNotFound(file.status());
    if (make && read_only) return nullptr;
    if (make) file = Descriptor::Open(path, O_RDWR | O_CREAT);
    FIRMLOG_RETURN_IF_ERROR(file.status());
    if (make) GiveToOwnerOf(directory, file->fd());
    // NFS grants an exclusive lock only to a writer.
    const absl::Status status =
        Lock(file->fd(), read_only ? LOCK_SH : LOCK_EX, directory);
    if (make && !status.ok() && !absl::IsUnavailable(status)) {
      unlink(path.c_str());
    }
    FIRMLOG_RETURN_IF_ERROR(status);
    if (file->SizeAtPath().ok()) {
      return std::unique_ptr<LockFile>(new LockFile(*std::move(file), make));
    }
  }
  return InUse(directory);
}

LockFile::~LockFile() {
  // While it is still locked.
  if (made_ && file_.SizeAtPath().ok()) unlink(file_.path().c_str());
}

}  // namespace firmlog::pmem
