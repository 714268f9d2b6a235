// Asking for cache lines ahead of their use. Any address will do.

#ifndef FIRMLOG_PMEM_PREFETCH_H_
#define FIRMLOG_PMEM_PREFETCH_H_

#include <cstddef>

namespace firmlog::pmem {

inline void PrefetchForRead(const char* data, size_t size) {
  for (size_t i = 0; i < size; i += 64) __builtin_prefetch(data + i);
}

// Also takes the lines away from other cores.
inline void PrefetchForWrite(const char* data, size_t size) {
  for (size_t i = 0; i < size; i += 64) {
#ifdef __x86_64__
    // The built-in asks only to read, unless the build names a newer CPU.
    asm volatile("prefetchw (%0)" : : "r"(data + i));
#else
    __builtin_prefetch(data + i, 1);
#endif
  }
}

}  // namespace firmlog::pmem

#endif  // FIRMLOG_PMEM_PREFETCH_H_
