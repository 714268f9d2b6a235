// Runs operations on the engine, and words the answers as the model does.

#ifndef FIRMLOG_TESTS_ENGINE_DRIVER_H_
#define FIRMLOG_TESTS_ENGINE_DRIVER_H_

#include <atomic>
#include <list>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "server/engine/engine.h"
#include "tests/engine/operation.h"

namespace firmlog::test {

// An append or a commit that owns its bytes.
class OwnedAppend final : public engine::AppendRequest {
 public:
  explicit OwnedAppend(Operation operation);
  OwnedAppend(std::string log_name, const AppendOp& append)
      : OwnedAppend(Operation{std::move(log_name), append}) {}
  OwnedAppend(const OwnedAppend&) = delete;
  OwnedAppend& operator=(const OwnedAppend&) = delete;
  ~OwnedAppend() = default;

  void SubmitTo(engine::Engine& engine);
  void Done() override { done_.store(true, std::memory_order_release); }
  bool done() const { return done_.load(std::memory_order_acquire); }
  absl::StatusOr<std::string> Answer() const;

 private:
  void Fill(const std::string& log_name, const AppendOp& append,
            engine::AppendPart& part);

  const Operation operation_;
  std::list<std::string> packed_;
  engine::Commit parts_;
  std::atomic<bool> done_{false};
};

// For every action but a batch and RetainOp.
absl::StatusOr<std::string> Execute(engine::Engine& engine,
                                    const Operation& operation);
// The answer, or a refusal's reason and value.
std::string TextOf(const absl::StatusOr<std::string>& answer);

// Like Model::Dump().
absl::StatusOr<std::string> Dump(engine::Engine& engine);
// What the store remembers of the clients that Numbering can name.
absl::StatusOr<std::string> DumpClients(engine::CommandRunner& runner);

}  // namespace firmlog::test

#endif  // FIRMLOG_TESTS_ENGINE_DRIVER_H_
