// PopLog against libpmemlog, and 32 appends to a barrier against one, on
// emulated persistent memory. Times are per append.

#include <libpmem.h>
#include <libpmemlog.h>

#include <array>
#include <chrono>
#include <memory>
#include <random>
#include <string>

#include "bench/pmem_bench.h"
#include "bench/poplog_appender.h"
#include "pmem/file_header.h"
#include "pmem/group_barrier.h"
#include "pmem/poplog_reader.h"

namespace firmlog::bench {
namespace {

constexpr uint64_t kLogBytes = 64 << 20;
constexpr int kGroupSize = 32;
constexpr std::array kPayloadSizes = {32, 96, 224, 480, 992, 2016, 4064, 4096};

std::string RandomPayload(size_t size) {
  std::mt19937 random(1);
  std::string payload(size, '\0');
  for (char& byte : payload) byte = static_cast<char>(random());
  return payload;
}

// One region, used round and round, with the engine's buffer and window.
class Ring : public PopLogAppender {
 public:
  explicit Ring(pmem::Region& region)
      : PopLogAppender({.window_bytes = kWindowBytes,
                        .buffer_bytes = kBufferBytes,
                        .epoch = 1},
                       Must(pmem::Mapping::Mirrored(kBufferBytes))),
        region_(region) {
    StartLap();
  }

  // Call between groups.
  void MakeRoom(size_t payload_bytes, int entries) {
    if (!writer_.FitsRegion(entries * pmem::PaddedEntryBytes(payload_bytes))) {
      StartLap();
    }
  }

  // Checks that the lap's entries are really there.
  void Verify() {
    pmem::PopLogReader reader(kWindowBytes, 0);
    reader.MoveTo(region_, base_);
    uint64_t offset = pmem::kBlockBytes;
    for (uint64_t next = lap_sequence_; next <= writer_.last_sequence();
         ++next) {
      const auto entry = Must(reader.EntryAt(offset, next, next));
      if (!entry) throw std::runtime_error("an entry is missing");
      offset += entry->padded_bytes();
    }
  }

  // Counts the time that zeroing the bytes written takes, which the engine
  // spends on another thread.
  void ReportZeroing(benchmark::State& state, size_t payload_bytes) const {
    state.counters["zeroing"] = zeroing_.count() / zeroed_bytes_ *
                                pmem::PaddedEntryBytes(payload_bytes);
  }

  // Leaves the zeroing of later laps out of `state`'s time.
  void Time(benchmark::State* state) { state_ = state; }

 private:
  static constexpr size_t kWindowBytes = 4 << 20;
  static constexpr size_t kBufferBytes = 8 << 20;

  [[gnu::noinline]] void StartLap() {
    if (state_ != nullptr) state_->PauseTiming();
    const auto start = std::chrono::steady_clock::now();
    Must(region_.Zero(pmem::kBlockBytes, kLogBytes - pmem::kBlockBytes));
    Must(region_.Barrier());
    zeroing_ += std::chrono::steady_clock::now() - start;
    zeroed_bytes_ += kLogBytes - pmem::kBlockBytes;
    base_ += kLogBytes;
    lap_sequence_ = writer_.last_sequence() + 1;
    writer_.MoveTo(region_, base_, pmem::kBlockBytes);
    if (state_ != nullptr) state_->ResumeTiming();
  }

  pmem::Region& region_;
  benchmark::State* state_ = nullptr;
  uint64_t base_ = 0;
  uint64_t lap_sequence_ = 1;
  std::chrono::duration<double, std::nano> zeroing_{};
  uint64_t zeroed_bytes_ = 0;
};

// It takes its request by pointer: GCC copies a view into the frame in halves
// and loads it back whole, which stalls.
pmem::Task AppendDurably(Ring* ring, pmem::GroupBarrier* barrier,
                         const std::string* payload, int64_t* answered) {
  co_await barrier->Committed(ring->Append(*payload));
  ++*answered;
}

// `kEntries` appends share each barrier; with `kCoroutines`, each is a
// coroutine of its own, as in the engine.
template <int kEntries, bool kCoroutines>
void PopLog(benchmark::State& state, Ring* ring) {
  const std::string payload = RandomPayload(state.range(0));
  pmem::GroupBarrier barrier;
  int64_t answered = 0;
  ring->Time(&state);
  while (state.KeepRunningBatch(kEntries)) {
    ring->MakeRoom(payload.size(), kEntries);
    for (int i = 0; i < kEntries; ++i) {
      if constexpr (kCoroutines) {
        AppendDurably(ring, &barrier, &payload, &answered);
      } else {
        ring->Append(payload);
      }
    }
    barrier.Commit(ring->Commit());
  }
  FIRMLOG_CHECK(!kCoroutines || answered == state.iterations());
  ring->Time(nullptr);
  ring->ReportZeroing(state, payload.size());
}

// The limit: the same lines and one barrier, with no header to compute.
void RawCopy(benchmark::State& state, pmem::Region* region) {
  const size_t size = pmem::PaddedEntryBytes(state.range(0));
  const pmem::BlockBuffer lines(size);
  pmem::StoreBytes(RandomPayload(size), lines.data());
  uint64_t offset = 0;
  for ([[maybe_unused]] auto iteration : state) {
    if (offset + size > kLogBytes) offset = 0;
    Must(region->Persist(offset, {lines.data(), size}));
    offset += size;
  }
}

struct ClosePool {
  void operator()(PMEMlogpool* pool) const { pmemlog_close(pool); }
};

// Makes libpmemlog flush and fence as it would on persistent memory, in place
// of msync. Call it after OpenMedium(), which refuses the setting.
std::unique_ptr<PMEMlogpool, ClosePool> CreatePool(const std::string& path) {
  setenv("PMEM_IS_PMEM_FORCE", "1", 1);
  if (pmem_is_pmem(path.data(), 1) == 0) {
    throw std::runtime_error("libpmem ignored PMEM_IS_PMEM_FORCE");
  }
  std::unique_ptr<PMEMlogpool, ClosePool> pool(
      pmemlog_create(path.c_str(), kLogBytes, 0600));
  if (pool == nullptr) throw std::runtime_error(pmemlog_errormsg());
  // A first lap takes the page faults.
  const std::string page = RandomPayload(pmem::kBlockBytes);
  while (pmemlog_append(pool.get(), page.data(), page.size()) == 0) {
  }
  pmemlog_rewind(pool.get());
  return pool;
}

// It is given the bare payload: no header, no checksum.
void Libpmemlog(benchmark::State& state, PMEMlogpool* pool) {
  const std::string payload = RandomPayload(state.range(0));
  pmemlog_rewind(pool);
  for ([[maybe_unused]] auto iteration : state) {
    if (pmemlog_append(pool, payload.data(), payload.size()) == 0) continue;
    pmemlog_rewind(pool);
    FIRMLOG_CHECK(pmemlog_append(pool, payload.data(), payload.size()) == 0);
  }
}

void PrintRatios(MedianReporter& results) {
  std::printf(
      "\nEmulated; median ns per append. Ratios in brackets add the zeroing to "
      "PopLog.\n%7s %10s %6s %6s %7s %10s %6s %19s %19s %15s\n",
      "payload", "libpmemlog", "raw", "PopLog", "zeroing", "coroutines", "loop",
      "libpmemlog/PopLog", "PopLog/coroutines", "loop/coroutines");
  for (const int size : kPayloadSizes) {
    const double peer = results.Median("libpmemlog", size);
    const double lone = results.Median("PopLog", size);
    const double zeroing = results.Median("PopLog", size, "zeroing");
    const double coroutines = results.Median("32_coroutines", size);
    const double loop = results.Median("32_in_a_loop", size);
    std::printf(
        "%7d %10.0f %6.0f %6.0f %7.1f %10.1f %6.1f %12.2f (%.2f) %12.2f (%.2f) "
        "%15.2f\n",
        size, peer, results.Median("raw_copy", size), lone, zeroing, coroutines,
        loop, peer / lone, peer / (lone + zeroing), lone / coroutines,
        (lone + zeroing) / (coroutines + zeroing), loop / coroutines);
  }
}

void RunPopLogBenchmarks() {
  const MemoryDirectory directory;
  const auto medium =
      Must(pmem::OpenMedium(pmem::MediumKind::kEmulated, directory.path()));
  const auto new_region = [&](const char* name) {
    const std::string path = directory.path() + name;
    Must(pmem::CreateLabelledFile(*medium, path, {}, kLogBytes));
    return Must(medium->OpenRegion(path));
  };
  const auto region = new_region("/poplog");
  const auto raw_region = new_region("/raw");
  const auto pool = CreatePool(directory.path() + "/libpmemlog");
  Ring ring(*region);

  using benchmark::RegisterBenchmark;
  for (auto* registered :
       {RegisterBenchmark("libpmemlog", Libpmemlog, pool.get()),
        RegisterBenchmark("raw_copy", RawCopy, raw_region.get()),
        RegisterBenchmark("PopLog", PopLog<1, false>, &ring),
        RegisterBenchmark("32_coroutines", PopLog<kGroupSize, true>, &ring),
        RegisterBenchmark("32_in_a_loop", PopLog<kGroupSize, false>, &ring)}) {
    for (const int size : kPayloadSizes) registered->Arg(size);
  }
  MedianReporter results;
  benchmark::RunSpecifiedBenchmarks(&results);
  ring.Verify();
  PrintRatios(results);
}

}  // namespace
}  // namespace firmlog::bench

int main(int argc, char** argv) {
  return firmlog::bench::BenchmarkMain(argc, argv,
                                       firmlog::bench::RunPopLogBenchmarks);
}
