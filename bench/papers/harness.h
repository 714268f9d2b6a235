// What the experiments share. Failures throw.

#ifndef FIRMLOG_BENCH_PAPERS_HARNESS_H_
#define FIRMLOG_BENCH_PAPERS_HARNESS_H_

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "bench/must.h"
#include "bench/papers/cpu.h"
#include "pmem/mapping.h"
#include "pmem/medium.h"
#include "pmem/unique_fd.h"

namespace firmlog::bench {

struct Plan {
  // How many operations a round has, where a full run has `full`.
  size_t Count(size_t full) const {
    return std::max<size_t>(full * percent / 100, 1);
  }

  int rounds = 0;
  int percent = 0;
  // Scratch directories: on tmpfs or DAX, and on a disk.
  std::string memory;
  std::string disk;
  // For `memory`: dax if it can be, else emulated.
  std::unique_ptr<pmem::Medium> medium;
};

void Require(bool condition, std::string_view complaint);
// For a system call's outcome. The complaint has errno's text.
void RequireCall(bool succeeded, std::string_view action);

// Prints one round of one point of a plot, as a line of JSON.
void Report(const std::string& panel, const std::string& series, size_t x,
            double value);

template <typename Work>
double NanosEach(size_t operations, Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  const std::chrono::duration<double, std::nano> time =
      std::chrono::steady_clock::now() - start;
  return time.count() / static_cast<double>(operations);
}

// A bijection that looks random.
constexpr uint64_t Mix(uint64_t value) {
  value = (value ^ (value >> 31)) * 0x9e3779b97f4a7c15;
  return value ^ (value >> 29);
}

// At most 4 KiB of random bytes, which differ from those of nearby numbers.
std::string_view Payload(size_t number, size_t size);

// A new, empty file, in place of any that had this path.
pmem::UniqueFd NewFile(const std::string& path);
// The same, with `bytes` of zeros written and synced.
pmem::UniqueFd NewWrittenFile(const std::string& path, size_t bytes);
// With MAP_SYNC if the plan's medium is dax. Nothing is pre-faulted.
pmem::Mapping MapFile(const Plan& plan, int fd, size_t bytes);

// Zeroes whole lines, and leaves them out of the cache.
void ZeroLines(std::span<char> memory);

// Zeroed and pre-faulted persistent memory. DRAM stands in with huge pages if
// it can, since DAX has them and tmpfs usually does not.
class Arena {
 public:
  Arena(const Plan& plan, size_t bytes);

  std::span<char> span() const { return {mapping_.data(), bytes_}; }

 private:
  size_t bytes_;
  pmem::Mapping mapping_;
};

}  // namespace firmlog::bench

#endif  // FIRMLOG_BENCH_PAPERS_HARNESS_H_
