// What a member's roles share.

#ifndef FIRMLOG_SERVER_REPLICATION_CONTEXT_H_
#define FIRMLOG_SERVER_REPLICATION_CONTEXT_H_

#include <string>
#include <utility>

#include "server/engine/commit/replication.h"
#include "server/replication/backlog.h"
#include "server/replication/environment.h"

namespace firmlog::replication {

struct Context {
  const Settings settings;
  // Tells this run of the member from its others.
  const uint64_t boot;
  Environment& environment;
  engine::ReplicaLog& log;
  Backlog& backlog;
  Time now;
  VersionedRecord known;        // The latest that it has adopted.
  bool vouched = false;         // See Report.
  bool etcd_reachable = false;  // As of the last request.
  std::string etcd_fault;  // Why its last answer is not believed, if it is not.
  // Until when a swap is unlikely to land, since one has just failed.
  Time swaps_fail_until;
  // Until when it keeps the lead, since it has just tried to give it up.
  Time keeps_lead_until;

  bool lacks_etcd() const { return !etcd_reachable || !etcd_fault.empty(); }
  bool may_swap() const { return !lacks_etcd() && now >= swaps_fail_until; }

  const GroupRecord& record() const { return known.record; }
  Incarnation self() const {
    return {settings.self.name, log.marks().member_id};
  }

  // In the epoch that it has promised. A member that is not listed gets
  // nothing.
  void Send(const std::string& to, decltype(Message::body) body) const {
    const Member* const member = record().Find(to);
    if (member == nullptr) return;
    environment.Send(*member, {log.store_id(), settings.self.name,
                               log.marks().promise, std::move(body)});
  }
};

}  // namespace firmlog::replication

#endif  // FIRMLOG_SERVER_REPLICATION_CONTEXT_H_
