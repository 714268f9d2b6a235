// Archive: changing the forms of sealed segments.

#include "pmem/check.h"
#include "server/engine/archive/archive.h"

namespace firmlog::engine {

// Under the lock of the chores, so that a trim removes every form or none.
absl::Status Archive::ChangeForms(const SegmentId& id,
                                  absl::FunctionRef<absl::Status()> change) {
  const std::lock_guard lock(chores_mutex_);
  FIRMLOG_RETURN_IF_ERROR(signals_.health.failure());
  const std::optional<Catalog::Sealed> sealed = catalog_.FindSealed(id);
  if (!sealed.has_value()) return absl::NotFoundError("it has been dropped");
  if (sealed->IsHeldBack())
    return absl::AbortedError("a snapshot has yet to send it");
  if (sealed->begin().offset != id.first.offset) {
    if (const absl::Status status =
            before_reclaim_ ? before_reclaim_() : absl::OkStatus();
        !status.ok()) {
      signals_.health.Fail(status);
      return status;
    }
  }
  in_chores_.store(true);
  const absl::Status status = change();
  const absl::StatusOr<Copies> copies = segments_.CopiesOf(id);
  in_chores_.store(false);
  if (copies.ok()) catalog_.SetCopies(id, *copies);
  return status.ok() ? copies.status() : status;
}

absl::Status Archive::AddForm(const SegmentId& id, Form form,
                              std::string_view file) {
  std::shared_ptr<pmem::Directory> directory;
  absl::Status status = segments_.WriteDraft(id, form, file);
  if (status.ok()) {
    status = ChangeForms(id, [&] {
      directory = directory_;
      return segments_.AcceptDraft(id, form);
    });
  }
  if (!status.ok()) {
    segments_.RemoveDraft(id, form).IgnoreError();
    return status;
  }
  status = directory->Sync();
  // What a failed sync dropped may have been a checkpoint's too.
  if (!status.ok()) signals_.health.Fail(status);
  return status;
}

absl::Status Archive::RemoveForms(const SegmentId& id,
                                  std::span<const Form> forms) {
  FIRMLOG_RETURN_IF_ERROR(ChangeForms(id, [&] {
    // An open file would keep its space.
    segments_.Forget(unsynced_, id);
    unsynced_names_ = true;
    return segments_.Remove(id, forms);
  }));
  MeasureSpace();
  return absl::OkStatus();
}

absl::Status Archive::SettleTails() {
  std::unique_lock syncing(sync_mutex_);
  if (!has_tails()) return absl::OkStatus();
  syncing.unlock();
  return Sync(Tails::kTogether);
}

}  // namespace firmlog::engine
