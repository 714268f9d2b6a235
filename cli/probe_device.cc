#include "cli/probe_device.h"

#include <fcntl.h>
#include <libpmem.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <random>
#include <system_error>
#include <utility>

#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "firmlog/names.h"
#include "firmlog/units.h"
#include "pmem/check.h"
#include "pmem/mapping.h"
#include "pmem/unique_fd.h"

namespace firmlog::cli {
namespace {

absl::Status ScratchError(std::string_view action,
                          const std::string& directory) {
  const int error = errno;
  return Refusal(
      error == ENOSPC || error == EDQUOT ? Reason::kDiskFull
                                         : Reason::kUnspecified,
      absl::StrFormat("cannot %s a file in %s: %s", action, Quote(directory),
                      std::system_category().message(error)));
}

pmem::UniqueFd OpenUnnamed(const std::string& directory) {
  pmem::UniqueFd file(
      open(directory.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
  if (file.valid() || errno != EOPNOTSUPP) return file;
  std::string path = directory + "/.firmlog-probe-XXXXXX";
  file = pmem::UniqueFd(mkostemp(path.data(), O_CLOEXEC));
  if (file.valid()) unlink(path.c_str());
  return file;
}

// Writes the file through, as firmlogd does its journal. Returns its size.
absl::StatusOr<uint64_t> FillScratch(int fd, const std::string& directory,
                                     uint64_t bytes,
                                     std::chrono::nanoseconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  // Storage may keep zeros as holes, which are quick to read.
  std::string noise(ProbeDevice::kMinBytes, '\0');
  std::ranges::generate(noise, std::minstd_rand());
  uint64_t size = 0;
  do {
    for (std::string_view rest = noise; !rest.empty();) {
      const ssize_t count = write(fd, rest.data(), rest.size());
      if (count < 0) return ScratchError("write", directory);
      rest.remove_prefix(count);
    }
    if (fdatasync(fd) != 0) return ScratchError("sync", directory);
    size += noise.size();
  } while (size + noise.size() <= bytes &&
           std::chrono::steady_clock::now() < deadline);
  return size;
}

// Goes through firmlogd's own regions.
class BlockProbeDevice final : public ProbeDevice {
 public:
  BlockProbeDevice(pmem::Medium& medium, pmem::UniqueFd file, uint64_t size)
      : medium_(medium), file_(std::move(file)), size_(size) {}

  uint64_t size() const override { return size_; }

  std::vector<std::string_view> Methods() const override {
    return {"dsync", "fdatasync"};
  }

  absl::StatusOr<Transfer> Open(std::string_view method) override {
    FIRMLOG_ASSIGN_OR_RETURN(
        const std::shared_ptr<pmem::Region> region,
        medium_.OpenRegion("/proc/self/fd/" + std::to_string(file_.get())));
    return Transfer([region, method](uint64_t offset, std::span<char> bytes) {
      if (method == kRead) return region->Read(offset, bytes);
      const std::string_view view(bytes.data(), bytes.size());
      if (method == "dsync") return region->Persist(offset, view);
      const absl::Status status = region->Write(offset, view);
      return status.ok() ? region->Barrier() : status;
    });
  }

 private:
  pmem::Medium& medium_;
  const pmem::UniqueFd file_;
  const uint64_t size_;
};

// Copies from a buffer to the mapping, or back.
struct LineMethod {
  std::string_view name;
  void (*copy)(char* mapped, std::span<char> bytes);
};

void ReadLines(char* mapped, std::span<char> bytes) {
  std::memcpy(bytes.data(), mapped, bytes.size());
}

void StreamLines(char* mapped, std::span<char> bytes) {
  pmem_memcpy(mapped, bytes.data(), bytes.size(), PMEM_F_MEM_NONTEMPORAL);
}

#ifdef __x86_64__
// libpmem has these too, but chooses one for the whole process.
void Clwb(char& line) { asm volatile("clwb %0" : "+m"(line)); }
void Clflushopt(char& line) { asm volatile("clflushopt %0" : "+m"(line)); }
void Clflush(char& line) { asm volatile("clflush %0" : "+m"(line)); }

template <void (*kFlush)(char&)>
void StoreAndFlushLines(char* mapped, std::span<char> bytes) {
  std::memcpy(mapped, bytes.data(), bytes.size());
  asm volatile("" ::: "memory");
  for (size_t at = 0; at < bytes.size(); at += pmem::kLineBytes) {
    kFlush(mapped[at]);
  }
  asm volatile("sfence" ::: "memory");
}
#endif

std::vector<LineMethod> SupportedLineMethods() {
  std::vector<LineMethod> methods = {{"non-temporal", StreamLines}};
#ifdef __x86_64__
  unsigned features = 0;
  unsigned unused = 0;
  __get_cpuid_count(7, 0, &unused, &features, &unused, &unused);
  if ((features & bit_CLWB) != 0) {
    methods.push_back({"clwb", StoreAndFlushLines<Clwb>});
  }
  if ((features & bit_CLFLUSHOPT) != 0) {
    methods.push_back({"clflushopt", StoreAndFlushLines<Clflushopt>});
  }
  methods.push_back({"clflush", StoreAndFlushLines<Clflush>});
#endif
  return methods;
}

// A region hides its addresses, so this has a mapping of its own.
class MappedProbeDevice final : public ProbeDevice {
 public:
  MappedProbeDevice(pmem::Mapping mapping, uint64_t size)
      : mapping_(std::move(mapping)), size_(size) {
    // Takes the page faults now.
    for (uint64_t at = 0; at < size; at += pmem::kBlockBytes) {
      mapping_.data()[at] = 1;
    }
  }

  uint64_t size() const override { return size_; }

  std::vector<std::string_view> Methods() const override {
    std::vector<std::string_view> names(methods_.size());
    std::ranges::transform(methods_, names.begin(), &LineMethod::name);
    return names;
  }

  absl::StatusOr<Transfer> Open(std::string_view method) override {
    const auto copy =
        method == kRead
            ? ReadLines
            : std::ranges::find(methods_, method, &LineMethod::name)->copy;
    return Transfer(
        [copy, base = mapping_.data()](uint64_t offset, std::span<char> bytes) {
          copy(base + offset, bytes);
          return absl::OkStatus();
        });
  }

 private:
  const std::vector<LineMethod> methods_ = SupportedLineMethods();
  const pmem::Mapping mapping_;
  const uint64_t size_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<ProbeDevice>> ProbeDevice::Create(
    pmem::Medium& medium, const std::string& directory, uint64_t bytes,
    std::chrono::nanoseconds patience) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto opened,
                           medium.OpenDirectory(directory, /*lock=*/false));
  FIRMLOG_ASSIGN_OR_RETURN(const uint64_t free, opened->FreeBytes());
  // A daemon may be using the same filesystem.
  if (bytes > free / 2) {
    return Refusal(
        Reason::kDiskFull,
        absl::StrFormat("a file of %s would take over half of the %s that is "
                        "free in %s; give a smaller --size",
                        FormatSize(bytes), FormatSize(free), Quote(directory)));
  }
  pmem::UniqueFd file = OpenUnnamed(directory);
  if (!file.valid()) return ScratchError("create", directory);
  FIRMLOG_ASSIGN_OR_RETURN(const uint64_t size,
                           FillScratch(file.get(), directory, bytes, patience));
  if (!medium.traits().byte_addressable()) {
    return std::make_unique<BlockProbeDevice>(medium, std::move(file), size);
  }
  FIRMLOG_ASSIGN_OR_RETURN(pmem::Mapping mapping, pmem::Mapping::Reserve(size));
  const int sharing = medium.traits().name == "dax"
                          ? MAP_SHARED_VALIDATE | MAP_SYNC
                          : MAP_SHARED;
  if (mmap(mapping.data(), size, PROT_READ | PROT_WRITE, sharing | MAP_FIXED,
           file.get(), 0) == MAP_FAILED) {
    return ScratchError("map", directory);
  }
  return std::make_unique<MappedProbeDevice>(std::move(mapping), size);
}

}  // namespace firmlog::cli
