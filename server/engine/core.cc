// Core: opening and recovering a store.

#include "server/engine/core.h"

#include <sched.h>

#include <bit>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "firmlog/units.h"
#include "pmem/check.h"
#include "server/engine/archive/archive_recovery.h"
#include "server/engine/base/errors.h"
#include "server/engine/journal/journal_files.h"
#include "server/engine/journal/journal_recovery.h"
#include "server/engine/journal/undecided_tail.h"
#include "server/engine/queue/queue_service.h"
#include "server/engine/store/store_traits.h"

namespace firmlog::engine {
namespace {

absl::Status CheckLatencyCpu(int cpu) {
  cpu_set_t allowed;
  if (cpu >= 0 && cpu < CPU_SETSIZE &&
      sched_getaffinity(0, sizeof(allowed), &allowed) == 0 &&
      CPU_ISSET(cpu, &allowed)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrFormat(
      "cannot pin to CPU %d: this process may not run there", cpu));
}

absl::Status CheckJournalSize(const Options& options, const Control& control) {
  if (!options.journal_bytes.has_value()) return absl::OkStatus();
  FIRMLOG_ASSIGN_OR_RETURN(const JournalGeometry asked,
                           GeometryFor(*options.journal_bytes));
  if (asked == control.geometry) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrFormat(
      "the journal in %s was made with the size %s, and cannot be changed to "
      "%s by starting the daemon: use \"firmlog move-journal\"",
      options.JournalDir(), FormatSize(control.geometry.total_bytes()),
      FormatSize(*options.journal_bytes)));
}

}  // namespace

Core::Core(pmem::Medium& medium, Options options, Tuning tuning,
           StoreFiles store)
    : medium_(medium),
      options_(std::move(options)),
      tuning_(tuning),
      store_(std::move(store)),
      survives_power_loss_(
          StoreTraits(medium, options_.data_dir).survives_power_loss),
      signals_(options_),
      catalog_(store_, tuning_, signals_, options_.seal_rules),
      syncer_(signals_),
      pump_([this] {
        sequencer_->Step();
        syncer_.Step();
        archive_->Step();
        checkpointer_->Step();
        queues_->Step();
      }) {}

Core::~Core() {
  if (sequencer_ != nullptr) Close().IgnoreError();
}

absl::StatusOr<std::unique_ptr<Core>> Core::Open(pmem::Medium& medium,
                                                 Options options,
                                                 Tuning tuning) {
  if (options.latency_cpu.has_value()) {
    FIRMLOG_RETURN_IF_ERROR(CheckLatencyCpu(*options.latency_cpu));
  }
  const auto start = std::chrono::steady_clock::now();
  auto store = StoreFiles::Open(medium, options, tuning);
  FIRMLOG_RETURN_IF_ERROR(UnreadableAsCorrupt(store.status()));
  std::unique_ptr<Core> core(
      new Core(medium, std::move(options), tuning, *std::move(store)));
  FIRMLOG_RETURN_IF_ERROR(UnreadableAsCorrupt(core->Recover()));
  core->recovery_time_ = std::chrono::steady_clock::now() - start;
  return core;
}

absl::Status Core::Recover() {
  // This much only reads, so that a store that is refused stays as it was.
  FIRMLOG_ASSIGN_OR_RETURN(pmem::ControlBlock block,
                           store_.OpenControl(medium_));
  auto control = std::bit_cast<Control>(block.value());
  FIRMLOG_RETURN_IF_ERROR(CheckJournalSize(options_, control));
  std::vector<std::unique_ptr<pmem::Page>> pages;
  FIRMLOG_ASSIGN_OR_RETURN(
      auto page_store,
      pmem::PageStore::Open(medium_, store_.journal_dir, store_.id,
                            tuning_.pages, control.pages, pages));
  FIRMLOG_ASSIGN_OR_RETURN(
      state_,
      State::Load(std::move(pages), control.counters, store_.journal_dir));
  FIRMLOG_ASSIGN_OR_RETURN(
      JournalFiles files,
      JournalFiles::Open(medium_, store_, control.geometry));
  FIRMLOG_ASSIGN_OR_RETURN(
      pmem::Mapping buffer,
      pmem::Mapping::Mirrored(tuning_.journal_buffer_bytes));
  ArchiveRecovery archive(SegmentStore(medium_, store_.data_dir), catalog_);
  JournalRecovery journal(files, control, *state_);
  FIRMLOG_ASSIGN_OR_RETURN(const ReplicaMarks marks, OpenReplicaFile());
  if (marks.cut_end_position != 0) {
    journal.CutAfter(marks.cut_after, marks.cut_end_position);
  }
  UndecidedTail undecided(replica_file_ ? marks.committed : UINT64_MAX,
                          tuning_.journal_buffer_bytes);
  const auto sink = [&](const pmem::Entry& entry) {
    undecided.Add(
        entry, [this](std::string_view payload) { catalog_.Replay(payload); });
    if (options_.replication == nullptr) return;
    options_.replication->OnEntry(entry.header.sequence, entry.header.epoch,
                                  entry.payload);
  };
  FIRMLOG_RETURN_IF_ERROR(archive.Load(*state_));
  FIRMLOG_RETURN_IF_ERROR(journal.Replay(sink));
  FIRMLOG_RETURN_IF_ERROR(archive.Verify(*state_));
  for (const absl::Status& loss : archive.losses()) {
    // The other members have those records, and serve every log meanwhile.
    if (replica_file_ != nullptr) return loss;
    signals_.health.NoticeCorruption(loss);
  }
  if (journal.tail().sequence < marks.committed) {
    return absl::DataLossError(absl::StrFormat(
        "corrupt: the journal in %s ends at entry %d, but %d was committed",
        store_.journal_dir, journal.tail().sequence, marks.committed));
  }

  FIRMLOG_ASSIGN_OR_RETURN(const auto found, Watermark::Read(medium_, store_));
  FIRMLOG_RETURN_IF_ERROR(CheckEnd(journal.tail().sequence, found));
  const Watermark::Mark mark = found.value_or(Watermark::Mark{});
  const bool end_lost = journal.tail().sequence < mark.committed;

  // Before the signs of damage are erased.
  if (replica_file_ != nullptr) {
    FIRMLOG_RETURN_IF_ERROR(replica_file_->Update([&](ReplicaMarks& stored) {
      if (journal.tail_is_damaged() || end_lost) stored.suspect = 1;
    }));
  }

  // This also makes durable a checkpoint that was only visible.
  const bool crashed = std::exchange(control.clean_shutdown, 0) == 0;
  FIRMLOG_RETURN_IF_ERROR(
      block.Write(std::bit_cast<pmem::ControlBlock::Value>(control)));
  FIRMLOG_RETURN_IF_ERROR(page_store->Settle());
  FIRMLOG_RETURN_IF_ERROR(journal.Seal(sink));
  FIRMLOG_ASSIGN_OR_RETURN(auto directory, archive.Cut());
  JournalPoint tail = journal.tail();
  FIRMLOG_ASSIGN_OR_RETURN(const auto cuts, journal.Cuts());
  if (std::ranges::count(cuts, tail.position) != 0) {
    tail.position = pmem::AlignUp(tail.position, pmem::kBlockBytes);
  }
  if (std::exchange(control.cuts, cuts) != cuts) {
    FIRMLOG_RETURN_IF_ERROR(
        block.Write(std::bit_cast<pmem::ControlBlock::Value>(control)));
  }
  FIRMLOG_RETURN_IF_ERROR(SettleReplicaFile(tail.sequence));
  FIRMLOG_RETURN_IF_ERROR(OpenWatermark(mark, tail.sequence));
  if (end_lost) {
    signals_.health.Notice(absl::StrFormat(
        "this member has entries up to %d, but %d was committed: it needs the "
        "rest from another",
        tail.sequence, mark.committed));
  } else if (crashed) {
    signals_.health.Notice(absl::StrFormat(
        "the store was not closed: recovered %d entries from the journal%s",
        tail.sequence - control.point.sequence,
        journal.tail_is_damaged() ? ", and dropped a torn write after them"
                                  : ""));
  }

  journal_ = std::make_unique<Journal>(std::move(files), control, tail,
                                       std::move(buffer),
                                       tuning_.journal_buffer_bytes);
  journal_->SetEpoch(state_->last_epoch());
  journal_->Uncommit(undecided.Join(), undecided.count());
  archive_ = std::make_unique<Archive>(
      SegmentStore(medium_, store_.data_dir, options_.tier),
      std::move(directory), catalog_, *journal_, tuning_, signals_,
      store_.required_level);
  checkpointer_ =
      std::make_unique<Checkpointer>(std::move(block), std::move(page_store),
                                     *state_, *journal_, *archive_, signals_);
  committer_ = std::make_unique<Committer>(*journal_, tuning_, signals_);
  gate_ =
      std::make_unique<LevelGate>(medium_, store_, signals_, state_->level());
  if (replica_file_ != nullptr) JoinGroup();
  sequencer_ = std::make_unique<Sequencer>(
      options_, tuning_, *state_, *journal_, *committer_, syncer_,
      *checkpointer_, watermark_, *gate_, signals_, replica_.get());
  queues_ = std::make_unique<QueueService>(
      tuning_, *archive_, *sequencer_, journal_->max_payload_bytes(),
      replica_ != nullptr, std::bind_front(&Core::NumberAfter, this));
  janitor_ =
      std::make_unique<Janitor>(*archive_, watermark_, *this, options_.limits);
  if (!options_.tier.url.empty()) {
    tier_ = std::make_unique<Tier>(options_, store_, tuning_, *archive_,
                                   *journal_, *this);
  }
  compressor_ =
      std::make_unique<Compressor>(options_, store_, *archive_, *journal_,
                                   *checkpointer_, tuning_, *this, tier_.get());
  checkpointer_->Request();
  return absl::OkStatus();
}

// A member gets what it has lost from the others.
absl::Status Core::CheckEnd(uint64_t last_sequence,
                            const std::optional<Watermark::Mark>& mark) const {
  if (replica_file_ != nullptr) return absl::OkStatus();
  if (mark.has_value() && last_sequence < mark->committed) {
    return absl::DataLossError(absl::StrFormat(
        "corrupt: the journal in %s ends at entry %d, but %d was acknowledged: "
        "its end is damaged, or it is an older copy",
        store_.journal_dir, last_sequence, mark->committed));
  }
  // A store from before marks may have left its group long ago, so its epochs
  // count only if it is to found another.
  const uint64_t epoch = state_->last_epoch();
  if (mark.has_value() ? mark->IsOfAMember(epoch)
                       : options_.replication != nullptr && epoch > 1) {
    return absl::AbortedError(absl::StrFormat(
        "the store in %s has been taken out of a group, which may have gone on "
        "without it: start a daemon on it, so that its logs get new ids",
        store_.data_dir));
  }
  return absl::OkStatus();
}

absl::Status Core::OpenWatermark(Watermark::Mark mark, uint64_t last_sequence) {
  int64_t latest = 0;
  for (const auto& [name, log] : state_->logs()) {
    const LogRow& row = state_->Row(log);
    latest = std::max({latest, row.created_time, row.last_time});
  }
  // A record's time may be wrong, so it never puts the clock forward.
  if (mark.clock.time == 0 || !mark.clock.IsPossible()) {
    mark.clock = {.time = std::min(latest, signals_.clock.Now())};
  }
  if (!state_->logs().empty()) signals_.clock.Resume(mark.clock);
  mark.clock = signals_.clock.state();
  mark.standing = replica_file_ != nullptr ? Watermark::Standing::kMember
                                           : Watermark::Standing::kSingle;
  if (replica_file_ == nullptr) mark.committed = last_sequence;
  return watermark_.Open(medium_, store_, mark);
}

absl::StatusOr<ReplicaMarks> Core::OpenReplicaFile() {
  FIRMLOG_ASSIGN_OR_RETURN(
      replica_file_, ReplicaFile::Open(medium_, store_.journal_dir, store_.id));
  if (replica_file_ == nullptr) return ReplicaMarks{};
  if (options_.replication != nullptr) return replica_file_->marks();
  return absl::FailedPreconditionError(absl::StrFormat(
      "the store in %s is a member of a group: start it with the group's "
      "settings. To take it out for good, remove %s",
      store_.data_dir, ReplicaFile::PathIn(store_.journal_dir)));
}

absl::Status Core::SettleReplicaFile(uint64_t last_sequence) {
  if (replica_file_ != nullptr) {
    if (replica_file_->marks().cut_end_position == 0) return absl::OkStatus();
    return replica_file_->Update([](ReplicaMarks& marks) {
      marks.cut_after = marks.cut_end_position = 0;
    });
  }
  if (options_.replication == nullptr) return absl::OkStatus();
  FIRMLOG_RETURN_IF_ERROR(
      ReplicaFile::Create(medium_, store_.journal_dir, store_.id,
                          {.member_id = tuning_.seed.value_or(NewMemberId()),
                           .committed = last_sequence}));
  return OpenReplicaFile().status();
}

void Core::JoinGroup() {
  signals_.readers.readable.store(false);
  // Recovery must know that a trim was committed, or it would miss the files.
  archive_->SetBeforeReclaim([this] {
    return replica_file_->Update([this](ReplicaMarks& marks) {
      marks.committed = journal_->committed_sequence();
    });
  });
  replica_ = std::make_unique<Replica>(*options_.replication, *replica_file_,
                                       *state_, *journal_, *committer_,
                                       watermark_, *gate_, signals_);
}

absl::StatusOr<std::unique_ptr<State>> Core::RebuildCommitted(
    uint64_t& sequence) {
  std::unique_ptr<State> state;
  FIRMLOG_RETURN_IF_ERROR(checkpointer_->WithSaved([&](const Control& control) {
    sequence = journal_->committed_sequence();
    std::vector<std::unique_ptr<pmem::Page>> pages;
    FIRMLOG_RETURN_IF_ERROR(pmem::PageStore::Open(medium_, store_.journal_dir,
                                                  store_.id, tuning_.pages,
                                                  control.pages, pages)
                                .status());
    FIRMLOG_ASSIGN_OR_RETURN(
        state,
        State::Load(std::move(pages), control.counters, store_.journal_dir));
    JournalRecovery journal(journal_->files(), control, *state);
    journal.CutAfter(sequence, /*end_position=*/0);
    FIRMLOG_RETURN_IF_ERROR(journal.Replay([](const pmem::Entry&) {}));
    if (journal.tail().sequence == sequence) return absl::OkStatus();
    return absl::DataLossError(
        absl::StrFormat("corrupt: entry %d of the journal in %s is damaged",
                        journal.tail().sequence + 1, store_.journal_dir));
  }));
  return state;
}

uint64_t Core::NumberAfter(uint64_t last) const {
  if (last != 0 || tuning_.seed.has_value()) return last + 1;
  const uint64_t micros = std::max<int64_t>(signals_.clock.Now(), 0) / 1000;
  return micros - micros % kFirstNumberStep + 1;
}

}  // namespace firmlog::engine
