#include "server/metrics/health.h"

#include <string_view>

#include "firmlog/error.h"

namespace firmlog::server {
namespace {

constexpr std::string_view kNoLeader = "no_leader";

// Empty while appends are taken.
std::string_view RefusalLabel(const absl::Status& refusal) {
  if (refusal.ok()) return "";
  const Reason reason = DetailOf(refusal).reason;
  const bool adrift = reason == Reason::kNotLeader && LeaderOf(refusal).empty();
  return adrift ? kNoLeader : ReasonName(reason);
}

// A refusal's own message may have a path or an address.
const char* CauseOf(const absl::Status& refusal) {
  if (refusal.ok()) return "takes appends";
  switch (DetailOf(refusal).reason) {
    case Reason::kNotLeader:
      return LeaderOf(refusal).empty()
                 ? "refuses appends, as it hears no leader or is not a member"
                 : "sends appends to the leader";
    case Reason::kTooFewReplicas:
      return "refuses appends, as too few members are in sync";
    case Reason::kDiskFull:
      return "refuses appends, for lack of disk space";
    case Reason::kLimitReached:
      return "refuses appends, for lack of file descriptors";
    default:
      return "refuses appends, as it is unavailable";
  }
}

}  // namespace

bool Health::Passes(Probe probe) const {
  if (probe == Probe::kLive) return phase != Phase::kStalled;
  if (phase != Phase::kServing) return false;
  if (probe == Probe::kInSync && !in_sync) return false;
  return refusal.ok() ||
         (probe != Probe::kLeader && HasReason(refusal, Reason::kNotLeader) &&
          !LeaderOf(refusal).empty());
}

std::string Health::Summary() const {
  switch (phase) {
    case Phase::kStarting:
      return role + ": starting";
    case Phase::kWithoutStore:
      return role + ": waits for a store, or copies or opens one";
    case Phase::kStalled:
      return role + ": the sequencer makes no progress";
    case Phase::kStopping:
      return role + ": stopping";
    case Phase::kServing:
      break;
  }
  return role + ": " + CauseOf(refusal) +
         (in_sync ? "" : "; it is not in sync");
}

void Health::Collect(Sheet& sheet) const {
  const std::string_view unavailable = ReasonName(Reason::kUnavailable);
  const std::string_view now =
      phase == Phase::kServing ? RefusalLabel(refusal) : unavailable;
  Sheet::Family family =
      sheet.Gauge("firmlog_refusing_appends",
                  "1 while every append is refused, for this reason.");
  for (const std::string_view reason :
       {ReasonName(Reason::kDiskFull), ReasonName(Reason::kLimitReached),
        kNoLeader, ReasonName(Reason::kNotLeader),
        ReasonName(Reason::kTooFewReplicas), unavailable}) {
    family.Add(reason == now ? 1 : 0, {{"reason", std::string(reason)}});
  }
}

}  // namespace firmlog::server
