#include "server/replication/leader.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "server/engine/format/levels.h"

namespace firmlog::replication {
namespace {

// A commit that no entry carries to the followers by then goes by itself.
constexpr Duration kCommitDelay = std::chrono::milliseconds(2);

}  // namespace

Leader::Leader(Context& context, const std::string& lost)
    : context_(context),
      history_(context.log.history()),
      began_at_(context.now),
      unstuck_at_(context.now),
      beat_at_(context.now),
      unburdened_at_(context.now) {
  const uint64_t epoch = context_.log.marks().promise;
  history_.push_back({epoch, context_.log.end() + 1});
  context_.log.BeginEpoch(epoch);
  for (const Member& member : context_.record().members) {
    if (member.name != lost) followers_[member.name].kept_up_at = context_.now;
  }
  OnNewRevision();
}

void Leader::OnNewRevision() {
  const GroupRecord& record = context_.record();
  awaited_ = {record.in_sync.begin(), record.in_sync.end()};
  swap_in_doubt_ = false;
  for (const Member& member : record.members) followers_[member.name];
  std::erase_if(followers_, [&](const auto& follower) {
    return follower.first == context_.settings.self.name ||
           record.Find(follower.first) == nullptr;
  });
  LimitLevel();
  weigh_at_ = {};
}

// A follower's own word counts, and for one that is away, the record's.
void Leader::LimitLevel() {
  std::pair<uint32_t, std::string> lowest{engine::kLatestLevel, ""};
  for (const auto& [name, follower] : followers_) {
    const uint32_t level = follower.level != 0
                               ? follower.level
                               : context_.record().Find(name)->level;
    lowest = std::min(lowest, {std::max(level, engine::kFirstLevel), name});
  }
  context_.log.LimitLevel(lowest.first, lowest.second);
}

bool Leader::IsTooOld(const Progress& follower) const {
  return follower.level != 0 && follower.level < context_.log.level();
}

// A late one from an earlier run does no harm: if that run's entries are gone,
// it is as if the disk had lost them afterwards.
void Leader::OnAck(const std::string& from, const Ack& ack) {
  const auto found = followers_.find(from);
  if (found == followers_.end()) return;
  Progress& follower = found->second;
  const uint64_t end = context_.log.end();
  if (ack.received > end || ack.durable > ack.received) return;
  if (ack.boot != follower.boot) {
    follower = {.member_id = ack.member_id,
                .boot = ack.boot,
                .catch_up_to = end,
                .level = ack.level,
                .attempt = follower.attempt + 1,
                .target = end,
                .kept_up_at = follower.kept_up_at};
    LimitLevel();
    weigh_at_ = {};
  }
  if (std::exchange(follower.shortage, ack.shortage) != ack.shortage) {
    weigh_at_ = {};
  }
  follower.cannot_copy = ack.cannot_copy;
  follower.lacks_etcd = ack.lacks_etcd;
  follower.heard_at = context_.now;
  follower.told_to_copy =
      ack.aligned && !context_.backlog.Reaches(ack.received);
  follower.round = std::max(follower.round, ack.round);
  follower.leaving |= ack.leaving;
  if (!ack.aligned || IsTooOld(follower)) return;
  follower.durable = std::max(follower.durable, ack.durable);
  if (!std::exchange(follower.aligned, true) ||
      ack.missed_attempt == follower.attempt) {
    follower.sent = ack.received;
    ++follower.attempt;
    follower.sent_at = {};
  }
  follower.sent = std::max(follower.sent, ack.received);
  if (follower.durable >= follower.target) {
    follower.target = context_.backlog.end();
    follower.kept_up_at = context_.now;
  }
}

const Leader::Progress* Leader::Of(const Incarnation& incarnation) const {
  const auto found = followers_.find(incarnation.name);
  if (found == followers_.end()) return nullptr;
  const uint64_t id = found->second.member_id;
  return id == 0 || id == incarnation.id ? &found->second : nullptr;
}

bool Leader::KeepsUp(const Incarnation& incarnation, Duration limit) const {
  if (incarnation == context_.self()) return true;
  const Progress* const follower = Of(incarnation);
  return follower != nullptr && context_.now - follower->kept_up_at <= limit;
}

// Those who could be in sync from now on.
std::vector<Incarnation> Leader::Healthy() const {
  const GroupRecord& record = context_.record();
  const Duration limit = context_.settings.lag_limit();
  std::vector<Incarnation> healthy = {context_.self()};
  for (const auto& [name, follower] : followers_) {
    if (follower.leaving || Sheds(name)) continue;
    const auto listed =
        std::ranges::find(record.in_sync, name, &Incarnation::name);
    const Incarnation current{name, follower.member_id};
    if (listed != record.in_sync.end() && KeepsUp(*listed, limit)) {
      healthy.push_back(*listed);
    } else if (follower.aligned && KeepsUp(current, limit / 2) &&
               follower.durable >= follower.catch_up_to &&
               awaited_.contains(current) &&
               follower.durable >= context_.log.committed()) {
      healthy.push_back(current);
    }
  }
  std::ranges::sort(healthy);
  return healthy;
}

void Leader::Step() {
  WeighSpace();
  Commit();
  DecideService();
  Ship();
}

void Leader::Commit() {
  engine::ReplicaLog& log = context_.log;
  const Duration limit = context_.settings.lag_limit();
  // Under load a newcomer would never draw level with the commits, so they wait
  // for it once it is near.
  all_have_ = log.committed();
  for (const auto& [name, follower] : followers_) {
    all_have_ = std::min(all_have_, follower.durable);
    if (follower.aligned && !follower.leaving && name != remove_ &&
        !Sheds(name) && follower.durable >= follower.catch_up_to &&
        context_.now - follower.kept_up_at <= limit / 2 &&
        context_.backlog.Reaches(follower.durable) &&
        context_.backlog.BytesBetween(follower.durable, log.committed()) <=
            context_.settings.in_flight_bytes) {
      awaited_.insert({name, follower.member_id});
    }
  }
  if (!swap_in_doubt_) {
    std::erase_if(awaited_, [&](const Incarnation& member) {
      return !context_.record().IsInSync(member) &&
             (!KeepsUp(member, limit / 2) || member.name == remove_ ||
              Sheds(member.name));
    });
  }

  uint64_t sequence = log.durable();
  uint64_t round = log.TakeRound();
  for (const Incarnation& member : awaited_) {
    if (member.name == context_.settings.self.name) continue;
    const Progress* const follower = Of(member);
    sequence = std::min(sequence, follower ? follower->durable : 0);
    round = std::min(round, follower ? follower->round : 0);
  }
  // An earlier epoch's entries are safe only once all are synced to this one.
  if (sequence + 1 >= history_.back().sequence) log.Commit(sequence);
  log.ConfirmRound(round);
  if (log.committed() + 1 >= history_.back().sequence) log.AllowStaleReads();
  context_.backlog.Trim(all_have_, log.committed());
}

void Leader::DecideService() {
  const GroupRecord& record = context_.record();
  const Duration limit = context_.settings.lag_limit();
  size_t keeping_up = 0;
  bool stuck = false;
  for (const Incarnation& member : awaited_) {
    keeping_up += record.IsInSync(member) && KeepsUp(member, limit);
    stuck |= !KeepsUp(member, limit);
  }
  // An eviction is given time before requests are refused.
  if (!stuck) unstuck_at_ = context_.now;
  stuck = context_.now - unstuck_at_ > limit;
  if (successor_.has_value() && context_.now > hand_over_by_)
    successor_.reset();

  const bool was_serving =
      std::exchange(serving_, keeping_up >= record.min_in_sync && !stuck);
  if (serving_) {
    context_.log.Serve();
    if (successor_.has_value() || yielding_) context_.log.Hold();
    if (!was_serving) context_.environment.Notice("serving as the leader");
    return;
  }
  std::string message =
      keeping_up < record.min_in_sync
          ? absl::StrFormat("too few replicas: %d in sync, and %d are needed",
                            keeping_up, record.min_in_sync)
          : "too few replicas: one is behind, and etcd has not confirmed its "
            "eviction";
  if (const std::string troubles = Troubles(/*lags_too=*/true);
      !troubles.empty()) {
    message += " (" + troubles + ")";
  }
  if (was_serving) context_.environment.Warn(message);
  context_.log.Close({Reason::kTooFewReplicas, "", message});
}

std::string Leader::Troubles(bool lags_too) const {
  const Duration limit = context_.settings.lag_limit();
  std::vector<std::string> troubles;
  for (const auto& [name, follower] : followers_) {
    if (follower.boot == 0 || context_.now - follower.heard_at > limit) {
      if (!lags_too) continue;
      // One that copies has closed its store, and is silent meanwhile.
      const bool copies = follower.told_to_copy && !follower.cannot_copy;
      troubles.push_back(name + (copies ? " is copying the store, or has gone"
                                        : " does not answer"));
    } else if (follower.cannot_copy) {
      troubles.push_back(name + " cannot take a copy of the store");
    } else if (follower.shortage == engine::Shortage::kOfRecords) {
      troubles.push_back(name + " has a full disk, or no descriptors left");
    } else if (lags_too && IsTooOld(follower)) {
      troubles.push_back(name + " needs an upgrade");
    } else if (lags_too && context_.now - follower.kept_up_at > limit) {
      troubles.push_back(name + " is behind");
    }
  }
  return absl::StrJoin(troubles, ", ");
}

void Leader::Ship() {
  const uint64_t round = context_.log.TakeRound();
  for (auto& [name, follower] : followers_) ShipTo(name, follower, round);
}

void Leader::ShipTo(const std::string& name, Progress& follower,
                    uint64_t round) {
  const Backlog& backlog = context_.backlog;
  const uint64_t committed = context_.log.committed();
  const bool reads = follower.aligned && !IsTooOld(follower);
  const bool streams = reads && backlog.Reaches(follower.sent);
  for (;;) {
    const bool has_entries =
        streams && follower.sent < backlog.end() &&
        backlog.BytesBetween(follower.durable, follower.sent) <
            context_.settings.in_flight_bytes;
    const Duration quiet = context_.now - follower.sent_at;
    if (!has_entries && quiet < context_.settings.heartbeat() &&
        !(streams && round > follower.sent_round) &&
        !(streams && committed > follower.sent_committed &&
          quiet >= kCommitDelay)) {
      return;
    }
    Append append{.previous = follower.sent,
                  .committed = committed,
                  .all_have = all_have_,
                  .round = round,
                  .attempt = follower.attempt,
                  .boot = follower.boot,
                  .catch_up_to = follower.catch_up_to,
                  .reseed = reads && !streams,
                  .stranded = !serving_};
    if (!follower.aligned) append.history = history_;
    if (const uint64_t jumps = context_.log.clock().jumps();
        std::exchange(follower.sent_jumps, jumps) != jumps ||
        context_.now >= follower.clock_due_at) {
      follower.clock_due_at = context_.now + context_.settings.timeout;
      const engine::ClockState clock = context_.log.clock().state();
      if (clock.IsPossible()) append.clock = clock;
    }
    if (has_entries) {
      Backlog::Slice slice = backlog.After(follower.sent, kMaxAppendBytes);
      follower.sent = slice.last;
      append.entries = std::move(slice.entries);
    }
    follower.sent_at = context_.now;
    follower.sent_round = round;
    follower.sent_committed = committed;
    context_.Send(name, std::move(append));
  }
}

bool Leader::has_unsent_commit() const {
  return std::ranges::any_of(followers_, [this](const auto& follower) {
    return follower.second.aligned &&
           follower.second.sent_committed < context_.log.committed();
  });
}

void Leader::HandOver(const std::string& name) {
  successor_ = name;
  hand_over_by_ = context_.now + context_.settings.timeout;
}

// Once everything is committed, so that nobody has anything to cut.
bool Leader::ProposeHandOver(GroupRecord& record) {
  const engine::ReplicaLog& log = context_.log;
  if (!(successor_.has_value() || yielding_) || (log.busy() && !jammed()) ||
      log.committed() != log.end()) {
    return false;
  }
  const Progress* best = nullptr;
  std::vector<Incarnation> members = Healthy();
  // In turn, or two that are jammed would pass the lead back and forth.
  if (!successor_.has_value()) {
    std::ranges::rotate(members, std::ranges::find(members, context_.self()));
  }
  for (const Incarnation& member : members) {
    if (member == context_.self() || !record.IsInSync(member)) continue;
    const Progress* const follower = Of(member);
    const bool suits = successor_.has_value()
                           ? successor_->empty() || *successor_ == member.name
                           : HasMoreRoom(*follower);
    if (!suits || (best != nullptr && best->shortage <= follower->shortage)) {
      continue;
    }
    best = follower;
    record.leader = member.name;
  }
  if (best == nullptr) return false;
  ++record.epoch;
  return true;
}

std::optional<GroupRecord> Leader::Propose() {
  GroupRecord record = context_.record();
  if (ProposeHandOver(record)) return record;

  std::vector<Incarnation> healthy = Healthy();
  const std::string remove = std::exchange(remove_, "");
  std::erase_if(healthy, [&](const Incarnation& member) {
    return member.name == remove && member != context_.self();
  });
  if (const uint32_t count = std::exchange(min_in_sync_, 0);
      count != 0 && count <= healthy.size()) {
    record.min_in_sync = count;
    record.keeps_majority = false;
  }
  // A new group grows towards its minimum, but none ever shrinks below it.
  if (healthy.size() >= record.min_in_sync ||
      std::ranges::includes(healthy, record.in_sync)) {
    record.in_sync = healthy;
  }
  if (std::ranges::count(record.in_sync, remove, &Incarnation::name) == 0) {
    std::erase_if(record.members,
                  [&](const Member& member) { return member.name == remove; });
  }
  // Two majorities meet, so the group then needs nothing of etcd's memory.
  if (const uint32_t majority = MajorityOf(record.members.size());
      record.keeps_majority &&
      majority <= std::max<size_t>(record.in_sync.size(), record.min_in_sync)) {
    record.min_in_sync = majority;
  }
  if (const uint32_t level = context_.log.level();
      level > engine::kFirstLevel) {
    record.required_version = std::max(record.required_version, level);
  }
  // Even a swap that changes nothing settles one that is in doubt.
  if (record == context_.record() && !swap_in_doubt_) return std::nullopt;
  swap_in_doubt_ = true;
  return record;
}

}  // namespace firmlog::replication
