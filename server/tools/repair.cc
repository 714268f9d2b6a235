#include "server/tools/repair.h"

#include <algorithm>
#include <bit>
#include <memory>
#include <set>
#include <utility>

#include "absl/strings/str_format.h"
#include "pmem/check.h"
#include "pmem/unsynced_files.h"
#include "server/engine/base/entropy.h"
#include "server/engine/store/watermark.h"
#include "server/tools/evidence.h"
#include "server/tools/mend.h"
#include "server/tools/offline_store.h"
#include "server/tools/rewind.h"
#include "server/tools/standalone.h"

namespace firmlog::tools {
namespace {

constexpr auto kRepairTask = engine::StoreFiles::Task::kRepair;

enum class Aim : uint8_t {
  kMend,
  kRewind,  // But give up nothing.
  kMendAndRewind,
};

absl::Status CheckIntact(const Report& report) {
  for (const Finding& finding : report.findings) {
    if (finding.kind == Finding::Kind::kDamaged ||
        finding.kind == Finding::Kind::kLost) {
      return absl::DataLossError("corrupt: " + finding.Describe());
    }
  }
  return absl::OkStatus();
}

// Until the checkpoint is switched, the journal is untouched and the archive
// only gains frames that hold at their places. So a second run finds the same.
class Repairer {
 public:
  Repairer(OfflineStore& store, const engine::Options& options)
      : store_(store),
        medium_(store.medium()),
        files_(store.files()),
        segments_(store.segments()),
        options_(options),
        control_(std::bit_cast<engine::Control>(store.control_block().value())),
        evidence_(medium_, files_, control_.point.sequence) {}

  absl::StatusOr<RepairResult> Run(Aim aim, const Progress& progress) {
    const bool resuming = !files_.CheckDone(medium_, kRepairTask).ok();
    if (resuming) {
      FIRMLOG_RETURN_IF_ERROR(files_.journal_lock->Sync());
      FIRMLOG_RETURN_IF_ERROR(SettleCheckpoint());
      FIRMLOG_RETURN_IF_ERROR(RenameFiles());
    }
    FIRMLOG_RETURN_IF_ERROR(WriteTailsToSegments(medium_, files_));
    FIRMLOG_RETURN_IF_ERROR(store_.LoadRecords());
    JournalDamage& journal = store_.journal_damage();
    if (resuming && !journal.end_lost && evidence_.SaysEndLost()) {
      journal.LoseEnd("the journal's last entries are lost");
    }
    FIRMLOG_ASSIGN_OR_RETURN(const auto mark,
                             engine::Watermark::Read(medium_, files_));
    if (aim != Aim::kMend ||
        (mark.has_value() && mark->IsOfAMember(store_.state().last_epoch()))) {
      journal.DoubtEnd();
    }
    FIRMLOG_ASSIGN_OR_RETURN(Report report, Verify(store_, progress));
    if (!report.damaged() && !journal.rewinds && !resuming) {
      return RepairResult{std::move(report)};
    }
    if (aim == Aim::kRewind) FIRMLOG_RETURN_IF_ERROR(CheckIntact(report));

    FIRMLOG_RETURN_IF_ERROR(files_.MarkBegun(medium_, kRepairTask));
    FIRMLOG_RETURN_IF_ERROR(SettleCheckpoint());
    FIRMLOG_RETURN_IF_ERROR(evidence_.Save(store_, report));
    FIRMLOG_RETURN_IF_ERROR(WriteJournalRecords());
    FIRMLOG_RETURN_IF_ERROR(MendFiles(report));
    FIRMLOG_RETURN_IF_ERROR(SwitchCheckpoint(report));
    FIRMLOG_RETURN_IF_ERROR(RenameFiles());
    FIRMLOG_RETURN_IF_ERROR(
        files_.CreateJournalFiles(medium_, control_.geometry));
    FIRMLOG_RETURN_IF_ERROR(files_.journal_lock->Sync());
    FIRMLOG_RETURN_IF_ERROR(engine::Watermark::Reset(
        medium_, files_,
        {.committed = control_.point.sequence,
         .clock = mark.has_value() ? mark->clock : engine::ClockState{}}));
    FIRMLOG_RETURN_IF_ERROR(files_.MarkDone(medium_, kRepairTask));
    return RepairResult{std::move(report), evidence_.path()};
  }

 private:
  absl::Status WriteControl() {
    return store_.control_block().Write(
        std::bit_cast<pmem::ControlBlock::Value>(control_));
  }

  // It may be visible without being durable.
  absl::Status SettleCheckpoint() {
    FIRMLOG_RETURN_IF_ERROR(WriteControl());
    FIRMLOG_RETURN_IF_ERROR(store_.page_store().Settle());
    if (opened_archive_ != nullptr) return absl::OkStatus();
    FIRMLOG_RETURN_IF_ERROR(segments_.CreateDirectory());
    FIRMLOG_ASSIGN_OR_RETURN(opened_archive_, segments_.OpenDirectory());
    return absl::OkStatus();
  }

  // Leaves the files just as the catalog describes them, with no tails.
  absl::Status WriteJournalRecords() {
    engine::Catalog& catalog = store_.catalog();
    pmem::UnsyncedFiles unsynced(medium_);
    for (const engine::Chore& chore : catalog.buffers().TakeChores(true)) {
      if (chore.remove || chore.bytes.empty()) continue;
      FIRMLOG_RETURN_IF_ERROR(segments_.MakePlain(chore.segment));
      FIRMLOG_ASSIGN_OR_RETURN(
          pmem::File* const file,
          segments_.Open(unsynced, chore.segment, pmem::OpenMode::kCreate));
      FIRMLOG_RETURN_IF_ERROR(file->Write(chore.place, chore.bytes));
      catalog.buffers().FinishWrite(chore);
    }
    // First, as the rest may be where those records were found.
    FIRMLOG_RETURN_IF_ERROR(unsynced.Sync());
    FIRMLOG_RETURN_IF_ERROR(opened_archive_->Sync());
    for (const auto& [id, extents] : store_.found()) {
      for (const engine::Extent& found : extents) {
        const uint64_t begin = found.segment.first.offset;
        const auto kept = catalog.ExtentAt(id, begin);
        if (!kept.has_value() || kept->segment.key() != found.segment.key()) {
          FIRMLOG_RETURN_IF_ERROR(segments_.Remove(found.segment));
          continue;
        }
        if (segments_.IsFinal(found.segment)) {
          // What reaches into the next file is harmless.
          if (found.end.offset <= kept->end.offset ||
              catalog.ExtentAt(id, found.end.offset - 1).has_value())
            continue;
          FIRMLOG_RETURN_IF_ERROR(segments_.MakePlain(found.segment));
        }
        // Also if it is whole: an earlier run may have cut it, and not synced.
        FIRMLOG_ASSIGN_OR_RETURN(
            pmem::File* const file,
            segments_.Open(unsynced, found.segment, pmem::OpenMode::kCreate));
        if (found.end.offset > kept->end.offset) {
          FIRMLOG_RETURN_IF_ERROR(file->Truncate(
              catalog.layout().FileBytes(kept->end.offset - begin)));
        }
      }
    }
    FIRMLOG_RETURN_IF_ERROR(unsynced.Sync());
    if (!segments_.HasTails()) return absl::OkStatus();
    FIRMLOG_RETURN_IF_ERROR(opened_archive_->Sync());
    FIRMLOG_RETURN_IF_ERROR(segments_.RemoveTails());
    return opened_archive_->Sync();
  }

  absl::Status MendFiles(const Report& report) {
    std::set<std::string> names;
    for (const Finding& finding : report.findings) {
      if (finding.kind == Finding::Kind::kLost ||
          finding.kind == Finding::Kind::kDamaged) {
        names.insert(finding.log);
      }
    }
    for (const engine::LogView& log : store_.Logs()) {
      if (!names.contains(log.name)) continue;
      for (const engine::LogView& part : store_.PartsInReach(log)) {
        FIRMLOG_RETURN_IF_ERROR(MendLog(
            store_.archive(), part, [this](const engine::SegmentId& id) {
              FIRMLOG_RETURN_IF_ERROR(evidence_.Copy(segments_, id));
              return evidence_.Sync();
            }));
      }
    }
    return opened_archive_->Sync();
  }

  // A new salt makes the journal's files as good as empty.
  absl::Status SwitchCheckpoint(const Report& report) {
    // Past every entry that the journal can have held.
    control_.point = {pmem::kBlockBytes,
                      control_.point.sequence +
                          control_.geometry.total_bytes() / pmem::kLineBytes};
    control_.salt += engine::Entropy(store_.tuning().seed).Next() | 1;
    control_.clean_shutdown = 1;
    control_.cuts = {};

    engine::State& state = store_.state();
    for (const Finding& finding : report.findings) {
      if (finding.kind == Finding::Kind::kDamaged) continue;
      auto& row =
          state.heap().Edit<engine::LogRow>(state.FindByName(finding.log)->row);
      if (finding.kind == Finding::Kind::kGap &&
          finding.end_lsn <= row.gaps_end_lsn) {
        continue;
      }
      row.repaired_sequence = control_.point.sequence;
      if (finding.kind != Finding::Kind::kRewound) {
        row.gaps_end_lsn = std::max(row.gaps_end_lsn, finding.end_lsn);
      }
    }
    control_.counters = state.counters();
    const JournalDamage& journal = store_.journal_damage();
    if ((journal.rewinds || !journal.first_lost_lsn.empty()) &&
        files_.required_level >= engine::kAtomicLevel) {
      state.DoubtReceipts();
    }
    if (journal.rewinds) {
      control_.counters =
          Rewind(state, files_.id, journal.complete, options_.Now()).counters;
    }

    const std::vector<pmem::PageChange> changes =
        state.heap().pages().Freeze().InOrder();
    pmem::PageStore& pages = store_.page_store();
    FIRMLOG_RETURN_IF_ERROR(pages.Reserve(changes.size()));
    FIRMLOG_ASSIGN_OR_RETURN(control_.pages, pages.Stage(changes));
    FIRMLOG_RETURN_IF_ERROR(WriteControl());
    return pages.Settle();
  }

  // Gives the files of rewound logs the names that go with their new ids.
  absl::Status RenameFiles() {
    FIRMLOG_ASSIGN_OR_RETURN(
        auto found, segments_.List(files_.id, store_.catalog().layout()));
    const engine::State& state = store_.state();
    for (const auto& [name, log] : state.logs()) {
      const engine::LogRow& row = state.Row(log);
      for (const engine::Extent& old : found[row.previous_id]) {
        FIRMLOG_RETURN_IF_ERROR(
            segments_.Rename(old.segment, {row.id, old.segment.first}));
      }
    }
    return opened_archive_->Sync();
  }

  OfflineStore& store_;
  pmem::Medium& medium_;
  const engine::StoreFiles& files_;
  const engine::SegmentStore& segments_;
  const engine::Options& options_;
  engine::Control control_;
  Evidence evidence_;
  std::unique_ptr<pmem::Directory> opened_archive_;
};

absl::StatusOr<std::unique_ptr<OfflineStore>> OpenCheckpoint(
    pmem::Medium& medium, const engine::Options& options,
    const engine::Tuning& tuning) {
  FIRMLOG_ASSIGN_OR_RETURN(engine::StoreFiles files,
                           engine::StoreFiles::OpenDataDir(medium, options));
  return OfflineStore::FromCheckpoint(medium, std::move(files), tuning,
                                      options.tier);
}

}  // namespace

absl::Status RewindFormerMember(pmem::Medium& medium,
                                const engine::Options& options) {
  // A start must not depend on the bucket, or wait to read all of it.
  engine::Options local = options;
  local.tier = {};
  FIRMLOG_ASSIGN_OR_RETURN(const auto store, OpenCheckpoint(medium, local, {}));
  return Repairer(*store, options).Run(Aim::kRewind, nullptr).status();
}

absl::StatusOr<RepairResult> StartOver(pmem::Medium& medium,
                                       const engine::Options& options,
                                       const engine::Tuning& tuning,
                                       const Progress& progress) {
  constexpr auto kTask = engine::StoreFiles::Task::kStartOver;
  FIRMLOG_ASSIGN_OR_RETURN(const auto store,
                           OpenCheckpoint(medium, options, tuning));
  const engine::StoreFiles& files = store->files();
  FIRMLOG_ASSIGN_OR_RETURN(
      auto member,
      engine::ReplicaFile::Open(medium, files.journal_dir, files.id));
  if (member == nullptr) {
    return absl::FailedPreconditionError(
        absl::StrFormat("the store in %s belongs to no group", files.data_dir));
  }
  const engine::ReplicaMarks marks = member->marks();
  member.reset();
  // No group changes its leader every millisecond, so this is past the epochs
  // that the survivor has missed.
  const uint64_t epoch =
      std::max<uint64_t>(std::max<int64_t>(options.Now(), 0) / 1'000'000,
                         std::max(marks.promise, marks.founding_epoch) + 1);

  FIRMLOG_RETURN_IF_ERROR(files.MarkBegun(medium, kTask));
  FIRMLOG_ASSIGN_OR_RETURN(
      RepairResult result,
      Repairer(*store, options).Run(Aim::kMendAndRewind, progress));
  const auto control =
      std::bit_cast<engine::Control>(store->control_block().value());
  FIRMLOG_RETURN_IF_ERROR(
      engine::ReplicaFile::Create(medium, files.journal_dir, files.id,
                                  {.member_id = engine::NewMemberId(),
                                   .committed = control.point.sequence,
                                   .founding_epoch = epoch}));
  FIRMLOG_RETURN_IF_ERROR(files.MarkDone(medium, kTask));
  return result;
}

absl::StatusOr<RepairResult> Repair(pmem::Medium& medium,
                                    const engine::Options& options,
                                    const engine::Tuning& tuning,
                                    const Progress& progress) {
  FIRMLOG_RETURN_IF_ERROR(CheckStandalone(medium, options));
  bool mended = false;
  // A backup has an archive and no identity, too.
  if (!medium.FileSize(Manifest::PathIn(options.data_dir)).ok()) {
    FIRMLOG_ASSIGN_OR_RETURN(
        mended, engine::StoreFiles::MendIdentity(medium, options, tuning));
  }
  FIRMLOG_ASSIGN_OR_RETURN(const auto store,
                           OpenCheckpoint(medium, options, tuning));
  absl::StatusOr<RepairResult> result =
      Repairer(*store, options).Run(Aim::kMend, progress);
  if (result.ok() && mended) {
    result->report.findings.push_back(
        {.kind = Finding::Kind::kDamaged,
         .detail = options.data_dir + "/store, which has been written again"});
  }
  return result;
}

}  // namespace firmlog::tools
