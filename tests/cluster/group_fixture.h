// Real daemons and a real etcd, on loopback.
//
// A busy machine can bring about an election at any moment, so a test asks who
// leads each time that it matters.

#ifndef FIRMLOG_TESTS_CLUSTER_GROUP_FIXTURE_H_
#define FIRMLOG_TESTS_CLUSTER_GROUP_FIXTURE_H_

#include <gtest/gtest.h>

#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "firmlog/error.h"
#include "tests/server/rpc.h"
#include "tests/support/eventually.h"

namespace firmlog::test {

Flags Firmlog(const std::string& server, const Flags& arguments);

// It keeps its ports and its data across restarts. Failures throw.
class TestEtcd {
 public:
  // Does not wait: daemons do.
  void Start(const std::string& scheme = "http", const Flags& more = {});
  void Kill() { process_.reset(); }
  std::string data_dir() const { return dir_ / "etcd"; }
  const std::string& address() const { return clients_.address(); }

 private:
  TempDir dir_;
  ReservedPort clients_;
  ReservedPort peers_;
  std::unique_ptr<Process> process_;
};

// It keeps its ports and its data across restarts.
class TestMember {
 public:
  explicit TestMember(std::string name) : name_(std::move(name)) {}
  ~TestMember();

  const std::string& name() const { return name_; }
  const std::string& address() const { return daemon_.address(); }
  const std::string& peer_address() const { return peers_.address(); }
  TestDaemon& daemon() { return daemon_; }
  Process& process() { return daemon_.process(); }

  // In place of this build's firmlogd, from its next start; "" for that again.
  void UseProgram(std::string path) { program_ = std::move(path); }
  Flags Command(const Flags& flags) const;
  void Start(const Flags& flags);
  void Kill();
  int Stop();
  void Wipe();
  // Before its first start; see GroupTest::UseSmallDisks().
  void MountDisk(int64_t bytes);
  // Another file takes all but so much of that disk, or gives it back.
  void FillDisk(int64_t free_bytes = int64_t{12} << 20);
  void FreeDisk();
  // Whether it is running, and not paused.
  bool awake() const { return awake_.load(); }
  void Pause();
  void Resume();

  absl::StatusOr<v1::GetGroupResponse> View() const;
  // What its GetInfo says that an append would get.
  absl::Status RefusalInInfo() const;
  // Runs firmlog against this member.
  ProcessResult Cli(const Flags& arguments) const;

 private:
  const std::string name_;
  std::string program_;
  TestDaemon daemon_{{.start = false}};
  ReservedPort peers_;
  std::atomic<bool> awake_ = false;
  bool mounted_ = false;
};

class GroupTest : public testing::Test {
 protected:
  // Shows every daemon's messages if the test has failed.
  void TearDown() override;

  // The flags of a member of the test's group, and then `more`.
  Flags GroupFlags(const TestMember& member, const Flags& more = {}) const;
  // New members get a filesystem each. False if this process may not mount.
  bool UseSmallDisks();
  TestMember& NewMember(const std::string& name);
  void Start(TestMember& member, const Flags& more = {});
  // Starts etcd and a, b and c, and creates the log "log".
  void FormGroup();

  // These wait, and throw if they wait in vain.
  TestMember& Leader();
  // Until a leader serves with just these in sync, such as "a b".
  void AwaitInSync(const std::string& names);
  // Until `member` says that its problem has `text` in it.
  static bool Complains(const TestMember& member, const std::string& text);
  // Until a stale read of "log" on `member` gives `bodies`.
  void AwaitCopy(TestMember& member, const Bodies& bodies);

  // The members that are awake, in order, but for `left_out`.
  std::vector<TestMember*> AllBut(const TestMember& left_out);
  std::string NamesBut(const TestMember& left_out);

  // Tries again while there is no leader to take the request.
  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(Rpc::Method<Request, Response> method,
                                const std::string& text) {
    absl::StatusOr<Response> response;
    Eventually([&] {
      response = Rpc(Leader().address()).Call(method, text);
      return !absl::IsUnavailable(response.status());
    });
    return response;
  }
  // Appends `body` to "log", exactly once, and returns its LSN.
  uint64_t Append(const std::string& body);

  // Appends "1", "2" and so on to an empty "log", one at a time.
  void StartLoad();
  void AwaitProgress();
  // Stops it, and checks that each member that is awake has just what was
  // acknowledged.
  void FinishLoad();

  TestEtcd etcd_;
  std::string program_;  // For new members; see TestMember::UseProgram().
  Flags common_flags_ = {"--failover-timeout=400ms"};

 private:
  void RunLoad(const std::stop_token& stop);

  std::mutex members_mutex_;  // Against the load's thread.
  std::list<TestMember> members_;
  bool small_disks_ = false;
  uint64_t appended_ = 0;
  std::atomic<uint64_t> loaded_ = 0;
  std::jthread load_;
};

}  // namespace firmlog::test

#endif  // FIRMLOG_TESTS_CLUSTER_GROUP_FIXTURE_H_
