#include "server/security/file_rights.h"

#include <grp.h>
#include <linux/limits.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <optional>
#include <system_error>
#include <vector>

namespace firmlog::security {
namespace {

using AclEntry = posix_acl_xattr_entry;

std::vector<gid_t> GroupsOf(uid_t user) {
  passwd entry{};
  passwd* found = nullptr;
  std::vector<char> strings(size_t{64} << 10);
  getpwuid_r(user, &entry, strings.data(), strings.size(), &found);
  if (found == nullptr) return {};
  int count = NGROUPS_MAX;
  std::vector<gid_t> groups(count);
  if (getgrouplist(entry.pw_name, entry.pw_gid, groups.data(), &count) < 0) {
    return {};
  }
  groups.resize(count);
  return groups;
}

// For a file with none, an entry that leaves its group to its mode. Linux also
// ignores an ACL whose mask is empty.
std::optional<std::vector<AclEntry>> AclOf(const char* path, mode_t mode) {
  std::vector<char> bytes(XATTR_SIZE_MAX);
  constexpr ssize_t kHeader = sizeof(posix_acl_xattr_header);
  const ssize_t size =
      getxattr(path, "system.posix_acl_access", bytes.data(), bytes.size());
  if ((mode & S_IRWXG) == 0 ||
      (size < 0 && (errno == ENODATA || errno == ENOTSUP))) {
    return std::vector<AclEntry>{{ACL_GROUP_OBJ, S_IRWXO, 0}};
  }
  if (size <= kHeader) return std::nullopt;
  std::vector<AclEntry> entries((size - kHeader) / sizeof(AclEntry));
  std::memcpy(entries.data(), &bytes[kHeader],
              entries.size() * sizeof(AclEntry));
  return entries;
}

// See acl(5). `wanted` is ACL_WRITE or ACL_EXECUTE.
bool Permits(const char* path, uid_t user, const std::vector<gid_t>& groups,
             unsigned wanted) {
  struct stat file = {};
  if (stat(path, &file) != 0) return false;
  if (file.st_uid == user) return (file.st_mode >> 6 & wanted) != 0;
  const auto acl = AclOf(path, file.st_mode);
  if (!acl) return false;
  // The group's bits of the mode are an ACL's mask.
  const unsigned masked = file.st_mode >> 3 & wanted;
  std::optional<unsigned> by_groups;
  for (const AclEntry& entry : *acl) {
    if (entry.e_tag == ACL_USER && entry.e_id == user) {
      return (entry.e_perm & masked) != 0;
    }
    if ((entry.e_tag == ACL_GROUP_OBJ || entry.e_tag == ACL_GROUP) &&
        std::ranges::count(
            groups, entry.e_tag == ACL_GROUP ? entry.e_id : file.st_gid) > 0) {
      by_groups = by_groups.value_or(0) | (entry.e_perm & masked);
    }
  }
  return by_groups.value_or(file.st_mode & wanted) != 0;
}

}  // namespace

bool IsInGroup(uid_t user, gid_t group) {
  return std::ranges::count(GroupsOf(user), group) > 0;
}

bool MayWrite(uid_t user, const std::string& path) {
  std::error_code error;
  std::filesystem::path place = std::filesystem::canonical(path, error);
  const std::vector<gid_t> groups = GroupsOf(user);
  if (error || !Permits(place.c_str(), user, groups, ACL_WRITE)) return false;
  while (place.has_relative_path()) {
    place = place.parent_path();
    if (!Permits(place.c_str(), user, groups, ACL_EXECUTE)) return false;
  }
  return true;
}

}  // namespace firmlog::security
