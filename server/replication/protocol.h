// One member's part in replication, as a state machine: events come in through
// its methods, and actions go out to its journal and its environment. It has no
// thread, clock or socket. README.md gives the rules.

#ifndef FIRMLOG_SERVER_REPLICATION_PROTOCOL_H_
#define FIRMLOG_SERVER_REPLICATION_PROTOCOL_H_

#include <chrono>
#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "server/replication/context.h"
#include "server/replication/election.h"
#include "server/replication/follower.h"
#include "server/replication/leader.h"

namespace firmlog::replication {

// Follows the member's name.
inline constexpr char kRemovedText[] =
    "was removed, or comes from another group: it can join only with empty "
    "directories";

enum class Role : uint8_t { kUnled, kFollower, kLeader };

struct MemberStatus {
  struct Peer {
    std::string name;
    uint64_t durable = 0;
    Duration since_kept_up{};
    uint32_t level = 0;
  };

  Role role = Role::kUnled;
  bool serving = false;  // It leads, and takes appends.
  // What an append would get, unless it is this member's disk that is full.
  absl::Status refusal;
  engine::Shortage shortage = engine::Shortage::kNone;
  bool suspect = false;
  uint64_t member_id = 0;
  uint64_t epoch = 0;
  uint64_t end = 0;
  uint64_t committed = 0;
  uint64_t elections_won = 0;
  bool etcd_reachable = false;  // As of the last request.
  // These two are empty if all is well.
  std::string etcd_fault;
  std::string obstacle;  // To leading, or to following.
  GroupRecord record;
  std::vector<Peer> followers;  // If it leads.
};

// One thread. After any number of events, call Step().
class Protocol {
 public:
  // The references must outlive it. `backlog` is given every entry of `log`.
  // `boot` is random, and not 0.
  Protocol(Settings settings, uint64_t boot, Environment& environment,
           engine::ReplicaLog& log, Backlog& backlog, Time now);

  void SetTime(Time now) { context_.now = now; }
  void OnMessage(Message message);
  // The record as etcd had it after the request, or null if that failed.
  void OnEtcdReply(const std::optional<VersionedRecord>& reply);
  // Returns whether it added to the journal.
  bool Step();
  // Sends what the backlog has just been given.
  void Ship();
  // How soon Step() is due without any event.
  std::chrono::milliseconds patience() const;

  // Null unless it leads. For the operator's requests.
  Leader* leader() { return leader_ ? &*leader_ : nullptr; }
  // Prepares to shut down, so that the others need not wait for a timeout.
  void Leave();
  MemberStatus Status() const;

 private:
  void OnAppend(const std::string& from, uint64_t epoch, Append append);
  void OnCanvass(const std::string& from);
  bool CheckBelonging(const GroupRecord& record);
  void Adopt(const VersionedRecord& reply);
  bool EnterEpoch(uint64_t epoch, std::string leader);
  void ResetElectionTimer();
  Report OwnReport() const;
  void Lead();
  std::optional<GroupRecord> Propose();
  std::optional<GroupRecord> ProposeFounding() const;
  std::optional<GroupRecord> ProposeMembership() const;
  std::optional<GroupRecord> ProposeElection() const;
  void TalkToEtcd();
  void WatchDisk();

  // What it tells clients and operators; see protocol_status.cc.
  bool IsRemoved() const;
  std::string WhyUnlisted() const;
  bool HearsLeader() const;
  engine::Closure WhyNotLeading() const;
  std::string WhyUnled() const;
  std::string Obstacle() const;
  void Review();

  Context context_;
  std::mt19937_64 random_;
  bool halted_ = false;
  bool leaving_ = false;
  // At most one of the three.
  std::optional<Election> election_;
  std::optional<Leader> leader_;
  std::optional<Follower> follower_;
  uint64_t elections_won_ = 0;
  Time stand_at_;
  // For whom it entered the promised epoch; empty if that was in an earlier
  // run.
  std::string candidate_;
  // Who last led, as far as this run has seen, and when.
  std::string last_leader_;
  Time last_led_at_;
  Time entered_at_;  // The promised epoch.
  Time review_at_;
  bool dismissing_ = false;

  // The journal's durable end, and since when a write after it has been
  // awaited.
  uint64_t durable_ = 0;
  std::optional<Time> writing_since_;
  // It then neither leads nor has a part in elections, just as if the write had
  // blocked this thread.
  bool stalled_ = false;

  bool etcd_busy_ = false;
  bool asked_to_swap_ = false;
  uint64_t promise_when_asked_ = 0;
  // What a member that is to found the group would replace.
  std::optional<int64_t> revision_to_replace_;
  bool must_read_ = true;  // Before any swap.
  Time etcd_free_at_;
  Time read_at_;
};

}  // namespace firmlog::replication

#endif  // FIRMLOG_SERVER_REPLICATION_PROTOCOL_H_
