#include "pmem/mapping.h"

#include <sys/mman.h>
#include <unistd.h>

#include "pmem/check.h"
#include "pmem/posix.h"

namespace firmlog::pmem {

size_t WholePages(size_t size) { return AlignUp(size, getpagesize()); }

void Mapping::Unmap::operator()(void* address) const { munmap(address, size); }

absl::StatusOr<Mapping> Mapping::Reserve(size_t size) {
  constexpr size_t kHugePageBytes = size_t{2} << 20;
  void* reserved = mmap(nullptr, size + kHugePageBytes, PROT_NONE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (reserved == MAP_FAILED) return ErrnoError("reserve", "address space");
  const auto address = reinterpret_cast<uintptr_t>(reserved);
  return Mapping(reserved, size + kHugePageBytes,
                 static_cast<char*>(reserved) +
                     (AlignUp(address, kHugePageBytes) - address));
}

absl::StatusOr<Mapping> Mapping::Mirrored(size_t size) {
  FIRMLOG_CHECK(size == WholePages(size));
  const UniqueFd memory(memfd_create("firmlog-buffer", MFD_CLOEXEC));
  if (!memory.valid() || ftruncate(memory.get(), size) != 0) {
    return ErrnoError("create", "the journal's buffer");
  }
  FIRMLOG_ASSIGN_OR_RETURN(Mapping mapping, Reserve(2 * size));
  // Only the first half is pre-faulted; little of the second is ever touched.
  for (const size_t offset : {size_t{0}, size}) {
    const int flags = MAP_SHARED | MAP_FIXED | (offset == 0 ? MAP_POPULATE : 0);
    if (mmap(mapping.data() + offset, size, PROT_READ | PROT_WRITE, flags,
             memory.get(), 0) == MAP_FAILED) {
      return ErrnoError("map", "the journal's buffer");
    }
  }
  return mapping;
}

}  // namespace firmlog::pmem
