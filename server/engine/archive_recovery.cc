#include "server/engine/archive_recovery.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "pmem/check.h"
#include "server/engine/errors.h"

namespace firmlog::engine {

absl::StatusOr<FoundFiles> ListArchive(pmem::Medium& medium,
                                       const std::string& path,
                                       const BlockLayout& layout) {
  const auto names = medium.List(path);
  FoundFiles found;
  if (absl::IsNotFound(names.status())) return found;
  FIRMLOG_RETURN_IF_ERROR(names.status());
  for (const std::string& name : *names) {
    const auto id = ArchiveFileId::Parse(name);
    if (!id.has_value()) continue;
    FIRMLOG_ASSIGN_OR_RETURN(const uint64_t size,
                             medium.FileSize(absl::StrCat(path, "/", name)));
    found[id->log_id].push_back(
        {*id, {.offset = id->first.offset + layout.StreamBytes(size)}});
  }
  for (auto& [log_id, files] : found) {
    std::ranges::sort(files, {},
                      [](const Extent& e) { return e.file.first.offset; });
  }
  return found;
}

absl::Status ArchiveRecovery::Load(const State& state) {
  FIRMLOG_ASSIGN_OR_RETURN(found_,
                           ListArchive(medium_, path_, catalog_.layout()));
  std::map<uint64_t, std::vector<Extent>> kept;
  for (const auto& [log_id, files] : found_) {
    const State::Log* const log = state.FindById(log_id);
    const uint64_t log_end = log == nullptr ? 0 : state.Row(*log).end.offset;
    for (size_t i = 0; i < files.size(); ++i) {
      Extent extent = files[i];
      uint64_t& end = extent.end.offset;
      end = std::min(end, log_end);
      if (i + 1 < files.size()) {
        end = std::min(end, files[i + 1].file.first.offset);
      }
      if (end > extent.file.first.offset) {
        kept[log_id].push_back(extent);
      } else {
        surplus_.push_back(extent.file);
      }
    }
  }
  for (const auto& [name, log] : state.logs()) {
    catalog_.AddLog(state.Row(log), kept[state.Row(log).id]);
  }
  return absl::OkStatus();
}

absl::Status ArchiveRecovery::Verify(const State& state) const {
  for (const LogView& log :
       catalog_.Views([](const LogSettings&) { return true; })) {
    FIRMLOG_RETURN_IF_ERROR(VerifyCovered(log));
  }
  // Only committed entries are archived, so the journal must have had these.
  constexpr std::string_view kLost =
      "the journal is damaged at its end, or is an older copy";
  for (const auto& [log_id, files] : found_) {
    const Extent& last = files.back();
    const std::string path = path_ + "/" + last.file.Name();
    if (log_id > state.counters().last_log_id) {
      return absl::DataLossError(absl::StrFormat(
          "corrupt: %s is of a log that the journal does not know: %s", path,
          kLost));
    }
    const State::Log* const log = state.FindById(log_id);
    if (log == nullptr) continue;
    const LogRow& row = state.Row(*log);
    if (last.end.offset > row.end.offset) {
      return Corrupt(
          row.name.view(), row.end.lsn, row.end.lsn + 1,
          absl::StrFormat("%s holds records from there on that the journal "
                          "does not: %s",
                          path, kLost));
    }
  }
  return absl::OkStatus();
}

absl::Status ArchiveRecovery::VerifyCovered(const LogView& log) const {
  // The last file that is there, in part at least, and how far it goes.
  Position from = log.first;
  uint64_t covered = log.first.offset;
  std::string problem = absl::StrFormat("a file is missing from %s", path_);
  while (covered < log.end.offset) {
    const auto extent = catalog_.ExtentAt(log.id, covered);
    if (!extent.has_value() || extent->file.first.offset > covered) {
      return Corrupt(log.name, from.lsn,
                     extent ? extent->file.first.lsn : log.end.lsn, problem);
    }
    if (extent->file.first.lsn > from.lsn) from = extent->file.first;
    covered = extent->end.offset;
    problem =
        absl::StrFormat("%s/%s is too short, or the file after it is missing",
                        path_, extent->file.Name());
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<pmem::Directory>> ArchiveRecovery::Cut() {
  if (absl::IsNotFound(medium_.OpenDirectory(path_, /*lock=*/false).status())) {
    FIRMLOG_RETURN_IF_ERROR(medium_.CreateDirectory(path_));
  }
  for (const ArchiveFileId& file : surplus_) {
    FIRMLOG_RETURN_IF_ERROR(medium_.Remove(path_ + "/" + file.Name()));
  }
  FIRMLOG_ASSIGN_OR_RETURN(auto directory,
                           medium_.OpenDirectory(path_, /*lock=*/false));
  // Replay is about to use some of these names again.
  if (!surplus_.empty()) FIRMLOG_RETURN_IF_ERROR(directory->Sync());
  return directory;
}

}  // namespace firmlog::engine
