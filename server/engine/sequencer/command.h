// Every request to the sequencer that is not an append.

#ifndef FIRMLOG_SERVER_ENGINE_SEQUENCER_COMMAND_H_
#define FIRMLOG_SERVER_ENGINE_SEQUENCER_COMMAND_H_

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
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

// Counts commands down. Thread-safe. The waiter may destroy it once it is done.
class Completion {
 public:
  // A polled one is counted down without a lock, and cannot Wait().
  enum class Style : uint8_t { kWaited, kPolled };

  explicit Completion(size_t count, Style style = Style::kWaited)
      : style_(style), remaining_(count) {}

  void CountDown() {
    if (style_ == Style::kPolled) {
      --remaining_;
      return;
    }
    const std::lock_guard lock(mutex_);
    if (--remaining_ == 0) finished_.notify_one();
  }
  bool done() const {
    const std::lock_guard lock(mutex_);
    return remaining_ == 0;
  }
  void Wait() {
    std::unique_lock lock(mutex_);
    finished_.wait(lock, [this] { return remaining_ == 0; });
  }

 private:
  mutable std::mutex mutex_;
  std::condition_variable finished_;
  const Style style_;
  std::atomic<size_t> remaining_;
};

// Its submitter owns it, and leaves it alone until its completion is done.
struct Command : Request {
  using Action = std::function<absl::Status(Turn&)>;

  // One with no priority only reads.
  Command(std::optional<Priority> write_priority, Action to_do)
      : Request(/*is_command=*/true),
        priority(write_priority),
        action(std::move(to_do)) {}

  std::optional<Priority> priority;
  Action action;
  // If present, the source to poll from now on.
  std::optional<Source*> source;

  Completion* completion = nullptr;
  absl::Status status;  // Set once what the action saw is committed.
};

// Thread-safe, but never for the sequencer thread.
class CommandRunner {
 public:
  // Returns when each has its status.
  virtual void RunAll(std::span<Command> commands) = 0;

  absl::Status Read(Command::Action action) {
    return RunOne({std::nullopt, std::move(action)});
  }
  absl::Status Change(Priority priority, Command::Action action) {
    return RunOne({priority, std::move(action)});
  }

 protected:
  ~CommandRunner() = default;

 private:
  absl::Status RunOne(Command command) {
    RunAll({&command, 1});
    return command.status;
  }
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_SEQUENCER_COMMAND_H_
