#include "server/engine/base/meter.h"

#include <algorithm>

#include "firmlog/error.h"

namespace firmlog::engine {

uint32_t Sampler::Take(uint64_t now) {
  const uint32_t weight = gap_;
  const uint64_t elapsed = std::max<uint64_t>(now - last_taken_, 1);
  last_taken_ = now;
  // The mean gap is half the limit. The limit at most doubles, so that a short
  // burst does not hide the slow appends after it.
  gap_limit_ = std::clamp<uint64_t>(2 * kIntervalNanos * weight / elapsed, 1,
                                    std::min(2 * gap_limit_, kMaxGap));
  random_ = random_ * 6364136223846793005U + 1442695040888963407U;
  countdown_ = gap_ = 1 + (((random_ >> 32) * gap_limit_) >> 32);
  return weight;
}

Meter::Trace Meter::Begin(Route route, uint64_t submitted) {
  const uint64_t arrived = submitted != 0 ? submitted : MonotonicNanos();
  ++traces_;
  return {.weight = samplers_[static_cast<size_t>(route)].Take(arrived),
          .route = route,
          .arrived = arrived};
}

void Meter::End(const Trace& trace) {
  const uint64_t now = MonotonicNanos();
  --traces_;
  while (barriers_.size() > 1 && barriers_.front().began < trace.copy_ended) {
    barriers_.pop_front();
  }
  // An append that wrote nothing may have had no barrier, or part of one.
  const uint64_t began = std::max(barriers_.front().began, trace.copy_ended);
  const uint64_t ended = std::max(barriers_.front().ended, began);
  const uint64_t replicated = std::max(replicated_at_, ended);
  const std::array<uint64_t, kStageCount> stages = {
      (trace.copy_began - trace.arrived) + (began - trace.copy_ended),
      trace.copy_ended - trace.copy_began, ended - began, replicated - ended,
      now - replicated};

  Measurements::Timings& out = out_.timings[static_cast<size_t>(trace.route)];
  out.total.Record(now - trace.arrived, trace.weight);
  for (size_t i = 0; i < kStageCount; ++i) {
    out.stages[i].Record(stages[i], trace.weight);
  }
}

void Meter::Refused(const absl::Status& status) {
  const auto reason = static_cast<size_t>(DetailOf(status).reason);
  out_.refusals[reason < out_.refusals.size() ? reason : 0].Add(1);
}

}  // namespace firmlog::engine
