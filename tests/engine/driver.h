// Runs operations on the engine, and words the answers as the model does.

#ifndef FIRMLOG_TESTS_ENGINE_DRIVER_H_
#define FIRMLOG_TESTS_ENGINE_DRIVER_H_

#include <atomic>
#include <string>

#include "absl/status/statusor.h"
#include "server/engine/engine.h"
#include "tests/engine/operation.h"

namespace firmlog::test {

// An append that owns its bytes.
class OwnedAppend final : public engine::AppendRequest {
 public:
  OwnedAppend(std::string log_name, const AppendOp& append);
  OwnedAppend(const OwnedAppend&) = delete;
  OwnedAppend& operator=(const OwnedAppend&) = delete;
  ~OwnedAppend() = default;

  void SubmitTo(engine::Engine& engine);
  void Done() override { done_.store(true, std::memory_order_release); }
  bool done() const { return done_.load(std::memory_order_acquire); }
  absl::StatusOr<std::string> Answer() const;

 private:
  const std::string log_name_;
  const std::string producer_name_;
  std::string packed_;
  std::atomic<bool> done_{false};
};

// For every action but AppendOp and RetainOp.
absl::StatusOr<std::string> Execute(engine::Engine& engine,
                                    const Operation& operation);
// The answer, or a refusal's reason and value.
std::string TextOf(const absl::StatusOr<std::string>& answer);

// Like Model::Dump().
absl::StatusOr<std::string> Dump(engine::Engine& engine);

}  // namespace firmlog::test

#endif  // FIRMLOG_TESTS_ENGINE_DRIVER_H_
