// Whether a batch is stored, refused or known already.

#ifndef FIRMLOG_SERVER_ENGINE_SEQUENCER_APPEND_RULES_H_
#define FIRMLOG_SERVER_ENGINE_SEQUENCER_APPEND_RULES_H_

#include <cstdint>

#include "absl/status/status.h"
#include "server/engine/base/options.h"
#include "server/engine/format/entry_format.h"
#include "server/engine/sequencer/request.h"
#include "server/engine/state/state.h"

namespace firmlog::engine {

// What to write for a batch that passed the rules.
struct AppendPlan {
  const State::Log* log = nullptr;  // Null if it is a duplicate.
  RowRef producer = 0;
  AppendEntry entry;
};

// The checks that need no state. Returns the number of records.
absl::StatusOr<uint32_t> CheckAppendForm(const AppendRequest& request);

// No entry for the batch is larger.
inline size_t AppendSizeBound(const AppendRequest& request, uint32_t count) {
  return sizeof(AppendFields) + sizeof(uint64_t) + request.producer.size() +
         request.records.size() + count * sizeof(KeyLink);
}

// Checks a well-formed batch of `count` records against the state, and changes
// nothing there. On success `request.result` is the answer.
absl::Status PlanAppend(const State& state, const StateLimits& limits,
                        int64_t now, uint32_t count, AppendRequest& request,
                        AppendPlan& plan);

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_SEQUENCER_APPEND_RULES_H_
