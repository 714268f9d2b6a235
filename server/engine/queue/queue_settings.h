// Checking a queue's settings.

#ifndef FIRMLOG_SERVER_ENGINE_QUEUE_QUEUE_SETTINGS_H_
#define FIRMLOG_SERVER_ENGINE_QUEUE_QUEUE_SETTINGS_H_

#include <string>

#include "absl/status/status.h"
#include "firmlog/queue_types.h"
#include "server/engine/format/queue_format.h"
#include "server/engine/state/state.h"

namespace firmlog::engine {

// Applies those that are present to the queue's entry, which then borrows from
// `changes`, or says which is wrong. `is_new` allows an order to be chosen.
absl::Status ApplyQueueSettings(const State& state,
                                const QueueSettings& changes, bool is_new,
                                SetQueueEntry& entry);

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_QUEUE_QUEUE_SETTINGS_H_
