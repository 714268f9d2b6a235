#include "server/tools/previous_backup.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "firmlog/names.h"
#include "pmem/check.h"
#include "pmem/padded_reader.h"
#include "server/engine/read/scanner.h"

namespace firmlog::tools {

absl::Status PreviousBackup::Load() {
  pmem::Medium& medium = segments_.medium();
  FIRMLOG_ASSIGN_OR_RETURN(Manifest manifest,
                           Manifest::Read(medium, segments_.owner()));
  info_ = manifest.info;
  const std::string path = segments_.owner() + "/" + kDamageListName;
  std::string names(medium.FileSize(path).value_or(0), '\0');
  FIRMLOG_RETURN_IF_ERROR(
      pmem::PaddedReader(medium, path).Read(0, names).status());
  damaged_ = absl::StrSplit(names, '\n');
  const std::vector<engine::SnapshotSegment> files = manifest.files;
  FIRMLOG_ASSIGN_OR_RETURN(
      const auto store,
      OfflineStore::FromBackup(medium, segments_.owner(), std::move(manifest)));
  for (const auto& [name, log] : store->state().logs()) {
    const engine::LogRow& row = store->state().Row(log);
    checked_[row.id] = row.end;
    ids_[engine::LogSalt(info_->store, row)] = row.id;
  }
  for (const engine::SnapshotSegment& file : files) {
    if (segments_.Size(file.id).value_or(0) >= file.end) {
      held_[file.id] = file;
      engine::Position& checked = checked_[file.id.log_id];
      const bool is_listed =
          segments_.Size(file.id, engine::Form::kCompressed).value_or(0) <
          file.end;
      if (is_listed) listed_.insert(file.id);
      if ((is_listed || WasDamaged(file.id)) && file.id.first.lsn < checked.lsn)
        checked = file.id.first;
    } else {
      checked_.erase(file.id.log_id);
    }
  }
  return FindHoles(*store);
}

absl::Status PreviousBackup::FindHoles(OfflineStore& store) {
  for (engine::LogView log : store.Logs()) {
    log.first = FirstUnchecked(log);
    for (const engine::LogView& part : store.PartsInReach(log)) {
      engine::Scanner scanner(store.archive(), part);
      for (auto at = part.first; at.lsn < part.end.lsn;) {
        FIRMLOG_ASSIGN_OR_RETURN(
            const engine::Span span,
            scanner.SpanAt(at, engine::Scanner::kBulkBytes));
        if (!span.frame.has_value())
          holes_[log.id].push_back({at.offset, span.end.offset});
        at = span.end;
      }
    }
  }
  return absl::OkStatus();
}

std::vector<engine::HeldSegment> PreviousBackup::Held() const {
  std::vector<engine::HeldSegment> held;
  held.reserve(held_.size());
  for (const auto& [id, file] : held_) {
    if (listed_.contains(id)) continue;
    // Its header alone has it sent again, and not as a stub.
    held.push_back({id, WasDamaged(id) ? sizeof(pmem::FileHeader) : file.end});
  }
  const size_t most = engine::kMaxHeldFilesBytes / sizeof(engine::HeldSegment);
  if (held.size() <= most) return held;
  // The rest are sent again, or as stubs, which will do if they cannot grow.
  std::ranges::stable_partition(held, [this](const engine::HeldSegment& file) {
    return WasDamaged(file.id) || !segments_.IsFinal(file.id);
  });
  held.resize(most);
  return held;
}

absl::Status PreviousBackup::Diverged(std::string_view how) const {
  return absl::FailedPreconditionError(absl::StrFormat(
      "the backup in %s cannot be brought up to date: %s. Keep it, and back "
      "up into a new directory",
      segments_.owner(), how));
}

absl::Status PreviousBackup::Differs(
    const engine::SnapshotSegment& file) const {
  return Diverged(absl::StrFormat("its %s differs from the daemon's",
                                  engine::SegmentStore::NameOf(file.id)));
}

absl::Status PreviousBackup::WouldTradeForStub(
    const engine::SegmentId& id) const {
  return absl::FailedPreconditionError(absl::StrFormat(
      "the backup in %s would give up the records of its %s for a stub: run "
      "it with --everything",
      segments_.owner(), engine::SegmentStore::NameOf(id)));
}

absl::Status PreviousBackup::CheckContinues(const Manifest& next) const {
  if (!info_.has_value()) return absl::OkStatus();
  if (next.info.store != info_->store) {
    return Diverged(absl::StrFormat("it is of the store %s, not %s",
                                    pmem::FormatStoreId(info_->store),
                                    pmem::FormatStoreId(next.info.store)));
  }
  if (next.info.sequence < info_->sequence) {
    return Diverged("it is newer than the daemon's store");
  }
  // It may have the only copy of what the store has lost.
  absl::Status status;
  for (const auto& page : next.pages) {
    if (engine::RowHeap::KindOf(*page) != engine::kLogRow) continue;
    engine::RowHeap::AllRows(*page, [&](std::string_view bytes) {
      if (bytes.size() < sizeof(engine::LogRow)) return false;
      const auto row = pmem::Load<engine::LogRow>(bytes.data());
      // A survivor's sequences may be behind those of the group before it.
      const auto before = ids_.find(engine::LogSalt(info_->store, row));
      if (row.repaired_sequence <= info_->sequence &&
          (before == ids_.end() || before->second == row.id)) {
        return true;
      }
      status = Diverged(absl::StrFormat("log %s has been repaired since",
                                        Quote(row.name.view())));
      return true;
    });
  }
  return status;
}

absl::Status PreviousBackup::CheckNothingIsGivenUp(const Manifest& next,
                                                   OfflineStore& store) const {
  std::map<std::string, engine::SnapshotSegment> dropped;
  for (const auto& [id, file] : held_)
    dropped[engine::SegmentStore::NameOf(id)] = file;
  for (const auto& file : next.files) {
    const auto held = dropped.find(engine::SegmentStore::NameOf(file.id));
    if (held != dropped.end() && held->second.end <= file.end)
      dropped.erase(held);
  }
  const engine::BlockLayout& layout = store.catalog().layout();
  for (const auto& [name, file] : dropped) {
    const engine::State::Log* const log =
        store.state().FindById(file.id.log_id);
    if (log == nullptr) continue;
    engine::LogView view = store.ViewOf(*log);
    const uint64_t end = file.id.first.offset + layout.StreamBytes(file.end);
    if (end <= view.first.offset) continue;
    if (end > view.end.offset) return Differs(file);
    // Another member may only have divided the same records differently.
    if (file.id.first.lsn > view.first.lsn) view.first = file.id.first;
    const std::vector<engine::LogView> parts = store.PartsInReach(view);
    if (!listed_.contains(file.id) &&
        (parts.empty() || parts[0].first.lsn != view.first.lsn ||
         parts[0].end.offset < end)) {
      return WouldTradeForStub(file.id);
    }
    for (const engine::LogView& part : parts) {
      engine::Scanner scanner(store.archive(), part);
      for (engine::Position at = part.first;
           at.offset < std::min(end, part.end.offset);) {
        FIRMLOG_ASSIGN_OR_RETURN(
            const auto frame,
            scanner.TryFrame(at, engine::Scanner::kBulkBytes));
        if (!frame.has_value()) {
          return Diverged(absl::StrFormat(
              "the daemon has lost records that its %s holds", name));
        }
        at = frame->next;
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace firmlog::tools
