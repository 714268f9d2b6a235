#include "cli/load.h"

#include <sys/prctl.h>

#include <algorithm>
#include <thread>
#include <utility>
#include <vector>

#include "command/interrupt.h"
#include "pmem/check.h"

namespace firmlog::cli {
namespace {

// A late wake-up would count as the daemon's latency, so the last stretch is
// spent spinning. Returns the time, which is earlier only after an interrupt.
LoadClock::time_point SleepUntil(LoadClock::time_point time) {
  constexpr std::chrono::microseconds kSpin(200);
  constexpr std::chrono::milliseconds kLongestSleep(50);
  while (true) {
    const LoadClock::time_point now = LoadClock::now();
    if (now >= time || Interrupted()) return now;
    if (time - now > kSpin) {
      std::this_thread::sleep_until(
          std::min(time - kSpin, now + kLongestSleep));
    }
  }
}

// The loop reads the clock at most once per step and allocates nothing.
class LoadLoop {
 public:
  LoadLoop(Writer& writer, const Records& records, const LoadPlan& plan)
      : writer_(writer), records_(records), plan_(plan), window_(plan.depth) {}

  absl::StatusOr<LoadResult> Run() && {
    now_ = SleepUntil(plan_.start);
    while (now_ < plan_.end && !Interrupted()) FIRMLOG_RETURN_IF_ERROR(Step());
    while (in_flight_ > 0) FIRMLOG_RETURN_IF_ERROR(TakeOldest());
    result_.finished = now_;
    return std::move(result_);
  }

 private:
  static constexpr uint64_t kOverduePerPoll = 256;

  struct Slot {
    AppendFuture answer;
    LoadClock::time_point due;
  };

  absl::Status Step() {
    if (in_flight_ == plan_.depth) return TakeOldest();
    if (!plan_.interval.has_value()) return Send(now_);
    const LoadClock::time_point due = std::min(
        plan_.end, plan_.start + std::chrono::round<LoadClock::duration>(
                                     *plan_.interval * sent_));
    // Looking for answers between overdue calls would keep it from catching up.
    if (due <= now_ && due < plan_.end && ++overdue_ % kOverduePerPoll != 0) {
      return Send(due);
    }
    if (in_flight_ > 0 && window_[oldest_].answer.WaitUntil(due)) {
      overdue_ = kOverduePerPoll - 1;  // The next may be answered too.
      return TakeOldest();
    }
    now_ = SleepUntil(due);
    return now_ >= due && due < plan_.end ? Send(due) : absl::OkStatus();
  }

  absl::Status Send(LoadClock::time_point due) {
    ++sent_;
    if (plan_.depth == 1) {
      FIRMLOG_RETURN_IF_ERROR(writer_.Append(records_).status());
      Answered(due);
      return absl::OkStatus();
    }
    window_[Wrapped(oldest_ + in_flight_)] = {writer_.AppendAsync(records_),
                                              due};
    ++in_flight_;
    if (in_flight_ < plan_.depth && !plan_.interval) now_ = LoadClock::now();
    return absl::OkStatus();
  }

  absl::Status TakeOldest() {
    Slot& slot = window_[oldest_];
    // A future that is kept stops the client from reusing its batch.
    FIRMLOG_RETURN_IF_ERROR(std::exchange(slot.answer, {}).Wait().status());
    Answered(slot.due);
    oldest_ = Wrapped(oldest_ + 1);
    --in_flight_;
    return absl::OkStatus();
  }

  void Answered(LoadClock::time_point due) {
    now_ = LoadClock::now();
    if (now_ >= plan_.measure_from) {
      result_.latencies.Add(std::chrono::nanoseconds(now_ - due).count());
    }
  }

  size_t Wrapped(size_t index) const {
    return index < plan_.depth ? index : index - plan_.depth;
  }

  Writer& writer_;
  const Records& records_;
  const LoadPlan& plan_;
  std::vector<Slot> window_;
  size_t oldest_ = 0;
  size_t in_flight_ = 0;
  uint64_t sent_ = 0;
  uint64_t overdue_ = 0;
  LoadClock::time_point now_;
  LoadResult result_;
};

}  // namespace

absl::StatusOr<LoadResult> RunLoad(Writer& writer, const Records& records,
                                   const LoadPlan& plan) {
  // By default the kernel may let a sleep run 50 us over.
  prctl(PR_SET_TIMERSLACK, 1);
  return LoadLoop(writer, records, plan).Run();
}

}  // namespace firmlog::cli
