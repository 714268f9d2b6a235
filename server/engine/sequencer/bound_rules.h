// Whether the store's quotas and limits leave room for an entry.

#ifndef FIRMLOG_SERVER_ENGINE_SEQUENCER_BOUND_RULES_H_
#define FIRMLOG_SERVER_ENGINE_SEQUENCER_BOUND_RULES_H_

#include <span>

#include "absl/status/status.h"
#include "server/engine/base/options.h"
#include "server/engine/format/entry_format.h"
#include "server/engine/sequencer/append_rules.h"
#include "server/engine/state/state.h"

namespace firmlog::engine {

// Counts all its parts together. `targets` go with its appends.
absl::Status CheckEntryBounds(const State& state, const StateLimits& limits,
                              const AtomicEntry& entry,
                              std::span<const AppendTarget> targets);

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_SEQUENCER_BOUND_RULES_H_
