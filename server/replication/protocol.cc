#include "server/replication/protocol.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "absl/strings/str_format.h"

namespace firmlog::replication {

Protocol::Protocol(Settings settings, uint64_t boot, Environment& environment,
                   engine::ReplicaLog& log, Backlog& backlog, Time now)
    : context_{std::move(settings), boot, environment, log, backlog, now},
      random_(boot) {
  backlog.StartAfter(log.end());
  ResetElectionTimer();
}

void Protocol::ResetElectionTimer() {
  const Duration timeout = context_.settings.timeout;
  stand_at_ =
      context_.now + timeout + Duration(random_() % (timeout / 3).count());
}

void Protocol::OnMessage(Message message) {
  if (halted_ || message.store_id != context_.log.store_id()) return;
  const uint64_t promise = context_.log.marks().promise;
  if (message.epoch != promise ||
      context_.record().Find(message.from) == nullptr) {
    read_at_ = std::min(read_at_, context_.now + context_.settings.heartbeat());
  }
  if (message.epoch < promise) return;
  if (auto* const append = std::get_if<Append>(&message.body)) {
    OnAppend(message.from, message.epoch, std::move(*append));
  } else if (message.epoch > promise) {
    return;
  } else if (const auto* const ack = std::get_if<Ack>(&message.body)) {
    if (leader_.has_value()) leader_->OnAck(message.from, *ack);
  } else if (context_.record().Find(message.from) != nullptr) {
    reports_[message.from] = std::get<Report>(message.body);
  }
}

void Protocol::OnAppend(const std::string& from, uint64_t epoch,
                        Append append) {
  if (epoch > context_.log.marks().promise && !EnterEpoch(epoch)) return;
  if (leader_.has_value()) return;
  if (!follower_.has_value()) {
    follower_.emplace(context_, from);
    if (leaving_) follower_->Leave();
    context_.environment.Notice(
        absl::StrFormat("following %s in epoch %d", from, epoch));
    RefuseRequests();
  }
  ResetElectionTimer();
  if (const auto restart = follower_->OnAppend(std::move(append))) {
    halted_ = true;
    context_.environment.RequestRestart(*restart);
  }
}

bool Protocol::EnterEpoch(uint64_t epoch) {
  leader_.reset();
  follower_.reset();
  reports_.clear();
  halted_ = !context_.log.Promise(epoch);
  RefuseRequests();
  ResetElectionTimer();
  return !halted_;
}

void Protocol::RefuseRequests() {
  const GroupRecord& record = context_.record();
  const std::string& self = context_.settings.self.name;
  const Member* leader = nullptr;
  if (follower_.has_value()) {
    leader = record.Find(follower_->leader());
  } else if (record.epoch == context_.log.marks().promise &&
             record.leader != self) {
    leader = record.Find(record.leader);
  }
  if (leader == nullptr) {
    context_.log.Close({.message = absl::StrFormat(
                            "%s is not the leader, and knows of none", self)});
    return;
  }
  context_.log.Close(
      {.leader_address = leader->client_address,
       .message = absl::StrFormat("%s is not the leader: %s is, at %s", self,
                                  leader->name, leader->client_address)});
}

void Protocol::OnEtcdReply(const std::optional<VersionedRecord>& reply) {
  etcd_busy_ = false;
  if (std::exchange(etcd_reachable_, reply.has_value()) && !reply) {
    context_.environment.Notice("etcd does not answer");
  }
  const bool is_news = reply && reply->revision > context_.known.revision;
  etcd_free_at_ = context_.now;
  if (!is_news) etcd_free_at_ += context_.settings.heartbeat();
  if (halted_ || !is_news || !CheckRecord(*reply)) return;
  const VersionedRecord before = std::exchange(context_.known, *reply);
  if (before.record.in_sync != reply->record.in_sync) {
    std::string names;
    for (const Incarnation& member : reply->record.in_sync) {
      names += " " + member.name;
    }
    context_.environment.Notice("in sync:" + names);
  }
  ExplainIfUnlisted(before);
  ObeyRecord(before.record.leader);
}

void Protocol::ExplainIfUnlisted(const VersionedRecord& before) {
  const std::string& self = context_.settings.self.name;
  const GroupRecord& record = context_.record();
  if (record.Find(self) != nullptr) return;
  if (context_.log.marks().registered != 0) {
    if (before.revision == 0 || before.record.Find(self) != nullptr) {
      context_.environment.Notice(
          "this member was removed, or comes from another group: it can join "
          "only with empty directories");
    }
  } else if (before.record.members.size() < kMaxMembers &&
             record.members.size() >= kMaxMembers) {
    context_.environment.Notice(absl::StrFormat(
        "cannot join: the group has %d members, which is the limit",
        kMaxMembers));
  }
}

bool Protocol::CheckRecord(const VersionedRecord& reply) {
  const engine::ReplicaMarks& marks = context_.log.marks();
  const GroupRecord& record = reply.record;
  const bool seeded = marks.suspect != 0 || marks.promise != 0;
  if (record.store_id != context_.log.store_id()) {
    context_.log.Fail(absl::FailedPreconditionError(absl::StrFormat(
        "the group holds the store %s, but this member has %s: give it the "
        "right group, or empty directories",
        pmem::FormatStoreId(record.store_id),
        pmem::FormatStoreId(context_.log.store_id()))));
  } else if (!seeded && !record.IsInSync(context_.self())) {
    context_.log.Fail(absl::FailedPreconditionError(
        "the group exists already, and this store has run outside it: give "
        "this member empty directories"));
  } else if (record.Find(context_.settings.self.name) == nullptr ||
             marks.registered != 0 || context_.log.SetRegistered()) {
    return true;
  }
  halted_ = true;
  return false;
}

// It leads only an epoch that it is entering now. So a leader that restarts,
// and may have lost entries that it sent, needs a new one.
void Protocol::ObeyRecord(const std::string& previous_leader) {
  const GroupRecord& record = context_.record();
  if (record.epoch > context_.log.marks().promise) {
    const bool timed_out = context_.now >= stand_at_;
    if (!EnterEpoch(record.epoch)) return;
    if (record.leader == context_.settings.self.name &&
        record.IsInSync(context_.self()) && context_.log.marks().suspect == 0) {
      ++elections_won_;
      context_.environment.Notice(
          absl::StrFormat("leading epoch %d", record.epoch));
      leader_.emplace(context_, timed_out ? previous_leader : "");
    }
  }
  if (leader_.has_value()) {
    leader_->OnNewRevision();
  } else {
    RefuseRequests();
  }
}

bool Protocol::Step() {
  if (halted_) return false;
  bool copied = false;
  if (leader_.has_value()) {
    leader_->Step();
  } else if (follower_.has_value()) {
    copied = follower_->Step();
  } else {
    CompareWithSuspects();
  }
  TalkToEtcd();
  return copied;
}

void Protocol::Ship() {
  if (!halted_ && leader_.has_value()) leader_->Ship();
}

// No journal changes in an epoch without a leader, so its reports stay true.
void Protocol::CompareWithSuspects() {
  engine::ReplicaLog& log = context_.log;
  const GroupRecord& record = context_.record();
  const Incarnation self = context_.self();
  if (log.marks().suspect == 0 || context_.known.revision == 0 ||
      !record.leader.empty() || record.epoch != log.marks().promise) {
    return;
  }
  const Report own{self.id, log.history().back().epoch, log.end()};
  if (context_.now >= report_at_) {
    report_at_ = context_.now + context_.settings.heartbeat();
    for (const Incarnation& member : record.in_sync) {
      if (member.name != self.name) context_.Send(member.name, own);
    }
  }
  if (!record.IsInSync(self)) return;
  for (const Incarnation& member : record.in_sync) {
    if (member == self) continue;
    const auto found = reports_.find(member.name);
    if (found == reports_.end()) return;
    const Report& other = found->second;
    // Another id means that the store that was in sync is gone.
    if (other.member_id == member.id &&
        std::tie(other.last_epoch, other.end, member.name) >
            std::tie(own.last_epoch, own.end, self.name)) {
      return;
    }
  }
  context_.environment.Notice(absl::StrFormat(
      "every member in sync had a damaged journal, and this one's is the "
      "longest: acknowledged entries after %d, if there were any, are lost",
      own.end));
  halted_ = !log.SetSuspect(false);
  stand_at_ = context_.now;
}

std::optional<GroupRecord> Protocol::ProposeMembership() const {
  const Settings& settings = context_.settings;
  const engine::ReplicaMarks& marks = context_.log.marks();
  if (context_.known.revision == 0) {
    if (!settings.bootstrap || marks.promise != 0 || marks.suspect != 0) {
      return std::nullopt;
    }
    return GroupRecord{.store_id = context_.log.store_id(),
                       .epoch = context_.log.history().back().epoch + 1,
                       .leader = settings.self.name,
                       .members = {settings.self},
                       .in_sync = {context_.self()},
                       .min_in_sync = settings.min_in_sync};
  }
  const Member* const listed = context_.record().Find(settings.self.name);
  if (listed != nullptr ? *listed == settings.self
                        : marks.registered != 0 ||
                              context_.record().members.size() >= kMaxMembers) {
    return std::nullopt;
  }
  GroupRecord record = context_.record();
  std::erase_if(record.members, [&](const Member& member) {
    return member.name == settings.self.name;
  });
  record.members.push_back(settings.self);
  return record;
}

std::optional<GroupRecord> Protocol::ProposeElection() const {
  const engine::ReplicaMarks& marks = context_.log.marks();
  const GroupRecord& known = context_.record();
  if (context_.now < stand_at_ || leaving_ || known.epoch != marks.promise ||
      !known.IsInSync(context_.self())) {
    return std::nullopt;
  }
  // A suspect lets the others stand first, and then only fences.
  const bool suspect = marks.suspect != 0;
  if (suspect && (known.leader.empty() ||
                  context_.now < stand_at_ + context_.settings.timeout)) {
    return std::nullopt;
  }
  GroupRecord record = known;
  ++record.epoch;
  record.leader = suspect ? "" : context_.settings.self.name;
  return record;
}

std::optional<GroupRecord> Protocol::Propose() {
  if (auto record = ProposeMembership()) return record;
  return leader_.has_value() ? leader_->Propose() : ProposeElection();
}

void Protocol::TalkToEtcd() {
  if (halted_ || etcd_busy_ || context_.now < etcd_free_at_) return;
  if (const std::optional<GroupRecord> record = Propose()) {
    context_.environment.SwapRecord(context_.known.revision, *record);
  } else if (context_.now >= read_at_) {
    context_.environment.ReadRecord();
  } else {
    // Looking for something to propose is too much work for every step.
    etcd_free_at_ = context_.now + std::chrono::milliseconds(1);
    return;
  }
  etcd_busy_ = true;
  const bool led = leader_.has_value() || follower_.has_value();
  read_at_ = context_.now + context_.settings.timeout / (led ? 2 : 5);
}

std::chrono::milliseconds Protocol::patience() const {
  if (leader_.has_value()
          ? leader_->has_unsent_commit()
          : follower_.has_value() && follower_->waits_for_room()) {
    return std::chrono::milliseconds(2);
  }
  return std::chrono::ceil<std::chrono::milliseconds>(
      context_.settings.heartbeat() / 2);
}

void Protocol::Leave() {
  leaving_ = true;
  if (leader_.has_value()) leader_->HandOver("");
  if (follower_.has_value()) follower_->Leave();
}

MemberStatus Protocol::Status() const {
  const engine::ReplicaLog& log = context_.log;
  MemberStatus status{.role = follower_ ? Role::kFollower : Role::kUnled,
                      .suspect = log.marks().suspect != 0,
                      .member_id = log.marks().member_id,
                      .epoch = log.marks().promise,
                      .end = log.end(),
                      .committed = log.committed(),
                      .elections_won = elections_won_,
                      .etcd_reachable = etcd_reachable_,
                      .record = context_.record()};
  if (!leader_.has_value()) return status;
  status.role = Role::kLeader;
  status.serving = leader_->serving();
  for (const auto& [name, follower] : leader_->followers()) {
    // One that never has kept up is counted from the epoch's start.
    const Time since = std::max(follower.kept_up_at, leader_->began_at());
    status.followers.push_back({name, follower.durable, context_.now - since});
  }
  return status;
}

}  // namespace firmlog::replication
