// Whether a cursor may be set, on its own or in a commit.

#ifndef FIRMLOG_SERVER_ENGINE_SEQUENCER_CURSOR_RULES_H_
#define FIRMLOG_SERVER_ENGINE_SEQUENCER_CURSOR_RULES_H_

#include <span>

#include "absl/status/statusor.h"
#include "server/engine/base/options.h"
#include "server/engine/format/entry_format.h"
#include "server/engine/sequencer/request.h"
#include "server/engine/state/state.h"

namespace firmlog::engine {

// Checks everything but the bounds.
absl::StatusOr<SetCursorEntry> PlanCursorMove(const State& state,
                                              const CursorMove& move);

// Returns how many of them are new, if the limits on cursors allow that.
absl::StatusOr<size_t> CountNewCursors(const State& state,
                                       const StateLimits& limits,
                                       std::span<const SetCursorEntry> entries);

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_SEQUENCER_CURSOR_RULES_H_
