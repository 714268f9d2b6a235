// Files and directories of the real filesystem.

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "pmem/check.h"
#include "pmem/posix.h"

namespace firmlog::pmem {
namespace {

class PosixFile final : public File {
 public:
  explicit PosixFile(Descriptor file) : file_(std::move(file)) {}

  absl::StatusOr<size_t> Read(uint64_t offset, std::span<char> out) override {
    return file_.Read(offset, out);
  }
  absl::Status Write(uint64_t offset, std::string_view bytes) override {
    return file_.Write(offset, bytes);
  }
  absl::Status WriteMapped(uint64_t offset, std::string_view bytes) override {
    FIRMLOG_CHECK(offset + bytes.size() <= kBlockBytes);
    if (first_block_ == nullptr) {
      void* const mapped = mmap(nullptr, kBlockBytes, PROT_READ | PROT_WRITE,
                                MAP_SHARED, file_.fd(), 0);
      if (mapped == MAP_FAILED) return ErrnoError("map", file_.path());
      first_block_.reset(static_cast<char*>(mapped));
    }
    bytes.copy(first_block_.get() + offset, bytes.size());
    return absl::OkStatus();
  }
  absl::Status Truncate(uint64_t size) override {
    if (ftruncate(file_.fd(), size) == 0) return absl::OkStatus();
    return ErrnoError("truncate", file_.path());
  }
  void Discard(uint64_t offset, uint64_t size) override {
    fallocate(file_.fd(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset,
              size);
  }
  void StartWriteback() override {
    sync_file_range(file_.fd(), 0, 0, SYNC_FILE_RANGE_WRITE);
  }
  void Evict(uint64_t offset, uint64_t size) override {
    const uint64_t begin = AlignDown(offset, kBlockBytes);
    posix_fadvise(file_.fd(), begin,
                  AlignUp(offset + size, kBlockBytes) - begin,
                  POSIX_FADV_DONTNEED);
  }
  absl::Status Sync() override { return file_.SyncData(); }

 private:
  struct Unmap {
    void operator()(char* block) const { munmap(block, kBlockBytes); }
  };

  const Descriptor file_;
  std::unique_ptr<char, Unmap> first_block_;
};

class PosixDirectory final : public Directory {
 public:
  explicit PosixDirectory(Descriptor directory)
      : directory_(std::move(directory)) {}

  absl::Status Sync() override {
    if (fsync(directory_.fd()) == 0) return absl::OkStatus();
    return SyncError("sync", directory_.path());
  }
  absl::Status SyncFilesystem() override {
    if (syncfs(directory_.fd()) == 0) return absl::OkStatus();
    return SyncError("sync the filesystem of", directory_.path());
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
};

class PosixMedium final : public Medium {
 public:
  PosixMedium(MediumKind kind, MediumTraits traits)
      : kind_(kind), traits_(std::move(traits)) {}

  const MediumTraits& traits() const override { return traits_; }

  absl::StatusOr<std::unique_ptr<Region>> OpenRegion(
      const std::string& path) override {
    if (kind_ == MediumKind::kBlock) return OpenBlockRegion(path, watch_);
    return OpenMappedRegion(path, kind_ == MediumKind::kDax, watch_);
  }

  absl::Status CheckRegions() const override { return watch_.Check(); }

  absl::StatusOr<std::unique_ptr<File>> OpenFile(const std::string& path,
                                                 OpenMode mode) override {
    const int flags = (mode == OpenMode::kRead ? O_RDONLY : O_RDWR) |
                      (mode == OpenMode::kCreate ? O_CREAT : 0);
    FIRMLOG_ASSIGN_OR_RETURN(Descriptor file, Descriptor::Open(path, flags));
    return std::make_unique<PosixFile>(std::move(file));
  }

  absl::StatusOr<std::unique_ptr<Directory>> OpenDirectory(
      const std::string& path, bool lock) override {
    FIRMLOG_ASSIGN_OR_RETURN(Descriptor directory,
                             Descriptor::Open(path, O_RDONLY | O_DIRECTORY));
    if (lock && flock(directory.fd(), LOCK_EX | LOCK_NB) != 0) {
      if (errno != EWOULDBLOCK) return ErrnoError("lock", path);
      return absl::UnavailableError(
          path + " is locked: it is in use by another firmlog process");
    }
    return std::make_unique<PosixDirectory>(std::move(directory));
  }

  bool IsSameDirectory(const std::string& one,
                       const std::string& other) override {
    struct stat first{};
    struct stat second{};
    if (stat(one.c_str(), &first) != 0 || stat(other.c_str(), &second) != 0) {
      return one == other;
    }
    return first.st_dev == second.st_dev && first.st_ino == second.st_ino;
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
    // This covers the new names in every parent, readable or not.
    FIRMLOG_ASSIGN_OR_RETURN(const auto directory, OpenDirectory(path, false));
    return directory->SyncFilesystem();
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
      if (name != "." && name != "..") names.emplace_back(name);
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
