#include "server/tools/evidence.h"

#include "absl/strings/str_cat.h"
#include "pmem/check.h"
#include "server/engine/store/plain_files.h"

namespace firmlog::tools {
namespace {

constexpr char kEndLostNote[] = "/journal-end-lost";

}  // namespace

Evidence::Evidence(pmem::Medium& medium, const engine::StoreFiles& files,
                   uint64_t sequence)
    : medium_(medium),
      path_(absl::StrCat(files.data_dir, "/damaged/", sequence)) {}

absl::Status Evidence::Create() {
  FIRMLOG_RETURN_IF_ERROR(medium_.CreateDirectory(path_));
  FIRMLOG_ASSIGN_OR_RETURN(directory_,
                           medium_.OpenDirectory(path_, /*lock=*/false));
  return absl::OkStatus();
}

bool Evidence::SaysEndLost() const {
  return medium_.FileSize(path_ + kEndLostNote).ok();
}

absl::Status Evidence::NoteEndLost() {
  return medium_.OpenFile(path_ + kEndLostNote, pmem::OpenMode::kCreate)
      .status();
}

absl::Status Evidence::SaveEndLost() {
  FIRMLOG_RETURN_IF_ERROR(Create());
  FIRMLOG_RETURN_IF_ERROR(NoteEndLost());
  return Sync();
}

absl::Status Evidence::Copy(const engine::SegmentStore& segments,
                            const engine::SegmentId& id) {
  for (const engine::Form form : engine::kForms)
    FIRMLOG_RETURN_IF_ERROR(Copy(segments.PathOf(id, form)));
  return absl::OkStatus();
}

// A copy from an earlier run is closer to what was found, and is kept.
absl::Status Evidence::Copy(const std::string& path) {
  const auto source = medium_.OpenFile(path, pmem::OpenMode::kRead);
  const std::string copy = path_ + path.substr(path.rfind('/'));
  if (absl::IsNotFound(source.status()) || medium_.FileSize(copy).ok()) {
    return absl::OkStatus();
  }
  FIRMLOG_RETURN_IF_ERROR(source.status());
  std::string bytes(size_t{1} << 20, '\0');
  return engine::ReplaceFile(
      medium_, copy, [&](pmem::File& file) -> absl::Status {
        for (uint64_t at = 0;; at += bytes.size()) {
          FIRMLOG_ASSIGN_OR_RETURN(const size_t size,
                                   (*source)->Read(at, bytes));
          if (size == 0) return absl::OkStatus();
          FIRMLOG_RETURN_IF_ERROR(file.Write(at, {bytes.data(), size}));
        }
      });
}

absl::Status Evidence::Save(OfflineStore& store, const Report& report) {
  FIRMLOG_RETURN_IF_ERROR(Create());
  const std::string path = path_ + "/report.txt";
  if (!medium_.FileSize(path).ok()) {
    std::string text;
    for (const Finding& each : report.findings) text += each.Describe() + "\n";
    FIRMLOG_RETURN_IF_ERROR(engine::ReplaceFile(
        medium_, path, [&](pmem::File& file) { return file.Write(0, text); }));
  }
  FIRMLOG_RETURN_IF_ERROR(Copy(store.segments().TailsPath()));
  const JournalDamage& journal = store.journal_damage();
  if (journal.problems.empty()) return Sync();
  if (journal.end_lost) FIRMLOG_RETURN_IF_ERROR(NoteEndLost());
  FIRMLOG_RETURN_IF_ERROR(Copy(store.files().ControlPath()));
  for (const std::string& used : journal.paths) {
    FIRMLOG_RETURN_IF_ERROR(Copy(used));
  }
  // They may have parts of lost records.
  for (const auto& [id, lsn] : journal.first_lost_lsn) {
    const auto found = store.found().find(id);
    if (found == store.found().end()) continue;
    const std::vector<engine::Extent>& extents = found->second;
    for (size_t i = 0; i < extents.size(); ++i) {
      if (i + 1 < extents.size() && extents[i + 1].segment.first.lsn <= lsn) {
        continue;
      }
      FIRMLOG_RETURN_IF_ERROR(Copy(store.segments(), extents[i].segment));
    }
  }
  return Sync();
}

}  // namespace firmlog::tools
