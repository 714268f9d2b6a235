#include "tests/engine/simulation.h"

#include <algorithm>
#include <array>
#include <deque>
#include <memory>
#include <random>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "firmlog/error.h"
#include "pmem/check.h"
#include "server/engine/core.h"
#include "server/engine/engine.h"
#include "tests/engine/driver.h"
#include "tests/engine/model.h"
#include "tests/engine/simulated_bucket.h"
#include "tests/engine/workload.h"

namespace firmlog::test {
namespace {

using MediumOperation = pmem::SimulatedMedium::Operation;
using MediumVerdict = pmem::SimulatedMedium::Verdict;

constexpr int64_t kSecond = 1'000'000'000;
constexpr uint64_t kAmpleBytes = uint64_t{1} << 40;
constexpr int kMaxIdlePumps = 100'000;

// Stands for one of the engine's threads.
enum Part : uint8_t {
  kSequencer,
  kSyncer,
  kWatermark,
  kArchive,
  kCheckpointer,
  kParts
};

absl::Status Mismatch(std::string_view what, const std::string& actual,
                      const std::string& expected) {
  const size_t differs =
      std::ranges::mismatch(actual, expected).in1 - actual.begin();
  const size_t from = differs - std::min<size_t>(differs, 60);
  return absl::InternalError(absl::StrCat(
      std::string(what), ": got \"", absl::CEscape(actual.substr(from, 120)),
      "\", expected \"", absl::CEscape(expected.substr(from, 120)), "\""));
}

class Simulation {
 public:
  Simulation(const SimulationSetup& setup, SimulationCounts& counts)
      : setup_(setup),
        counts_(counts),
        random_(setup.seed),
        workload_(random_()),
        medium_(setup.unit_bytes, random_()) {
    tuning_.seed = random_();
    tuning_.handoff_bytes = size_t{1} << (8 + Below(7));
    tuning_.interleave_from_keys = Below(2) * 1000;
    tuning_.pages_swept_at_once = Below(2) * 1000;
    if (setup.seed % 2 == 0) {
      tuning_.min_tails = 1 + Below(2);
      tuning_.tail_bytes = size_t{1000} << Below(4);
    }
    if (setup.seed % 4 != 3) {
      options_.compress = !OneIn(5);
      if (OneIn(2))
        options_.seal_rules = {{std::chrono::seconds(5), Below(2000)}};
    }
    if (setup.seed % 4 == 1 || setup.seed % 8 == 2) {
      options_.tier = bucket_.Options();
      options_.tier.keep_local = std::chrono::seconds(Below(2) * 10);
      options_.tier.delete_after = std::chrono::seconds(Below(2) * 10);
      bucket_.hook = [this](auto) { return BeforeBucketCall(); };
    }
    medium_.SetHook([this](MediumOperation operation, const std::string& path) {
      return BeforeOperation(operation, path);
    });
  }

  absl::Status Run() {
    for (int crash = 0; crash < setup_.crashes; ++crash) {
      Live();
      Die();
      FIRMLOG_RETURN_IF_ERROR(verdict_);
    }
    fuse_ = 0;
    Open();
    Die();
    return verdict_;
  }

 private:
  struct Pending {
    Operation operation;
    int64_t time = 0;
    std::unique_ptr<OwnedAppend> append;
  };

  uint64_t Below(uint64_t bound) { return random_() % bound; }
  bool OneIn(uint64_t odds) { return Below(odds) == 0; }
  bool running() const { return verdict_.ok() && !faulted_; }

  // One run of the process, from recovery to the fault that ends it.
  void Live() {
    fuse_ = OneIn(4) ? 1 + Below(OneIn(4) ? 60 : 12) : 0;
    if (!Open()) return;
    fuse_ = 1 + Below(OneIn(3) ? 8 : 200);
    // Some parts are starved, and others hurried.
    schedule_.clear();
    for (const Part part :
         {kSequencer, kSyncer, kWatermark, kArchive, kCheckpointer}) {
      schedule_.insert(schedule_.end(), size_t{1} << Below(5), part);
    }
    for (uint64_t left = OneIn(8) ? Below(10) : 1000; left != 0 && running();
         --left) {
      Act();
    }
    if (running() && OneIn(2)) {
      allowed_.fill(false);
      const absl::Status status = engine_->Close();
      if (running()) verdict_.Update(status);
    }
  }

  bool Open() {
    allowed_.fill(false);
    counts_.with_tails += medium_.FileSize("/data/archive/tails").ok();
    recovering_ = true;
    auto core = engine::Core::Open(medium_, options_, tuning_);
    recovering_ = false;
    if (!core.ok()) {
      if (running()) verdict_.Update(core.status());
      return false;
    }
    core_ = core->get();
    engine_ = std::make_unique<engine::Engine>(*std::move(core));
    if (!running()) return false;
    if (core_->signals().health.corruptions.load() != 0) {
      verdict_.Update(absl::DataLossError("recovery has reported a lost file"));
      return false;
    }
    CountForms();
    CheckRecovered();
    core_->SetPump([this] { Pump(); });
    allowed_.fill(true);
    return running();
  }

  void CountForms() {
    bool compressed = false;
    bool evicted = false;
    const engine::ReadableCatalog& catalog = core_->archive().catalog();
    for (const engine::LogView& log : catalog.Views()) {
      for (const engine::Extent& extent : catalog.Extents(log)) {
        compressed |= extent.copies.compressed_bytes != 0;
        evicted |= !extent.copies.is_local();
      }
    }
    counts_.with_compressed += compressed;
    counts_.with_evicted += evicted;
  }

  // It writes nothing, so what recovery left unsynced is still at risk after.
  void CheckRecovered() {
    fuse_ = 0;
    core_->SetPump([this] { core_->sequencer().Step(); });
    absl::StatusOr<std::string> found = Dump(*engine_);
    const absl::StatusOr<std::string> clients = DumpClients(*core_);
    verdict_.Update(found.status());
    verdict_.Update(clients.status());
    if (!found.ok() || !clients.ok()) return;
    *found += *clients;
    // The longest prefix: a later operation may have undone an earlier one.
    std::vector<Model> candidates = {answered_};
    for (const Pending& pending : pending_) {
      candidates.push_back(candidates.back());
      candidates.back().Apply(pending.operation, pending.time);
    }
    const std::string before = answered_.Dump();
    counts_.unanswered_lost += candidates.back().Dump() != *found;
    counts_.unanswered_kept += before != *found;
    while (!candidates.empty() && candidates.back().Dump() != *found) {
      candidates.pop_back();
    }
    if (candidates.empty()) {
      verdict_.Update(Mismatch("after recovery", *found, before));
      return;
    }
    submitted_ = answered_ = candidates.back();
    pending_.clear();
  }

  void Die() {
    medium_.Crash();
    if (engine_ != nullptr) {
      counts_.deleted_objects +=
          core_->signals().measurements.tier_deleted_objects.get();
      counts_.journal_laps +=
          core_->journal().end().position / tuning_.geometry->total_bytes() -
          std::exchange(laps_, core_->journal().end().position /
                                   tuning_.geometry->total_bytes());
      core_->SetPump([this] {
        core_->sequencer().Step();
        core_->syncer().Step();
      });
      core_->signals().health.Fail(absl::AbortedError("crashed"));
      engine_.reset();
      CollectAnswers();
    }
    if (OneIn(4)) {
      medium_.RestartProcess();
      process_crashed_ = true;
    } else {
      medium_.RestartAfterPowerLoss();
      ++counts_.power_losses;
      counts_.after_process_crash += std::exchange(process_crashed_, false);
      if (faulted_in_ != nullptr) ++*faulted_in_;
    }
    faulted_ = false;
    faulted_in_ = nullptr;
    overwritten_.clear();
    if (setup_.after_crash) setup_.after_crash(medium_, options_.tier.connect);
  }

  void Act() {
    if (OneIn(3)) {
      Step(AnyPart());
    } else if (setup_.seed % 4 != 3 && OneIn(6)) {
      TendHistory();
    } else if (OneIn(60)) {
      core_->checkpointer().Request();
    } else if (OneIn(40)) {
      Drain();
      now_ += static_cast<int64_t>(Below(14 * kSecond)) - 4 * kSecond;
      if (running() && !tight_ && OneIn(2)) Retain();
    } else if (OneIn(tight_ ? 30 : 500)) {
      ToggleDisk();
    } else {
      Submit(workload_.Next(submitted_, now_));
    }
    CollectAnswers();
  }

  // The checkpointer stays out, since these take a lock of its own.
  void TendHistory() {
    allowed_[kCheckpointer] = false;
    tending_ = &counts_.in_compression;
    core_->compressor().Step();
    tending_ = &counts_.in_tiering;
    for (uint64_t steps = Below(4);
         steps != 0 && running() && core_->tier() != nullptr; --steps) {
      core_->tier()->Step();
      idle_pumps_ = 0;
    }
    tending_ = nullptr;
    allowed_[kCheckpointer] = true;
  }

  // Readers find it up, so that they can be checked.
  SimulatedBucket::Verdict BeforeBucketCall() {
    using enum SimulatedBucket::Verdict;
    if (medium_.crashed()) return kFailBefore;
    if (tending_ == nullptr) return kProceed;
    Interleave();
    if (OneIn(30)) {
      faulted_ = true;
      faulted_in_ = tending_;
      medium_.Crash();
      return OneIn(2) ? kFailBefore : kFailAfter;
    }
    return OneIn(15) ? std::array{kFailBefore, kFailAfter, kIgnore}[Below(3)]
                     : kProceed;
  }

  void Submit(Operation operation) {
    if (std::holds_alternative<ReadOp>(operation.action)) {
      Read(operation);
      return;
    }
    // The model cannot foresee whether there is room to use up its number.
    if (tight_) operation.numbering.resent = false;
    submitted_.Apply(operation, now_);
    Pending pending{std::move(operation), now_};
    if (pending.operation.is_batch()) {
      pending.append = std::make_unique<OwnedAppend>(pending.operation);
      pending.append->SubmitTo(*engine_);
      pending_.push_back(std::move(pending));
      // The model cannot foresee which of several a full disk will refuse.
      if (tight_ || pending_.size() > 24) Drain();
      return;
    }
    const auto answer = Execute(*engine_, pending.operation);
    CollectAnswers();
    if (!Settle(pending, answer)) pending_.push_back(std::move(pending));
  }

  // With appends in flight, it must show those answered and no others.
  void Read(const Operation& read) {
    allowed_[kSequencer] = false;
    const auto answer = Execute(*engine_, read);
    allowed_[kSequencer] = true;
    CollectAnswers();
    if (running()) Settle({read, now_}, answer);
  }

  void Retain() {
    std::vector<std::pair<uint64_t, std::string>> logs;
    for (const auto& [name, log] : answered_.logs()) {
      logs.emplace_back(log.id, name);
    }
    std::ranges::sort(logs);
    retaining_ = true;
    core_->janitor().Step();
    retaining_ = false;
    for (const auto& [id, name] : logs) {
      Pending pending{{name, RetainOp{}}, now_};
      if (running()) {
        Settle(pending, "ok");
      } else {
        pending_.push_back(std::move(pending));
      }
    }
    submitted_ = answered_;
  }

  void ToggleDisk() {
    Drain();
    tight_ = !tight_;
    medium_.SetFreeBytes(tight_ ? Below(4000) : kAmpleBytes);
    Step(kCheckpointer);
    idle_pumps_ = 0;
    while (!tight_ && running() && core_->signals().health.disk_full()) Pump();
  }

  void Drain() {
    while (running() && !pending_.empty()) {
      Pump();
      CollectAnswers();
    }
  }

  void CollectAnswers() {
    for (size_t i = 0; i < pending_.size();) {
      const Pending& pending = pending_[i];
      if (pending.append != nullptr && pending.append->done() &&
          Settle(pending, pending.append->Answer())) {
        pending_.erase(pending_.begin() + static_cast<ptrdiff_t>(i));
      } else if (pending.append == nullptr || pending.append->done()) {
        ++i;
      } else {
        return;
      }
    }
  }

  // False if only recovery can tell what became of the operation.
  bool Settle(const Pending& pending,
              const absl::StatusOr<std::string>& answer) {
    idle_pumps_ = 0;
    if (!answer.ok()) {
      const ErrorDetail detail = DetailOf(answer.status());
      if (medium_.crashed() || faulted_) {
        if (detail.reason == Reason::kUnavailable) {
          return detail.outcome == Outcome::kNotWritten;
        }
        // A batch's other refusals say for themselves what they have changed.
        if (detail.outcome == Outcome::kUnknown && pending.append == nullptr) {
          return false;
        }
      }
      if (tight_ && detail.reason == Reason::kDiskFull) {
        ++counts_.disk_full_refusals;
        submitted_ = answered_;
        return true;
      }
    }
    const std::string expected =
        answered_.Apply(pending.operation, pending.time);
    ++counts_.answers;
    counts_.duplicates += expected.starts_with("duplicate");
    counts_.overtaken += expected.starts_with("aborted");
    counts_.commits +=
        expected.starts_with("stored") &&
        std::holds_alternative<CommitOp>(pending.operation.action);
    if (TextOf(answer) != expected) {
      verdict_.Update(
          Mismatch(absl::StrCat("action ", pending.operation.action.index(),
                                " (", answer.status().message(), ")"),
                   TextOf(answer), expected));
    }
    return true;
  }

  Part AnyPart() { return schedule_[Below(schedule_.size())]; }

  void Pump() {
    if (++idle_pumps_ == kMaxIdlePumps) {
      verdict_.Update(absl::InternalError("the engine is stuck"));
      core_->signals().health.Fail(verdict_);
    }
    Step(AnyPart());
  }

  void Step(Part part) {
    if (std::exchange(active_[part], true)) return;
    if (part == kSequencer) core_->sequencer().Step();
    if (part == kSyncer) core_->syncer().Step();
    if (part == kWatermark) core_->watermark().Step();
    if (part == kArchive) core_->archive().Step();
    if (part == kCheckpointer) core_->checkpointer().Step();
    active_[part] = false;
  }

  MediumVerdict BeforeOperation(MediumOperation operation,
                                const std::string& path) {
    CheckWroteOnZeros(operation, path);
    Interleave();
    if (operation == MediumOperation::kWrite && InJournal(path) &&
        medium_.traits().byte_addressable()) {
      overwritten_ = medium_.Contents(path);
    }
    // A crash before a read is one after the write before it.
    if (fuse_ != 0 && (operation != MediumOperation::kRead || OneIn(20)) &&
        --fuse_ == 0) {
      return Fault(path);
    }
    const bool skipped =
        setup_.sabotage && setup_.sabotage(operation, path, recovering_);
    return skipped ? MediumVerdict::kIgnore : MediumVerdict::kProceed;
  }

  MediumVerdict Fault(const std::string& path) {
    faulted_ = true;
    overwritten_.clear();
    // The janitor goes on past a log that it cannot read; the model does not.
    // Nor does the watermark stop the engine for every failure.
    if (!retaining_ && !path.starts_with("/data/watermark") && OneIn(10)) {
      ++counts_.io_errors;
      return MediumVerdict::kFail;
    }
    if (recovering_) {
      faulted_in_ = &counts_.in_recovery;
    } else if (active_[kCheckpointer]) {
      faulted_in_ = &counts_.in_checkpoint;
    } else if (tending_ != nullptr) {
      faulted_in_ = tending_;
    } else if (InJournal(path)) {
      faulted_in_ = &counts_.in_commit;
    }
    return MediumVerdict::kCrash;
  }

  // Lets other parts run while one waits for the medium, as threads would.
  void Interleave() {
    if (interleaving_) return;
    interleaving_ = true;
    while (OneIn(3)) {
      const Part part = AnyPart();
      if (allowed_[part] &&
          !(part >= kArchive && core_->archive().in_chores())) {
        Step(part);
      }
    }
    interleaving_ = false;
  }

  static bool InJournal(const std::string& path) {
    return path.starts_with("/data/journal/journal-") && !path.ends_with("tmp");
  }

  // Counting bits is only sound over zeros. The checksum would hide that they
  // are missing in all but one tear of 2^32, so it is checked directly.
  void CheckWroteOnZeros(MediumOperation operation, const std::string& path) {
    const std::string before = std::exchange(overwritten_, {});
    if (operation != MediumOperation::kBarrier || before.empty() ||
        !InJournal(path)) {
      return;
    }
    const std::string after = medium_.Contents(path);
    const size_t line = pmem::AlignDown(
        std::ranges::mismatch(before, after).in1 - before.begin(),
        pmem::kLineBytes);
    if (before.find_first_not_of('\0', line) != std::string::npos) {
      verdict_.Update(absl::InternalError("not zero past the tail: " + path));
    }
  }

  const SimulationSetup& setup_;
  SimulationCounts& counts_;
  std::mt19937_64 random_;
  Workload workload_;
  pmem::SimulatedMedium medium_;
  engine::Tuning tuning_ = TinyTuning();
  absl::Status verdict_;
  int64_t now_ = 1'000'000 * kSecond;
  SimulatedBucket bucket_;
  engine::Options options_{.data_dir = "/data",
                           .clock = [this] { return now_; }};

  Model answered_;
  Model submitted_;
  std::deque<Pending> pending_;

  uint64_t fuse_ = 0;  // Operations until the fault; 0 for never.
  bool faulted_ = false;
  uint64_t* faulted_in_ = nullptr;
  uint64_t* tending_ = nullptr;  // The count of the part that has the turn.
  bool recovering_ = false;
  bool process_crashed_ = false;
  bool retaining_ = false;
  bool tight_ = false;  // The disk is full, or nearly.
  bool interleaving_ = false;
  int idle_pumps_ = 0;
  uint64_t laps_ = 0;
  std::string overwritten_;
  std::vector<Part> schedule_ = {kSequencer};
  std::array<bool, kParts> active_{};
  std::array<bool, kParts> allowed_{};  // To run inside another's operation.

  std::unique_ptr<engine::Engine> engine_;
  engine::Core* core_ = nullptr;
};

}  // namespace

engine::Tuning TinyTuning() {
  return {.geometry = {{.file_bytes = 28 << 10,
                        .file_count = 4,
                        .window_bytes = 8 << 10}},
          .seed = 1,
          .journal_buffer_bytes = pmem::WholePages(32 << 10),
          .gather = false,
          .pages_swept_at_once = 0,
          .rows_swept_in_step = 1,
          .archive_block_bytes = 1024,
          .segment_bytes = 6000,
          .chunk_bytes = 1300,
          .archive_write_bytes = 1500,
          .key_history_span = 3,
          .pages = {.micro_log_bytes = 8 << 10, .min_file_slots = 4}};
}

absl::Status Simulate(const SimulationSetup& setup, SimulationCounts& counts) {
  return Simulation(setup, counts).Run();
}

}  // namespace firmlog::test
