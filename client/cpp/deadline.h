// Deadlines, and how retries are paced.

#ifndef FIRMLOG_CLIENT_CPP_DEADLINE_H_
#define FIRMLOG_CLIENT_CPP_DEADLINE_H_

#include <algorithm>
#include <chrono>
#include <ctime>
#include <stop_token>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "client/ring/spinner.h"
#include "firmlog/error.h"

namespace firmlog::client {

using ring::After;
using ring::Clock;
using ring::Duration;
using ring::Time;

inline constexpr Duration kCoarseClockLag = std::chrono::milliseconds(10);

// Clock::now() less at most kCoarseClockLag, at a fraction of the cost.
inline Time CoarseNow() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return Time(std::chrono::seconds(now.tv_sec) + Duration(now.tv_nsec));
}

// Never early, and late by at most 1%.
inline Time DeadlineIn(Duration timeout) {
  return After(timeout >= 100 * kCoarseClockLag ? CoarseNow() + kCoarseClockLag
                                                : Clock::now(),
               timeout);
}

// When a call gives up: at the deadline, or once a stop is requested.
struct Patience {
  Time deadline = Time::max();
  std::stop_token stop;
};

// A call that changes something first checks a link that has been quiet for
// longer. Otherwise every restart of the daemon could cost one unknown outcome.
inline constexpr Duration kFreshLink = std::chrono::milliseconds(5);

// Appends poll their stop tokens this often. A callback would have to take the
// pipeline's mutex, which is held when an append ends and removes its callback.
inline constexpr Duration kStopPoll = std::chrono::milliseconds(10);

// When a call must next look whether to give up.
inline Time NextCheck(Time deadline, const std::stop_token& stop) {
  if (!stop.stop_possible()) return deadline;
  return std::min(deadline, Clock::now() + kStopPoll);
}

// The pauses between attempts: none, then 10 ms, doubling up to a limit.
class Backoff {
 public:
  Duration Next(Duration limit) {
    const Duration pause = std::min(pause_, limit);
    pause_ = std::max<Duration>(2 * pause, std::chrono::milliseconds(10));
    return pause;
  }
  void Reset() { pause_ = Duration::zero(); }

 private:
  Duration pause_{0};
};

inline bool HasDetail(const absl::Status& status) {
  bool found = false;
  status.ForEachPayload([&](auto, const auto&) { found = true; });
  return found;
}

inline absl::Status WithOutcome(const absl::Status& failure, Outcome outcome) {
  ErrorDetail detail = DetailOf(failure);
  detail.outcome = outcome;
  return WithLeader(
      MakeError(detail, {failure.message().data(), failure.message().size()}),
      LeaderOf(failure));
}

// Whether a failure to connect would only come back if it were retried.
inline bool IsPermanent(const absl::Status& failure) {
  const Reason reason = DetailOf(failure).reason;
  return reason == Reason::kPermissionDenied ||
         reason == Reason::kInvalidArgument;
}

// Whether a call ended for want of a daemon. One that is stopping cancels
// calls, and gRPC has no fixed code for a connection that breaks.
inline bool IsConnectionLoss(const absl::Status& status) {
  return HasReason(status, Reason::kUnavailable) ||
         HasReason(status, Reason::kCancelled) ||
         (HasReason(status, Reason::kUnspecified) && !HasDetail(status) &&
          (absl::IsUnknown(status) || absl::IsInternal(status)));
}

// Whether a member of a group cannot serve just now.
inline bool IsGroupRefusal(const absl::Status& status) {
  return HasReason(status, Reason::kNotLeader) ||
         HasReason(status, Reason::kTooFewReplicas);
}

// Which of two failures in a row says best why a call is held up.
inline absl::Status Blame(const absl::Status& earlier,
                          const absl::Status& later) {
  // A refusal says more than a member that cannot be reached.
  if (IsGroupRefusal(earlier) && !IsGroupRefusal(later)) return earlier;
  // A redirect only leads back to the leader that lacks replicas.
  return HasReason(earlier, Reason::kTooFewReplicas) && !LeaderOf(later).empty()
             ? earlier
             : later;
}

// `cause` is what has held the call up, or OK.
inline absl::Status TimedOut(const absl::Status& cause) {
  if (IsGroupRefusal(cause)) return WithOutcome(cause, Outcome::kNotWritten);
  return Refusal(Reason::kDeadlineExceeded,
                 absl::StrCat("no answer by the deadline",
                              cause.ok() ? "" : ": ", cause.message()));
}

inline absl::Status WentSilent() {
  return MakeError({Reason::kUnavailable, Outcome::kUnknown},
                   "the daemon stopped answering");
}

inline absl::Status ClientClosed() {
  return Refusal(Reason::kCancelled, "the client was closed");
}

inline absl::Status CallCancelled() {
  return Refusal(Reason::kCancelled, "the call was cancelled");
}

}  // namespace firmlog::client

#endif  // FIRMLOG_CLIENT_CPP_DEADLINE_H_
