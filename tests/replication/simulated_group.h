// The world of SimulateGroup(): its members, network, clients and faults.

#ifndef FIRMLOG_TESTS_REPLICATION_SIMULATED_GROUP_H_
#define FIRMLOG_TESTS_REPLICATION_SIMULATED_GROUP_H_

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <iostream>
#include <optional>
#include <random>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "pmem/check.h"
#include "server/engine/queue/queue_service.h"
#include "tests/engine/simulated_bucket.h"
#include "tests/replication/group_simulation.h"
#include "tests/replication/simulated_clients.h"
#include "tests/replication/simulated_member.h"
#include "tests/replication/simulated_network.h"

namespace firmlog::test::group_simulation {

using replication::Duration;
using replication::GroupRecord;
using replication::Message;
using replication::Protocol;
using replication::Restart;
using replication::Time;
using std::chrono::milliseconds;

inline constexpr int kMembers = 3;
inline constexpr milliseconds kStorm{12'000};
inline constexpr milliseconds kTimeToRecover{10'000};
inline constexpr milliseconds kTimeout{100};
// Less than the journal's size.
inline constexpr uint64_t kLowFreeBytes = 100 << 10;

class Group {
 public:
  Group(uint64_t seed, Rule left_out, GroupCounts& counts,
        SimulatedWorkers* workers)
      : left_out_(left_out),
        counts_(counts),
        workers_(workers),
        random_(seed),
        // With a minimum of two, an election makes up for a hasty eviction.
        min_in_sync_(left_out == Rule::kShrinkFirst ||
                             (left_out == Rule::kNone && seed % 8 == 0)
                         ? 1
                         : 2),
        all_bootstrap_(seed % 2 == 1),
        drills_(left_out == Rule::kNone && seed % 4 == 2),
        compresses_(left_out == Rule::kNone &&
                    (workers == nullptr ? seed % 5 < 3 : seed % 5 == 1)),
        tiers_(compresses_ && seed % 5 != 0),
        alike_(seed % 3 == 0) {
    for (int i = 0; i < kMembers; ++i) nodes_.emplace_back(*this, i);
    if (compresses_) SetUpHistory();
  }

  absl::Status Run();

 private:
  // A member, and the world as it sees it.
  struct Node final : replication::Environment {
    Node(Group& owner, int number)
        : group(owner),
          index(number),
          member({.self = {absl::StrCat(number), "", "",
                           number == 2 ? engine::kFirstLevel
                                       : engine::kLatestLevel},
                  .bootstrap = number == 0 || owner.all_bootstrap_,
                  .min_in_sync = owner.min_in_sync_,
                  .timeout = kTimeout,
                  .backlog_bytes = 40 << 10,
                  .in_flight_bytes = 16 << 10},
                 *this, owner.random_, owner.now_, [&owner] { owner.Tick(); }) {
      member.options().clock = [&owner] { return owner.WallNanos(); };
      member.options().on_notice = [this](std::string_view message) {
        group.Trace(index, message);
      };
    }

    void Send(const replication::Member& to, Message message) override {
      group.Send(index, std::stoi(to.name), message);
    }
    void ReadRecord() override { group.AskEtcd(*this, 0, std::nullopt); }
    void SwapRecord(int64_t expected, const GroupRecord& record) override {
      group.Trace(index, absl::StrCat("proposes ", record.leader, " in epoch ",
                                      record.epoch));
      group.AskEtcd(*this, expected, record);
    }
    void RequestRestart(Restart how) override { restart = how; }
    bool MayCopy() override { return group.now_ >= copy_at; }
    void Warn(std::string_view message) override { Notice(message); }
    void Notice(std::string_view message) override {
      group.counts_["elections among suspects"] += message.starts_with("every");
      group.counts_["epochs"] += message.starts_with("leading");
      group.counts_["faults of etcd noticed"] += message.ends_with("nor evict");
      group.counts_["hand-overs for a disk"] +=
          message.starts_with("handing over");
      group.Trace(index, message);
    }

    Group& group;
    const int index;
    SimulatedMember member;
    uint64_t run = 0;
    std::optional<Restart> restart;
    Time resume_at;  // From a pause, or from being down.
    Time copy_at;
    uint64_t end_seen = 0;
    bool lost_data = false;
    bool in_compressor_step = false;
    bool in_tier_step = false;
    // Since it started, from reads of what the group had trimmed and deleted.
    uint64_t excused_corruptions = 0;
  };

  uint64_t Below(uint64_t bound) { return random_() % bound; }
  bool OneIn(uint64_t odds) { return Below(odds) == 0; }
  Node& AnyNode() { return nodes_[Below(kMembers)]; }
  Node& LeaderOrAny() {
    const std::string& name = network_.etcd().record.leader;
    return name.empty() ? AnyNode() : nodes_[std::stoi(name)];
  }
  int64_t WallNanos() const {
    return std::chrono::nanoseconds(now_.time_since_epoch() * pace_ + skipped_)
        .count();
  }
  void Trace(int index, std::string_view what) const;
  void Count(const Node& node, const std::string& what) {
    ++counts_[what];
    Trace(node.index, what);
  }

  void Flatter(int candidate, int witness, const Message& canvass);
  void Send(int from, int to, const Message& sent);
  void AskEtcd(Node& node, int64_t expected,
               const std::optional<GroupRecord>& record);
  void Tick();
  void CheckCommitted(Node& node);
  void Act();
  void ReadStale(Node& node);
  void Start(Node& node);
  void RestartAsAsked(Node& node);
  void Crash(Node& node);
  void Wipe(Node& node);
  bool IsSound(const Node& node) const;
  bool AllHaveTheirData();
  void LoseData(Node& node);
  void RestoreEtcd();
  void StartOverIfTold();
  void Strike();
  void Operate();
  bool Recovered(uint64_t acknowledged_before);
  absl::Status FinishWork();
  void MendDisks();
  absl::Status Await(const char* what, absl::FunctionRef<bool()> done);
  absl::Status AwaitAppendsWithout(const Node& left);
  absl::Status AwaitMending();
  static bool Dismisses(Node& node);
  absl::Status MendEtcd();
  absl::Status Drill();
  absl::Status DrillAllFull();

  void SetUpHistory();
  void ChooseHistorySettings(Node& node);
  void TendHistory(Node& node);
  SimulatedBucket::Verdict BeforeBucketCall(SimulatedBucket::Call call);
  void InspectChunk(const Node& to, Node& from, engine::Form last_form,
                    std::string_view chunk);
  void NoteTrims(Node& node);
  // Whether it has missed a trim, and still needs an object that went with it.
  bool CheckObjects(Node& node);
  void CheckForms(Node& node);
  bool HasTieredAll(Node& node);
  absl::Status EmptyTheBucket();

  const Rule left_out_;
  GroupCounts& counts_;
  SimulatedWorkers* const workers_;
  std::mt19937_64 random_;
  const uint32_t min_in_sync_;
  const bool all_bootstrap_;
  const bool drills_;
  const bool compresses_;
  const bool tiers_;
  const bool alike_;  // The members' settings for those two.
  // The engines' clocks may outrun the protocol's, since upkeep counts seconds.
  int pace_ = 1;
  std::chrono::hours skipped_{0};
  uint64_t kept_records_ = 100;  // By a trim.
  bool is_calm_ = false;
  bool clients_rest_ = false;
  SimulatedBucket bucket_;
  Time bucket_down_until_;
  uint64_t bucket_faults_ = 0;
  Node* bucket_caller_ = nullptr;  // If that is a tier, which holds no lock.
  std::map<uint64_t, uint64_t> trimmed_offsets_;  // Committed, by log.
  Time now_{std::chrono::seconds(100)};
  absl::Status verdict_;
  SimulatedNetwork network_{random_, now_};
  SimulatedClients clients_{random_};
  std::map<uint64_t, size_t> committed_;
  std::map<int, GroupRecord> record_seen_;
  bool has_log_ = false;
  Time restore_at_ = Time::max();
  bool restored_ = false;
  bool told_ = false;  // Some member has said why the group cannot go on.
  uint64_t must_reach_ = 0;
  std::deque<Node> nodes_;  // Last, as stopping one answers the clients.
};

}  // namespace firmlog::test::group_simulation

#endif  // FIRMLOG_TESTS_REPLICATION_SIMULATED_GROUP_H_
