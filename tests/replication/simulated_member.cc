#include "tests/replication/simulated_member.h"

#include <utility>

#include "pmem/check.h"
#include "server/replication/seeder.h"
#include "server/tools/repair.h"
#include "tests/engine/simulation.h"

namespace firmlog::test {

SimulatedMember::SimulatedMember(replication::Settings settings,
                                 replication::Environment& environment,
                                 std::mt19937_64& random,
                                 const replication::Time& now,
                                 std::function<void()> pump)
    : settings_(std::move(settings)),
      environment_(environment),
      random_(random),
      now_(now),
      pump_(std::move(pump)),
      unit_bytes_(random() % 2 == 0 ? pmem::kLineBytes : pmem::kBlockBytes),
      tuning_(TinyTuning()) {
  tuning_.handoff_bytes = size_t{1} << (7 + random() % 6);
  if (unit_bytes_ == pmem::kBlockBytes) tuning_.min_tails = 1;
  Wipe();
}

void SimulatedMember::Wipe() {
  using Medium = pmem::SimulatedMedium;
  medium_ = std::make_unique<Medium>(unit_bytes_, random_());
  medium_->SetHook([this](Medium::Operation operation, const std::string&) {
    return operation != Medium::Operation::kRead && fuse_ != 0 && --fuse_ == 0
               ? Medium::Verdict::kCrash
               : Medium::Verdict::kProceed;
  });
  last_payload_.clear();
}

engine::Options SimulatedMember::MakeOptions() {
  tuning_.seed = random_() | 1;
  return options_;
}

absl::Status SimulatedMember::Start(std::optional<pmem::StoreId> group) {
  medium_->SetFreeBytes(free_bytes_);
  if (!medium_->FileSize("/data/store").ok()) {
    if (!group.has_value() && !settings_.bootstrap) return absl::OkStatus();
    replication::Seeder seeder(*medium_, MakeOptions(), random_() | 1, tuning_);
    FIRMLOG_RETURN_IF_ERROR(group.has_value() ? seeder.InstallEmpty(*group)
                                              : seeder.InstallToFound());
  }
  entries_.clear();
  last_payload_.clear();
  driver_ = std::make_unique<replication::Driver>(
      settings_, environment_, random_() | 1, [this] { return now_; });
  FIRMLOG_ASSIGN_OR_RETURN(
      auto core, engine::Core::Open(*medium_, MakeOptions(), tuning_));
  core_ = core.get();
  core_->SetPump(pump_);
  engine_ = std::make_unique<engine::Engine>(std::move(core));
  return absl::OkStatus();
}

void SimulatedMember::Stop() {
  if (!up()) return;
  hangs_until_ = {};
  core_->SetPump([this] { StepAPart(); });
  engine_->Close().IgnoreError();
  holdings_ = engine_->ListHoldings(1000).value_or(engine::Holdings{});
  engine_.reset();
  log_ = nullptr;
}

void SimulatedMember::Crash(bool power_loss) {
  medium_->Crash();
  if (up()) core_->signals().health.Fail(absl::AbortedError("crashed"));
  Stop();
  fuse_ = 0;
  if (power_loss) {
    medium_->RestartAfterPowerLoss();
  } else {
    medium_->RestartProcess();
  }
}

bool SimulatedMember::LoseLastEntry() {
  if (last_payload_.empty()) return false;
  for (uint64_t i = 0; i < tuning_.geometry->file_count; ++i) {
    const std::string path = "/data/journal/journal-00" + std::to_string(i);
    std::string contents = medium_->Contents(path);
    const size_t at = contents.rfind(last_payload_);
    if (at == std::string::npos) continue;
    if (random_() % 2 == 0) {
      contents[at + random_() % last_payload_.size()] ^= 1;
    } else {
      contents.replace(pmem::AlignDown(at, pmem::kBlockBytes),
                       pmem::kBlockBytes, pmem::kBlockBytes, '\0');
    }
    medium_->SetContents(path, std::move(contents));
    return true;
  }
  return false;
}

bool SimulatedMember::Revert(std::string_view prefix) {
  if (old_disk_.empty()) return false;
  Image image = ImageOf(*medium_);
  std::erase_if(image, [prefix](const auto& file) {
    return file.first.starts_with(prefix);
  });
  for (const auto& file : old_disk_) {
    if (file.first.starts_with(prefix)) image.insert(file);
  }
  const uint64_t fuse = std::exchange(fuse_, 0);
  medium_->SetFreeBytes(kPlentyOfBytes);
  PutImage(*medium_, image);
  fuse_ = fuse;
  return true;
}

absl::Status SimulatedMember::StartOver() {
  old_disk_.clear();
  return tools::StartOver(*medium_, MakeOptions(), tuning_).status();
}

absl::Status SimulatedMember::Reseed(
    SimulatedMember& source, engine::Form last_form,
    absl::FunctionRef<void(std::string_view)> after_chunk) {
  FIRMLOG_ASSIGN_OR_RETURN(
      const auto snapshot,
      source.engine().TakeSnapshot(holdings_.files, last_form));
  replication::Seeder seeder(*medium_, MakeOptions(), random_() | 1, tuning_);
  seeder.Keep(holdings_);
  engine::SnapshotDecoder decoder(seeder);
  while (!snapshot->done()) {
    FIRMLOG_ASSIGN_OR_RETURN(const std::string chunk, snapshot->Next());
    FIRMLOG_RETURN_IF_ERROR(decoder.Add(chunk));
    after_chunk(chunk);
  }
  return absl::OkStatus();
}

absl::Status SimulatedMember::Discard() {
  return replication::Seeder::Discard(*medium_, MakeOptions());
}

void SimulatedMember::StepAPart() {
  medium_->SetFreeBytes(free_bytes_);
  const uint64_t part = random_() % 9;
  if (Hangs(Hang::kJournal) && (part == 4 || part == 5)) return;
  if (Hangs(Hang::kArchive) && (part == 6 || part == 7)) return;
  if (part == 8) core_->watermark().Step();
  if (part < 4) core_->sequencer().Step();
  if (part == 4 || part == 5) core_->syncer().Step();
  if (part == 6) core_->archive().Step();
  if (part == 7) core_->checkpointer().Step();
}

void SimulatedMember::OnEntry(uint64_t sequence, uint64_t epoch,
                              std::string_view payload) {
  entries_[sequence] = std::hash<std::string_view>()(payload) + epoch;
  last_payload_ = payload;
  driver_->OnEntry(sequence, epoch, payload);
}

bool SimulatedMember::Step(engine::ReplicaLog& log) {
  log_ = &log;
  return driver_->Step(log);
}

}  // namespace firmlog::test
