// What a large state costs: memory for each key, checkpoints, and appends to
// random keys. Usage: state_bench [DIRECTORY]

#include <malloc.h>

#include <algorithm>
#include <chrono>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "pmem/check.h"
#include "server/engine/core.h"
#include "server/engine/engine.h"
#include "tests/support/temp_dir.h"

namespace firmlog::bench {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kKeyBytes = 16;
constexpr size_t kWaveAppends = 32;
constexpr int kRounds = 5;

struct KeyedAppend final : engine::AppendRequest {
  void Done() override { done = true; }
  std::string packed;
  bool done = false;
};

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

size_t HeapBytes() {
  const struct mallinfo2 info = mallinfo2();
  return info.uordblks + info.hblkhd;
}

// An engine without threads, so that each part can be timed alone.
class SteppedStore {
 public:
  SteppedStore(pmem::Medium& medium, const std::string& directory) {
    auto core = engine::Core::Open(medium, {.data_dir = directory}, {});
    core_ = core.value().get();
    engine_ = std::make_unique<engine::Engine>(*std::move(core));
    engine_->CreateLog("log", {.index_keys = true}).Wait().IgnoreError();
  }

  void AddKeys(uint64_t from, uint64_t to) {
    while (from < to) AppendWave([&] { return from++ % to; });
    Checkpoint();
  }

  // The sequencer's nanoseconds for each append to a random key.
  double TouchKeys(uint64_t keys, size_t appends) {
    Clock::duration spent{};
    for (size_t done = 0; done < appends; done += kWaveAppends) {
      spent += AppendWave([&] { return random_() % keys; });
    }
    return static_cast<double>(spent.count()) / static_cast<double>(appends);
  }

  // Its microseconds, and the bytes of pages that it wrote.
  std::pair<double, double> Checkpoint() {
    engine::Checkpointer& checkpointer = core_->checkpointer();
    const uint64_t bytes = checkpointer.page_bytes_written();
    const auto start = Clock::now();
    checkpointer.Request();
    core_->sequencer().Step();
    checkpointer.Step();
    core_->sequencer().Step();
    const std::chrono::duration<double, std::micro> time = Clock::now() - start;
    const uint64_t written = checkpointer.page_bytes_written() - bytes;
    const uint64_t end = engine_->DescribeLog("log").Wait().value().next_lsn;
    FIRMLOG_CHECK(engine_->Trim("log", end, 0).ok());
    while (checkpointer.Step()) core_->Pump();
    return {time.count(), static_cast<double>(written)};
  }

 private:
  template <typename NextKey>
  Clock::duration AppendWave(NextKey next_key) {
    std::vector<engine::AppendRequest*> requests;
    for (KeyedAppend& append : wave_) {
      append.packed.clear();
      const std::string key = absl::StrFormat("%0*d", kKeyBytes, next_key());
      FIRMLOG_CHECK(PackRecord("value", key, {}, append.packed).ok());
      append.log = "log";
      append.records = append.packed;
      append.done = false;
      requests.push_back(&append);
    }
    engine_->Submit(requests);
    const auto start = Clock::now();
    core_->sequencer().Step();
    const Clock::duration spent = Clock::now() - start;
    while (!wave_.back().done) core_->Pump();
    FIRMLOG_CHECK(wave_.back().status.ok());
    if (++waves_ % 64 == 0) core_->Pump();
    return spent;
  }

  std::vector<KeyedAppend> wave_{kWaveAppends};
  uint64_t waves_ = 0;
  std::mt19937_64 random_{std::random_device()()};
  std::unique_ptr<engine::Engine> engine_;
  engine::Core* core_;
};

void MeasureCheckpoints(SteppedStore& store, uint64_t keys) {
  for (const size_t changed : {32, 3200}) {
    std::vector<double> times;
    std::vector<double> sizes;
    for (int round = 0; round < kRounds; ++round) {
      store.TouchKeys(keys, changed);
      const auto [time, bytes] = store.Checkpoint();
      times.push_back(time);
      sizes.push_back(bytes);
    }
    absl::PrintF("  checkpoint after %4d changes: %6.0f us, %8.0f bytes\n",
                 changed, Median(times), Median(sizes));
  }
}

void Run(const std::string& directory) {
  const auto medium =
      pmem::OpenMedium(pmem::MediumKind::kEmulated, directory).value();
  uint64_t keys = 0;
  for (const uint64_t target : {100'000, 1'000'000, 10'000'000}) {
    SteppedStore(*medium, directory).AddKeys(keys, target);
    keys = target;
    absl::PrintF("%d keys of %d bytes\n", keys, kKeyBytes);
    const size_t heap_before = HeapBytes();
    SteppedStore store(*medium, directory);
    absl::PrintF("  memory: %.1f bytes for each key\n",
                 static_cast<double>(HeapBytes() - heap_before) /
                     static_cast<double>(keys));
    MeasureCheckpoints(store, keys);
    std::vector<double> times(kRounds);
    for (double& time : times) time = store.TouchKeys(keys, 128'000);
    absl::PrintF("  append: %.0f ns\n", Median(times));
  }
}

}  // namespace
}  // namespace firmlog::bench

int main(int argc, char** argv) {
  const firmlog::test::TempDir directory(argc > 1 ? argv[1] : "/dev/shm");
  firmlog::bench::Run(directory.path());
  return 0;
}
