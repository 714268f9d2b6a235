// A member whose role the test plays by hand.

#ifndef FIRMLOG_TESTS_REPLICATION_ROLE_TEST_H_
#define FIRMLOG_TESTS_REPLICATION_ROLE_TEST_H_

#include <optional>

#include "server/replication/context.h"
#include "tests/engine/simulated_store.h"
#include "tests/replication/cut_off_environment.h"

namespace firmlog::test {

// It is "a", in a group of three that are all in sync.
class RoleTest : public StoreTest, private engine::Replication {
 protected:
  static constexpr uint64_t kSecondId = 2;
  static constexpr uint64_t kThirdId = 3;

  ~RoleTest() override { Stop(); }

  replication::Context& Join() {
    Stop();
    context_.reset();
    options_.replication = this;
    EXPECT_OK(Open());
    core_->Pump();
    context_->known.record = {
        .members = {{"a"}, {"b"}, {"c"}},
        .in_sync = {context_->self(), {"b", kSecondId}, {"c", kThirdId}},
        .min_in_sync = 2};
    context_->vouched = true;
    return *context_;
  }

  CutOffEnvironment environment_;
  std::optional<replication::Context> context_;

 private:
  void OnEntry(uint64_t /*sequence*/, uint64_t /*epoch*/,
               std::string_view /*payload*/) override {}
  void Flush(engine::ReplicaLog& /*log*/) override {}
  bool Step(engine::ReplicaLog& log) override {
    if (!context_.has_value()) {
      context_.emplace(replication::Context{
          {.self = {"a"}}, 1, environment_, log, backlog_});
    }
    return false;
  }
  std::chrono::milliseconds patience() const override { return {}; }

  replication::Backlog backlog_{0};
};

}  // namespace firmlog::test

#endif  // FIRMLOG_TESTS_REPLICATION_ROLE_TEST_H_
