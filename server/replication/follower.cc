#include "server/replication/follower.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "server/engine/format/entry_format.h"

namespace firmlog::replication {
namespace {

bool FreesSpace(std::string_view payload) {
  const auto entry = engine::DecodeEntry(payload);
  return entry.has_value() && engine::FreesSpace(*entry);
}

}  // namespace

std::optional<uint64_t> LastSharedEntry(
    std::span<const engine::EpochStart> own, uint64_t own_end,
    std::span<const engine::EpochStart> leaders) {
  for (size_t i = own.size(); i-- > 0; own_end = own[i].sequence - 1) {
    const auto shared = std::ranges::find(leaders, own[i]);
    if (shared == leaders.end()) continue;
    if (shared + 1 == leaders.end()) return own_end;
    return std::min(own_end, (shared + 1)->sequence - 1);
  }
  return std::nullopt;
}

std::optional<Restart> Follower::OnAppend(Append append) {
  // Entries are acknowledged once they are durable, and need nothing before.
  ack_due_ |= append.entries.empty() || append.round > ack_.round;
  ack_.round = std::max(ack_.round, append.round);
  leaders_commit_ = std::max(leaders_commit_, append.committed);
  stranded_ = append.stranded;
  if (!stranded_) served_at_ = context_.now;
  if (append.clock.has_value()) context_.log.clock().Follow(*append.clock);
  knows_time_ |= append.clock.has_value();
  if (!ack_.aligned) {
    ack_due_ = true;
    if (append.history.empty()) return std::nullopt;
    if (const auto restart = Align(append.history, append.committed))
      return restart;
    if (!ack_.aligned) return std::nullopt;
  }
  committed_ = std::max(committed_, append.committed);
  all_have_ = append.all_have;
  if (append.boot != context_.boot) {
    ack_due_ = true;
    return std::nullopt;
  }
  if (!catch_up_to_.has_value()) catch_up_to_ = append.catch_up_to;
  if (append.reseed && append.previous >= ack_.received) {
    return AskForCopy(
        Restart::kReseed,
        "this member is further behind than the leader's backlog reaches");
  }
  if (WouldGainFromACopy() && context_.environment.MayCopy()) {
    return AskForCopy(Restart::kShrink,
                      "this member has no room to catch up, but the leader's "
                      "store may have shrunk");
  }
  if (append.previous > ack_.received ||
      incoming_bytes_ > 2 * context_.settings.in_flight_bytes) {
    ack_.missed_attempt = std::max(ack_.missed_attempt, append.attempt);
    ack_due_ = true;
  } else {
    Receive(append.previous, std::move(append.entries));
  }
  return std::nullopt;
}

std::optional<Restart> Follower::AskForCopy(Restart how, std::string_view why) {
  ack_.cannot_copy = !context_.environment.MayCopy();
  if (ack_.cannot_copy) return std::nullopt;
  context_.environment.Notice(why);
  return how;
}

// The trim that would give it room may wait behind records that it has no room
// for. The leader has committed those without it, so it is not counted on.
bool Follower::WouldGainFromACopy() const {
  return context_.now - moved_at_ > context_.settings.remedy_interval() &&
         waits_for_room() && leaders_commit_ > context_.log.end() &&
         context_.log.archive_is_too_large();
}

std::string Follower::Hindrance() const {
  if (stranded_ && context_.now - served_at_ > context_.settings.timeout / 2) {
    return "its leader has too few replicas";
  }
  if (context_.now - moved_at_ <= context_.settings.lag_limit()) return "";
  return ack_.shortage == engine::Shortage::kOfRecords
             ? "it is behind, and has no room for more"
             : "it is behind, and does not catch up";
}

std::optional<Restart> Follower::Align(
    std::span<const engine::EpochStart> history, uint64_t leaders_commit) {
  engine::ReplicaLog& log = context_.log;
  const auto shared = LastSharedEntry(log.history(), log.end(), history);
  // An old copy of the journal may hold other entries than were committed, so
  // what it knows from earlier runs counts only against a leader that lacks
  // them.
  const bool leader_lacks =
      std::max(leaders_commit, history.back().sequence - 1) <
      log.known_committed();
  const uint64_t committed = leader_lacks
                                 ? std::min(log.known_committed(), log.end())
                                 : log.committed();
  // If the leader remembers back to a committed entry, they share its epoch.
  if (!shared.has_value() && history.front().sequence > committed) {
    return AskForCopy(
        Restart::kReplace,
        "this member has missed more epochs than the leader remembers");
  }
  if (shared.value_or(0) < committed || !shared.has_value()) {
    log.Fail(absl::DataLossError(absl::StrFormat(
        "this member has committed entries up to %d, but its leader, %s, "
        "shares only those up to %d: the group has lost data that may be here",
        committed, leader_, shared.value_or(0))));
    return std::nullopt;
  }
  if (*shared < log.end()) {
    context_.environment.Notice(
        absl::StrFormat("dropping %d uncommitted entries that the leader lacks",
                        log.end() - *shared));
    if (!log.CutAtRestart(*shared)) return std::nullopt;
    return Restart::kReopen;
  }
  // Its records may have come in a copy of the store.
  if (!knows_time_ && log.marks().suspect != 0) {
    log.clock().Witness(log.latest_time());
  }
  start_ = history.back();
  if (history.size() > 1) epoch_before_ = history[history.size() - 2].epoch;
  ack_.aligned = true;
  ack_.received = log.end();
  return std::nullopt;
}

void Follower::Receive(uint64_t previous, std::string entries) {
  std::string_view rest = entries;
  while (previous < ack_.received && TakeShippedEntry(rest)) ++previous;
  const size_t begin = entries.size() - rest.size();
  while (const auto entry = TakeShippedEntry(rest)) {
    ++ack_.received;
    if (FreesSpace(entry->payload)) freed_at_ = ack_.received;
  }
  entries.resize(entries.size() - rest.size());
  if (begin == entries.size()) return;
  incoming_bytes_ += entries.size();
  incoming_.push_back({std::move(entries), begin});
}

// With a full disk, it still takes what the leader sent before it knew, if the
// group waits for that or a trim has come behind it: or else none could follow.
bool Follower::Copy(const ShippedEntry& entry) {
  engine::ReplicaLog& log = context_.log;
  const bool full = ack_.shortage == engine::Shortage::kOfRecords;
  if (!full) overdrawn_bytes_ = 0;
  if (!full && knows_time_) return log.Copy(entry.epoch, entry.payload);

  const auto decoded = engine::DecodeEntry(entry.payload);
  if (!decoded.has_value() || engine::AppendsIn(*decoded).empty()) {
    return log.Copy(entry.epoch, entry.payload);
  }
  const bool needed = stranded_ || context_.record().IsInSync(context_.self());
  const size_t windows = needed ? 2 : size_t{freed_at_ > log.end()};
  if (full && overdrawn_bytes_ >= windows * context_.settings.in_flight_bytes) {
    return false;
  }
  if (!log.Copy(entry.epoch, entry.payload)) return false;
  if (full) overdrawn_bytes_ += entry.payload.size();
  if (!knows_time_)
    log.clock().Witness(engine::AppendsIn(*decoded).back().fields.time);
  return true;
}

bool Follower::CopyIncoming() {
  bool copied = false;
  for (; !incoming_.empty(); incoming_.pop_front()) {
    auto& [entries, taken] = incoming_.front();
    std::string_view rest = std::string_view(entries).substr(taken);
    while (const auto entry = TakeShippedEntry(rest)) {
      if (!Copy(*entry)) return copied;
      taken = entries.size() - rest.size();
      copied = true;
    }
    incoming_bytes_ -= entries.size();
  }
  return copied;
}

bool Follower::Step() {
  engine::ReplicaLog& log = context_.log;
  const engine::Shortage shortage = log.shortage();
  ack_due_ |= std::exchange(ack_.shortage, shortage) != shortage;
  ack_.lacks_etcd = context_.lacks_etcd();
  const bool copied = CopyIncoming();
  if (ack_.aligned) {
    // Before the leader hears of it: what it then commits must rank this
    // journal above any that a leader of an earlier epoch has left.
    if (log.marks().synced != start_ && log.durable() + 1 >= start_.sequence &&
        !log.Mark([this](engine::ReplicaMarks& marks) {
          marks.synced = start_;
          marks.synced_after = epoch_before_;
        })) {
      return false;
    }
    log.Commit(committed_);
    context_.backlog.Trim(all_have_, log.committed());
    ack_due_ |= std::exchange(ack_.durable, log.durable()) != log.durable();
  }
  if (std::exchange(own_commit_, log.committed()) != log.committed() ||
      own_commit_ >= leaders_commit_) {
    moved_at_ = context_.now;
  }
  if (catch_up_to_.has_value() && log.durable() >= *catch_up_to_) {
    if (log.marks().suspect != 0 &&
        !log.Mark([](engine::ReplicaMarks& marks) { marks.suspect = 0; })) {
      return false;
    }
    context_.vouched = true;
    if (log.committed() >= *catch_up_to_) log.AllowStaleReads();
  }
  if (std::exchange(ack_due_, false)) {
    ack_.member_id = log.marks().member_id;
    ack_.boot = context_.boot;
    ack_.level = context_.settings.self.level;
    context_.Send(leader_, ack_);
  }
  return copied;
}

}  // namespace firmlog::replication
