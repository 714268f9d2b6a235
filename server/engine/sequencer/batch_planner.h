// Turns a request into the one entry that stores it, or says why not.

#ifndef FIRMLOG_SERVER_ENGINE_SEQUENCER_BATCH_PLANNER_H_
#define FIRMLOG_SERVER_ENGINE_SEQUENCER_BATCH_PLANNER_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "server/engine/base/options.h"
#include "server/engine/format/entry_format.h"
#include "server/engine/sequencer/append_rules.h"
#include "server/engine/sequencer/request.h"
#include "server/engine/state/state.h"

namespace firmlog::engine {

// The checks that need no state. Counts each part's records, and returns a size
// that the request's entry will not pass.
absl::StatusOr<size_t> CheckRequestForm(AppendRequest& request);

// The state has no undo, so every part is checked before any is applied. It
// holds one plan at a time. Sequencer thread only.
class BatchPlanner {
 public:
  // The arguments must outlive it.
  BatchPlanner(State& state, const StateLimits& limits)
      : state_(state), limits_(limits) {}

  // Checks a well-formed request, and changes nothing in the state. On success
  // the request has its results and, unless it is a duplicate, is the plan.
  absl::Status Plan(int64_t now, AppendRequest& request);
  // After a refusal: whether a delayed copy of that batch could yet be stored.
  bool number_is_open() const { return number_is_open_; }
  // Plans an entry that only uses up the last request's number.
  absl::Status PlanClosing();

  // These are about the plan.
  bool has_records() const { return !entry_.appends.empty(); }
  uint32_t level() const {
    if (!is_plain()) return kAtomicLevel;
    return entry_.appends[0].fields.is_extended != 0 ? kExtendedLevel
                                                     : kFirstLevel;
  }
  size_t size() const {
    return is_plain() ? entry_.appends[0].size() : entry_.size();
  }
  // Encodes it, and changes the state.
  void Apply(char* payload);

 private:
  bool is_plain() const {
    return entry_.fields.stamp.number == 0 && entry_.is_lone_append();
  }
  // Whether the request was stored before, and now has its first answer.
  absl::StatusOr<bool> Recognize(const ClientTable::Client& client,
                                 AppendRequest& request) const;
  absl::Status PlanParts(int64_t now, AppendRequest& request);
  absl::Status CheckBounds() const;

  State& state_;
  const StateLimits& limits_;
  AtomicEntry entry_;
  std::vector<AppendTarget> targets_;  // One for each append.
  bool number_is_open_ = false;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_SEQUENCER_BATCH_PLANNER_H_
