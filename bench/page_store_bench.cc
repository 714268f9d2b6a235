// Copy-on-write against the micro-log, by how many lines of a page changed, on
// emulated persistent memory. Times are per changed page. For the medians:
//
//   page_store_bench --benchmark_min_time=0.1 --benchmark_repetitions=9
//       --benchmark_enable_random_interleaving=true

#include <array>
#include <bit>
#include <memory>
#include <random>
#include <vector>

#include "bench/must.h"
#include "benchmark/benchmark.h"
#include "pmem/page_store.h"
#include "tests/support/temp_dir.h"

namespace firmlog::bench {
namespace {

constexpr uint32_t kPages = 8192;
constexpr int kPagesPerCheckpoint = 128;  // They always fit the micro-log.
constexpr int kLinesPerPage = pmem::kBlockBytes / pmem::kLineBytes;
constexpr std::array kLineCounts = {1, 2, 4, 6, 8, 10, 12, 16, 24, 32, 63};

// A store of kPages pages that always changes them in one way.
class Checkpointer {
 public:
  explicit Checkpointer(int micro_log_max_lines) : pages_(kPages) {
    const pmem::PageStore::Options options{.micro_log_max_lines =
                                               micro_log_max_lines};
    const pmem::PageRoot root =
        Must(pmem::PageStore::Create(*medium_, directory_.path(), {}, options));
    std::vector<std::unique_ptr<pmem::Page>> none;
    store_ = Must(pmem::PageStore::Open(*medium_, directory_.path(), {},
                                        options, root, none));
    Must(store_->Settle());
    std::vector<pmem::PageChange> all;
    all.reserve(kPages);
    for (uint32_t id = 0; id < kPages; ++id) {
      all.push_back({id, 0, &pages_[id]});
    }
    Must(store_->Reserve(kPages + kPagesPerCheckpoint));
    Checkpoint(all);
  }

  // Random pages, each with `lines` scattered lines changed.
  std::vector<pmem::PageChange> Change(int lines) {
    std::vector<pmem::PageChange> changes;
    constexpr uint32_t kStride = kPages / kPagesPerCheckpoint;
    for (uint32_t first = 0; first < kPages; first += kStride) {
      const uint32_t id = first + random_() % kStride;
      uint64_t dirty = 0;
      while (std::popcount(dirty) < lines) {
        const size_t line = 1 + random_() % (kLinesPerPage - 1);
        dirty |= uint64_t{1} << line;
        ++pages_[id].bytes[line * pmem::kLineBytes];
      }
      changes.push_back({id, dirty, &pages_[id]});
    }
    return changes;
  }

  // Less the root's own write, which is the same either way.
  void Checkpoint(std::span<const pmem::PageChange> changes) {
    Must(store_->Stage(changes));
    Must(store_->Settle());
  }

  uint64_t bytes_written() const { return store_->bytes_written(); }

 private:
  const test::TempDir directory_{"/dev/shm"};
  const std::unique_ptr<pmem::Medium> medium_ =
      Must(pmem::OpenMedium(pmem::MediumKind::kEmulated, directory_.path()));
  std::unique_ptr<pmem::PageStore> store_;
  std::vector<pmem::Page> pages_;
  std::minstd_rand random_{1};
};

void Checkpoints(benchmark::State& state, Checkpointer* store) {
  const uint64_t before = store->bytes_written();
  while (state.KeepRunningBatch(kPagesPerCheckpoint)) {
    state.PauseTiming();
    const std::vector<pmem::PageChange> changes = store->Change(state.range(0));
    state.ResumeTiming();
    store->Checkpoint(changes);
  }
  state.counters["bytes"] = benchmark::Counter(
      store->bytes_written() - before, benchmark::Counter::kAvgIterations);
}

}  // namespace
}  // namespace firmlog::bench

int main(int argc, char** argv) {
  using firmlog::bench::Checkpointer;
  using firmlog::bench::Checkpoints;
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  Checkpointer copy_on_write(0);
  Checkpointer micro_log(firmlog::bench::kLinesPerPage);
  using benchmark::RegisterBenchmark;
  for (auto* registered :
       {RegisterBenchmark("copy_on_write", Checkpoints, &copy_on_write),
        RegisterBenchmark("micro_log", Checkpoints, &micro_log)}) {
    registered->DisplayAggregatesOnly();
    for (const int lines : firmlog::bench::kLineCounts) registered->Arg(lines);
  }
  benchmark::RunSpecifiedBenchmarks();
  return 0;
}
