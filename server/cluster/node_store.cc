// Node: what happens to the store before and between the engine's runs.

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "pmem/check.h"
#include "server/cluster/node.h"
#include "server/engine/store/replica_file.h"
#include "server/engine/store/segment_store.h"
#include "server/replication/etcd_watch.h"
#include "server/replication/seeder.h"

namespace firmlog::cluster {
namespace {

absl::StatusOr<bool> FileExists(pmem::Medium& medium, const std::string& path) {
  const absl::Status status = medium.FileSize(path).status();
  if (status.ok() || absl::IsNotFound(status)) return status.ok();
  return status;
}

}  // namespace

absl::StatusOr<bool> Node::PrepareStore(const std::stop_token& stop) {
  FIRMLOG_ASSIGN_OR_RETURN(const bool has_store,
                           FileExists(medium_, store_.data_dir + "/store"));
  const std::string journal = store_.JournalDir();
  FIRMLOG_ASSIGN_OR_RETURN(
      const bool is_member,
      FileExists(medium_, engine::ReplicaFile::PathIn(journal)));
  FIRMLOG_ASSIGN_OR_RETURN(const bool has_journal,
                           FileExists(medium_, journal + "/control"));
  // The engine says what is wrong with a store that lacks its journal.
  if (has_store && (is_member || !has_journal)) {
    if (run_ == 0) FIRMLOG_RETURN_IF_ERROR(CheckNotRemoved(stop));
    return true;
  }

  const bool bootstrap = options_.protocol.bootstrap;
  if (has_store && !bootstrap) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "the store in %s belongs to no group: found one on it with "
        "--bootstrap, or give this member empty directories",
        store_.data_dir));
  }
  const EtcdReply reply = ReadFromAnyEndpoint(stop);
  if (!reply.ok()) {
    SetActivity("it has no answer from etcd");
    return false;
  }
  if (reply->revision == 0 && !bootstrap) {
    const std::string waiting = absl::StrFormat(
        "waiting for a member with --bootstrap to found the group %s",
        options_.group);
    SetActivity("it is " + waiting);
    Complain(waiting);
    return false;
  }
  SetActivity(kOpening);
  if (!has_store) return MakeEmptyStore(*reply, stop);
  if (reply->revision == 0) return true;
  return absl::FailedPreconditionError(absl::StrFormat(
      "the group %s exists already, and the store in %s is not part of it: "
      "name a new group, or give this member empty directories",
      options_.group, store_.data_dir));
}

absl::StatusOr<bool> Node::MakeEmptyStore(
    const replication::VersionedRecord& group, const std::stop_token& stop) {
  replication::Seeder seeder(medium_, store_, engine::NewMemberId());
  if (group.revision == 0) {
    // The engine refuses what is left of a copy: it may be all that there is.
    if (engine::SegmentStore(medium_, store_.data_dir)
            .IsEmpty()
            .value_or(true)) {
      FIRMLOG_RETURN_IF_ERROR(seeder.InstallToFound());
    }
    return true;
  }
  const absl::Status status = seeder.InstallEmpty(group.record.store_id);
  if (status.ok()) return true;
  if (run_ == 0 || !absl::IsResourceExhausted(status)) return status;
  // The disk has filled under a copy.
  SetActivity(std::string(status.message()));
  Complain(std::string(status.message()));
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, stop, options_.protocol.remedy_interval(),
                    [] { return false; });
  return false;
}

// Only on a record that the protocol would believe. Whatever else is wrong, the
// engine or the protocol says.
absl::Status Node::CheckNotRemoved(const std::stop_token& stop) {
  const auto store = engine::StoreFiles::OpenDataDir(medium_, store_);
  if (!store.ok()) return absl::OkStatus();
  const auto file =
      engine::ReplicaFile::Open(medium_, store->journal_dir, store->id);
  if (!file.ok() || *file == nullptr) return absl::OkStatus();
  const engine::ReplicaMarks marks = (*file)->marks();
  if (marks.registered == 0) return absl::OkStatus();
  const EtcdReply reply = ReadFromAnyEndpoint(stop);
  const std::string& self = options_.protocol.self.name;
  if (!reply.ok() || reply->revision == 0 ||
      reply->record.store_id != store->id ||
      reply->record.Find(self) != nullptr ||
      replication::IsOfAnotherCluster(*reply, marks) ||
      replication::WentBack(*reply, marks, marks.promise)) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(
      absl::StrCat(self, " ", replication::kRemovedText));
}

absl::Status Node::ChangeStore(replication::Restart how,
                               const std::stop_token& stop) {
  if (how == replication::Restart::kDiscard) {
    return replication::Seeder::Discard(medium_, store_);
  }
  // Failing that, the leader that it last knew of may do.
  ReadFromAnyEndpoint(stop).IgnoreError();
  std::unique_lock lock(mutex_);
  const replication::GroupRecord record = latest_.record;
  lock.unlock();
  const replication::Member* const leader = record.Find(record.leader);
  const absl::StatusOr<uint64_t> bytes = copier_.Copy(
      how, std::move(holdings_),
      [&](PeerNetwork::HeldSegments held,
          engine::SnapshotSink& sink) -> absl::StatusOr<uint64_t> {
        if (leader == nullptr || leader->name == options_.protocol.self.name) {
          return absl::UnavailableError("it does not lead");
        }
        const std::string copying = "copying the store from " + leader->name;
        SetActivity("it is " + copying);
        options_.inform(copying);
        return network_->PullSnapshot(*leader, record.store_id, held, sink,
                                      stop);
      });
  SetActivity(kOpening);
  may_copy_.store(bytes.ok());
  std::string problem;
  if (bytes.ok()) {
    ++reseeds_;
    options_.inform(absl::StrFormat(
        "copied the store from %s, which sent %d bytes", leader->name, *bytes));
  } else if (!stop.stop_requested()) {
    problem = absl::StrFormat("cannot copy the store from %s: %s",
                              record.leader, bytes.status().message());
    options_.warn(problem);
  }
  lock.lock();
  copy_problem_ = std::move(problem);
  return absl::OkStatus();
}

void Node::SetActivity(std::string activity) {
  const std::lock_guard lock(mutex_);
  activity_ = std::move(activity);
}

}  // namespace firmlog::cluster
