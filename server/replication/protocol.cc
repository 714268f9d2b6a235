#include "server/replication/protocol.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "server/replication/etcd_watch.h"

namespace firmlog::replication {

Protocol::Protocol(Settings settings, uint64_t boot, Environment& environment,
                   engine::ReplicaLog& log, Backlog& backlog, Time now)
    : context_{std::move(settings), boot, environment, log, backlog, now},
      random_(boot),
      last_led_at_(now) {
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
  const bool listed = context_.record().Find(message.from) != nullptr;
  if (message.epoch == 0) {
    read_at_ = etcd_free_at_ = context_.now;
  } else if (message.epoch != promise || !listed) {
    read_at_ = std::min(read_at_, context_.now + context_.settings.heartbeat());
  }
  // Until it has read the record, its promise may be from an old copy.
  if (message.epoch < promise || !listed || IsRemoved()) return;
  if (auto* const append = std::get_if<Append>(&message.body)) {
    OnAppend(message.from, message.epoch, std::move(*append));
  } else if (message.epoch > promise) {
    return;
  } else if (const auto* const ack = std::get_if<Ack>(&message.body)) {
    if (leader_.has_value()) leader_->OnAck(message.from, *ack);
    if (election_.has_value()) election_->OnAck(message.from);
  } else if (election_.has_value()) {
    election_->OnReport(message.from, std::get<Report>(message.body));
  }
}

void Protocol::OnAppend(const std::string& from, uint64_t epoch,
                        Append append) {
  // The candidate has its epoch from an etcd that is not to be believed.
  if (append.canvass && !context_.etcd_fault.empty()) return;
  if (append.canvass && stalled_) return;
  if (epoch > context_.log.marks().promise && !EnterEpoch(epoch, from)) return;
  if (append.canvass) return OnCanvass(from);
  if (leader_.has_value()) return;
  if (!follower_.has_value()) {
    election_.reset();
    follower_.emplace(context_, from);
    if (leaving_) follower_->Leave();
    context_.environment.Notice(
        absl::StrFormat("following %s in epoch %d", from, epoch));
    review_at_ = {};
    last_leader_ = from;
  }
  if (from != follower_->leader()) return;
  if (!HearsLeader()) review_at_ = {};
  last_led_at_ = context_.now;
  if (context_.now >= review_at_) Review();
  ResetElectionTimer();
  if (const auto restart = follower_->OnAppend(std::move(append))) {
    halted_ = true;
    context_.environment.RequestRestart(*restart);
  }
}

void Protocol::OnCanvass(const std::string& from) {
  if (from != candidate_ || follower_.has_value()) {
    context_.Send(from, Report{.abstains = true});
    return;
  }
  ResetElectionTimer();
  context_.Send(from, OwnReport());
}

Report Protocol::OwnReport() const {
  Report report = ReportOn(context_);
  report.fresh = !last_leader_.empty() &&
                 context_.now - last_led_at_ < context_.settings.freshness();
  report.lacks_etcd = !context_.etcd_reachable;
  return report;
}

bool Protocol::EnterEpoch(uint64_t epoch, std::string leader) {
  election_.reset();
  leader_.reset();
  follower_.reset();
  candidate_ = std::move(leader);
  halted_ = !context_.log.Mark(
      [epoch](engine::ReplicaMarks& marks) { marks.promise = epoch; });
  entered_at_ = context_.now;
  Review();
  ResetElectionTimer();
  return !halted_;
}

void Protocol::OnEtcdReply(const std::optional<VersionedRecord>& reply) {
  etcd_busy_ = false;
  // A full etcd refuses swaps, and answers reads.
  if ((reply.has_value() || !asked_to_swap_) &&
      std::exchange(context_.etcd_reachable, reply.has_value()) && !reply) {
    context_.environment.Warn("etcd does not answer");
  }
  if (asked_to_swap_) {
    context_.swaps_fail_until =
        reply.has_value() ? Time()
                          : context_.now + context_.settings.remedy_interval();
  }
  // A swap that got no answer may have landed.
  must_read_ = !reply.has_value();
  etcd_free_at_ = context_.now + context_.settings.heartbeat();
  if (halted_ || !reply.has_value()) return;

  const engine::ReplicaMarks& marks = context_.log.marks();
  const bool is_first = context_.known.revision == 0;
  if (is_first && marks.promise == 0 && marks.suspect == 0 &&
      (reply->revision == 0 ||
       (reply->record.store_id == context_.log.store_id() &&
        reply->record.epoch < marks.founding_epoch))) {
    if (!revision_to_replace_.has_value()) etcd_free_at_ = context_.now;
    revision_to_replace_ = reply->revision;
    return;
  }
  if (is_first && reply->revision != 0 && !CheckBelonging(reply->record))
    return;
  const std::string fault = FaultOf(*reply, context_, promise_when_asked_);
  if (std::exchange(context_.etcd_fault, fault) != fault) {
    if (fault.empty()) {
      context_.environment.Notice("etcd has the group's record again");
    } else {
      context_.environment.Warn(fault +
                                ": the group can neither elect nor evict");
    }
  }
  must_read_ = !fault.empty();
  if (!fault.empty() || reply->revision <= context_.known.revision) return;
  etcd_free_at_ = context_.now;
  Adopt(*reply);
}

void Protocol::Adopt(const VersionedRecord& reply) {
  const GroupRecord& record = reply.record;
  const std::string& self = context_.settings.self.name;
  // One that is still empty may join a group that has started over.
  const bool starts_afresh =
      context_.log.end() == 0 && context_.known.revision != 0 &&
      std::ranges::none_of(record.in_sync, [this](const Incarnation& member) {
        return context_.record().IsInSync(member);
      });
  const std::string unlisted_before = WhyUnlisted();
  halted_ = !context_.log.Mark([&](engine::ReplicaMarks& marks) {
    if (starts_afresh) marks.registered = 0;
    marks.etcd_cluster = reply.cluster;
    marks.etcd_revision = reply.revision;
    marks.in_sync_since = std::max(marks.in_sync_since, record.in_sync_since);
    if (record.Find(self) != nullptr) marks.registered = 1;
  });
  if (halted_) return;
  const VersionedRecord before = std::exchange(context_.known, reply);
  if (before.record.in_sync != record.in_sync) {
    std::string names;
    for (const Incarnation& member : record.in_sync) names += " " + member.name;
    context_.environment.Notice("in sync:" + names);
  }
  if (const std::string unlisted = WhyUnlisted();
      !unlisted.empty() && unlisted != unlisted_before) {
    context_.environment.Warn(self + " " + unlisted);
  }
  if (IsRemoved()) follower_.reset();

  if (record.epoch > context_.log.marks().promise) {
    if (!EnterEpoch(record.epoch, record.leader)) return;
    // An earlier run may have led the epoch that it finds at its start, and
    // sent entries that the disk no longer has.
    const bool is_new =
        before.revision != 0 || revision_to_replace_.has_value();
    if (is_new && record.leader == self && record.IsInSync(context_.self())) {
      election_.emplace(context_);
    }
  }
  if (leader_.has_value()) {
    leader_->OnNewRevision();
  } else {
    Review();
  }
}

bool Protocol::CheckBelonging(const GroupRecord& record) {
  const engine::ReplicaMarks& marks = context_.log.marks();
  const bool seeded = marks.suspect != 0 || marks.promise != 0;
  if (!seeded && marks.made_to_found != 0 && context_.log.end() == 0 &&
      record.store_id != context_.log.store_id()) {
    context_.environment.Notice("another member has founded the group");
    context_.environment.RequestRestart(Restart::kDiscard);
  } else if (!seeded && marks.founding_epoch != 0 &&
             !record.IsInSync(context_.self())) {
    context_.log.Fail(absl::FailedPreconditionError(
        "this member is to start over, but another has founded the group "
        "meanwhile: keep this store, and give every member a new --group"));
  } else if (record.store_id != context_.log.store_id()) {
    context_.log.Fail(absl::FailedPreconditionError(absl::StrFormat(
        "the group holds the store %s, but this member has %s: give it the "
        "right group, or empty directories",
        pmem::FormatStoreId(record.store_id),
        pmem::FormatStoreId(context_.log.store_id()))));
  } else if (!seeded && !record.IsInSync(context_.self())) {
    context_.log.Fail(absl::FailedPreconditionError(
        "the group exists already, and this store has run outside it: give "
        "this member empty directories"));
  } else {
    return true;
  }
  halted_ = true;
  return false;
}

bool Protocol::Step() {
  if (halted_) return false;
  WatchDisk();
  if (!stalled_ && election_.has_value() && election_->Step(OwnReport()))
    Lead();
  bool copied = false;
  if (!stalled_ && leader_.has_value()) {
    last_led_at_ = context_.now;
    leader_->Step();
  } else if (follower_.has_value()) {
    copied = follower_->Step();
  }
  if (context_.now >= review_at_) Review();
  TalkToEtcd();
  return copied;
}

void Protocol::WatchDisk() {
  const uint64_t durable = context_.log.durable();
  if (std::exchange(durable_, durable) != durable) writing_since_.reset();
  if (durable != context_.log.end() && !writing_since_.has_value()) {
    writing_since_ = context_.now;
  }
  const bool stalled =
      writing_since_.has_value() &&
      context_.now - *writing_since_ > context_.settings.lag_limit();
  if (std::exchange(stalled_, stalled) != stalled) review_at_ = {};
  if (stalled_) ResetElectionTimer();
}

void Protocol::Lead() {
  engine::ReplicaLog& log = context_.log;
  const engine::EpochStart start{log.marks().promise, log.end() + 1};
  halted_ = !log.Mark([&](engine::ReplicaMarks& marks) {
    marks.synced = start;
    marks.synced_after = log.history().back().epoch;
    marks.suspect = 0;
  });
  if (halted_) return;
  const bool leader_is_lost =
      !election_->Heard(last_leader_) &&
      context_.now - last_led_at_ >= context_.settings.timeout / 2;
  election_.reset();
  ++elections_won_;
  context_.vouched = true;
  context_.environment.Notice(absl::StrFormat("leading epoch %d", start.epoch));
  leader_.emplace(context_, leader_is_lost ? last_leader_ : "");
  last_leader_ = context_.settings.self.name;
  review_at_ = {};
  if (leaving_) leader_->HandOver("");
}

void Protocol::Ship() {
  if (!halted_ && !stalled_ && leader_.has_value()) leader_->Ship();
}

std::optional<GroupRecord> Protocol::ProposeFounding() const {
  const Settings& settings = context_.settings;
  const uint64_t epoch = context_.log.marks().founding_epoch;
  if (!revision_to_replace_.has_value() ||
      (!settings.bootstrap && epoch == 0)) {
    return std::nullopt;
  }
  return GroupRecord{
      .store_id = context_.log.store_id(),
      .epoch = std::max(epoch, context_.log.history().back().epoch + 1),
      .leader = settings.self.name,
      .members = {settings.self},
      .in_sync = {context_.self()},
      .min_in_sync = settings.min_in_sync.value_or(MajorityOf(1)),
      .keeps_majority = !settings.min_in_sync.has_value()};
}

std::optional<GroupRecord> Protocol::ProposeMembership() const {
  const Member& self = context_.settings.self;
  const Member* const listed = context_.record().Find(self.name);
  if (listed != nullptr ? *listed == self
                        : context_.log.marks().registered != 0 ||
                              context_.record().members.size() >= kMaxMembers) {
    return std::nullopt;
  }
  GroupRecord record = context_.record();
  std::erase_if(record.members,
                [&](const Member& member) { return member.name == self.name; });
  record.members.push_back(self);
  return record;
}

std::optional<GroupRecord> Protocol::ProposeElection() const {
  const engine::ReplicaMarks& marks = context_.log.marks();
  const GroupRecord& known = context_.record();
  const bool lets_others_first =
      marks.suspect != 0 ||
      context_.log.shortage() == engine::Shortage::kOfRecords;
  const Duration delay =
      lets_others_first ? context_.settings.timeout : Duration();
  if (context_.now < stand_at_ + delay || leaving_ ||
      known.epoch != marks.promise || !known.IsInSync(context_.self())) {
    return std::nullopt;
  }
  GroupRecord record = known;
  ++record.epoch;
  record.leader = context_.settings.self.name;
  return record;
}

std::optional<GroupRecord> Protocol::Propose() {
  if (must_read_ || stalled_) return std::nullopt;
  if (context_.known.revision == 0) return ProposeFounding();
  if (auto record = ProposeMembership()) return record;
  if (election_.has_value()) return election_->Propose();
  return leader_.has_value() ? leader_->Propose() : ProposeElection();
}

void Protocol::TalkToEtcd() {
  if (halted_ || etcd_busy_ || context_.now < etcd_free_at_) return;
  if (std::optional<GroupRecord> record = Propose()) {
    const VersionedRecord& known = context_.known;
    const int64_t revision =
        known.revision != 0 ? known.revision : revision_to_replace_.value_or(0);
    if (record->in_sync != known.record.in_sync ||
        record->min_in_sync != known.record.min_in_sync) {
      record->in_sync_since = revision + 1;
    }
    asked_to_swap_ = true;
    context_.environment.SwapRecord(revision, *record);
  } else if (context_.now >= read_at_ ||
             (must_read_ && context_.etcd_fault.empty())) {
    asked_to_swap_ = false;
    context_.environment.ReadRecord();
  } else {
    // Looking for something to propose is too much work for every step.
    etcd_free_at_ = context_.now + std::chrono::milliseconds(1);
    return;
  }
  etcd_busy_ = true;
  promise_when_asked_ = context_.log.marks().promise;
  const bool led = leader_.has_value() || follower_.has_value();
  read_at_ = context_.now + context_.settings.timeout / (led ? 2 : 5);
}

std::chrono::milliseconds Protocol::patience() const {
  if (election_.has_value() && election_->Propose().has_value()) {
    return std::chrono::milliseconds(2);
  }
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

}  // namespace firmlog::replication
