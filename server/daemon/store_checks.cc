#include "server/daemon/store_checks.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <string_view>
#include <system_error>
#include <vector>

#include "absl/strings/str_format.h"
#include "firmlog/names.h"
#include "firmlog/units.h"
#include "pmem/check.h"
#include "server/engine/store/replica_file.h"
#include "server/engine/store/segment_store.h"
#include "server/engine/store/store_files.h"

namespace firmlog::server {
namespace {

namespace fs = std::filesystem;

// A new store's state and small files, and room for its first records.
constexpr uint64_t kNewStoreSlackBytes = uint64_t{4} << 20;
constexpr uint64_t kSmallestJournalBytes = uint64_t{16} << 20;
constexpr auto kPartsOfAStore = std::to_array<std::string_view>(
    {"archive", "scrub", "store", "watermark", "watermark.live"});

std::string NewStoreMark(const Settings& settings) {
  return settings.engine.data_dir + "/new-store";
}

std::string ArchiveOf(const Settings& settings) {
  return engine::SegmentStore::DirectoryIn(settings.engine.data_dir);
}

absl::StatusOr<bool> PathExists(const std::string& path) {
  if (access(path.c_str(), F_OK) == 0) return true;
  if (errno == ENOENT) return false;
  return absl::ErrnoToStatus(errno, "cannot look for " + Quote(path));
}

bool IsThere(const fs::path& path) { return PathExists(path).value_or(false); }

// The path itself, or the directory in which it would be made.
fs::path NearestExisting(const std::string& path) {
  std::error_code ignored;
  fs::path place = fs::absolute(path, ignored);
  while (place.has_relative_path() && !exists(symlink_status(place, ignored))) {
    place = place.parent_path();
  }
  return place;
}

// Those that can be listed.
std::vector<fs::path> FilesIn(const std::string& directory) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator each(directory, error), end; each != end;
       each.increment(error)) {
    if (each->is_regular_file(error)) files.push_back(each->path());
  }
  return files;
}

uint64_t BytesOfRing(const Settings& settings) {
  uint64_t bytes = 0;
  for (const fs::path& file : FilesIn(settings.engine.JournalDir())) {
    std::error_code error;
    const uint64_t size = file_size(file, error);
    if (!error && file.filename().native().starts_with("journal-") &&
        !file.has_extension()) {
      bytes += size;
    }
  }
  return bytes;
}

struct Disk {
  dev_t device = 0;
  uint64_t free_bytes = UINT64_MAX;  // If it does not say.
};

Disk DiskOf(const std::string& path) {
  const fs::path place = NearestExisting(path);
  struct stat file = {};
  struct statvfs space = {};
  if (stat(place.c_str(), &file) != 0 || statvfs(place.c_str(), &space) != 0) {
    return {};
  }
  return {file.st_dev, uint64_t{space.f_bavail} * space.f_frsize};
}

absl::Status CheckMayUse(const fs::path& path, int rights) {
  if (faccessat(AT_FDCWD, path.c_str(), rights, AT_EACCESS) == 0) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(
      absl::StrFormat("user %d cannot write to %s: %s", geteuid(),
                      Quote(path.native()), std::strerror(errno)));
}

absl::Status CheckOutsideStores(const Settings& settings, const char* name,
                                const std::string& path) {
  const fs::path data = Resolved(settings.engine.data_dir);
  for (fs::path place = Resolved(path); place.has_relative_path();
       place = place.parent_path()) {
    const fs::path above = place.parent_path();
    const std::string part = place.filename();
    if (std::ranges::count(kPartsOfAStore, part) > 0 &&
        (above == data ||
         (IsThere(above / "store") && IsThere(above / "watermark")))) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "--%s may not be at or in %s, which is a store's %s", name,
          Quote(place.native()), part == "archive" ? "archive" : "own file"));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckLayout(const Settings& settings, bool stored) {
  const std::string& data = settings.engine.data_dir;
  const std::string journal = settings.engine.JournalDir();
  FIRMLOG_RETURN_IF_ERROR(CheckOutsideStores(settings, "data", data));
  FIRMLOG_RETURN_IF_ERROR(CheckOutsideStores(settings, "journal", journal));
  if (settings.socket && !settings.socket->empty()) {
    FIRMLOG_RETURN_IF_ERROR(
        CheckOutsideStores(settings, "socket", *settings.socket));
    const fs::path socket = Resolved(*settings.socket);
    if (socket == Resolved(data) || socket == Resolved(journal)) {
      return absl::InvalidArgumentError(
          "--socket takes the path of a file, and not a store's directory");
    }
  }
  if (stored || Resolved(data) == Resolved(journal)) return absl::OkStatus();
  if (IsThere(data + "/control") && IsThere(data + "/micro-log")) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "%s is a store's journal: give --data its data directory",
        Quote(data)));
  }
  if (IsThere(journal + "/store") && IsThere(journal + "/archive")) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the journal directory %s is another store's data directory",
        Quote(journal)));
  }
  return absl::OkStatus();
}

absl::Status CheckWritable(const Settings& settings) {
  const std::string journal = settings.engine.JournalDir();
  for (const std::string& directory :
       {settings.engine.data_dir, journal, ArchiveOf(settings)}) {
    const fs::path place = NearestExisting(directory);
    if (std::error_code error; !is_directory(place, error)) {
      return absl::FailedPreconditionError(absl::StrFormat(
          "cannot use the directory %s: %s is %s", Quote(directory),
          Quote(place.native()),
          error ? "a link to nothing. Is its filesystem mounted?" : "a file"));
    }
    FIRMLOG_RETURN_IF_ERROR(CheckMayUse(place, W_OK | X_OK));
  }
  // A tool that was run as another user leaves such files. One in the archive
  // would show only later, and as damage.
  std::vector<fs::path> files = FilesIn(ArchiveOf(settings));
  if (IsThere(journal + "/control")) files.emplace_back(journal + "/control");
  for (const fs::path& file : files) {
    const absl::Status status = CheckMayUse(file, R_OK | W_OK);
    // A daemon that is running may have trimmed it.
    if (!status.ok() && IsThere(file)) return status;
  }
  return absl::OkStatus();
}

absl::Status CheckRoomOn(const std::string& path, uint64_t free_bytes,
                         uint64_t needed, uint64_t journal_bytes) {
  if (free_bytes >= needed) return absl::OkStatus();
  return absl::ErrnoToStatus(
      ENOSPC,
      absl::StrFormat(
          "a new store needs %s on the disk of %s, which has %s free. Its "
          "journal takes %s (--journal-size), and appends need as much again "
          "to stay free for the archive",
          FormatSize(needed), Quote(path), FormatSize(free_bytes),
          FormatSize(journal_bytes)));
}

absl::Status CheckRoomForNewStore(const Settings& settings) {
  const uint64_t ring = JournalBytesOf(settings);
  const std::string journal_dir = settings.engine.JournalDir();
  const Disk archive = DiskOf(ArchiveOf(settings));
  const Disk journal = DiskOf(journal_dir);
  // What a start that was cut short has made is replaced.
  const uint64_t more = ring - std::min(ring, BytesOfRing(settings));
  FIRMLOG_RETURN_IF_ERROR(
      CheckRoomOn(settings.engine.data_dir, archive.free_bytes,
                  ring + kNewStoreSlackBytes +
                      (archive.device == journal.device ? more : 0),
                  ring));
  return CheckRoomOn(journal_dir, journal.free_bytes,
                     more + kNewStoreSlackBytes, ring);
}

absl::Status CheckStoreIsExpected(const Settings& settings) {
  if (!settings.new_store_needs_mark) return absl::OkStatus();
  FIRMLOG_ASSIGN_OR_RETURN(const bool marked,
                           PathExists(NewStoreMark(settings)));
  if (marked) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrFormat(
      "there is no store in %s. Is its filesystem mounted? To have a new store "
      "made there, create the file %s",
      Quote(settings.engine.data_dir), Quote(NewStoreMark(settings))));
}

}  // namespace

fs::path Resolved(const std::string& path) {
  std::error_code ignored;
  const fs::path whole = fs::absolute(path, ignored);
  const fs::path real = weakly_canonical(whole, ignored);
  return ((real.empty() ? whole : real) / "").lexically_normal().parent_path();
}

absl::StatusOr<bool> HasStore(const Settings& settings) {
  for (const char* name : {"/store", "/store.new", "/store.installing"}) {
    auto exists = PathExists(settings.engine.data_dir + name);
    if (!exists.ok() || *exists) return exists;
  }
  return false;
}

uint64_t JournalBytesOf(const Settings& settings) {
  if (settings.engine.journal_bytes) return *settings.engine.journal_bytes;
  if (IsThere(settings.engine.data_dir + "/store")) {
    const uint64_t bytes = BytesOfRing(settings);
    return engine::GeometryFor(bytes).ok() ? bytes : kSmallestJournalBytes;
  }
  // A member that joins will take the leader's, which is not known yet.
  return settings.group && !settings.group->protocol.bootstrap
             ? kSmallestJournalBytes
             : engine::kDefaultJournalBytes;
}

absl::Status CheckDirectories(const Settings& settings) {
  FIRMLOG_ASSIGN_OR_RETURN(const bool stored, HasStore(settings));
  if (!stored) FIRMLOG_RETURN_IF_ERROR(CheckStoreIsExpected(settings));
  FIRMLOG_RETURN_IF_ERROR(CheckLayout(settings, stored));
  FIRMLOG_RETURN_IF_ERROR(CheckWritable(settings));
  const std::string& data = settings.engine.data_dir;
  // With files in the archive it is no new store, but a copy or a damaged one.
  if (IsThere(data + "/store") || !FilesIn(ArchiveOf(settings)).empty()) {
    return absl::OkStatus();
  }
  return CheckRoomForNewStore(settings);
}

absl::Status CheckStoreWouldOpen(const Settings& settings,
                                 pmem::Medium& medium) {
  using engine::StoreFiles;
  const StoreFiles store{.data_dir = settings.engine.data_dir,
                         .journal_dir = settings.engine.JournalDir()};
  const auto refuse = [&store](const std::string& problem) {
    return absl::FailedPreconditionError(
        absl::StrFormat("the store in %s %s", Quote(store.data_dir), problem));
  };
  if (!IsThere(store.data_dir + "/store")) {
    if (HasStore(settings).value_or(true) || !IsThere(store.ControlPath())) {
      return absl::OkStatus();
    }
    return refuse("is missing, yet there is a journal in " +
                  Quote(store.journal_dir));
  }
  using enum StoreFiles::Task;
  for (const StoreFiles::Task task : {kStartOver, kRepair, kMoveJournal}) {
    FIRMLOG_RETURN_IF_ERROR(store.CheckDone(medium, task));
  }
  if (!IsThere(store.ControlPath())) {
    return refuse("has no journal in " + Quote(store.journal_dir));
  }
  const uint64_t ring = BytesOfRing(settings);
  if (const auto asked = settings.engine.journal_bytes;
      asked && engine::GeometryFor(*asked)->total_bytes() != ring) {
    return refuse(absl::StrFormat(
        "has a journal of %s, which only \"firmlog move-journal\" changes",
        FormatSize(ring)));
  }
  const bool member = IsThere(engine::ReplicaFile::PathIn(store.journal_dir));
  if (member && !settings.group) {
    return refuse("is a member of a group, and needs the group's settings");
  }
  if (!member && settings.group && !settings.group->protocol.bootstrap) {
    return refuse("belongs to no group: --bootstrap founds one on it");
  }
  return absl::OkStatus();
}

bool ArchiveDiskIsFull(const Settings& settings) {
  return DiskOf(ArchiveOf(settings)).free_bytes < JournalBytesOf(settings);
}

void SpendNewStoreMark(const Settings& settings) {
  if (settings.new_store_needs_mark && HasStore(settings).value_or(false)) {
    unlink(NewStoreMark(settings).c_str());
  }
}

}  // namespace firmlog::server
