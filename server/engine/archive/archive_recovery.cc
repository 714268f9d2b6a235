#include "server/engine/archive/archive_recovery.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "pmem/check.h"
#include "pmem/padded_reader.h"
#include "server/engine/base/errors.h"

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

std::vector<Extent> CoverLog(const LogRow& row, const FoundFiles& files) {
  std::vector<Extent> cover;
  if (const auto found = files.find(row.id); found != files.end()) {
    cover = found->second;
  }
  std::erase_if(cover, [&row](const Extent& extent) {
    return extent.file.first.offset >= row.end.offset;
  });
  if (row.first.lsn < row.end.lsn &&
      (cover.empty() || cover.front().file.first.offset > row.first.offset)) {
    cover.insert(cover.begin(), {.file = {row.id, row.first}});
  }
  for (size_t i = 0; i < cover.size(); ++i) {
    cover[i].end = i + 1 < cover.size() ? cover[i + 1].file.first : row.end;
  }
  return cover;
}

absl::Status LostFile(const Catalog::Loss& loss, std::string_view cause) {
  return Corrupt(loss.log.name, loss.first_lsn, loss.end_lsn,
                 absl::StrFormat("some or all may be lost: %s", cause));
}

absl::Status ArchiveRecovery::Load(const State& state) {
  FIRMLOG_ASSIGN_OR_RETURN(found_,
                           ListArchive(medium_, path_, catalog_.layout()));
  std::map<std::string, uint64_t> found_ends;
  for (const auto& [log_id, files] : found_) {
    const State::Log* const log = state.FindById(log_id);
    const uint64_t log_end = log == nullptr ? 0 : state.Row(*log).end.offset;
    for (const auto& [file, end] : files) {
      found_ends[file.Name()] = end.offset;
      if (file.first.offset >= log_end) surplus_.push_back(file);
    }
  }
  for (const auto& [name, log] : state.logs()) {
    const std::vector<Extent> cover = CoverLog(state.Row(log), found_);
    catalog_.AddLog(state.Row(log), cover);
    for (const auto& [file, end] : cover) {
      if (found_ends[file.Name()] >= end.offset) continue;
      // It is no loss yet: replay may show that a trim has removed it.
      if (catalog_.Abandon(file).has_value()) short_.push_back(file);
    }
  }
  return absl::OkStatus();
}

absl::Status ArchiveRecovery::Verify(const State& state) {
  const auto lose = [&](const ArchiveFileId& file, std::string_view problem) {
    const auto extent = catalog_.ExtentAt(file.log_id, file.first.offset);
    if (!extent.has_value() || extent->file != file) return;
    const LogView log =
        ViewOf(catalog_.store_id(), state.Row(*state.FindById(file.log_id)));
    losses_.push_back(LostFile(
        {log, std::max(file.first.lsn, log.first.lsn), extent->end.lsn},
        problem));
  };
  for (const ArchiveFileId& file : short_) {
    const std::string path = path_ + "/" + file.Name();
    lose(file, medium_.FileSize(path).ok()
                   ? path + " is too short, or the file after it is missing"
                   : "a file is missing from " + path_);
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
    if (last.end.offset <= row.end.offset) continue;
    if (!IsForeign(last, LogSalt(catalog_.store_id(), row)) || !IsMounted()) {
      return Corrupt(
          row.name.view(), row.end.lsn, row.end.lsn + 1,
          absl::StrFormat("%s holds records from there on that the journal "
                          "does not: %s",
                          path, kLost));
    }
    lose(last.file, path + " has been replaced");
  }
  if (losses_.empty() || IsMounted()) return absl::OkStatus();
  return MakeError(
      DetailOf(losses_.front()),
      absl::StrFormat("%s. No file of this store is in %s: is it mounted?",
                      losses_.front().message(), path_));
}

// Unless its header or its last stamp shows otherwise.
bool ArchiveRecovery::IsForeign(const Extent& found, uint64_t salt) const {
  const ArchiveFileId& id = found.file;
  const uint64_t size = found.end.offset - id.first.offset;
  if (size == 0) return false;
  const BlockLayout& layout = catalog_.layout();
  const std::string path = path_ + "/" + id.Name();
  pmem::PaddedReader reader(medium_, path);
  std::string header(sizeof(pmem::FileHeader), '\0');
  std::array<char, sizeof(Stamp)> bytes{};
  if (!reader.Read(0, header).value_or(false) ||
      !reader.Read(layout.StampPlace(size - 1), bytes).value_or(false)) {
    return false;
  }
  // Zeros are what a disk makes of a file of ours.
  if (header.find_first_not_of('\0') == std::string::npos) return false;
  const auto stamp = pmem::Load<Stamp>(bytes.data());
  const uint64_t block =
      found.end.offset - 1 - (size - 1) % layout.stream_bytes_per_block();
  const pmem::FileLabel label =
      ArchiveLabel(catalog_.store_id(), salt, id.first.offset);
  return !pmem::HasLabel(header, label, path).value_or(true) &&
         stamp.crc != StampCrc(salt, block, stamp);
}

// An archive with no file at all, or only with another store's, is not.
bool ArchiveRecovery::IsMounted() const {
  bool mounted = !found_.empty();
  for (const auto& [log_id, files] : found_) {
    for (const Extent& extent : files) {
      const std::string path = path_ + "/" + extent.file.Name();
      std::string header(sizeof(pmem::FileHeader), '\0');
      if (!pmem::PaddedReader(medium_, path).Read(0, header).ok()) continue;
      const auto label = pmem::ParseFileHeader(header, path);
      if (!label.ok()) continue;
      if (label->store == catalog_.store_id()) return true;
      mounted = false;
    }
  }
  return mounted;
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
