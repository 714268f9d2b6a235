// The region of the `dax` and `emulated` media. libpmem only copies, flushes
// and fences: its own mapping call would fall back from MAP_SYNC in silence.
// It asks for no huge pages under `emulated`, as they proved no faster.

#include <fcntl.h>
#include <libpmem.h>
#include <sys/mman.h>

#include <cerrno>

#include "absl/strings/str_format.h"
#include "pmem/check.h"
#include "pmem/mapping.h"
#include "pmem/posix.h"

namespace firmlog::pmem {
namespace {

constexpr unsigned kStreaming = PMEM_F_MEM_NONTEMPORAL | PMEM_F_MEM_NODRAIN;

class MappedRegion final : public Region {
 public:
  MappedRegion(Descriptor file, Mapping mapping, uint64_t size,
               RegionWatch::Ticket ticket)
      : file_(std::move(file)),
        mapping_(std::move(mapping)),
        size_(size),
        ticket_(std::move(ticket)) {}

  uint64_t size() const override { return size_; }

  absl::Status Write(uint64_t offset, std::string_view bytes) override {
    pmem_memcpy(Lines(offset, bytes.size()), bytes.data(), bytes.size(),
                kStreaming);
    return absl::OkStatus();
  }

  absl::Status Zero(uint64_t offset, uint64_t size) override {
    pmem_memset(Lines(offset, size), 0, size, kStreaming);
    return absl::OkStatus();
  }

  absl::Status Adopt(uint64_t offset, uint64_t size) override {
    pmem_flush(Lines(offset, size), size);
    return absl::OkStatus();
  }

  absl::Status Barrier() override {
    pmem_drain();
    return absl::OkStatus();
  }

  absl::Status Persist(uint64_t offset, std::string_view bytes) override {
    pmem_memcpy(Lines(offset, bytes.size()), bytes.data(), bytes.size(),
                PMEM_F_MEM_NONTEMPORAL);
    return absl::OkStatus();
  }

  // Not through the mapping, where a media error would be SIGBUS at each start.
  absl::Status Read(uint64_t offset, std::span<char> out) override {
    return file_.ReadExactly(offset, out);
  }

 private:
  char* Lines(uint64_t offset, uint64_t size) const {
    FIRMLOG_CHECK((offset | size) % kLineBytes == 0 && offset + size <= size_);
    return mapping_.data() + offset;
  }

  const Descriptor file_;
  const Mapping mapping_;
  const uint64_t size_;
  const RegionWatch::Ticket ticket_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Region>> OpenMappedRegion(
    const std::string& path, bool dax, RegionWatch& watch) {
  FIRMLOG_ASSIGN_OR_RETURN(Descriptor file, Descriptor::Open(path, O_RDWR));
  FIRMLOG_ASSIGN_OR_RETURN(const uint64_t size, file.Size());
  if (size == 0) return absl::DataLossError(path + " is empty");
  FIRMLOG_ASSIGN_OR_RETURN(Mapping mapping, Mapping::Reserve(size));
  const int sharing = dax ? MAP_SHARED_VALIDATE | MAP_SYNC : MAP_SHARED;
  if (mmap(mapping.data(), size, PROT_READ | PROT_WRITE, sharing | MAP_FIXED,
           file.fd(), 0) == MAP_FAILED) {
    return ErrnoError(dax ? "get a DAX mapping (MAP_SYNC) of" : "map", path);
  }
  madvise(mapping.data(), size, MADV_DONTDUMP);
  // Kernels before 5.14 lack this, and there the first lap takes the faults.
  if (madvise(mapping.data(), size, MADV_POPULATE_WRITE) != 0 &&
      errno != EINVAL) {
    // A store to one of its pages would have raised SIGBUS.
    if (errno == EFAULT || errno == EHWPOISON) {
      return absl::InternalError(absl::StrFormat(
          "cannot pre-fault %s: it has a media error or has lost its space",
          path));
    }
    return ErrnoError("pre-fault", path);
  }
  FIRMLOG_ASSIGN_OR_RETURN(auto ticket, watch.Add(file.fd(), path));
  return std::make_unique<MappedRegion>(std::move(file), std::move(mapping),
                                        size, std::move(ticket));
}

}  // namespace firmlog::pmem
