// Protocol: what a member tells its clients and its operator. Safety rests only
// on requests being refused while it does not lead.

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "server/replication/protocol.h"

namespace firmlog::replication {

bool Protocol::IsRemoved() const {
  return context_.known.revision != 0 && context_.log.marks().registered != 0 &&
         context_.record().Find(context_.settings.self.name) == nullptr;
}

// This and WhyUnled() are said of the member.
std::string Protocol::WhyUnlisted() const {
  if (IsRemoved()) return kRemovedText;
  if (context_.record().Find(context_.settings.self.name) != nullptr ||
      context_.record().members.size() < kMaxMembers) {
    return "";
  }
  return absl::StrFormat(
      "cannot join: the group has %d members, which is the limit", kMaxMembers);
}

bool Protocol::HearsLeader() const {
  return context_.now - last_led_at_ <= context_.settings.lag_limit();
}

std::string Protocol::WhyUnled() const {
  const std::string text =
      follower_.has_value()
          ? "is not the leader, and no longer hears from " + follower_->leader()
          : "is not the leader, and knows of none";
  if (!context_.etcd_fault.empty())
    return absl::StrCat(text, ": ", context_.etcd_fault);
  if (!context_.etcd_reachable) return text + ": it has no answer from etcd";
  const std::string obstacle = Obstacle();
  return obstacle.empty() ? text : absl::StrCat(text, ": it ", obstacle);
}

engine::Closure Protocol::WhyNotLeading() const {
  const GroupRecord& record = context_.record();
  const std::string& self = context_.settings.self.name;
  const Member* leader = record.Find(record.leader);
  if (const std::string unlisted = WhyUnlisted(); !unlisted.empty()) {
    return {.leader_address = leader != nullptr ? leader->client_address : "",
            .message = absl::StrCat(self, " ", unlisted)};
  }
  if (follower_.has_value()) {
    leader = HearsLeader() ? record.Find(follower_->leader()) : nullptr;
  } else if (stalled_) {
    return {.message = self + " cannot lead: its disk has stalled"};
  } else if (record.epoch != context_.log.marks().promise ||
             record.leader == self ||
             context_.now - entered_at_ > context_.settings.timeout) {
    // Otherwise it is about to hear from the record's.
    leader = nullptr;
  }
  if (leader == nullptr) return {.message = self + " " + WhyUnled()};
  return {.leader_address = leader->client_address,
          .message = absl::StrFormat("%s is not the leader: %s is, at %s", self,
                                     leader->name, leader->client_address)};
}

// Refuses requests unless it leads, and sends away the reads that would wait in
// vain for records.
void Protocol::Review() {
  engine::ReplicaLog& log = context_.log;
  review_at_ = context_.now + context_.settings.heartbeat();
  const bool leads = leader_.has_value() && !stalled_;
  if (!leads) log.Close(WhyNotLeading());

  const std::string& self = context_.settings.self.name;
  const absl::Status refusal = log.refusal();
  std::string cause;
  if (leader_.has_value() ? stalled_ || !leader_->serving()
                          : IsRemoved() || !HearsLeader()) {
    // A leader that it has only read of in etcd is no cause.
    cause = IsRemoved() || LeaderOf(refusal).empty()
                ? std::string(refusal.message())
                : self + " has not yet heard from the new leader";
  } else if (follower_.has_value()) {
    if (const std::string why = follower_->Hindrance(); !why.empty()) {
      cause = absl::StrCat(self, " gets no new records: ", why);
    }
  }
  // The other causes have been told already.
  if (!std::exchange(dismissing_, !cause.empty()) && dismissing_ && !leads &&
      !IsRemoved()) {
    context_.environment.Warn(cause);
  }
  log.DismissReaders(
      dismissing_
          ? WithLeader(Refusal(Reason::kNotLeader, cause), LeaderOf(refusal))
          : absl::OkStatus(),
      IsRemoved());
}

std::string Protocol::Obstacle() const {
  if (std::string unlisted = WhyUnlisted(); !unlisted.empty()) return unlisted;
  if (stalled_) return "cannot write: its disk has stalled";
  if (election_.has_value()) return election_->obstacle();
  if (leader_.has_value()) return leader_->Troubles(/*lags_too=*/false);
  if (follower_.has_value() && HearsLeader()) return follower_->Hindrance();
  if (context_.known.revision == 0 || context_.now < stand_at_ ||
      context_.record().IsInSync(context_.self())) {
    return "";
  }
  return "cannot lead: it is not in sync, and waits for a member that is";
}

MemberStatus Protocol::Status() const {
  const engine::ReplicaLog& log = context_.log;
  MemberStatus status{
      .role = follower_ && HearsLeader() ? Role::kFollower : Role::kUnled,
      .refusal = log.refusal(),
      .shortage = log.shortage(),
      .suspect = log.marks().suspect != 0,
      .member_id = log.marks().member_id,
      .epoch = log.marks().promise,
      .end = log.end(),
      .committed = log.committed(),
      .elections_won = elections_won_,
      .etcd_reachable = context_.etcd_reachable,
      .etcd_fault = context_.etcd_fault,
      .obstacle = Obstacle(),
      .record = context_.record()};
  if (!leader_.has_value() || stalled_) return status;
  status.role = Role::kLeader;
  if (status.refusal.ok() && leader_->jammed()) {
    status.refusal = Refusal(Reason::kUnavailable,
                             "appends wait for the archive or a checkpoint: "
                             "the leader's disk has stalled");
  }
  status.serving =
      status.refusal.ok() && status.shortage != engine::Shortage::kOfRecords;
  for (const auto& [name, follower] : leader_->followers()) {
    // One that never has kept up is counted from the epoch's start.
    const Time since = std::max(follower.kept_up_at, leader_->began_at());
    status.followers.push_back(
        {name, follower.durable, context_.now - since, follower.level});
  }
  return status;
}

}  // namespace firmlog::replication
