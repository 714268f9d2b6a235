// A group's one key in etcd.

#ifndef FIRMLOG_SERVER_REPLICATION_GROUP_RECORD_H_
#define FIRMLOG_SERVER_REPLICATION_GROUP_RECORD_H_

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "pmem/file_header.h"

namespace firmlog::replication {

inline constexpr size_t kMaxMembers = 7;

constexpr uint32_t MajorityOf(size_t members) {
  return std::max<uint32_t>(2, members / 2 + 1);
}

struct Member {
  std::string name;
  std::string peer_address;
  std::string client_address;
  // The highest format level that its daemon reads; 0 if it has not said.
  uint32_t level = 0;
  std::string kafka_address;  // Empty if it has none.

  bool operator==(const Member&) const = default;
};

// One store of one member. A wiped member comes back with another id.
struct Incarnation {
  std::string name;
  uint64_t id = 0;

  auto operator<=>(const Incarnation&) const = default;
};

// It changes only by compare-and-swap. Every one of `in_sync` has made every
// committed entry durable, though its disk may have lost some since.
struct GroupRecord {
  pmem::StoreId store_id{};
  uint64_t epoch = 0;
  std::string leader;  // It leads once it has compared journals.
  std::vector<Member> members;
  std::vector<Incarnation> in_sync;  // Sorted.
  uint32_t min_in_sync = 0;
  // The minimum follows the group's size, as nobody has chosen one.
  bool keeps_majority = false;
  // Just past the revision from which the set or its minimum was last changed,
  // or 0 if that is not known. Elections keep it, so it gives away an etcd that
  // has gone back.
  int64_t in_sync_since = 0;
  // The store's format level, if it is past the first.
  uint32_t required_version = 0;

  const Member* Find(std::string_view name) const {
    const auto found = std::ranges::find(members, name, &Member::name);
    return found == members.end() ? nullptr : &*found;
  }
  bool IsInSync(const Incarnation& incarnation) const {
    return std::ranges::count(in_sync, incarnation) != 0;
  }
  bool operator==(const GroupRecord&) const = default;
};

struct VersionedRecord {
  int64_t revision = 0;  // The key's mod_revision; 0 if there is no key.
  GroupRecord record;
  uint64_t cluster = 0;  // etcd's id.
};

}  // namespace firmlog::replication

#endif  // FIRMLOG_SERVER_REPLICATION_GROUP_RECORD_H_
