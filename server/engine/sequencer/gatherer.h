// Merges writers that take turns at a slow barrier into one wave.

#ifndef FIRMLOG_SERVER_ENGINE_SEQUENCER_GATHERER_H_
#define FIRMLOG_SERVER_ENGINE_SEQUENCER_GATHERER_H_

#include <algorithm>
#include <chrono>
#include <cstddef>

namespace firmlog::engine {

// Writers that each wait for an answer settle into two waves: those who came
// during a barrier start the next one just before those it answered are back.
// Each append then waits for two barriers. A short wait for the answered ones
// halves that. Where they do not come back, it is tried ever more rarely.
// Sequencer thread only.
class Gatherer {
 public:
  using Clock = std::chrono::steady_clock;

  // A barrier that took `duration` has committed `answered` of `waiting`.
  void AfterBarrier(size_t answered, size_t waiting, Clock::duration duration) {
    if (answered < kMinAnswered || waiting < kMinWaiting) return;
    if (skips_left_ > 0) {
      --skips_left_;
      return;
    }
    wanted_ = waiting;
    deadline_ =
        Clock::now() + std::min<Clock::duration>(duration / 2, kMaxWait);
  }

  bool active() const { return wanted_ != 0; }

  // Whether the next barrier should wait, with this many waiting for it.
  bool Holds(size_t waiting) {
    if (!active()) return false;
    if (waiting >= wanted_) {
      skips_ /= 2;
    } else if (Clock::now() < deadline_) {
      return true;
    } else if (waiting != 0) {
      skips_left_ = skips_;
      skips_ = std::min(2 * skips_ + 1, kMaxSkips);
    }
    wanted_ = 0;
    return false;
  }

 private:
  static constexpr size_t kMinAnswered = 2;
  static constexpr size_t kMinWaiting = 4;
  static constexpr int kMaxSkips = 255;
  static constexpr std::chrono::microseconds kMaxWait{500};

  size_t wanted_ = 0;
  Clock::time_point deadline_;
  int skips_ = 0;
  int skips_left_ = 0;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_SEQUENCER_GATHERER_H_
