// Whether the records for one log meet their conditions, or are known already.

#ifndef FIRMLOG_SERVER_ENGINE_SEQUENCER_APPEND_RULES_H_
#define FIRMLOG_SERVER_ENGINE_SEQUENCER_APPEND_RULES_H_

#include <cstdint>

#include "absl/status/status.h"
#include "server/engine/format/entry_format.h"
#include "server/engine/sequencer/request.h"
#include "server/engine/state/state.h"

namespace firmlog::engine {

struct AppendTarget {
  const State::Log* log = nullptr;
  RowRef producer = 0;  // 0 if it has none, or a new one.
};

// The checks that need no state. Sets `record_count`.
absl::Status CheckAppendForm(AppendPart& request);

// No payload for it is larger.
inline size_t AppendSizeBound(const AppendPart& part) {
  return sizeof(AppendFields) + sizeof(uint64_t) + part.producer.size() +
         part.records.size() + part.record_count * sizeof(KeyLink);
}

// Checks a well-formed part against the state, but for the bounds. On success
// `request.result` is the answer and, unless that is a duplicate's, `entry` is
// what to write.
absl::Status PlanAppend(const State& state, int64_t now, AppendPart& request,
                        AppendEntry& entry, AppendTarget& target);

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_SEQUENCER_APPEND_RULES_H_
