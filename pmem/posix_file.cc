// Ordinary files of the real filesystem.

#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <mutex>
#include <utility>
#include <vector>

#include "pmem/bytes.h"
#include "pmem/check.h"
#include "pmem/posix.h"

namespace firmlog::pmem {
namespace {

// Each sync waits for a flush of the drive's cache, and the kernel merges the
// flushes of those that wait together.
constexpr size_t kMaxSyncThreads = 16;
constexpr size_t kFilesForEachSyncThread = 16;

class PosixFile final : public File {
 public:
  PosixFile(Descriptor file, bool direct)
      : file_(std::move(file)), direct_(direct) {}

  absl::StatusOr<size_t> Read(uint64_t offset, std::span<char> out) override {
    return direct_ ? ReadDirect(offset, out) : file_.Read(offset, out);
  }
  absl::Status Write(uint64_t offset, std::string_view bytes) override {
    return file_.Write(offset, bytes);
  }
  absl::Status WriteMapped(uint64_t offset, std::string_view bytes) override {
    FIRMLOG_CHECK(offset + bytes.size() <= kBlockBytes);
    if (!std::exchange(tried_to_map_, true)) MapFirstBlock();
    if (first_block_ == nullptr) return Write(offset, bytes);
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
  absl::Status Sync() override {
    FIRMLOG_RETURN_IF_ERROR(file_.SyncData());
    // Some network and FUSE filesystems tell of a failed write only at a close.
    const int copy = fcntl(file_.fd(), F_DUPFD_CLOEXEC, 0);
    if (copy < 0 || close(copy) == 0) return absl::OkStatus();
    return SyncError("close", file_.path());
  }

  absl::StatusOr<uint64_t> SizeAtPath() override { return file_.SizeAtPath(); }
  bool MayStayOpenWith(size_t others) const override {
    // A new descriptor is the lowest that is free, so it tells how many are
    // not.
    const auto limit = static_cast<size_t>(sysconf(_SC_OPEN_MAX));
    return std::cmp_less(file_.fd(), limit / 3) ||
           others < std::clamp<size_t>(limit / 32, 8, 128);
  }

 private:
  struct Unmap {
    void operator()(char* block) const { munmap(block, kBlockBytes); }
  };

  absl::StatusOr<size_t> ReadDirect(uint64_t offset, std::span<char> out) {
    if (out.empty()) return 0;
    const uint64_t lead = offset % kBlockBytes;
    const BlockBuffer blocks(lead + out.size());
    const uint64_t begin = offset - lead;
    size_t done = 0;
    // Only the file's end leaves part of a block.
    while (done < blocks.size() && done % kBlockBytes == 0) {
      const ssize_t count = pread(file_.fd(), blocks.data() + done,
                                  blocks.size() - done, begin + done);
      if (count == 0) break;
      if (count > 0) {
        done += count;
      } else if (errno == EINVAL) {
        return ReadCached(offset, out);
      } else if (errno != EINTR) {
        return ErrnoError("read", file_.path());
      }
    }
    if (done < lead + out.size()) return ReadCached(offset, out);
    return blocks.view().copy(out.data(), out.size(), lead);
  }

  // Some filesystems refuse direct I/O only at a transfer. This also tells an
  // early end from a read that a bad sector has cut short.
  absl::StatusOr<size_t> ReadCached(uint64_t offset, std::span<char> out) {
    FIRMLOG_ASSIGN_OR_RETURN(const Descriptor cached,
                             Descriptor::Open(file_.path(), O_RDONLY));
    return cached.Read(offset, out);
  }

  // Only where a write needs no new space: a fault that finds none is a SIGBUS.
  void MapFirstBlock() {
    struct statfs info{};
    if (fstatfs(file_.fd(), &info) != 0 ||
        (info.f_type != EXT4_SUPER_MAGIC && info.f_type != XFS_SUPER_MAGIC &&
         info.f_type != TMPFS_MAGIC)) {
      return;
    }
    void* const mapped = mmap(nullptr, kBlockBytes, PROT_READ | PROT_WRITE,
                              MAP_SHARED, file_.fd(), 0);
    if (mapped != MAP_FAILED) first_block_.reset(static_cast<char*>(mapped));
  }

  const Descriptor file_;
  bool tried_to_map_ = false;
  const bool direct_;
  std::unique_ptr<char, Unmap> first_block_;
};

// Thread-safe.
class SyncQueue {
 public:
  explicit SyncQueue(std::span<File* const> files) : files_(files) {}

  void Drain() {
    for (size_t index = next_++; index < files_.size(); index = next_++) {
      const absl::Status status = files_[index]->Sync();
      const std::lock_guard lock(mutex_);
      status_.Update(status);
    }
  }
  // Once every Drain() has returned.
  const absl::Status& status() const { return status_; }

 private:
  const std::span<File* const> files_;
  std::atomic<size_t> next_{0};
  std::mutex mutex_;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<File>> OpenPosixFile(const std::string& path,
                                                    OpenMode mode) {
  if (mode == OpenMode::kReadDirect) {
    auto file = Descriptor::Open(path, O_RDONLY | O_DIRECT);
    if (absl::IsInvalidArgument(file.status())) {
      return OpenPosixFile(path, OpenMode::kRead);
    }
    FIRMLOG_RETURN_IF_ERROR(file.status());
    return std::make_unique<PosixFile>(*std::move(file), /*direct=*/true);
  }
  const int flags = (mode == OpenMode::kRead ? O_RDONLY : O_RDWR) |
                    (mode == OpenMode::kCreate ? O_CREAT : 0);
  FIRMLOG_ASSIGN_OR_RETURN(Descriptor file, Descriptor::Open(path, flags));
  return std::make_unique<PosixFile>(std::move(file), /*direct=*/false);
}

absl::Status SyncTogether(std::span<File* const> files) {
  // All their data is then on its way, and one commit of the filesystem's own
  // journal serves for most of them.
  for (File* const file : files) file->StartWriteback();
  SyncQueue queue(files);
  const auto drain = [](void* shared) -> void* {
    static_cast<SyncQueue*>(shared)->Drain();
    return nullptr;
  };
  // Not std::thread, since one that cannot be had only makes this slower.
  std::vector<pthread_t> threads;
  const size_t wanted =
      std::min(files.size() / kFilesForEachSyncThread, kMaxSyncThreads);
  for (pthread_t thread{};
       threads.size() < wanted &&
       pthread_create(&thread, nullptr, drain, &queue) == 0;) {
    threads.push_back(thread);
  }
  queue.Drain();
  for (const pthread_t thread : threads) pthread_join(thread, nullptr);
  return queue.status();
}

}  // namespace firmlog::pmem
