// A store on a simulated medium of its own. It needs no test fixture; StoreTest
// wraps one.

#ifndef FIRMLOG_TESTS_ENGINE_LOOSE_STORE_H_
#define FIRMLOG_TESTS_ENGINE_LOOSE_STORE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "pmem/check.h"
#include "server/engine/core.h"
#include "server/engine/engine.h"
#include "tests/engine/driver.h"
#include "tests/engine/simulation.h"
#include "tests/engine/store_image.h"

namespace firmlog::test {

// The caller's thread steps it.
struct LooseStore {
  LooseStore(size_t unit_bytes, const Image& image) : medium(unit_bytes, 1) {
    PutImage(medium, image);
  }

  absl::Status Open() {
    FIRMLOG_ASSIGN_OR_RETURN(auto opened,
                             engine::Core::Open(medium, options, tuning));
    core = opened.get();
    engine = std::make_unique<engine::Engine>(std::move(opened));
    return absl::OkStatus();
  }
  void Stop() { engine.reset(); }
  void LosePower() {
    medium.Crash();
    if (engine != nullptr)
      core->signals().health.Fail(absl::AbortedError("crashed"));
    Stop();
    medium.RestartAfterPowerLoss();
  }
  void Checkpoint() const {
    core->checkpointer().Request();
    for (int i = 0; i < 10; ++i) core->Pump();
  }
  absl::Status Append(const std::string& log, const AppendOp& op) const {
    OwnedAppend append(log, op);
    append.SubmitTo(*engine);
    while (!append.done()) core->Pump();
    return append.status;
  }

  int64_t now = int64_t{2'000'000} * 1'000'000'000;
  pmem::SimulatedMedium medium;
  engine::Options options{.data_dir = "/data", .clock = [this] { return now; }};
  engine::Tuning tuning = TinyTuning();
  std::unique_ptr<engine::Engine> engine;
  engine::Core* core = nullptr;  // While there is an engine.
};

}  // namespace firmlog::test

#endif  // FIRMLOG_TESTS_ENGINE_LOOSE_STORE_H_
