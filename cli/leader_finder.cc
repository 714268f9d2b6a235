#include "cli/leader_finder.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <set>
#include <utility>

#include "client/cpp/address.h"
#include "firmlog/units.h"
#include "pmem/check.h"

namespace firmlog::cli {
namespace {

// How long a daemon may hold up the search.
std::chrono::nanoseconds VisitLimit(const Globals& globals) {
  return std::min<std::chrono::nanoseconds>(globals.timeout,
                                            std::chrono::seconds(2));
}

// A leader that refuses may have been deposed without knowing it.
enum class Authority : uint8_t { kNone, kKnowsLeader, kLeads, kServes };

Authority AuthorityOf(const Sighting& sighting) {
  const ServerInfo& info = sighting.info;
  if (info.group.empty()) return Authority::kServes;
  if (info.role == "leader") {
    return info.refusal.ok() ? Authority::kServes : Authority::kLeads;
  }
  return sighting.leader_address.empty() ? Authority::kNone
                                         : Authority::kKnowsLeader;
}

absl::StatusOr<Sighting> Ask(std::shared_ptr<Client> client,
                             std::chrono::nanoseconds limit) {
  Sighting sighting{std::move(client)};
  FIRMLOG_ASSIGN_OR_RETURN(sighting.info, sighting.client->GetInfo({limit}));
  sighting.leader_address = LeaderOf(sighting.info.refusal);
  if (sighting.info.role == "leader") sighting.leader = sighting.info.member;
  return sighting;
}

// GetInfo gives only one of the leader's name and address.
Sighting WithLeaderNamed(Sighting sighting, std::chrono::nanoseconds limit) {
  if (sighting.leader.empty() == sighting.leader_address.empty()) {
    return sighting;
  }
  const absl::StatusOr<GroupInfo> group = sighting.client->GetGroup({limit});
  if (!group.ok()) return sighting;
  for (const GroupMember& member : group->members) {
    if (member.name == sighting.leader ||
        member.client_address == sighting.leader_address) {
      sighting.leader = member.name;
      sighting.leader_address = member.client_address;
      break;
    }
  }
  return sighting;
}

}  // namespace

Fields StandingOf(const Globals& globals, const Sighting& sighting) {
  const ServerInfo& info = sighting.info;
  const std::string why(info.refusal.message());
  Fields fields = {Field::Text("role", info.role)};
  if (globals.json || !info.group.empty()) {
    fields = {Field::Text("member", info.member),
              Field::Text("role", info.role)
                  .Shown(info.role + " in the group " + info.group),
              Field::Text("leader", sighting.leader),
              Field::Text("leader_address", sighting.leader_address)};
  }
  if (!globals.json) {
    fields.push_back(Field::Text(
        "appends", info.refusal.ok() ? "accepted" : "refused: " + why));
    return fields;
  }
  fields.push_back(Field::Text("group", info.group));
  fields.push_back(Field::Text(
      "refusal",
      info.refusal.ok() ? "" : ReasonName(DetailOf(info.refusal).reason)));
  fields.push_back(Field::Text("refusal_message", why));
  return fields;
}

absl::StatusOr<LeaderFinder> LeaderFinder::Open(const Globals& globals) {
  LeaderFinder finder(globals);
  FIRMLOG_ASSIGN_OR_RETURN(const auto endpoints,
                           client::ParseAddress(globals.server));
  for (const client::Endpoint& endpoint : endpoints) {
    finder.addresses_.push_back(endpoint.Address());
  }
  FIRMLOG_ASSIGN_OR_RETURN(finder.given_, Connect(globals));
  return finder;
}

absl::StatusOr<Sighting> LeaderFinder::AskGiven() {
  const std::chrono::nanoseconds limit = VisitLimit(globals_);
  absl::StatusOr<Sighting> sighting = Ask(given_, limit);
  if (HasReason(sighting.status(), Reason::kDeadlineExceeded) &&
      limit < globals_.timeout) {
    Say("no daemon answers; waiting up to " + FormatDuration(globals_.timeout));
    sighting = Ask(given_, globals_.timeout - limit);
  }
  FIRMLOG_RETURN_IF_ERROR(sighting.status());
  return WithLeaderNamed(*std::move(sighting), limit);
}

absl::StatusOr<Sighting> LeaderFinder::Visit(const std::string& address) const {
  FIRMLOG_ASSIGN_OR_RETURN(ClientOptions options, ClientOptionsOf(globals_));
  options.timeout = VisitLimit(globals_);
  FIRMLOG_ASSIGN_OR_RETURN(auto client, Client::Connect(address, options));
  return Ask(std::move(client), options.timeout);
}

absl::StatusOr<Sighting> LeaderFinder::Find(const std::string& hint) {
  const std::chrono::nanoseconds limit = VisitLimit(globals_);
  absl::StatusOr<Sighting> best = absl::UnavailableError("nobody was asked");
  std::deque<std::string> untried = {hint};
  // Returns whether the search is over.
  const auto consider = [&](absl::StatusOr<Sighting> sighting) {
    if (!sighting.ok()) return false;
    untried.push_front(sighting->leader_address);
    if (!best.ok() || AuthorityOf(*sighting) > AuthorityOf(*best)) {
      best = std::move(sighting);
    }
    return AuthorityOf(*best) == Authority::kServes;
  };
  bool done = found_ != nullptr && consider(Ask(found_, limit));
  if (!done) {
    // The others are worth a long wait only if there is nothing else to show.
    auto given = best.ok() ? Ask(given_, limit) : AskGiven();
    if (!best.ok()) FIRMLOG_RETURN_IF_ERROR(given.status());
    done = consider(std::move(given));
  }
  if (has_several_addresses()) {
    untried.insert(untried.end(), addresses_.begin(), addresses_.end());
  }
  for (std::set<std::string> tried = {""}; !done && !untried.empty();) {
    const std::string address = std::move(untried.front());
    untried.pop_front();
    if (tried.insert(address).second) done = consider(Visit(address));
  }
  found_ = best->client == given_ ? nullptr : best->client;
  return WithLeaderNamed(*std::move(best), limit);
}

}  // namespace firmlog::cli
