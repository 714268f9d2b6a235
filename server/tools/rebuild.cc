#include "server/tools/rebuild.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "firmlog/names.h"
#include "pmem/check.h"
#include "server/engine/archive/catalog.h"
#include "server/engine/base/entropy.h"
#include "server/engine/read/scanner.h"
#include "server/tools/evidence.h"
#include "server/tools/offline_store.h"
#include "server/tools/standalone.h"

namespace firmlog::tools {
namespace {

// From the first of the log's files with an intact header.
absl::StatusOr<std::optional<uint64_t>> ReadSalt(
    const engine::SegmentStore& segments,
    const std::vector<engine::Extent>& extents) {
  for (const engine::Extent& extent : extents) {
    std::string header(sizeof(pmem::FileHeader), '\0');
    engine::SegmentReader reader(segments, extent.segment);
    FIRMLOG_RETURN_IF_ERROR(reader.Read(0, header).status());
    FIRMLOG_RETURN_IF_ERROR(reader.unreadable());
    const auto label = pmem::ParseFileHeader(header, "");
    if (label.ok()) return label->fields[0];
  }
  return std::nullopt;
}

absl::Status RebuildLog(engine::Catalog& catalog,
                        engine::ReadableArchive& archive, engine::State& state,
                        const engine::State::Log& log,
                        const std::vector<engine::Extent>& extents) {
  const auto row = [&]() -> engine::LogRow& {
    return state.heap().Edit<engine::LogRow>(log.row);
  };
  FIRMLOG_ASSIGN_OR_RETURN(const auto salt,
                           ReadSalt(archive.segments(), extents));
  if (salt.has_value()) {
    // It may have been rewound before. The coming rewind sets a true id.
    row().previous_id = UINT64_MAX;
    row().kept_salt = *salt;
  }
  row().first = row().end = extents.front().segment.first;
  catalog.AddLog(row(), extents);
  engine::LogView view = engine::ViewOf(catalog.store_id(), row());
  view.end = {UINT64_MAX, extents.back().end.offset};
  // A record with a key checks in just one of the two ways.
  engine::Scanner plain(archive, view);
  view.settings.index_keys = true;
  engine::Scanner linked(archive, view);

  for (std::optional<engine::Position> at = view.first; at.has_value();) {
    bool links = row().settings.index_keys != 0;
    FIRMLOG_ASSIGN_OR_RETURN(
        auto frame,
        (links ? linked : plain).TryFrame(*at, engine::Scanner::kBulkBytes));
    if (!frame.has_value() && !links) {
      links = true;
      FIRMLOG_ASSIGN_OR_RETURN(frame, linked.TryFrame(*at, 0));
    }
    if (!frame.has_value()) {
      FIRMLOG_ASSIGN_OR_RETURN(at, plain.NextStamp(*at));
      continue;
    }
    // What comes before the first intact record was most likely trimmed.
    if (row().first.lsn == row().end.lsn) row().first = *at;
    row().end = *at;
    row().settings.index_keys = links;
    const engine::StoredRecord& stored = frame->stored;
    state.Append(log, 0,
                 {.fields = {.record_count = 1,
                             .link_count = links && !stored.record.key.empty(),
                             .is_extended = IsExtended(stored.record.packed),
                             .log_id = view.id,
                             .first_lsn = at->lsn,
                             .time = stored.time_unix_nanos},
                  .records = stored.record.packed},
                 nullptr);
    at = frame->next;
  }
  return absl::OkStatus();
}

// Each log runs from its first intact record to its last, and has its keys but
// no settings, fence, producers or cursors. It must be rewound before it is
// served. Writes nothing.
absl::StatusOr<std::unique_ptr<engine::State>> RebuildState(
    pmem::Medium& medium, const engine::StoreFiles& files,
    const engine::TierOptions& tier, const LogNames& names) {
  const engine::Options options;
  const engine::Tuning tuning;
  engine::Signals signals(options);
  engine::Catalog catalog(files, tuning, signals);
  engine::ReadableArchive archive({medium, files.data_dir, tier}, catalog,
                                  signals);
  FIRMLOG_ASSIGN_OR_RETURN(const engine::FoundSegments found,
                           archive.segments().List(files.id, catalog.layout()));
  for (const auto& [id, name] : names) {
    if (found.contains(id)) continue;
    return absl::InvalidArgumentError(
        absl::StrFormat("%s has no file of a log with the id %d",
                        archive.segments().directory(), id));
  }

  auto state = std::make_unique<engine::State>();
  for (const auto& [id, extents] : found) {
    const std::string name =
        names.contains(id) ? names.at(id) : StandInName(id);
    if (!state->Apply(engine::CreateLogEntry{
            id, name, engine::StoredSettings::From({})})) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "the log with the id %d cannot have the name %s", id, Quote(name)));
    }
    FIRMLOG_RETURN_IF_ERROR(
        RebuildLog(catalog, archive, *state, *state->FindById(id), extents));
  }
  return state;
}

}  // namespace

std::string StandInName(uint64_t id) { return absl::StrCat("recovered-", id); }

absl::Status ReplaceJournal(pmem::Medium& medium,
                            const engine::Options& options,
                            const LogNames& names,
                            const engine::Tuning& tuning) {
  using Task = engine::StoreFiles::Task;
  FIRMLOG_ASSIGN_OR_RETURN(const engine::JournalGeometry geometry,
                           engine::GeometryFor(options.journal_bytes.value_or(
                               engine::kDefaultJournalBytes)));
  FIRMLOG_ASSIGN_OR_RETURN(engine::StoreFiles files,
                           engine::StoreFiles::OpenDataDir(medium, options));
  FIRMLOG_RETURN_IF_ERROR(CheckStandalone(medium, options));
  const bool resuming = !files.CheckDone(medium, Task::kRepair).ok();
  if (resuming && medium.FileSize(files.ControlPath()).ok()) {
    return absl::OkStatus();
  }
  if (medium.FileSize(files.ControlPath()).ok() ||
      (!resuming && medium.FileSize(files.JournalPath(0)).ok())) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "%s holds a journal: move that aside, or give an empty directory",
        files.journal_dir));
  }
  FIRMLOG_RETURN_IF_ERROR(WriteTailsToSegments(medium, files));
  FIRMLOG_ASSIGN_OR_RETURN(const auto state,
                           RebuildState(medium, files, options.tier, names));
  FIRMLOG_RETURN_IF_ERROR(files.CreateJournalDir(medium));
  FIRMLOG_RETURN_IF_ERROR(files.MarkBegun(medium, Task::kRepair));
  FIRMLOG_RETURN_IF_ERROR(files.MarkDone(medium, Task::kMoveJournal));

  // Like the counters of a rewind, it is past any that the store has had.
  const uint64_t sequence = std::max<int64_t>(options.Now(), 0) / 1000;
  FIRMLOG_RETURN_IF_ERROR(Evidence(medium, files, sequence).SaveEndLost());

  const std::string draft = files.ControlPath() + ".new";
  FIRMLOG_RETURN_IF_ERROR(files.RemoveJournal(medium));
  FIRMLOG_RETURN_IF_ERROR(
      files.CreateJournal(medium, tuning,
                          {.geometry = tuning.geometry.value_or(geometry),
                           .salt = engine::Entropy(tuning.seed).Next(),
                           .epoch = 1,
                           .point = {pmem::kBlockBytes, sequence},
                           .counters = state->counters(),
                           .clean_shutdown = 1},
                          state->heap().pages().Share().Pages(), draft));
  FIRMLOG_RETURN_IF_ERROR(medium.Rename(draft, files.ControlPath()));
  return files.journal_lock->Sync();
}

}  // namespace firmlog::tools
