#include "pmem/filesystem.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace firmlog::pmem {
namespace {

constexpr uint32_t kZfsMagic = 0x2fc12fc1;
constexpr uint32_t kBcachefsMagic = 0xca451a4e;
constexpr uint32_t kJfsMagic = 0x3153464a;

// Any other may be shared with other hosts, or leave a sync to a server.
constexpr auto kOnLocalDisks = std::to_array<uint32_t>(
    {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC,
     kZfsMagic, kBcachefsMagic, kJfsMagic, OVERLAYFS_SUPER_MAGIC});

// With one of these, a sync is skipped, or ends in the drive's cache.
constexpr auto kUnsafeOptions = std::to_array<std::string_view>(
    {"volatile", "fsync=volatile", "nobarrier", "barrier=0",
     "fsync_mode=nobarrier", "journal_flush_disabled"});

bool IsInMemory(uint32_t magic) {
  return magic == TMPFS_MAGIC || magic == RAMFS_MAGIC;
}

uint32_t MagicOf(const std::string& path) {
  struct statfs info{};
  if (statfs(path.c_str(), &info) != 0) return 0;
  return static_cast<uint32_t>(info.f_type);
}

// A line of mountinfo is "ID ... - TYPE SOURCE OPTIONS".
void ReadMount(const std::string& path, Filesystem& filesystem) {
  struct statx info{};
  if (statx(AT_FDCWD, path.c_str(), 0, STATX_MNT_ID, &info) != 0 ||
      (info.stx_mask & STATX_MNT_ID) == 0) {
    return;
  }
  const std::string start = absl::StrCat(info.stx_mnt_id, " ");
  std::ifstream mounts("/proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    const size_t dash = line.find(" - ");
    if (!line.starts_with(start) || dash == std::string::npos) continue;
    const std::vector<std::string> fields =
        absl::StrSplit(line.substr(dash + 3), ' ');
    filesystem.type = fields.front();
    filesystem.options = fields.back();
  }
}

}  // namespace

std::filesystem::path NearestExisting(const std::string& directory) {
  std::error_code error;
  std::filesystem::path path = std::filesystem::absolute(directory, error);
  while (!std::filesystem::is_directory(path, error) &&
         path.has_relative_path()) {
    path = path.parent_path();
  }
  return path;
}

Filesystem Filesystem::Of(const std::string& directory) {
  const std::string existing = NearestExisting(directory);
  Filesystem filesystem;
  filesystem.magic = MagicOf(existing);
  ReadMount(existing, filesystem);
  return filesystem;
}

bool Filesystem::is_local() const {
  return IsInMemory(magic) || std::ranges::count(kOnLocalDisks, magic) != 0;
}

std::string Filesystem::Doubt() const {
  if (IsInMemory(magic)) return "is in memory";
  if (!is_local()) {
    return absl::StrCat("is ", type.empty() ? "of an unknown type" : type,
                        ", which is not known to keep what is synced, or to "
                        "hold a lock against other hosts");
  }
  const std::vector<std::string> listed = absl::StrSplit(options, ',');
  for (const std::string& option : listed) {
    if (std::ranges::count(kUnsafeOptions, option) != 0) {
      return absl::StrCat("is mounted with ", option,
                          ", so a sync does not reach the disk");
    }
    // From inside a container, the upper layer cannot be seen.
    if (absl::string_view upper = option;
        absl::ConsumePrefix(&upper, "upperdir=") &&
        IsInMemory(MagicOf(std::string(upper)))) {
      return "is an overlay on memory";
    }
  }
  return "";
}

}  // namespace firmlog::pmem
