// Finds out what a directory's storage is, and what it survives.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "absl/strings/str_format.h"
#include "pmem/check.h"
#include "pmem/filesystem.h"
#include "pmem/posix.h"

namespace firmlog::pmem {
namespace {

namespace fs = std::filesystem;

// libpmem has read these by the time main() runs, so unsetting is too late.
absl::Status CheckEnvironment() {
  for (const char* name : {"PMEM_IS_PMEM_FORCE", "PMEM_NO_FLUSH"}) {
    if (std::getenv(name) != nullptr) {
      return absl::FailedPreconditionError(absl::StrFormat(
          "%s is set in the environment, and makes libpmem claim durability "
          "that it does not give: unset it (the emulated medium needs neither)",
          name));
    }
  }
  return absl::OkStatus();
}

// On arm64 libpmem flushes only as far as the point of coherency, unless the
// processor has DC CVAP, and its port is experimental.
#ifdef __x86_64__
constexpr bool kBarrierIsDurable = true;
#else
constexpr bool kBarrierIsDurable = false;
#endif

// Asks for MAP_SYNC on an unnamed file, which leaves no trace.
bool GrantsDax(const fs::path& directory) {
  const UniqueFd file(
      open(directory.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
  if (!file.valid()) return false;
  void* address = mmap(nullptr, kBlockBytes, PROT_READ | PROT_WRITE,
                       MAP_SHARED_VALIDATE | MAP_SYNC, file.get(), 0);
  if (address == MAP_FAILED) return false;
  munmap(address, kBlockBytes);
  return true;
}

// What the platform promises of the NVDIMM region under `directory`, if
// anything.
std::string PersistenceDomain(const fs::path& directory) {
  struct stat info{};
  if (stat(directory.c_str(), &info) != 0) return "";
  std::error_code error;
  fs::path device =
      fs::canonical(absl::StrFormat("/sys/dev/block/%d:%d", major(info.st_dev),
                                    minor(info.st_dev)),
                    error);
  for (; device.has_relative_path(); device = device.parent_path()) {
    std::string domain;
    if (std::ifstream(device / "persistence_domain") >> domain) return domain;
  }
  return "";
}

// MAP_SYNC alone proves nothing: DRAM set aside with memmap= gets it too.
MediumTraits DaxTraits(const fs::path& directory) {
  const std::string domain = PersistenceDomain(directory);
  if (domain.empty()) {
    return {"dax", kLineBytes, false,
            "the platform reports no persistence domain for this device"};
  }
  return {"dax", kLineBytes, true, "persistence domain: " + domain};
}

MediumTraits BlockTraits(const fs::path& directory) {
  const std::string doubt = Filesystem::Of(directory).Doubt();
  if (doubt.empty()) return {"block", kBlockBytes, true, ""};
  return {"block", kBlockBytes, false, "the filesystem " + doubt};
}

}  // namespace

absl::StatusOr<std::unique_ptr<Medium>> OpenMedium(
    MediumKind kind, const std::string& directory) {
  FIRMLOG_RETURN_IF_ERROR(CheckEnvironment());
  if (kind == MediumKind::kEmulated) {
    return NewPosixMedium(kind, {"emulated", kLineBytes, false,
                                 "the dax code runs on ordinary memory"});
  }
  const fs::path existing = NearestExisting(directory);
  if (kind == MediumKind::kDax && !kBarrierIsDurable) {
    return absl::FailedPreconditionError(
        "the dax medium is only for x86-64, where its barrier is known to be "
        "durable. Use the block medium");
  }
  if (kind != MediumKind::kBlock && kBarrierIsDurable && GrantsDax(existing)) {
    return NewPosixMedium(MediumKind::kDax, DaxTraits(existing));
  }
  if (kind == MediumKind::kDax) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "the dax medium is not available in %s: the kernel does not grant a "
        "DAX mapping (MAP_SYNC) there. Use a filesystem mounted with -o dax on "
        "persistent memory, or the block medium",
        directory));
  }
  return NewPosixMedium(MediumKind::kBlock, BlockTraits(existing));
}

}  // namespace firmlog::pmem
