#include "server/kafka/groups/group.h"

#include <algorithm>
#include <utility>

namespace firmlog::kafka {
namespace {

using Millis = std::chrono::milliseconds;

// An empty group waits this long for others that start at the same time.
constexpr Millis kGatheringTime{300};
constexpr Millis kPromiseLimit{30'000};
constexpr size_t kOverheadBytes = 128;

}  // namespace

size_t Applicant::bytes() const {
  size_t bytes = sizeof(*this) + request.group.size() +
                 request.protocol_type.size() + client_id.size() +
                 request.member.instance_id.value_or("").size();
  for (const JoinGroup::Protocol& protocol : request.protocols) {
    bytes +=
        kOverheadBytes + protocol.name.size() + protocol.metadata.bytes.size();
  }
  for (const std::string& topic : topics)
    bytes += kOverheadBytes + topic.size();
  return bytes;
}

const Blob* Group::Member::MetadataFor(const std::string& protocol) const {
  const auto& protocols = applicant.request.protocols;
  const auto found =
      std::ranges::find(protocols, protocol, &JoinGroup::Protocol::name);
  return found == protocols.end() ? nullptr : &found->metadata;
}

void Group::Member::Refuse(Error why) {
  if (joining) std::exchange(joining, {})({.error = why, .member_id = id});
  if (syncing) std::exchange(syncing, {})({.error = why});
}

void Group::Join(Applicant applicant, JoinReply reply, Instant now) {
  last_used_ = now;
  const MemberRef who = applicant.request.member;
  Member* member = FindByInstance(who.instance_id);
  Error error =
      who.id.empty() || (!who.instance_id && promised_.erase(who.id) != 0)
          ? Error::kNone
          : Identify(who, member);
  if (error == Error::kNone) error = CheckFits(applicant, member);
  if (error != Error::kNone)
    return reply({.error = error, .member_id = who.id});

  // So that one that gives up at once leaves no member behind.
  if (who.id.empty() && !who.instance_id && applicant.joins_in_two_steps) {
    promised_[applicant.new_id] = {now + kPromiseLimit, applicant.seat};
    return reply(
        {.error = Error::kMemberIdRequired, .member_id = applicant.new_id});
  }
  protocol_type_ = applicant.request.protocol_type;
  if (member == nullptr) {
    member = &members_.emplace_back(
        Member{.id = who.id.empty() ? applicant.new_id : who.id});
  }
  Rejoin(*member, std::move(applicant), std::move(reply), now);
}

void Group::Rejoin(Member& member, Applicant applicant, JoinReply reply,
                   Instant now) {
  const bool is_new = member.applicant.request.protocols.empty();
  const bool is_successor = !is_new && applicant.request.member.id.empty();
  // A restarted member knows nothing of what it had, so its metadata differs.
  const bool is_alike =
      is_successor
          ? applicant.topics == member.applicant.topics
          : applicant.request.protocols == member.applicant.request.protocols;
  const std::string former_id = member.id;
  member.Refuse(is_successor ? Error::kFencedInstanceId
                             : Error::kRebalanceInProgress);
  if (is_successor) member.id = applicant.new_id;
  member.applicant = std::move(applicant);
  member.heard_at = now;

  // A leader joins again when it wants to assign anew.
  const bool keeps_assignment =
      is_successor
          ? state_ == State::kStable && member.MetadataFor(protocol_) != nullptr
          : state_ == State::kSyncing ||
                (state_ == State::kStable && member.id != leader_);
  // A leader's successor is still told the former id, and so assigns nothing.
  if (is_alike && keeps_assignment) reply(JoinAnswer(member));
  if (leader_ == former_id) leader_ = member.id;
  if (is_alike && keeps_assignment) return;
  member.joining = std::move(reply);
  BeginRebalance(now);
}

void Group::Sync(SyncGroup::Request request, SyncReply reply, Instant now) {
  Member* member = nullptr;
  if (const Error error = Hear(request.member, now, member);
      error != Error::kNone)
    return reply({.error = error});
  if (request.protocol_type.value_or(protocol_type_) != protocol_type_ ||
      request.protocol.value_or(protocol_) != protocol_) {
    return reply({.error = Error::kInconsistentGroupProtocol});
  }
  if (state_ == State::kJoining)
    return reply({.error = Error::kRebalanceInProgress});
  if (state_ == State::kStable) return reply(SyncAnswer(*member));
  member->Refuse(Error::kRebalanceInProgress);
  member->syncing = std::move(reply);
  if (member->id != leader_) return;

  std::map<std::string, Blob> assignments;
  for (auto& [id, assignment] : request.assignments)
    assignments[id] = std::move(assignment);
  state_ = State::kStable;
  for (Member& each : members_) {
    each.assignment = std::move(assignments[each.id]);
    if (!each.syncing) continue;
    each.heard_at = now;
    std::exchange(each.syncing, {})(SyncAnswer(each));
  }
}

Error Group::Heartbeat(const MemberRef& who, Instant now) {
  Member* member = nullptr;
  const Error error = Hear(who, now, member);
  return error == Error::kNone && state_ == State::kJoining
             ? Error::kRebalanceInProgress
             : error;
}

Error Group::Leave(const MemberRef& who, Instant now) {
  if (promised_.erase(who.id) != 0) return Error::kNone;
  // An administrator names only the instance.
  Member* member = who.id.empty() ? FindByInstance(who.instance_id) : nullptr;
  const Error error = member == nullptr ? Identify(who, member) : Error::kNone;
  if (error == Error::kNone)
    RemoveIf([member](const Member& each) { return &each == member; }, now);
  return error;
}

Error Group::CheckCommit(const MemberRef& who, Instant now) {
  if (who.generation < 0 && members_.empty()) return Error::kNone;
  Member* member = nullptr;
  const Error error = Hear(who, now, member);
  // While the group is joining, members commit what they are giving up.
  return error == Error::kNone && state_ == State::kSyncing
             ? Error::kRebalanceInProgress
             : error;
}

void Group::Tick(Instant now) {
  if (!is_idle()) last_used_ = now;
  std::erase_if(promised_,
                [now](const auto& entry) { return entry.second.until <= now; });
  const bool sync_is_overdue = state_ == State::kSyncing && now >= deadline_;
  RemoveIf(
      [&](const Member& member) {
        const Millis timeout(member.applicant.request.session_timeout_ms);
        return !member.joining && !member.syncing &&
               (sync_is_overdue || now >= member.heard_at + timeout);
      },
      now);
  TryToEndJoining(now);
}

void Group::Dismiss(Error why) {
  for (Member& member : members_) member.Refuse(why);
}

bool Group::is_abandoned() const {
  return std::ranges::all_of(
             members_,
             [](const Member& member) {
               return member.applicant.seat->is_abandoned.load();
             }) &&
         std::ranges::all_of(promised_, [](const auto& entry) {
           return entry.second.seat->is_abandoned.load();
         });
}

size_t Group::bytes() const {
  size_t bytes = 0;
  for (const Member& member : members_)
    bytes += member.applicant.bytes() + member.assignment.bytes.size();
  return bytes;
}

bool Group::HasTopic(
    const std::function<bool(const std::string&)>& test) const {
  return std::ranges::any_of(members_, [&](const Member& member) {
    return std::ranges::any_of(member.applicant.topics, test);
  });
}

bool Group::has_topics() const {
  return HasTopic([](const std::string&) { return true; });
}

std::set<std::string> Group::topics() const {
  std::set<std::string> all;
  for (const Member& member : members_)
    all.insert(member.applicant.topics.begin(), member.applicant.topics.end());
  return all;
}

const char* Group::state_name() const {
  switch (state_) {
    case State::kJoining:
      return "PreparingRebalance";
    case State::kSyncing:
      return "CompletingRebalance";
    case State::kStable:
      return "Stable";
    case State::kEmpty:
      break;
  }
  return "Empty";
}

DescribeGroups::Group Group::Describe() const {
  const bool is_stable = state_ == State::kStable;
  DescribeGroups::Group group{.state = state_name(),
                              .protocol_type = protocol_type_,
                              .protocol = is_stable ? protocol_ : ""};
  for (const Member& member : members_) {
    group.members.push_back(
        {member.id, member.instance_id(), member.applicant.client_id,
         "/" + member.applicant.host,
         is_stable ? *member.MetadataFor(protocol_) : Blob(),
         is_stable ? member.assignment : Blob()});
  }
  return group;
}

Group::Member* Group::FindByInstance(const NullableString& instance_id) {
  const auto found =
      std::ranges::find(members_, instance_id, &Member::instance_id);
  return !instance_id || found == members_.end() ? nullptr : &*found;
}

Group::Member* Group::FindById(const std::string& id) {
  const auto found = std::ranges::find(members_, id, &Member::id);
  return found == members_.end() ? nullptr : &*found;
}

Error Group::Identify(const MemberRef& who, Member*& member) {
  member = who.instance_id ? FindByInstance(who.instance_id) : FindById(who.id);
  if (member == nullptr) return Error::kUnknownMemberId;
  return member->id == who.id ? Error::kNone : Error::kFencedInstanceId;
}

Error Group::Hear(const MemberRef& who, Instant now, Member*& member) {
  if (const Error error = Identify(who, member); error != Error::kNone)
    return error;
  if (who.generation != generation_) return Error::kIllegalGeneration;
  member->heard_at = now;
  return Error::kNone;
}

bool Group::AllSupport(const std::string& protocol,
                       const Member* except) const {
  return std::ranges::all_of(members_, [&](const Member& member) {
    return &member == except || member.MetadataFor(protocol) != nullptr;
  });
}

Error Group::CheckFits(const Applicant& applicant, const Member* member) const {
  const JoinGroup::Request& request = applicant.request;
  if (request.protocol_type.empty() ||
      (!members_.empty() && request.protocol_type != protocol_type_) ||
      std::ranges::none_of(request.protocols, [&](const auto& protocol) {
        return AllSupport(protocol.name, member);
      })) {
    return Error::kInconsistentGroupProtocol;
  }
  const bool is_full = member == nullptr &&
                       members_.size() + promised_.size() >= kMaxGroupMembers;
  const size_t replaced = member == nullptr ? 0 : member->applicant.bytes();
  return is_full || bytes() - replaced + applicant.bytes() > kMaxGroupBytes
             ? Error::kGroupMaxSizeReached
             : Error::kNone;
}

void Group::RemoveIf(const std::function<bool(const Member&)>& test,
                     Instant now) {
  const size_t removed = members_.remove_if([&](Member& member) {
    if (!test(member)) return false;
    member.Refuse(Error::kUnknownMemberId);
    return true;
  });
  if (removed != 0) BeginRebalance(now);
}

void Group::BeginRebalance(Instant now) {
  if (state_ == State::kEmpty) gathers_until_ = now + kGatheringTime;
  if (std::exchange(state_, State::kJoining) != State::kJoining) {
    deadline_ = now + RebalanceTimeout();
    for (Member& member : members_) {
      if (!member.syncing) continue;
      member.heard_at = now;
      member.Refuse(Error::kRebalanceInProgress);
    }
  }
  TryToEndJoining(now);
}

void Group::TryToEndJoining(Instant now) {
  if (state_ != State::kJoining) return;
  const auto has_joined = [](const Member& member) {
    return member.joining != nullptr;
  };
  if (!members_.empty() && now < deadline_ &&
      (now < gathers_until_ || !std::ranges::all_of(members_, has_joined)))
    return;
  // A static member keeps its place until its session ends.
  members_.remove_if([](const Member& member) {
    return !member.joining && !member.instance_id();
  });
  if (members_.empty()) {
    state_ = State::kEmpty;
    ++generation_;
    return;
  }
  deadline_ = now + RebalanceTimeout();
  const auto first = std::ranges::find_if(members_, has_joined);
  if (first == members_.end()) return;

  state_ = State::kSyncing;
  ++generation_;
  protocol_ = ElectProtocol();
  if (const Member* const leader = FindById(leader_);
      leader == nullptr || !leader->joining)
    leader_ = first->id;
  for (Member& member : members_) {
    if (!member.joining) continue;
    member.heard_at = now;
    std::exchange(member.joining, {})(JoinAnswer(member));
  }
}

// Each votes for its favourite among those that all support.
std::string Group::ElectProtocol() const {
  std::map<std::string, size_t> votes;
  for (const JoinGroup::Protocol& protocol :
       members_.front().applicant.request.protocols) {
    if (AllSupport(protocol.name, nullptr)) votes[protocol.name];
  }
  for (const Member& member : members_) {
    ++votes[std::ranges::find_if(member.applicant.request.protocols,
                                 [&](const auto& protocol) {
                                   return votes.contains(protocol.name);
                                 })
                ->name];
  }
  return std::ranges::max_element(
             votes, {}, [](const auto& entry) { return entry.second; })
      ->first;
}

Millis Group::RebalanceTimeout() const {
  int32_t longest = 0;
  for (const Member& member : members_) {
    const JoinGroup::Request& request = member.applicant.request;
    longest = std::max(longest, request.rebalance_timeout_ms > 0
                                    ? request.rebalance_timeout_ms
                                    : request.session_timeout_ms);
  }
  return Millis(longest);
}

JoinGroup::Response Group::JoinAnswer(const Member& member) const {
  JoinGroup::Response answer{Error::kNone, generation_, protocol_type_,
                             protocol_,    leader_,     member.id};
  if (member.id != leader_) return answer;
  for (const Member& each : members_)
    answer.members.push_back(
        {each.id, each.instance_id(), *each.MetadataFor(protocol_)});
  return answer;
}

SyncGroup::Response Group::SyncAnswer(const Member& member) const {
  return {Error::kNone, protocol_type_, protocol_, member.assignment};
}

}  // namespace firmlog::kafka
