// The `block` medium's region: direct writes over pre-written extents.
// Neither io_uring nor two overlapping syncs proved faster than one plain call.

#include <fcntl.h>
#include <sys/uio.h>

#include <algorithm>

#include "pmem/bytes.h"
#include "pmem/check.h"
#include "pmem/posix.h"

namespace firmlog::pmem {
namespace {

// gVisor refuses the flag, even in a write of nothing.
bool CanWriteThrough(const Descriptor& file) {
  const iovec nothing{};
  return pwritev2(file.fd(), &nothing, 1, 0, RWF_DSYNC) == 0;
}

class BlockRegion final : public Region {
 public:
  BlockRegion(Descriptor file, uint64_t size, RegionWatch::Ticket ticket)
      : file_(std::move(file)),
        size_(size),
        write_through_(CanWriteThrough(file_)),
        ticket_(std::move(ticket)) {}

  uint64_t size() const override { return size_; }

  absl::Status Write(uint64_t offset, std::string_view bytes) override {
    CheckRange(offset, bytes.size());
    return file_.Write(offset, bytes);
  }

  absl::Status Zero(uint64_t offset, uint64_t size) override {
    // Real zeros: an unwritten extent would make a later append wait for the
    // filesystem's own journal.
    const BlockBuffer zeros(std::clamp<uint64_t>(size, 1, 1 << 20));
    zeros.Clear();
    for (uint64_t done = 0; done < size; done += zeros.size()) {
      FIRMLOG_RETURN_IF_ERROR(
          Write(offset + done, zeros.view().substr(0, size - done)));
    }
    return absl::OkStatus();
  }

  // A data sync covers the whole file, whoever wrote it.
  absl::Status Adopt(uint64_t /*offset*/, uint64_t /*size*/) override {
    return absl::OkStatus();
  }

  absl::Status Barrier() override { return file_.SyncData(); }

  // One system call, and one command on a device that can write through.
  absl::Status Persist(uint64_t offset, std::string_view bytes) override {
    if (!write_through_) return Region::Persist(offset, bytes);
    CheckRange(offset, bytes.size());
    return file_.Write(offset, bytes, RWF_DSYNC);
  }

  absl::Status Read(uint64_t offset, std::span<char> out) override {
    return file_.ReadExactly(offset, out);
  }

 private:
  void CheckRange(uint64_t offset, uint64_t size) const {
    FIRMLOG_CHECK((offset | size) % kBlockBytes == 0 && offset + size <= size_);
  }

  const Descriptor file_;
  const uint64_t size_;
  const bool write_through_;
  const RegionWatch::Ticket ticket_;
};

// Some filesystems refuse direct I/O at open, others at the first transfer.
absl::StatusOr<Descriptor> OpenDirectIfPossible(const std::string& path) {
  absl::StatusOr<Descriptor> direct = Descriptor::Open(path, O_RDWR | O_DIRECT);
  const BlockBuffer block(kBlockBytes);
  const absl::Status status =
      direct.ok() ? direct->Read(0, block.span()).status() : direct.status();
  if (absl::IsInvalidArgument(status)) return Descriptor::Open(path, O_RDWR);
  return direct;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Region>> OpenBlockRegion(const std::string& path,
                                                        RegionWatch& watch) {
  FIRMLOG_ASSIGN_OR_RETURN(Descriptor file, OpenDirectIfPossible(path));
  FIRMLOG_ASSIGN_OR_RETURN(const uint64_t size, file.Size());
  // After a failed sync the cache may hold bytes that the disk lacks.
  FIRMLOG_RETURN_IF_ERROR(file.SyncData());
  posix_fadvise(file.fd(), 0, 0, POSIX_FADV_DONTNEED);
  FIRMLOG_ASSIGN_OR_RETURN(auto ticket, watch.Add(file.fd(), path));
  return std::make_unique<BlockRegion>(std::move(file), size,
                                       std::move(ticket));
}

}  // namespace firmlog::pmem
