// A call on the engine that holds no thread while it waits for its barrier.
//
//   auto info = engine.DescribeLog(log).Wait();
//
//   pending_ = engine.DescribeLog(log);
//   pending_.Start([this] { loop_.Post(answer_); });  // Which calls Take().

#ifndef FIRMLOG_SERVER_ENGINE_SEQUENCER_PENDING_H_
#define FIRMLOG_SERVER_ENGINE_SEQUENCER_PENDING_H_

#include <concepts>
#include <functional>
#include <latch>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "firmlog/types.h"
#include "pmem/check.h"
#include "server/engine/sequencer/command.h"

namespace firmlog::engine {

// `Result` is a Status or a StatusOr. Nothing happens before Start() or Wait().
// What the call's arguments view must last until the result is taken. One
// thread at a time.
template <typename Result>
class [[nodiscard]] Pending {
 public:
  Pending() = default;
  // One that needs no turn, such as a refusal.
  template <std::convertible_to<Result> Value>
  Pending(Value ready)  // NOLINT(google-explicit-constructor)
      : take_([ready = std::move(ready)] { return Result(ready); }) {}
  // One that runs `action` in a turn. With no priority it only reads.
  Pending(CommandRunner& runner, std::optional<Priority> priority,
          std::function<Result(Turn&)> action)
      : runner_(&runner) {
    const auto result = std::make_shared<Result>();
    command_ = std::make_shared<Command>(
        priority, [result, action = std::move(action)](Turn& turn) {
          *result = action(turn);
          return absl::OkStatus();
        });
    take_ = [result, command = command_] {
      return command->status.ok() ? std::move(*result)
                                  : Result(command->status);
    };
  }
  // Likewise, with a log, unless that is missing.
  Pending(CommandRunner& runner, std::optional<Priority> priority, LogRef log,
          std::function<Result(Turn&, const State::Log&)> action)
      : Pending(runner, priority,
                [log, action = std::move(action)](Turn& turn) -> Result {
                  FIRMLOG_ASSIGN_OR_RETURN(const State::Log* found,
                                           turn.state().Find(log));
                  return action(turn, *found);
                }) {}

  // The same call, whose Take() passes the result through `next`.
  template <typename Next>
  auto Then(Next next) && {
    Pending<std::invoke_result_t<Next, Result>> longer;
    longer.runner_ = runner_;
    longer.command_ = std::move(command_);
    longer.take_ = [take = std::move(take_), next = std::move(next)] {
      return next(take());
    };
    return longer;
  }

  // Calls `done` once Take() is due: at once, or on the sequencer thread, which
  // it must not block. This must live until then.
  void Start(std::function<void()> done) {
    if (command_ == nullptr) return done();
    command_->done = std::move(done);
    runner_->Submit(*command_);
  }
  Result Take() { return std::exchange(take_, {})(); }

  // In place of those two.
  Result Wait() && {
    if (command_ != nullptr) runner_->RunAll({command_.get(), 1});
    return Take();
  }

 private:
  template <typename>
  friend class Pending;

  CommandRunner* runner_ = nullptr;
  std::shared_ptr<Command> command_;
  std::function<Result()> take_;
};

template <typename Value>
using PendingOr = Pending<absl::StatusOr<Value>>;

// Starts them all, so that they share barriers, and returns once each can be
// taken.
template <typename Result>
void AwaitAll(std::vector<Pending<Result>>& calls) {
  // Shared, since the last count may still be in it when the wait ends.
  const auto left = std::make_shared<std::latch>(std::ssize(calls));
  for (auto& call : calls) call.Start([left] { left->count_down(); });
  left->wait();
}

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_SEQUENCER_PENDING_H_
