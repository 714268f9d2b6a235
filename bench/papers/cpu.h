// The instructions that make stores durable. Each algorithm takes them as a
// template argument, so that PowerLoss can stand in.

#ifndef FIRMLOG_BENCH_PAPERS_CPU_H_
#define FIRMLOG_BENCH_PAPERS_CPU_H_

#include <immintrin.h>

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "pmem/medium.h"

namespace firmlog::bench {

using pmem::kLineBytes;

struct RealCpu {
  static void WriteBack(void* from, size_t size) {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    char* const begin = static_cast<char*>(from);
    for (char* line = begin - reinterpret_cast<uintptr_t>(begin) % kLineBytes;
         line < begin + size; line += kLineBytes) {
      _mm_clwb(line);
    }
  }

  // Whole lines, past the cache. They need no write-back.
  static void Stream(void* to, const void* from, size_t size) {
    for (size_t i = 0; i < size / sizeof(__m256i); ++i) {
      _mm256_stream_si256(
          static_cast<__m256i*>(to) + i,
          _mm256_loadu_si256(static_cast<const __m256i*>(from) + i));
    }
  }

  // Waits for the write-backs and streams before it.
  static void Fence() {
    _mm_sfence();
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }
  // Orders two stores to one line, and has nothing to wait for.
  static void Order() { Fence(); }
};

// For filling a structure quickly, before anything is timed.
struct CachingCpu {
  static void WriteBack(void* /*from*/, size_t /*size*/) {}
  static void Fence() {}
};

// The papers' "persistency barrier".
template <typename Cpu>
void Persist(Cpu& cpu, void* from, size_t size) {
  cpu.WriteBack(from, size);
  cpu.Fence();
}

}  // namespace firmlog::bench

#endif  // FIRMLOG_BENCH_PAPERS_CPU_H_
