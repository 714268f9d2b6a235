// Checks that a baseline is the real algorithm: that it survives a power loss
// at any barrier, and that it has no barrier to spare.

#ifndef FIRMLOG_BENCH_PAPERS_POWER_LOSS_H_
#define FIRMLOG_BENCH_PAPERS_POWER_LOSS_H_

#include <cstddef>
#include <functional>
#include <map>
#include <random>
#include <span>
#include <string>

#include "pmem/bytes.h"

namespace firmlog::bench {

// A CPU and its zeroed memory, of which a power loss keeps what was written
// back and fenced, and any part of the rest. One thread.
class PowerLoss {
 public:
  // Whether recovery finds in `image` the state after the operation or, unless
  // that has `returned`, the state before it.
  using Recovers = std::function<bool(std::span<char> image, bool returned)>;

  struct Model {
    size_t bytes = 0;
    size_t atomic_bytes = 8;  // Or a line, if the order within one matters.
    int barriers = 0;         // For each operation, as published.
  };

  // Runs `workload` as it is, and then without each barrier in turn. Throws
  // unless the first run recovers every time and each of the others does not.
  static void Check(const std::string& name, const Model& model,
                    const std::function<void(PowerLoss&)>& workload);

  std::span<char> memory() const { return memory_.span(); }
  // Makes all of it durable, as after setting a structure up.
  void Settle() { durable_ = memory_.view(); }
  void Run(const std::function<void()>& operation, Recovers recovers);

  void WriteBack(void* from, size_t size);
  void Stream(void* to, const void* from, size_t size);
  void Fence();
  void Order() {}

 private:
  PowerLoss(const Model& model, int skipped_barrier);

  void LosePower(bool returned);

  const Model model_;
  const int skipped_barrier_;
  const pmem::BlockBuffer memory_;
  const pmem::BlockBuffer image_;
  std::string durable_;
  std::map<size_t, std::string> unfenced_lines_;
  Recovers recovers_;
  int barriers_ = 0;
  bool recovered_ = true;
  std::mt19937 random_{1};
};

}  // namespace firmlog::bench

#endif  // FIRMLOG_BENCH_PAPERS_POWER_LOSS_H_
