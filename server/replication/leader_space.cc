// Leader: keeping the group going on the members whose disks have room.

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "server/replication/leader.h"

namespace firmlog::replication {

using engine::Shortage;

// The lead moves only to a member with more room, and only if enough have room
// for appends. So it comes to rest, however many are full.
void Leader::WeighSpace() {
  engine::ReplicaLog& log = context_.log;
  const Settings& settings = context_.settings;
  const Time now = context_.now;
  if (const uint64_t beats = log.beats();
      std::exchange(beats_, beats) != beats) {
    beat_at_ = now;
  }
  jammed_ = now - beat_at_ > settings.remedy_interval() / 2;
  const Shortage own = jammed() ? Shortage::kOfRecords : log.shortage();
  if (std::exchange(shortage_, own) == own && now < weigh_at_) return;
  weigh_at_ = now + settings.heartbeat();

  size_t with_room = 0;
  size_t unheard = 0;
  Shortage least = own;
  for (const Incarnation& member : context_.record().in_sync) {
    const Progress* const follower = Of(member);
    if (follower == nullptr || follower->leaving ||
        !KeepsUp(member, settings.lag_limit())) {
      continue;
    }
    if (follower->boot == 0) {
      ++unheard;
    } else {
      with_room += follower->shortage != Shortage::kOfRecords;
      least = std::min(least, follower->shortage);
    }
  }
  const size_t needed = context_.record().min_in_sync;
  const bool has_room = own != Shortage::kOfRecords;
  const bool enough = with_room + size_t{has_room} >= needed;
  sheds_full_ = has_room && enough;

  if (!enough || least == own || !context_.etcd_reachable) {
    yields_since_.reset();
  } else if (!yields_since_.has_value()) {
    yields_since_ = now;
    context_.environment.Warn(
        jammed() ? "handing over: this member's disk has stalled"
                 : "handing over: this member is short of room");
  }
  yielding_ =
      yields_since_.has_value() &&
      (now - *yields_since_) % settings.remedy_interval() < settings.timeout;
  const bool has_heir =
      yields_since_.has_value()
          ? yielding_
          : context_.etcd_reachable && with_room + unheard >= needed;
  log.LimitAppends(has_room
                       ? CheckFollowersSpace(with_room + unheard + 1 >= needed)
                       : absl::OkStatus(),
                   has_heir);
}

// Appends that a follower cannot take would hold up the trims behind them.
absl::Status Leader::CheckFollowersSpace(bool may_shed) {
  const auto full =
      std::ranges::find_if(awaited_, [this](const Incarnation& member) {
        const Progress* const follower = Of(member);
        return follower != nullptr &&
               follower->shortage == Shortage::kOfRecords;
      });
  // An eviction gets its time from when it became possible.
  if (full == awaited_.end() || !may_shed) unburdened_at_ = context_.now;
  if (full == awaited_.end()) return absl::OkStatus();
  if (may_shed && context_.etcd_reachable &&
      context_.now - unburdened_at_ <= context_.settings.lag_limit()) {
    return absl::OkStatus();
  }
  return Refusal(
      Reason::kDiskFull,
      absl::StrFormat("%s has a full disk, or no descriptors left, and %s: "
                      "free some space there, or trim or delete a log",
                      full->name,
                      may_shed ? "etcd has not confirmed its eviction"
                               : "the group cannot do without it"));
}

bool Leader::Sheds(const std::string& name) const {
  if (!sheds_full_) return false;
  const auto found = followers_.find(name);
  return found != followers_.end() &&
         found->second.shortage == Shortage::kOfRecords;
}

}  // namespace firmlog::replication
