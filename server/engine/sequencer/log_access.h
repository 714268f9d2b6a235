// What the engine's calls share: finding a log within a command.

#ifndef FIRMLOG_SERVER_ENGINE_SEQUENCER_LOG_ACCESS_H_
#define FIRMLOG_SERVER_ENGINE_SEQUENCER_LOG_ACCESS_H_

#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "firmlog/types.h"
#include "pmem/check.h"
#include "server/engine/sequencer/command.h"
#include "server/engine/state/state.h"

namespace firmlog::engine {

using LogAction = absl::FunctionRef<absl::Status(Turn&, const State::Log&)>;

// Runs `action` in a turn, unless the log is missing. With no priority it only
// reads.
inline absl::Status WithLog(CommandRunner& runner, LogRef log,
                            std::optional<Priority> priority,
                            LogAction action) {
  Command command(priority, [&](Turn& turn) -> absl::Status {
    FIRMLOG_ASSIGN_OR_RETURN(const State::Log* found, turn.state().Find(log));
    return action(turn, *found);
  });
  runner.RunAll({&command, 1});
  return command.status;
}

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_SEQUENCER_LOG_ACCESS_H_
