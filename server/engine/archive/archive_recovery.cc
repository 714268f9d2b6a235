#include "server/engine/archive/archive_recovery.h"

#include <algorithm>
#include <array>
#include <map>

#include "absl/strings/str_format.h"
#include "pmem/check.h"
#include "server/engine/base/errors.h"
#include "server/engine/store/segment_reader.h"

namespace firmlog::engine {

std::vector<Extent> CoverLog(const LogRow& row, const FoundSegments& all) {
  std::vector<Extent> cover;
  if (const auto found = all.find(row.id); found != all.end()) {
    cover = found->second;
  }
  std::erase_if(cover, [&row](const Extent& extent) {
    return extent.segment.first.offset >= row.end.offset;
  });
  if (row.first.lsn < row.end.lsn &&
      (cover.empty() ||
       cover.front().segment.first.offset > row.first.offset)) {
    cover.insert(cover.begin(), {.segment = {row.id, row.first}});
  }
  for (size_t i = 0; i < cover.size(); ++i) {
    cover[i].end = i + 1 < cover.size() ? cover[i + 1].segment.first : row.end;
  }
  // A segment that lies within a tail took over when a file was lost, after the
  // checkpoint. So it may be torn, and the tail is what counts.
  for (size_t i = 1; i < cover.size();) {
    Extent& before = cover[i - 1];
    if (before.tail == nullptr ||
        before.tail->end_offset < cover[i].end.offset) {
      ++i;
      continue;
    }
    before.end = cover[i].end;
    cover.erase(cover.begin() + static_cast<ptrdiff_t>(i));
  }
  return cover;
}

absl::Status LostFile(const Catalog::Loss& loss, std::string_view cause) {
  return Corrupt(loss.log.name, loss.first_lsn, loss.end_lsn,
                 absl::StrFormat("some or all may be lost: %s", cause));
}

absl::Status ArchiveRecovery::Load(const State& state) {
  FIRMLOG_ASSIGN_OR_RETURN(
      found_, segments_.List(catalog_.store_id(), catalog_.layout()));
  catalog_.SetLineage(state.lineage());
  std::map<SegmentId, uint64_t> found_ends;
  for (const auto& [log_id, extents] : found_) {
    for (const Extent& e : extents) found_ends[e.segment] = e.end.offset;
  }
  for (const auto& [name, log] : state.logs()) {
    const std::vector<Extent> cover = CoverLog(state.Row(log), found_);
    catalog_.AddLog(state.Row(log), cover);
    for (const auto& [id, end, tail, copies] : cover) {
      const bool whole = tail == nullptr ? found_ends[id] >= end.offset
                                         : segments_.Size(id).value_or(0) >=
                                               catalog_.WrittenBytes(id);
      found_ends.erase(id);
      if (tail != nullptr && tail->end_offset < end.offset) {
        stranded_.push_back({id, end, tail});
      }
      // It is no loss yet: replay may show that a trim has removed it.
      if (!whole && catalog_.Abandon(id).has_value()) short_.push_back(id);
    }
  }
  for (const auto& [id, end] : found_ends) surplus_.push_back(id);
  return absl::OkStatus();
}

absl::Status ArchiveRecovery::Verify(const State& state) {
  const auto lose = [&](const SegmentId& id, std::string_view problem) {
    const auto extent = CurrentExtent(id);
    if (!extent.has_value()) return;
    const LogView log =
        ViewOf(catalog_.store_id(), state.Row(*state.FindById(id.log_id)));
    losses_.push_back(
        LostFile({log, std::max(id.first.lsn, log.first.lsn), extent->end.lsn},
                 problem));
  };
  for (const SegmentId& id : short_) {
    lose(id, segments_.Size(id).ok()
                 ? segments_.Describe(id) +
                       " is too short, or the file after it is missing"
                 : "a file is missing from " + segments_.directory());
  }
  // Only committed entries are archived, so the journal must have had these.
  constexpr std::string_view kLost =
      "the journal is damaged at its end, or is an older copy";
  for (const auto& [log_id, extents] : found_) {
    const Extent& last = extents.back();
    const std::string path = segments_.Describe(last.segment);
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
    lose(last.segment, path + " has been replaced");
  }
  if (losses_.empty() || IsMounted()) return absl::OkStatus();
  return MakeError(
      DetailOf(losses_.front()),
      absl::StrFormat("%s. No file of this store is in %s: is it mounted?",
                      losses_.front().message(), segments_.directory()));
}

std::optional<Extent> ArchiveRecovery::CurrentExtent(
    const SegmentId& id) const {
  auto extent = catalog_.ExtentAt(id.log_id, id.first.offset);
  if (extent.has_value() && extent->segment != id) return std::nullopt;
  return extent;
}

// Unless its header or its last stamp shows otherwise.
bool ArchiveRecovery::IsForeign(const Extent& found, uint64_t salt) const {
  const SegmentId& id = found.segment;
  const uint64_t size = found.end.offset - id.first.offset;
  if (size == 0) return false;
  const BlockLayout& layout = catalog_.layout();
  SegmentReader reader(segments_, id);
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
  return !segments_.IsHeader(header, catalog_.store_id(), salt, id)
              .value_or(true) &&
         stamp.crc != StampCrc(salt, block, stamp);
}

// An archive with no file at all, or only with another store's, is not.
bool ArchiveRecovery::IsMounted() const {
  bool mounted = !found_.empty();
  for (const auto& [log_id, extents] : found_) {
    for (const Extent& extent : extents) {
      std::string header(sizeof(pmem::FileHeader), '\0');
      if (!SegmentReader(segments_, extent.segment).Read(0, header).ok())
        continue;
      const auto label = pmem::ParseFileHeader(header, "");
      if (!label.ok()) continue;
      if (label->store == catalog_.store_id()) return true;
      mounted = false;
    }
  }
  return mounted;
}

absl::StatusOr<std::unique_ptr<pmem::Directory>> ArchiveRecovery::Cut() {
  if (absl::IsNotFound(segments_.OpenDirectory().status())) {
    FIRMLOG_RETURN_IF_ERROR(segments_.CreateDirectory());
  }
  for (const SegmentId& id : surplus_) {
    FIRMLOG_RETURN_IF_ERROR(segments_.Remove(id));
  }
  FIRMLOG_RETURN_IF_ERROR(segments_.RemoveDrafts());
  FoundSegments stranded;
  for (const Extent& extent : stranded_) {
    if (CurrentExtent(extent.segment).has_value()) {
      stranded[extent.segment.log_id].push_back(extent);
    }
  }
  FIRMLOG_RETURN_IF_ERROR(segments_.WriteTailsOf(stranded));
  FIRMLOG_ASSIGN_OR_RETURN(auto directory, segments_.OpenDirectory());
  // Replay is about to use some of these names again, and an earlier process
  // may have left a form that is not durable.
  FIRMLOG_RETURN_IF_ERROR(directory->Sync());
  return directory;
}

}  // namespace firmlog::engine
