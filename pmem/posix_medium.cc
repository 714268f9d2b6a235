// Directories and names of the real filesystem.

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "pmem/check.h"
#include "pmem/filesystem.h"
#include "pmem/lock_file.h"
#include "pmem/posix.h"

namespace firmlog::pmem {
namespace {

uint64_t DeviceOf(const Descriptor& file) {
  struct stat info{};
  return fstat(file.fd(), &info) == 0 ? info.st_dev : 0;
}

// Syncs the directory, and each above it that this user may read.
absl::Status SyncWithParents(const std::string& path) {
  FIRMLOG_ASSIGN_OR_RETURN(const Descriptor leaf,
                           Descriptor::Open(path, O_RDONLY | O_DIRECTORY));
  FIRMLOG_RETURN_IF_ERROR(leaf.SyncAll());
  std::error_code error;
  for (auto above = std::filesystem::canonical(path, error);
       above.has_relative_path();) {
    above = above.parent_path();
    if (access(above.c_str(), R_OK) != 0) break;
    FIRMLOG_ASSIGN_OR_RETURN(const Descriptor parent,
                             Descriptor::Open(above, O_RDONLY | O_DIRECTORY));
    if (DeviceOf(parent) != DeviceOf(leaf)) break;
    FIRMLOG_RETURN_IF_ERROR(parent.SyncAll());
  }
  return error ? absl::ErrnoToStatus(error.value(), "cannot resolve " + path)
               : absl::OkStatus();
}

class PosixDirectory final : public Directory {
 public:
  PosixDirectory(Descriptor directory, std::unique_ptr<LockFile> lock_file)
      : directory_(std::move(directory)),
        device_(DeviceOf(directory_)),
        lock_file_(std::move(lock_file)) {}

  absl::Status Sync() override { return directory_.SyncAll(); }
  bool IsAtPath() const override { return directory_.SizeAtPath().ok(); }
  uint64_t device() const override { return device_; }
  // The roots of two filesystems have the same inode, but not the same birth.
  uint64_t fingerprint() const override {
    struct statx info{};
    statx(directory_.fd(), "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &info);
    return info.stx_ino + info.stx_btime.tv_sec * uint64_t{1'000'000'000} +
           info.stx_btime.tv_nsec;
  }
  absl::StatusOr<uint64_t> FreeBytes() override {
    struct statvfs info{};
    if (fstatvfs(directory_.fd(), &info) != 0) {
      return ErrnoError("measure", directory_.path());
    }
    // Some filesystems have no size, and some no limit on files.
    if (info.f_blocks == 0) return UINT64_MAX;
    if (info.f_files != 0 && info.f_favail == 0) return 0;
    return uint64_t{info.f_bavail} * info.f_frsize;
  }

 private:
  const Descriptor directory_;
  const uint64_t device_;
  const std::unique_ptr<LockFile> lock_file_;  // May be null.
};

class PosixMedium final : public Medium {
 public:
  PosixMedium(MediumKind kind, MediumTraits traits)
      : kind_(kind), traits_(std::move(traits)) {}

  const MediumTraits& traits() const override { return traits_; }

  std::string DoubtAbout(const std::string& directory) const override {
    const std::string doubt = Filesystem::Of(directory).Doubt();
    if (doubt.empty()) return "";
    return "the filesystem of " + directory + " " + doubt;
  }

  absl::StatusOr<std::unique_ptr<Region>> OpenRegion(
      const std::string& path) override {
    if (kind_ == MediumKind::kBlock) return OpenBlockRegion(path, watch_);
    return OpenMappedRegion(path, kind_ == MediumKind::kDax, watch_);
  }

  absl::Status CheckRegions() const override { return watch_.Check(); }

  absl::StatusOr<std::unique_ptr<File>> OpenFile(const std::string& path,
                                                 OpenMode mode) override {
    return OpenPosixFile(path, mode);
  }

  absl::Status SyncFiles(std::span<File* const> files) override {
    return SyncTogether(files);
  }

  absl::StatusOr<std::unique_ptr<Directory>> OpenDirectory(
      const std::string& path, bool lock) override {
    FIRMLOG_ASSIGN_OR_RETURN(Descriptor directory,
                             Descriptor::Open(path, O_RDONLY | O_DIRECTORY));
    std::unique_ptr<LockFile> lock_file;
    if (lock) {
      // On every filesystem, since older versions lock nothing else.
      FIRMLOG_RETURN_IF_ERROR(Lock(directory.fd(), LOCK_EX, path));
      if (!Filesystem::Of(path).is_local()) {
        FIRMLOG_ASSIGN_OR_RETURN(lock_file, LockFile::Acquire(path));
      }
    }
    return std::make_unique<PosixDirectory>(std::move(directory),
                                            std::move(lock_file));
  }

  bool IsSameDirectory(const std::string& one,
                       const std::string& other) override {
    struct stat first{};
    struct stat second{};
    if (stat(one.c_str(), &first) != 0 || stat(other.c_str(), &second) != 0) {
      return one == other;
    }
    return IsSameFile(first, second);
  }

  absl::Status CreateDirectory(const std::string& path) override {
    for (size_t end = 0; end != std::string::npos;) {
      end = path.find('/', end + 1);
      const std::string prefix = path.substr(0, end);
      if (access(prefix.c_str(), F_OK) == 0) continue;
      if (mkdir(prefix.c_str(), 0700) != 0 && errno != EEXIST) {
        return ErrnoError("create the directory", prefix);
      }
    }
    // Unconditional, since an earlier process may have died after its mkdir.
    return SyncWithParents(path);
  }

  absl::StatusOr<std::vector<std::string>> List(
      const std::string& directory) override {
    struct Close {
      void operator()(DIR* stream) const { closedir(stream); }
    };
    const std::unique_ptr<DIR, Close> stream(opendir(directory.c_str()));
    if (stream == nullptr) return ErrnoError("list", directory);
    std::vector<std::string> names;
    for (;;) {
      errno = 0;
      const dirent* entry = readdir(stream.get());
      if (entry == nullptr) break;
      const std::string_view name = entry->d_name;
      if (name != "." && name != ".." && name != LockFile::kName)
        names.emplace_back(name);
    }
    if (errno != 0) return ErrnoError("list", directory);
    return names;
  }

  absl::StatusOr<uint64_t> FileSize(const std::string& path) override {
    struct stat info{};
    if (stat(path.c_str(), &info) != 0) return ErrnoError("examine", path);
    return info.st_size;
  }

  absl::Status Rename(const std::string& from, const std::string& to) override {
    if (rename(from.c_str(), to.c_str()) == 0) return absl::OkStatus();
    return ErrnoError("rename", from);
  }

  absl::Status Remove(const std::string& path) override {
    if (unlink(path.c_str()) == 0 || errno == ENOENT) return absl::OkStatus();
    return ErrnoError("remove", path);
  }

 private:
  const MediumKind kind_;
  const MediumTraits traits_;
  RegionWatch watch_;
};

}  // namespace

std::unique_ptr<Medium> NewPosixMedium(MediumKind kind, MediumTraits traits) {
  return std::make_unique<PosixMedium>(kind, std::move(traits));
}

}  // namespace firmlog::pmem
