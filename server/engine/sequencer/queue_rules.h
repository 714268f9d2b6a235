// Whether a queue may take a change.

#ifndef FIRMLOG_SERVER_ENGINE_SEQUENCER_QUEUE_RULES_H_
#define FIRMLOG_SERVER_ENGINE_SEQUENCER_QUEUE_RULES_H_

#include "absl/status/status.h"
#include "server/engine/sequencer/request.h"
#include "server/engine/state/state.h"

namespace firmlog::engine {

// Checks everything but the bounds. This is what finishes a record only once,
// whoever else came to hold it.
absl::Status CheckQueueChange(const State& state, const QueueChange& change);

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_SEQUENCER_QUEUE_RULES_H_
