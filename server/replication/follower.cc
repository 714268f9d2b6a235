#include "server/replication/follower.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"

namespace firmlog::replication {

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
  if (!ack_.aligned) {
    ack_due_ = true;
    if (append.history.empty()) return std::nullopt;
    if (const auto restart = Align(append.history)) return restart;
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
    context_.environment.Notice(
        "this member is further behind than the leader's backlog reaches");
    return Restart::kReseed;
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

std::optional<Restart> Follower::Align(
    std::span<const engine::EpochStart> history) {
  engine::ReplicaLog& log = context_.log;
  const auto shared = LastSharedEntry(log.history(), log.end(), history);
  if (!shared.has_value()) {
    context_.environment.Notice(
        "this member has missed more epochs than the leader remembers");
    return Restart::kReplace;
  }
  if (*shared < log.committed()) {
    log.Fail(absl::DataLossError(absl::StrFormat(
        "this member has committed entries up to %d, but its leader, %s, "
        "shares only those up to %d: the group has lost data that may be here",
        log.committed(), leader_, *shared)));
    return std::nullopt;
  }
  if (*shared < log.end()) {
    context_.environment.Notice(
        absl::StrFormat("dropping %d uncommitted entries that the leader lacks",
                        log.end() - *shared));
    if (!log.CutAtRestart(*shared)) return std::nullopt;
    return Restart::kReopen;
  }
  ack_.aligned = true;
  ack_.received = log.end();
  return std::nullopt;
}

void Follower::Receive(uint64_t previous, std::string entries) {
  std::string_view rest = entries;
  while (previous < ack_.received && TakeShippedEntry(rest)) ++previous;
  const size_t begin = entries.size() - rest.size();
  while (TakeShippedEntry(rest)) ++ack_.received;
  entries.resize(entries.size() - rest.size());
  if (begin == entries.size()) return;
  incoming_bytes_ += entries.size();
  incoming_.push_back({std::move(entries), begin});
}

bool Follower::CopyIncoming() {
  bool copied = false;
  for (; !incoming_.empty(); incoming_.pop_front()) {
    auto& [entries, taken] = incoming_.front();
    std::string_view rest = std::string_view(entries).substr(taken);
    while (const auto entry = TakeShippedEntry(rest)) {
      if (!context_.log.Copy(entry->epoch, entry->payload)) return copied;
      taken = entries.size() - rest.size();
      copied = true;
    }
    incoming_bytes_ -= entries.size();
  }
  return copied;
}

bool Follower::Step() {
  engine::ReplicaLog& log = context_.log;
  const bool copied = CopyIncoming();
  if (ack_.aligned) {
    log.Commit(committed_);
    context_.backlog.Trim(all_have_, log.committed());
    ack_due_ |= std::exchange(ack_.durable, log.durable()) != log.durable();
  }
  if (catch_up_to_.has_value() && log.durable() >= *catch_up_to_) {
    if (log.marks().suspect != 0 && !log.SetSuspect(false)) return false;
    if (log.committed() >= *catch_up_to_) log.AllowStaleReads();
  }
  if (std::exchange(ack_due_, false)) {
    ack_.member_id = log.marks().member_id;
    ack_.boot = context_.boot;
    context_.Send(leader_, ack_);
  }
  return copied;
}

}  // namespace firmlog::replication
