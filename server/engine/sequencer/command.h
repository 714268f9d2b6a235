// Every request to the sequencer that is not an append.

#ifndef FIRMLOG_SERVER_ENGINE_SEQUENCER_COMMAND_H_
#define FIRMLOG_SERVER_ENGINE_SEQUENCER_COMMAND_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <utility>

#include "absl/status/status.h"
#include "server/engine/format/entry_format.h"
#include "server/engine/journal/journal.h"
#include "server/engine/sequencer/request.h"
#include "server/engine/state/state.h"

namespace firmlog::engine {

// A command that goes through logs stops at about this many of their cursors.
inline constexpr size_t kCursorsPerTurn = 8192;

// A command's moment on the sequencer thread.
class Turn {
 public:
  virtual const State& state() const = 0;
  // Writes and applies an entry that fits the state, and is no append. At most
  // once in a turn. Fails if the disk is too full.
  virtual absl::Status Write(const Entry& entry) = 0;
  // Readies the store for an entry of this level, as Write() would.
  virtual absl::Status RaiseLevel(uint32_t level) = 0;
  virtual PageTable::Image SharePages() = 0;

 protected:
  ~Turn() = default;
};

// Its submitter owns it, and leaves it alone from submission until `done`.
struct Command : Request {
  using Action = std::function<absl::Status(Turn&)>;

  // One with no priority only reads.
  Command(std::optional<Priority> write_priority, Action to_do)
      : Request(/*is_command=*/true),
        priority(write_priority),
        action(std::move(to_do)) {}

  std::optional<Priority> priority;
  Action action;
  // For one that only reads: it is served even by a member that does not lead,
  // and may then see what is not committed.
  bool allow_stale = false;
  // If present, the source to poll from now on.
  std::optional<Source*> source;

  // Called once, on the sequencer thread, when `status` is set and what the
  // action saw is committed. Must not block; may destroy the command.
  std::function<void()> done;
  absl::Status status;
};

// Thread-safe, but never for the sequencer thread.
class CommandRunner {
 public:
  // Returns at once. If the engine has stopped, `done` is called first.
  virtual void Submit(Command& command) = 0;
  // Returns when each has its status.
  virtual void RunAll(std::span<Command> commands) = 0;

  absl::Status Read(Command::Action action) {
    Command command(std::nullopt, std::move(action));
    RunAll({&command, 1});
    return command.status;
  }

 protected:
  ~CommandRunner() = default;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_SEQUENCER_COMMAND_H_
