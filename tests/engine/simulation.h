// The real engine on the simulated medium, crashed at random and checked
// against the model.

#ifndef FIRMLOG_TESTS_ENGINE_SIMULATION_H_
#define FIRMLOG_TESTS_ENGINE_SIMULATION_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

#include "absl/status/status.h"
#include "pmem/simulated_medium.h"
#include "server/engine/base/object_store.h"
#include "server/engine/base/tuning.h"

namespace firmlog::test {

// Picks operations that the medium will only pretend to do.
using Sabotage = std::function<bool(pmem::SimulatedMedium::Operation,
                                    const std::string& path, bool recovering)>;

struct SimulationSetup {
  size_t unit_bytes = 0;
  uint64_t seed = 0;
  int crashes = 40;
  Sabotage sabotage;
  // Is shown what each crash has left, and the bucket if there is one.
  std::function<void(pmem::SimulatedMedium&, const engine::ObjectStoreFactory&)>
      after_crash;
};

// What the runs went through, so that a test can tell that they were not tame.
struct SimulationCounts {
  uint64_t power_losses = 0;
  uint64_t after_process_crash = 0;  // Power losses with one since the last.
  uint64_t in_recovery = 0;          // Power losses too, as are the next two.
  uint64_t in_checkpoint = 0;
  uint64_t in_commit = 0;
  uint64_t with_tails = 0;      // Recoveries that found a file of them.
  uint64_t in_compression = 0;  // Power losses, as are the next.
  uint64_t in_tiering = 0;
  uint64_t with_compressed = 0;  // Recoveries that found such a segment,
  uint64_t with_evicted = 0;     // and one that is only in the bucket.
  uint64_t deleted_objects = 0;
  uint64_t io_errors = 0;
  uint64_t unanswered_kept = 0;  // Recoveries that kept unanswered changes,
  uint64_t unanswered_lost = 0;  // and that dropped some.
  uint64_t answers = 0;
  uint64_t duplicates = 0;
  uint64_t overtaken = 0;  // Retries of numbers that were used up.
  uint64_t commits = 0;    // Across logs.
  uint64_t disk_full_refusals = 0;
  uint64_t journal_laps = 0;
};

// So small that a few records wrap the journal and roll the archive.
engine::Tuning TinyTuning();

// Fails at the first answer that differs from the model's, and at the first
// recovery that is not the model after all answered operations and some prefix
// of the rest. Everything follows from the seed.
absl::Status Simulate(const SimulationSetup& setup, SimulationCounts& counts);

}  // namespace firmlog::test

#endif  // FIRMLOG_TESTS_ENGINE_SIMULATION_H_
