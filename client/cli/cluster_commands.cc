// The commands for a replicated group.

#include <algorithm>
#include <chrono>
#include <string>
#include <utility>
#include <vector>

#include "client/cli/commands.h"
#include "client/cli/output.h"
#include "firmlog/names.h"
#include "pmem/check.h"

namespace firmlog::cli {
namespace {

struct ClusterOptions {
  std::string member;
  uint64_t count = 0;
};

absl::StatusOr<GroupInfo> AskAboutGroup(const Globals& globals) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto client, Connect(globals));
  return client->GetGroup();
}

// Only the leader knows the lags, but any member's view is better than none.
GroupInfo PreferLeadersView(Globals globals, GroupInfo view) {
  const auto leader =
      std::ranges::find(view.members, view.leader, &GroupMember::name);
  if (leader == view.members.end() || leader->name == view.member) return view;
  globals.server = leader->client_address;
  globals.timeout = std::min<std::chrono::nanoseconds>(globals.timeout,
                                                       std::chrono::seconds(1));
  absl::StatusOr<GroupInfo> leaders = AskAboutGroup(globals);
  if (!leaders.ok()) return view;
  // The leader does not know what troubles the member that was asked.
  if (!view.problem.empty() && view.problem != leaders->problem) {
    if (!leaders->problem.empty()) leaders->problem += "; ";
    leaders->problem += view.member + ": " + view.problem;
  }
  return *std::move(leaders);
}

std::string StateOf(const GroupInfo& group) {
  if (group.role == "leader") {
    if (group.serving) return "serving";
    return group.problem.empty() || group.problem.starts_with("too few")
               ? "too few replicas"
               : "refusing appends";
  }
  return group.leader.empty() || group.leader == group.member
             ? "no leader"
             : "no answer from the leader";
}

Fields RowOf(const GroupInfo& group, const GroupMember& member) {
  const bool leads = member.name == group.leader;
  Fields row = {Field::Text("name", member.name),
                Field::Text("role", leads ? "leader" : "follower"),
                Field::Flag("in_sync", member.in_sync),
                Field::Text("client_address", member.client_address),
                Field::Text("peer_address", member.peer_address)};
  if (group.role != "leader") return row;
  row.push_back(Field::Number("lag_entries", member.lag_entries));
  row.push_back(Field::Number("lag_nanos", member.lag_nanos));
  row.push_back(Field::Number("format_level", member.format_level));
  return row;
}

absl::Status RunClusterStatus(const Globals& globals,
                              const ClusterOptions& /*options*/) {
  FIRMLOG_ASSIGN_OR_RETURN(GroupInfo group, AskAboutGroup(globals));
  group = PreferLeadersView(globals, std::move(group));
  Fields fields = {Field::Text("group", group.group),
                   Field::Text("state", StateOf(group)),
                   Field::Text("leader", group.leader),
                   Field::Number("epoch", group.epoch),
                   Field::Number("min_in_sync", group.min_in_sync),
                   Field::Text("seen_by", group.member),
                   Field::Flag("etcd_reachable", group.etcd_reachable)};
  if (!group.problem.empty()) {
    fields.push_back(Field::Text("problem", group.problem));
  }
  FIRMLOG_RETURN_IF_ERROR(PrintFields(globals, fields));
  if (group.suspect) {
    Say(group.member + " is suspect: it cannot lead until it has caught up");
  }
  if (!globals.json) FIRMLOG_RETURN_IF_ERROR(Print("\n"));
  std::vector<Fields> rows;
  rows.reserve(group.members.size());
  for (const GroupMember& member : group.members) {
    rows.push_back(RowOf(group, member));
  }
  std::vector<std::string_view> columns = {"name", "role", "in_sync",
                                           "client_address", "peer_address"};
  if (group.role == "leader") {
    columns.insert(columns.begin() + 3, {"lag_entries", "lag_nanos"});
    columns.emplace_back("format_level");
  }
  return PrintTable(globals, rows, columns);
}

absl::Status RunHandOver(const Globals& globals,
                         const ClusterOptions& options) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto client, Connect(globals));
  const absl::StatusOr<std::string> leader = client->HandOver(options.member);
  FIRMLOG_RETURN_IF_ERROR(WithOutcome(leader.status()));
  return PrintBrief(globals, {Field::Text("leader", *leader)}, *leader);
}

absl::Status RunRemoveMember(const Globals& globals,
                             const ClusterOptions& options) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto client, Connect(globals));
  return WithOutcome(client->RemoveMember(options.member));
}

absl::Status RunMinInSync(const Globals& globals,
                          const ClusterOptions& options) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto client, Connect(globals));
  return WithOutcome(client->SetMinInSync(
      static_cast<uint32_t>(std::min<uint64_t>(options.count, UINT32_MAX))));
}

}  // namespace

void AddClusterCommands(Command& program) {
  Command& cluster = program.Add("cluster", "Manage a replicated group");
  cluster.Add("status", "Show the leader, and who is in sync")
      .Runs(RunClusterStatus);
  Command& hand_over = cluster.Add("handover", "Make another member lead");
  hand_over.Argument(
      "NAME", "The next leader (default: any member that is in sync)",
      Checked(hand_over.Runs(RunHandOver).member, CheckMemberName),
      Occurs::kAtMostOnce);
  Command& remove = cluster.Add("remove", "Take a member out of the group");
  remove.Argument(
      "NAME", "The member",
      Checked(remove.Runs(RunRemoveMember).member, CheckMemberName));
  Command& minimum = cluster.Add(
      "min-in-sync", "Set how many members must have each acknowledged record");
  minimum.Argument("N", "From 1 to the number that are in sync",
                   Into(minimum.Runs(RunMinInSync).count, ParseNumber));
}

}  // namespace firmlog::cli
