#include "server/tools/move_journal.h"

#include <bit>
#include <iterator>
#include <memory>
#include <vector>

#include "absl/strings/str_format.h"
#include "pmem/check.h"
#include "server/engine/base/entropy.h"
#include "server/engine/core.h"
#include "server/tools/standalone.h"

namespace firmlog::tools {
namespace {

using engine::Control;
using engine::StoreFiles;

constexpr auto kMoveTask = StoreFiles::Task::kMoveJournal;

// After it, the checkpoint covers everything, and the journal holds nothing.
absl::Status Drain(pmem::Medium& medium, const engine::Options& options,
                   const engine::Tuning& tuning) {
  {
    // Or the engine would make a new store.
    FIRMLOG_ASSIGN_OR_RETURN(const StoreFiles store,
                             StoreFiles::OpenDataDir(medium, options));
    FIRMLOG_RETURN_IF_ERROR(CheckStandalone(medium, options));
    if (!store.CheckDone(medium, kMoveTask).ok()) return absl::OkStatus();
  }
  FIRMLOG_ASSIGN_OR_RETURN(const auto core,
                           engine::Core::Open(medium, options, tuning));
  return core->Close();
}

// What the control block of the new journal holds.
absl::StatusOr<Control> Moved(const pmem::ControlBlock& block,
                              const JournalMove& move,
                              const engine::Tuning& tuning) {
  const auto old = std::bit_cast<Control>(block.value());
  if (old.clean_shutdown == 0) {
    return absl::ResourceExhaustedError(
        "the journal could not be emptied into the archive: free some space");
  }
  return Control{.geometry = move.geometry.value_or(old.geometry),
                 .salt = old.salt + (engine::Entropy(tuning.seed).Next() | 1),
                 .epoch = old.epoch,
                 .point = {pmem::kBlockBytes, old.point.sequence},
                 .counters = old.counters,
                 .pages = old.pages,
                 .clean_shutdown = 1};
}

// It needs no room for two journals.
absl::Status Resize(pmem::Medium& medium, StoreFiles& store,
                    const JournalMove& move, const engine::Tuning& tuning) {
  FIRMLOG_RETURN_IF_ERROR(store.OpenJournalDir(medium));
  FIRMLOG_ASSIGN_OR_RETURN(pmem::ControlBlock block, store.OpenControl(medium));
  FIRMLOG_ASSIGN_OR_RETURN(const Control control, Moved(block, move, tuning));
  FIRMLOG_RETURN_IF_ERROR(store.MarkBegun(medium, kMoveTask));
  FIRMLOG_RETURN_IF_ERROR(
      block.Write(std::bit_cast<pmem::ControlBlock::Value>(control)));
  FIRMLOG_RETURN_IF_ERROR(store.CreateJournalFiles(medium, control.geometry));
  return store.journal_lock->Sync();
}

absl::Status CopyJournal(pmem::Medium& medium, const StoreFiles& from,
                         const StoreFiles& to, const std::string& draft,
                         const JournalMove& move,
                         const engine::Tuning& tuning) {
  if (medium.FileSize(to.ControlPath()).ok()) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "%s holds a journal already: give an empty directory", to.journal_dir));
  }
  FIRMLOG_ASSIGN_OR_RETURN(const pmem::ControlBlock block,
                           from.OpenControl(medium));
  FIRMLOG_ASSIGN_OR_RETURN(const Control control, Moved(block, move, tuning));
  std::vector<std::unique_ptr<pmem::Page>> pages;
  FIRMLOG_RETURN_IF_ERROR(pmem::PageStore::Open(medium, from.journal_dir,
                                                from.id, tuning.pages,
                                                control.pages, pages)
                              .status());
  FIRMLOG_RETURN_IF_ERROR(medium.Remove(draft));
  FIRMLOG_RETURN_IF_ERROR(to.RemoveJournal(medium));
  return to.CreateJournal(medium, tuning, control,
                          {std::make_move_iterator(pages.begin()),
                           std::make_move_iterator(pages.end())},
                          draft);
}

// The old control block goes before the new one gets its name, so there are
// never two journals that a daemon would take.
absl::Status Relocate(pmem::Medium& medium, StoreFiles& from, StoreFiles& to,
                      const JournalMove& move, const engine::Tuning& tuning) {
  const bool resuming = !from.CheckDone(medium, kMoveTask).ok();
  const absl::Status opened = from.OpenJournalDir(medium);
  FIRMLOG_RETURN_IF_ERROR(to.CreateJournalDir(medium));
  const std::string draft = to.ControlPath() + ".new";
  if (opened.ok()) {
    FIRMLOG_RETURN_IF_ERROR(CopyJournal(medium, from, to, draft, move, tuning));
    FIRMLOG_RETURN_IF_ERROR(from.MarkBegun(medium, kMoveTask));
    FIRMLOG_RETURN_IF_ERROR(medium.Remove(from.ControlPath()));
  } else if (resuming && absl::IsFailedPrecondition(opened) &&
             (medium.FileSize(draft).ok() ||
              medium.FileSize(to.ControlPath()).ok())) {
    FIRMLOG_RETURN_IF_ERROR(from.CreateJournalDir(medium));
  } else {
    return opened;
  }
  FIRMLOG_RETURN_IF_ERROR(from.journal_lock->Sync());
  if (medium.FileSize(draft).ok()) {
    FIRMLOG_RETURN_IF_ERROR(medium.Rename(draft, to.ControlPath()));
  }
  FIRMLOG_RETURN_IF_ERROR(to.journal_lock->Sync());
  return from.RemoveJournal(medium);
}

}  // namespace

absl::StatusOr<engine::JournalGeometry> MoveJournal(
    pmem::Medium& medium, const engine::Options& options,
    const JournalMove& move, const engine::Tuning& tuning) {
  FIRMLOG_RETURN_IF_ERROR(Drain(medium, options, tuning));
  if (!move.directory.empty()) {
    // A mark that was left there would make a member of this store.
    FIRMLOG_RETURN_IF_ERROR(CheckStandalone(
        medium, {.data_dir = options.data_dir, .journal_dir = move.directory}));
  }
  FIRMLOG_ASSIGN_OR_RETURN(StoreFiles from,
                           StoreFiles::OpenDataDir(medium, options));
  StoreFiles to{
      .data_dir = from.data_dir,
      .journal_dir = move.directory.empty() ? from.journal_dir : move.directory,
      .id = from.id};
  FIRMLOG_RETURN_IF_ERROR(
      medium.IsSameDirectory(to.journal_dir, from.journal_dir)
          ? Resize(medium, from, move, tuning)
          : Relocate(medium, from, to, move, tuning));
  FIRMLOG_RETURN_IF_ERROR(from.MarkDone(medium, kMoveTask));
  FIRMLOG_ASSIGN_OR_RETURN(const pmem::ControlBlock block,
                           to.OpenControl(medium));
  return std::bit_cast<Control>(block.value()).geometry;
}

}  // namespace firmlog::tools
