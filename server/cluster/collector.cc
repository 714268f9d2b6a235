#include "server/cluster/collector.h"

#include <chrono>
#include <string>

namespace firmlog::cluster {
namespace {

void CollectMember(const Node& node, const Node::Status& status,
                   server::Sheet& sheet) {
  const server::Sheet::Labels labels = {
      {"group", node.options().group},
      {"member", node.options().protocol.self.name}};
  const auto gauge = [&](const std::string& name, const char* help,
                         uint64_t value) {
    sheet.Gauge("firmlog_replica_" + name, help).Add(value, labels);
  };
  gauge("leader", "1 if this member leads.",
        status.role == replication::Role::kLeader);
  gauge("serving", "1 if it leads, and takes appends.", status.serving);
  gauge("suspect", "1 while its store is missing or may lack entries.",
        status.suspect || status.member_id == 0);
  gauge("etcd_reachable", "1 if etcd answered its last request.",
        status.etcd_reachable);
  gauge("etcd_faulty",
        "1 if etcd has lost the group's record or gone back, is another "
        "cluster, or takes no change in good time.",
        !node.EtcdProblem(status).empty());
  sheet
      .Counter("firmlog_replica_elections_won_total",
               "Epochs that it has led, hand-overs included.")
      .Add(node.elections_won(), labels);
  sheet
      .Counter("firmlog_replica_reseeds_total",
               "Times that it has copied the leader's state, and the archive "
               "that it lacked.")
      .Add(node.reseeds(), labels);
  if (status.record.epoch == 0) return;
  gauge("epoch", "Rises with each change of leader.", status.record.epoch);
  gauge("members", "The group's size.", status.record.members.size());
  gauge("in_sync_members", "How many are in sync.",
        status.record.in_sync.size());
  gauge("min_in_sync_members", "How many must be.", status.record.min_in_sync);
}

void CollectFollowers(const Node& node, const Node::Status& status,
                      server::Sheet& sheet) {
  server::Sheet::Family entries =
      sheet.Gauge("firmlog_replica_lag_entries",
                  "Journal entries that a follower has not confirmed.");
  server::Sheet::Family seconds =
      sheet.Gauge("firmlog_replica_lag_seconds",
                  "Since a follower last had what the leader had.");
  for (const Node::Status::Peer& peer : status.followers) {
    const server::Sheet::Labels labels = {{"group", node.options().group},
                                          {"follower", peer.name}};
    entries.Add(status.end - peer.durable, labels);
    seconds.Add(std::chrono::duration<double>(peer.since_kept_up).count(),
                labels);
  }
}

}  // namespace

void CollectReplica(Node& node, server::Sheet& sheet) {
  const Node::Status status = node.Ask().value_or(node.LastStatus());
  CollectMember(node, status, sheet);
  CollectFollowers(node, status, sheet);
}

}  // namespace firmlog::cluster
