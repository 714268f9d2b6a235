// Address ranges that unmap themselves.

#ifndef FIRMLOG_PMEM_MAPPING_H_
#define FIRMLOG_PMEM_MAPPING_H_

#include <cstddef>
#include <memory>

#include "absl/status/statusor.h"

namespace firmlog::pmem {

// `size`, rounded up. A page may have 4, 16 or 64 KiB.
size_t WholePages(size_t size);

class Mapping {
 public:
  // Inaccessible addresses, aligned for huge pages, to map over with MAP_FIXED.
  static absl::StatusOr<Mapping> Reserve(size_t size);

  // `size` bytes of zeroed memory followed by the same bytes again, so that a
  // circular buffer has no seam. `size` is in whole pages. The
  // compiler takes the halves for different memory, so reach both from one
  // pointer only with a barrier between.
  static absl::StatusOr<Mapping> Mirrored(size_t size);

  char* data() const { return data_; }

 private:
  struct Unmap {
    size_t size;
    void operator()(void* address) const;
  };

  Mapping(void* reserved, size_t reserved_size, char* data)
      : reserved_(reserved, Unmap{reserved_size}), data_(data) {}

  std::unique_ptr<void, Unmap> reserved_;
  char* data_;
};

}  // namespace firmlog::pmem

#endif  // FIRMLOG_PMEM_MAPPING_H_
