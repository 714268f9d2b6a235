// System calls with statuses, and the real media's regions. Private to pmem/.

#ifndef FIRMLOG_PMEM_POSIX_H_
#define FIRMLOG_PMEM_POSIX_H_

#include <sys/stat.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "pmem/medium.h"
#include "pmem/region_watch.h"
#include "pmem/unique_fd.h"

namespace firmlog::pmem {

// "cannot ACTION PATH: " and errno's text.
absl::Status ErrnoError(std::string_view action, std::string_view path);

// Likewise, for a failed sync. It is kInternal even on a full disk: the kernel
// has dropped the pages, and a retry would succeed without them.
absl::Status SyncError(std::string_view action, std::string_view path);

inline bool IsSameFile(const struct stat& one, const struct stat& other) {
  return one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

// An open file that knows its name, for messages. Thread-safe.
class Descriptor {
 public:
  static absl::StatusOr<Descriptor> Open(const std::string& path, int flags);

  int fd() const { return fd_.get(); }
  const std::string& path() const { return path_; }

  absl::StatusOr<uint64_t> Size() const;
  // See File::SizeAtPath().
  absl::StatusOr<uint64_t> SizeAtPath() const;
  absl::StatusOr<size_t> Read(uint64_t offset, std::span<char> out) const;
  absl::Status ReadExactly(uint64_t offset, std::span<char> out) const;
  // `flags` are pwritev2's.
  absl::Status Write(uint64_t offset, std::string_view bytes,
                     int flags = 0) const;
  absl::Status SyncData() const;
  // With all of its metadata, as a directory needs.
  absl::Status SyncAll() const;

 private:
  Descriptor(UniqueFd fd, std::string path)
      : fd_(std::move(fd)), path_(std::move(path)) {}

  UniqueFd fd_;
  std::string path_;
};

absl::StatusOr<std::unique_ptr<File>> OpenPosixFile(const std::string& path,
                                                    OpenMode mode);
// See Medium::SyncFiles().
absl::Status SyncTogether(std::span<File* const> files);

absl::StatusOr<std::unique_ptr<Region>> OpenBlockRegion(const std::string& path,
                                                        RegionWatch& watch);

// With `dax`, fails unless the kernel grants MAP_SYNC for this very file.
absl::StatusOr<std::unique_ptr<Region>> OpenMappedRegion(
    const std::string& path, bool dax, RegionWatch& watch);

// Files and directories of the real filesystem, with regions of this kind.
std::unique_ptr<Medium> NewPosixMedium(MediumKind kind, MediumTraits traits);

}  // namespace firmlog::pmem

#endif  // FIRMLOG_PMEM_POSIX_H_
