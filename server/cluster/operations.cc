#include "server/cluster/operations.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <thread>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "firmlog/error.h"
#include "firmlog/names.h"
#include "pmem/check.h"

namespace firmlog::cluster {
namespace {

using replication::GroupRecord;
using replication::Leader;
using replication::Role;

constexpr std::chrono::milliseconds kOperationPoll{5};

const char* RoleName(Role role) {
  if (role == Role::kLeader) return "leader";
  return role == Role::kFollower ? "follower" : "unled";
}

bool ListsInSync(const GroupRecord& record, const std::string& name) {
  return std::ranges::count(record.in_sync, name,
                            &replication::Incarnation::name) != 0;
}

// An event that does nothing unless this member leads.
replication::Driver::Event IfLeading(std::function<void(Leader&)> action) {
  return [action = std::move(action)](replication::Protocol& protocol) {
    if (Leader* const leader = protocol.leader()) action(*leader);
  };
}

absl::Status CheckListed(const GroupRecord& record, const std::string& name) {
  if (record.Find(name) != nullptr) return absl::OkStatus();
  return Refusal(Reason::kInvalidArgument,
                 "the group has no member " + Quote(name));
}

}  // namespace

void Operations::Describe(ServerInfo& info) const {
  const Node::Status status = node_.LastStatus();
  info.group = node_.options().group;
  info.member = self();
  info.role = RoleName(status.role);
  if (status.refusal.ok()) return;
  // It vouches only for a leader that it hears.
  info.refusal =
      status.role == Role::kUnled
          ? Refusal(Reason::kNotLeader, std::string(status.refusal.message()))
          : status.refusal;
}

bool Operations::IsInSync() const {
  const Node::Status status = node_.LastStatus();
  return !status.suspect && status.record.IsInSync({self(), status.member_id});
}

std::string Operations::ProblemOf(const Node::Status& status) const {
  std::vector<std::string> problems;
  const auto add = [&problems](const std::string& problem) {
    const auto has_it = [&](const std::string& earlier) {
      return absl::StrContains(earlier, problem);
    };
    if (!problem.empty() && std::ranges::none_of(problems, has_it)) {
      problems.push_back(problem);
    }
  };
  if (status.role != Role::kFollower)
    add(std::string(status.refusal.message()));
  node_.WithEngine([&](const engine::Engine& engine) {
    add(std::string(engine.GetInfo().refusal.message()));
  });
  if (status.shortage == engine::Shortage::kOfState) {
    add("the journal's disk has little or no room for more keys, producers, "
        "cursors or logs");
  }
  add(node_.EtcdProblem(status));
  add(node_.CopyProblem());
  add(status.obstacle);
  return absl::StrJoin(problems, "; ");
}

absl::StatusOr<GroupInfo> Operations::GetGroup() {
  FIRMLOG_ASSIGN_OR_RETURN(const Node::Status status, node_.Ask());
  const GroupRecord& record = status.record;
  GroupInfo info{.group = node_.options().group,
                 .member = self(),
                 .role = RoleName(status.role),
                 .serving = status.serving,
                 .suspect = status.suspect,
                 .etcd_reachable = status.etcd_reachable,
                 .epoch = record.epoch,
                 .leader = record.leader,
                 .min_in_sync = record.min_in_sync};
  info.problem = ProblemOf(status);
  for (const replication::Member& member : record.members) {
    info.members.push_back({.name = member.name,
                            .client_address = member.client_address,
                            .peer_address = member.peer_address,
                            .in_sync = ListsInSync(record, member.name),
                            .format_level = member.level});
  }
  std::ranges::sort(info.members, {}, &GroupMember::name);
  for (const Node::Status::Peer& peer : status.followers) {
    const auto found =
        std::ranges::find(info.members, peer.name, &GroupMember::name);
    if (found == info.members.end()) continue;
    if (peer.level != 0) found->format_level = peer.level;
    found->lag_entries = status.end - peer.durable;
    found->lag_nanos = std::chrono::nanoseconds(peer.since_kept_up).count();
  }
  return info;
}

absl::StatusOr<Node::Status> Operations::StatusAsLeader() {
  FIRMLOG_ASSIGN_OR_RETURN(Node::Status status, node_.Ask());
  if (status.role == Role::kLeader) return status;
  FIRMLOG_CHECK(!status.refusal.ok());
  return status.refusal;
}

// It asks again and again, as the leader forgets what it could not do at once.
absl::StatusOr<Node::Status> Operations::Await(
    const replication::Driver::Event& ask,
    absl::FunctionRef<bool(const Node::Status&)> done, const char* obstacle) {
  const auto deadline = std::chrono::steady_clock::now() +
                        node_.options().protocol.timeout +
                        std::chrono::seconds(2);
  for (;; std::this_thread::sleep_for(kOperationPoll)) {
    absl::StatusOr<Node::Status> status = node_.Ask(ask);
    if (status.ok() && done(*status)) return status;
    if (!status.ok()) {
      obstacle = "this member stopped answering";
    } else if (std::chrono::steady_clock::now() < deadline) {
      continue;
    } else if (!status->etcd_reachable) {
      obstacle = "etcd does not answer";
    } else if (!node_.EtcdProblem(*status).empty()) {
      obstacle = "etcd is faulty, as the group's status shows";
    } else if (status->role != Role::kLeader) {
      obstacle = "this member lost the lead";
    }
    return MakeError({Reason::kUnavailable, Outcome::kUnknown},
                     std::string("the change was not confirmed: ") + obstacle);
  }
}

absl::StatusOr<std::string> Operations::HandOver(const std::string& member) {
  FIRMLOG_ASSIGN_OR_RETURN(const Node::Status before, StatusAsLeader());
  if (member == self()) return member;
  if (!member.empty()) {
    FIRMLOG_RETURN_IF_ERROR(CheckListed(before.record, member));
    if (!ListsInSync(before.record, member)) {
      return Refusal(Reason::kConflict, member + " is not in sync");
    }
  } else if (before.record.in_sync.size() < 2) {
    return Refusal(Reason::kConflict, "no other member is in sync");
  }
  // Only once, as it holds appends up while it tries.
  const auto ask = IfLeading([=](Leader& leader) { leader.HandOver(member); });
  FIRMLOG_RETURN_IF_ERROR(node_.Ask(ask).status());
  const auto handed_over = [&member](const Node::Status& status) {
    return status.role == Role::kFollower &&
           status.record.epoch == status.epoch &&
           (member.empty() || status.record.leader == member);
  };
  FIRMLOG_ASSIGN_OR_RETURN(
      const Node::Status after,
      Await(nullptr, handed_over, "the successor does not keep up"));
  return after.record.leader;
}

absl::Status Operations::RemoveMember(const std::string& member) {
  FIRMLOG_ASSIGN_OR_RETURN(const Node::Status before, StatusAsLeader());
  const GroupRecord& record = before.record;
  FIRMLOG_RETURN_IF_ERROR(CheckListed(record, member));
  if (member == self()) {
    return Refusal(Reason::kConflict, member + " leads: hand over first");
  }
  if (ListsInSync(record, member) &&
      record.in_sync.size() <= record.min_in_sync) {
    return Refusal(
        Reason::kConflict,
        absl::StrFormat("%s is one of %d in sync, and %d are needed: add a "
                        "member, or lower min-in-sync, first",
                        member, record.in_sync.size(), record.min_in_sync));
  }
  const auto ask = IfLeading([=](Leader& leader) { leader.Remove(member); });
  const auto removed = [&member](const Node::Status& status) {
    return status.record.epoch != 0 && status.record.Find(member) == nullptr;
  };
  return Await(ask, removed, "too few of the other members keep up").status();
}

absl::Status Operations::SetMinInSync(uint32_t count) {
  if (count == 0 || count > replication::kMaxMembers) {
    return Refusal(Reason::kInvalidArgument,
                   absl::StrFormat("min-in-sync must be from 1 to %d",
                                   replication::kMaxMembers));
  }
  FIRMLOG_ASSIGN_OR_RETURN(const Node::Status before, StatusAsLeader());
  if (count > before.record.in_sync.size()) {
    return Refusal(Reason::kConflict,
                   absl::StrFormat("min-in-sync cannot exceed the %d in sync",
                                   before.record.in_sync.size()));
  }
  const auto ask =
      IfLeading([=](Leader& leader) { leader.SetMinInSync(count); });
  const auto is_set = [count](const Node::Status& status) {
    return status.record.min_in_sync == count && !status.record.keeps_majority;
  };
  return Await(ask, is_set, "fewer members than that keep up").status();
}

}  // namespace firmlog::cluster
