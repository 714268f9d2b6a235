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
  size_t with_ample_room = 0;
  bool has_better = false;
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
      with_ample_room += follower->shortage == Shortage::kNone;
      has_better |= HasMoreRoom(*follower);
    }
  }
  const size_t needed = context_.record().min_in_sync;
  const bool has_room = own != Shortage::kOfRecords;
  const bool enough = with_room + size_t{has_room} >= needed;
  sheds_full_ = has_room && enough;

  // Another would let the state grow, which must not stall a member that the
  // group needs.
  const bool others_suffice = has_room ? with_ample_room >= needed : enough;
  if (!others_suffice || !has_better || !context_.may_swap()) {
    yields_since_.reset();
  } else if (!yields_since_.has_value() &&
             (log.shortage() == Shortage::kOfRecords ||
              now >= context_.keeps_lead_until)) {
    yields_since_ = now;
    context_.keeps_lead_until = now + settings.remedy_interval();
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
          : context_.may_swap() && with_room + unheard >= needed;
  log.LimitAppends(has_room
                       ? CheckFollowersSpace(with_room + unheard + 1 >= needed)
                       : absl::OkStatus(),
                   has_heir);
}

bool Leader::HasMoreRoom(const Progress& follower) const {
  return follower.boot != 0 && follower.shortage < shortage_ &&
         !follower.lacks_etcd;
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
  if (may_shed && context_.may_swap() &&
      context_.now - unburdened_at_ <= context_.settings.lag_limit()) {
    return absl::OkStatus();
  }
  return Refusal(
      Reason::kDiskFull,
      absl::StrFormat(
          "%s, and %s: free some space there, or trim or delete a log",
          Troubles(/*lags_too=*/false),
          may_shed ? "etcd has not confirmed an eviction"
                   : "too few other members have room"));
}

bool Leader::Sheds(const std::string& name) const {
  if (!sheds_full_) return false;
  const auto found = followers_.find(name);
  return found != followers_.end() &&
         found->second.shortage == Shortage::kOfRecords;
}

}  // namespace firmlog::replication
