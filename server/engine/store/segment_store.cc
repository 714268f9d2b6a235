#include "server/engine/store/segment_store.h"

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <optional>

#include "absl/strings/str_cat.h"
#include "pmem/check.h"
#include "server/engine/format/tails_format.h"

namespace firmlog::engine {
namespace {

constexpr std::array kFormEndings = {".log", ".zst", ".tier"};

// Null for a name that the archive would not have given.
std::optional<SegmentId> ParseSegmentName(std::string_view name) {
  SegmentId id;
  // NOLINTBEGIN(bugprone-unchecked-*): formatting it again finds any overflow.
  const int fields =
      std::sscanf(std::string(name).c_str(), "%" SCNu64 "-%" SCNu64 "-%" SCNu64,
                  &id.log_id, &id.first.lsn, &id.first.offset);
  // NOLINTEND(bugprone-unchecked-*)
  const auto is_named = [&](Form form) {
    return SegmentStore::NameOf(id, form) == name;
  };
  if (fields != 3 || std::ranges::none_of(kForms, is_named))
    return std::nullopt;
  return id;
}

}  // namespace

std::string SegmentStore::NameOf(const SegmentId& id, Form form) {
  return absl::StrCat(id.log_id, "-", id.first.lsn, "-", id.first.offset,
                      kFormEndings[static_cast<size_t>(form)]);
}

std::string SegmentStore::PathOf(const SegmentId& id, Form form) const {
  return absl::StrCat(directory_, "/", NameOf(id, form));
}

absl::StatusOr<FoundSegments> SegmentStore::List(
    const pmem::StoreId& store, const BlockLayout& layout) const {
  FIRMLOG_ASSIGN_OR_RETURN(const auto names,
                           ListIfPresent(medium_, directory_));
  std::map<SegmentId, bool> only_plain;
  for (const std::string& name : names) {
    if (const auto id = ParseSegmentName(name)) {
      only_plain.emplace(*id, true).first->second &= name.ends_with(".log");
    }
  }
  FoundSegments found;
  for (const auto& [id, plain] : only_plain) {
    FIRMLOG_ASSIGN_OR_RETURN(const uint64_t size,
                             Size(id, plain ? Form::kPlain : Form::kStub));
    FIRMLOG_ASSIGN_OR_RETURN(const Copies copies,
                             plain ? Copies() : CopiesOf(id));
    found[id.log_id].push_back(
        {id,
         {.offset = id.first.offset + layout.StreamBytes(size)},
         nullptr,
         copies});
  }
  FIRMLOG_ASSIGN_OR_RETURN(const std::string tails, ReadTails(store));
  for (const auto& [log_id, first, place, bytes] : DecodeTails(store, tails)) {
    const SegmentId id{log_id, first};
    std::vector<Extent>& extents = found[log_id];
    auto extent = std::ranges::find(
        extents, id.key(), [](const Extent& e) { return e.segment.key(); });
    if (extent == extents.end()) extent = extents.insert(extent, {id});
    const uint64_t end =
        first.offset + layout.StreamBytes(place + bytes.size());
    extent->end.offset = std::max(extent->end.offset, end);
    extent->tail = std::make_shared<Tail>(Tail{place, std::string(bytes), end});
  }
  for (auto& [log_id, extents] : found) {
    std::ranges::sort(extents, {},
                      [](const Extent& e) { return e.segment.first.offset; });
  }
  return found;
}

absl::StatusOr<bool> SegmentStore::IsEmpty() const {
  FIRMLOG_ASSIGN_OR_RETURN(const auto names,
                           ListIfPresent(medium_, directory_));
  return names.empty();
}

absl::StatusOr<bool> SegmentStore::HasFileOf(const pmem::StoreId& store) const {
  FIRMLOG_ASSIGN_OR_RETURN(const auto names,
                           ListIfPresent(medium_, directory_));
  return std::ranges::any_of(names, [&](const std::string& name) {
    return IdIn(medium_, directory_ + "/" + name) == store;
  });
}

absl::Status SegmentStore::RemoveAllBut(
    absl::FunctionRef<bool(const SegmentId&)> kept, bool strays_too) const {
  FIRMLOG_ASSIGN_OR_RETURN(const auto names, medium_.List(directory_));
  for (const std::string& name : names) {
    const auto id = ParseSegmentName(name);
    if (id.has_value() ? !kept(*id) : strays_too && name.ends_with(".log")) {
      FIRMLOG_RETURN_IF_ERROR(
          medium_.Remove(absl::StrCat(directory_, "/", name)));
    }
  }
  FIRMLOG_RETURN_IF_ERROR(RemoveDrafts());
  return RemoveTails();
}

absl::Status SegmentStore::RemoveDrafts() const {
  FIRMLOG_ASSIGN_OR_RETURN(const auto names, medium_.List(directory_));
  for (const std::string& name : names) {
    const std::string stem = name.substr(0, name.rfind('.'));
    if (name != DraftOf(stem) || !ParseSegmentName(stem)) continue;
    FIRMLOG_RETURN_IF_ERROR(
        medium_.Remove(absl::StrCat(directory_, "/", name)));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> SegmentStore::ReadTails(
    const pmem::StoreId& store) const {
  const auto file = medium_.OpenFile(TailsPath(), pmem::OpenMode::kRead);
  if (absl::IsNotFound(file.status())) return std::string();
  FIRMLOG_RETURN_IF_ERROR(file.status());
  FIRMLOG_ASSIGN_OR_RETURN(const uint64_t size, medium_.FileSize(TailsPath()));
  std::string bytes(size, '\0');
  // One copy will do. What was read of the other must still pass its checksums.
  const absl::Status first =
      (*file)->Read(0, {bytes.data(), size / 2}).status();
  const absl::Status second =
      (*file)->Read(size / 2, std::span(bytes).subspan(size / 2)).status();
  if (!second.ok() || !pmem::IsUnreadable(first))
    FIRMLOG_RETURN_IF_ERROR(first);
  if (!pmem::IsUnreadable(second)) FIRMLOG_RETURN_IF_ERROR(second);
  // Only a newer format is refused: the tails check without the header.
  FIRMLOG_RETURN_IF_ERROR(
      pmem::HasLabel(bytes, TailsLabel(store), TailsPath()).status());
  return bytes;
}

bool SegmentStore::HasTails() const {
  return !absl::IsNotFound(medium_.FileSize(TailsPath()).status()) ||
         !absl::IsNotFound(medium_.FileSize(DraftOf(TailsPath())).status());
}

absl::Status SegmentStore::ReplaceTails(std::string_view file) const {
  return ReplaceFile(medium_, TailsPath(),
                     [file](pmem::File& to) { return to.Write(0, file); });
}

absl::Status SegmentStore::WriteTailsOf(const FoundSegments& found) const {
  if (found.empty() || !HasTails()) return absl::OkStatus();
  pmem::UnsyncedFiles unsynced(medium_);
  for (const auto& [log_id, extents] : found) {
    for (const auto& [id, end, tail, copies] : extents) {
      if (tail == nullptr) continue;
      FIRMLOG_ASSIGN_OR_RETURN(pmem::File* const file,
                               Open(unsynced, id, pmem::OpenMode::kCreate));
      FIRMLOG_RETURN_IF_ERROR(file->Write(tail->place, tail->bytes));
    }
  }
  FIRMLOG_RETURN_IF_ERROR(unsynced.Sync());
  FIRMLOG_ASSIGN_OR_RETURN(const auto directory, OpenDirectory());
  return directory->Sync();
}

absl::Status SegmentStore::RemoveTails() const {
  if (!HasTails()) return absl::OkStatus();
  FIRMLOG_RETURN_IF_ERROR(medium_.Remove(DraftOf(TailsPath())));
  return medium_.Remove(TailsPath());
}

}  // namespace firmlog::engine
