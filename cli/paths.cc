#include "cli/paths.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "absl/strings/str_format.h"
#include "command/values.h"
#include "pmem/check.h"
#include "pmem/file_header.h"

namespace firmlog::cli {
namespace {

using Path = std::filesystem::path;

// Whoever opens a path that cannot be resolved will say why.
Path Resolved(const std::string& text) {
  std::error_code ignored;
  const Path path = std::filesystem::weakly_canonical(
      std::filesystem::absolute(text, ignored), ignored);
  return path.has_filename() ? path : path.parent_path();
}

bool IsWithin(const Path& inner, const Path& outer) {
  return !outer.empty() &&
         std::ranges::mismatch(outer, inner).in1 == outer.end();
}

bool HasFileHeader(const Path& file) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(file, ignored)) return false;
  std::string bytes(sizeof(pmem::FileHeader), '\0');
  std::ifstream(file).read(bytes.data(), std::ssize(bytes));
  return pmem::ParseFileHeader(bytes, file.native()).ok();
}

// It looks no further up than `own`.
absl::Status CheckAncestors(const std::string& directory, const Path& own) {
  for (Path path = Resolved(directory);
       path.has_relative_path() && path != own;) {
    path = path.parent_path();
    for (const auto& [file, kind] : {std::pair{"store", "store"},
                                     {"control", "journal"},
                                     {"backup", "backup"}}) {
      if (path == own || !HasFileHeader(path / file)) continue;
      return BadUsage(
          absl::StrFormat("%s is inside the %s %s: give a directory outside it",
                          directory, kind, path.native()));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckOutsideStores(const std::string& directory) {
  return CheckAncestors(directory, {});
}

absl::Status CheckBackupPlace(const std::string& directory) {
  const Path place = directory;
  if (HasFileHeader(place / "store") || HasFileHeader(place / "control")) {
    return BadUsage(directory +
                    " is a store or a journal: give a directory outside it");
  }
  return CheckOutsideStores(directory);
}

absl::Status CheckJournalPlace(const std::string& journal,
                               const std::string& data) {
  const Path place = Resolved(journal);
  const Path store = Resolved(data);
  if (IsWithin(place, Resolved(data + "/archive"))) {
    return BadUsage(absl::StrFormat(
        "%s is in the archive of the store %s: give a directory outside it",
        journal, data));
  }
  if (place != store && IsWithin(store, place)) {
    return BadUsage(absl::StrFormat(
        "%s holds the store %s: give the journal a directory of its own",
        journal, data));
  }
  if (place != store &&
      (HasFileHeader(place / "store") || HasFileHeader(place / "backup"))) {
    return BadUsage(journal +
                    " is another store or a backup: give an empty directory");
  }
  return CheckAncestors(journal, store);
}

}  // namespace firmlog::cli
