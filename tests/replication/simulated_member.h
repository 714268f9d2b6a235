// One member of a simulated group: the real engine and protocol, on a simulated
// medium.

#ifndef FIRMLOG_TESTS_REPLICATION_SIMULATED_MEMBER_H_
#define FIRMLOG_TESTS_REPLICATION_SIMULATED_MEMBER_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <string>

#include "absl/functional/function_ref.h"
#include "pmem/simulated_medium.h"
#include "server/engine/core.h"
#include "server/engine/engine.h"
#include "server/engine/snapshot/snapshot.h"
#include "server/replication/driver.h"
#include "tests/engine/store_image.h"

namespace firmlog::test {

class SimulatedMember final : private engine::Replication {
 public:
  // The references must outlive it. `pump` runs the world while a call blocks.
  SimulatedMember(replication::Settings settings,
                  replication::Environment& environment,
                  std::mt19937_64& random, const replication::Time& now,
                  std::function<void()> pump);
  ~SimulatedMember() { Crash(/*power_loss=*/false); }

  // Without a store, it founds one or, given the group's id, takes an empty
  // one.
  absl::Status Start(std::optional<pmem::StoreId> group);
  void Stop();
  void Crash(bool power_loss);
  // These need it to be down.
  void Wipe();
  // A bit of it, or its whole block. False if it has written none since it
  // started.
  bool LoseLastEntry();
  // Puts back the files that start with `prefix` as they were when it was last
  // remembered. False if it never was.
  void Remember() { old_disk_ = ImageOf(*medium_); }
  bool Revert(std::string_view prefix);
  absl::Status StartOver();
  // For its next start.
  void Upgrade() { settings_.self.level = engine::kLatestLevel; }
  engine::Options& options() { return options_; }
  engine::Tuning& tuning() { return tuning_; }
  // `after_chunk` may run the world.
  absl::Status Reseed(SimulatedMember& source, engine::Form last_form,
                      absl::FunctionRef<void(std::string_view)> after_chunk);
  absl::Status Discard();

  // From now on it has just this much free, whatever it writes or frees.
  void FillDisk(uint64_t free_bytes) { free_bytes_ = free_bytes; }
  void FreeDisk() { free_bytes_ = kPlentyOfBytes; }
  bool full() const { return free_bytes_ != kPlentyOfBytes; }
  // The thread that syncs large groups, or those of the archive and
  // checkpoints.
  enum class Hang : uint8_t { kJournal, kArchive };
  void HangUntil(Hang hang, replication::Time until) {
    hang_ = hang;
    hangs_until_ = until;
  }
  bool Hangs(Hang hang) const { return now_ < hangs_until_ && hang_ == hang; }

  // The medium crashes within this many more operations.
  void LightFuse(uint64_t operations) { fuse_ = operations; }
  bool medium_crashed() const { return medium_->crashed(); }
  void StepAPart();

  uint32_t level() const { return settings_.self.level; }
  bool up() const { return engine_ != nullptr; }
  engine::Engine& engine() { return *engine_; }
  engine::Core& core() { return *core_; }
  replication::Driver& driver() { return *driver_; }
  // Null until its first step.
  const engine::ReplicaLog* log() const { return log_; }
  const engine::Holdings& holdings() const { return holdings_; }
  // A digest of each entry since the checkpoint that it started from.
  std::map<uint64_t, size_t>& entries() { return entries_; }

 private:
  static constexpr uint64_t kPlentyOfBytes = uint64_t{1} << 50;

  void OnEntry(uint64_t sequence, uint64_t epoch,
               std::string_view payload) override;
  void Flush(engine::ReplicaLog& log) override { driver_->Flush(log); }
  bool Step(engine::ReplicaLog& log) override;
  std::chrono::milliseconds patience() const override { return {}; }
  engine::Options MakeOptions();

  replication::Settings settings_;
  replication::Environment& environment_;
  std::mt19937_64& random_;
  const replication::Time& now_;
  const std::function<void()> pump_;
  const size_t unit_bytes_;
  engine::Options options_{.data_dir = "/data", .replication = this};
  engine::Tuning tuning_;
  uint64_t fuse_ = 0;
  uint64_t free_bytes_ = kPlentyOfBytes;
  Hang hang_ = Hang::kJournal;
  replication::Time hangs_until_;
  engine::Holdings holdings_;  // As of the last stop.
  std::map<uint64_t, size_t> entries_;
  std::string last_payload_;
  Image old_disk_;
  const engine::ReplicaLog* log_ = nullptr;

  std::unique_ptr<pmem::SimulatedMedium> medium_;
  std::unique_ptr<replication::Driver> driver_;
  std::unique_ptr<engine::Engine> engine_;
  engine::Core* core_ = nullptr;
};

}  // namespace firmlog::test

#endif  // FIRMLOG_TESTS_REPLICATION_SIMULATED_MEMBER_H_
