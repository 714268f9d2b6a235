// Telling whether etcd still holds the group's record, and no older or other
// one.

#ifndef FIRMLOG_SERVER_REPLICATION_ETCD_WATCH_H_
#define FIRMLOG_SERVER_REPLICATION_ETCD_WATCH_H_

#include <cstdint>
#include <string>

#include "absl/strings/str_format.h"
#include "server/replication/context.h"

namespace firmlog::replication {

inline bool IsOfAnotherCluster(const VersionedRecord& reply,
                               const engine::ReplicaMarks& marks) {
  return marks.etcd_cluster != 0 && reply.cluster != marks.etcd_cluster;
}

inline bool WentBack(const VersionedRecord& reply,
                     const engine::ReplicaMarks& marks, uint64_t promise) {
  const GroupRecord& record = reply.record;
  return reply.revision < marks.etcd_revision || record.epoch < promise ||
         (record.in_sync_since != 0 &&
          record.in_sync_since < marks.in_sync_since);
}

// What is wrong with a reply, or empty. `promise` is that from before the
// request was sent.
inline std::string FaultOf(const VersionedRecord& reply, const Context& context,
                           uint64_t promise) {
  const engine::ReplicaMarks& marks = context.log.marks();
  const VersionedRecord& known = context.known;
  const GroupRecord& record = reply.record;
  if (IsOfAnotherCluster(reply, marks)) {
    return absl::StrFormat("etcd is the cluster %x, and the group's is %x",
                           reply.cluster, marks.etcd_cluster);
  }
  if (reply.revision == 0) {
    return promise == 0 ? "" : "etcd has lost the group's record";
  }
  if (record.store_id != context.log.store_id()) {
    return "etcd holds the record of another store";
  }
  const bool forked =
      (reply.revision == known.revision && record != known.record) ||
      (record.epoch == known.record.epoch &&
       record.leader != known.record.leader);
  if (!WentBack(reply, marks, promise) && !forked) return "";
  return record.Find(context.settings.self.name) != nullptr
             ? "etcd has gone back to an older record"
             : "etcd has gone back to a record without this member, or has "
               "that "
               "of a new group, which it can join only with empty directories";
}

}  // namespace firmlog::replication

#endif  // FIRMLOG_SERVER_REPLICATION_ETCD_WATCH_H_
