// The environment of a member that reaches neither its peers nor etcd.

#ifndef FIRMLOG_TESTS_REPLICATION_CUT_OFF_ENVIRONMENT_H_
#define FIRMLOG_TESTS_REPLICATION_CUT_OFF_ENVIRONMENT_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "server/replication/environment.h"

namespace firmlog::test {

class CutOffEnvironment final : public replication::Environment {
 public:
  void Send(const replication::Member& /*to*/,
            replication::Message /*message*/) override {
    ++sent_;
  }
  void ReadRecord() override {}
  void SwapRecord(int64_t /*expected_revision*/,
                  const replication::GroupRecord& /*record*/) override {}
  void RequestRestart(replication::Restart how) override { restart_ = how; }
  bool MayCopy() override { return true; }
  void Notice(std::string_view /*message*/) override {}
  void Warn(std::string_view /*message*/) override {}

  // The last one that was requested.
  std::optional<replication::Restart> restart() const { return restart_; }
  int sent() const { return sent_; }

 private:
  int sent_ = 0;
  std::optional<replication::Restart> restart_;
};

}  // namespace firmlog::test

#endif  // FIRMLOG_TESTS_REPLICATION_CUT_OFF_ENVIRONMENT_H_
