// The commands for a replicated group.

#include <algorithm>
#include <chrono>
#include <string>
#include <utility>
#include <vector>

#include "cli/commands.h"
#include "cli/leader_finder.h"
#include "command/output.h"
#include "firmlog/names.h"
#include "firmlog/units.h"
#include "pmem/check.h"

namespace firmlog::cli {
namespace {

struct ClusterOptions {
  std::string member;
  uint64_t count = 0;
};

// Only the leader knows the lags, but any member's view is better than none.
absl::StatusOr<GroupInfo> AskAboutGroup(const Globals& globals) {
  FIRMLOG_ASSIGN_OR_RETURN(LeaderFinder finder, LeaderFinder::Open(globals));
  FIRMLOG_ASSIGN_OR_RETURN(GroupInfo view, finder.given().GetGroup());
  if (view.serving && view.role == "leader") return view;
  const auto named =
      std::ranges::find(view.members, view.leader, &GroupMember::name);
  const absl::StatusOr<Sighting> leader =
      finder.Find(named == view.members.end() ? "" : named->client_address);
  if (!leader.ok() || leader->info.member == view.member) return view;
  absl::StatusOr<GroupInfo> leaders = leader->client->GetGroup();
  if (!leaders.ok()) return view;
  // The leader does not know what troubles the member that was asked.
  if (!view.problem.empty() && view.problem != leaders->problem) {
    if (!leaders->problem.empty()) leaders->problem += "; ";
    leaders->problem += view.member + ": " + view.problem;
  }
  return leaders;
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
  Field lag =
      Field::Number("lag_nanos", member.lag_nanos)
          .Shown(FormatDuration(std::chrono::ceil<std::chrono::milliseconds>(
              std::chrono::nanoseconds(member.lag_nanos))));
  lag.name = "lag";
  row.push_back(std::move(lag));
  row.push_back(Field::Number("format_level", member.format_level));
  return row;
}

absl::Status RunClusterStatus(const Globals& globals) {
  FIRMLOG_ASSIGN_OR_RETURN(const GroupInfo group, AskAboutGroup(globals));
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
    columns.insert(columns.begin() + 3, {"lag_entries", "lag"});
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
