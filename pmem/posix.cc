#include "pmem/posix.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "absl/strings/cord.h"
#include "absl/strings/str_format.h"
#include "pmem/check.h"

namespace firmlog::pmem {
namespace {

constexpr char kUnreadableUrl[] = "firmlog.pmem/unreadable";
constexpr char kDescriptorsUrl[] = "firmlog.pmem/descriptors";

}  // namespace

bool IsUnreadable(const absl::Status& status) {
  return status.GetPayload(kUnreadableUrl).has_value();
}

absl::Status UnreadableError(std::string_view message, absl::StatusCode code) {
  absl::Status status(code, std::string(message));
  status.SetPayload(kUnreadableUrl, absl::Cord());
  return status;
}

bool IsOutOfDescriptors(const absl::Status& status) {
  return status.GetPayload(kDescriptorsUrl).has_value();
}

absl::Status ErrnoError(std::string_view action, std::string_view path) {
  const int error = errno;
  const std::string message = absl::StrFormat(
      "cannot %s %s: %s", action, path, std::system_category().message(error));
  switch (error) {
    case ENOENT:
      return absl::NotFoundError(message);
    case ENOSPC:
    case EDQUOT:
      return absl::ResourceExhaustedError(message);
    // Like a full disk, a full descriptor table may clear by itself.
    case EMFILE:
    case ENFILE: {
      absl::Status status = absl::ResourceExhaustedError(message);
      status.SetPayload(kDescriptorsUrl, absl::Cord());
      return status;
    }
    case EACCES:
    case EPERM:
      return absl::PermissionDeniedError(message);
    case EINVAL:
      return absl::InvalidArgumentError(message);
    case EIO:
    // Direct I/O passes on the device's medium and integrity errors.
    case ENODATA:
    case EILSEQ:
    case EHWPOISON:
    // The checksums of ext4 and XFS, their other checks, and those of ZFS.
    case EBADMSG:
    case EUCLEAN:
    case EBADE:
      return UnreadableError(message);
    default:
      return absl::InternalError(message);
  }
}

absl::Status SyncError(std::string_view action, std::string_view path) {
  return absl::InternalError(ErrnoError(action, path).message());
}

absl::StatusOr<Descriptor> Descriptor::Open(const std::string& path,
                                            int flags) {
  UniqueFd fd(open(path.c_str(), flags | O_CLOEXEC, 0600));
  if (!fd.valid()) return ErrnoError("open", path);
  return Descriptor(std::move(fd), path);
}

absl::StatusOr<uint64_t> Descriptor::Size() const {
  struct stat info{};
  if (fstat(fd(), &info) != 0) return ErrnoError("examine", path_);
  return info.st_size;
}

absl::StatusOr<uint64_t> Descriptor::SizeAtPath() const {
  struct stat opened{};
  struct stat named{};
  if (fstat(fd(), &opened) != 0 || stat(path_.c_str(), &named) != 0) {
    return ErrnoError("examine", path_);
  }
  if (IsSameFile(opened, named)) return named.st_size;
  return absl::NotFoundError(path_ + " has been replaced");
}

absl::StatusOr<size_t> Descriptor::Read(uint64_t offset,
                                        std::span<char> out) const {
  size_t done = 0;
  while (done < out.size()) {
    const ssize_t count =
        pread(fd(), out.data() + done, out.size() - done, offset + done);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return ErrnoError("read", path_);
    if (count > 0) done += count;
  }
  return done;
}

absl::Status Descriptor::ReadExactly(uint64_t offset,
                                     std::span<char> out) const {
  FIRMLOG_ASSIGN_OR_RETURN(const size_t count, Read(offset, out));
  if (count == out.size()) return absl::OkStatus();
  return absl::DataLossError(
      absl::StrFormat("%s ends early, at byte %d", path_, offset + count));
}

absl::Status Descriptor::Write(uint64_t offset, std::string_view bytes,
                               int flags) const {
  while (!bytes.empty()) {
    const iovec vector{const_cast<char*>(bytes.data()), bytes.size()};
    const ssize_t count = pwritev2(fd(), &vector, 1, offset, flags);
    if (count < 0 && errno == EINTR) continue;
    if (count == 0) errno = EIO;
    if (count <= 0) {
      return (flags & RWF_DSYNC) != 0 ? SyncError("write", path_)
                                      : ErrnoError("write", path_);
    }
    bytes.remove_prefix(count);
    offset += count;
  }
  return absl::OkStatus();
}

absl::Status Descriptor::SyncData() const {
  return fdatasync(fd()) == 0 ? absl::OkStatus() : SyncError("sync", path_);
}

absl::Status Descriptor::SyncAll() const {
  return fsync(fd()) == 0 ? absl::OkStatus() : SyncError("sync", path_);
}

}  // namespace firmlog::pmem
