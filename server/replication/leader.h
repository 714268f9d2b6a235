// Leading one epoch: shipping entries, committing, and choosing who is in sync.

#ifndef FIRMLOG_SERVER_REPLICATION_LEADER_H_
#define FIRMLOG_SERVER_REPLICATION_LEADER_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "server/replication/context.h"

namespace firmlog::replication {

class Leader {
 public:
  // What it knows of one run of a follower.
  struct Progress {
    uint64_t member_id = 0;
    uint64_t boot = 0;
    uint64_t catch_up_to = 0;
    bool aligned = false;
    bool leaving = false;
    uint32_t level = 0;  // 0 until it answers.
    uint64_t durable = 0;
    uint64_t round = 0;
    engine::Shortage shortage = engine::Shortage::kNone;
    bool told_to_copy = false;
    bool cannot_copy = false;
    bool lacks_etcd = false;
    Time heard_at;

    uint64_t sent = 0;
    uint64_t attempt = 1;
    uint64_t sent_round = 0;
    uint64_t sent_committed = 0;
    Time sent_at;
    Time clock_due_at;
    uint64_t sent_jumps = 0;

    // It keeps up if it reaches each target, the leader's end, in good time.
    uint64_t target = 0;
    Time kept_up_at;
  };

  // `context` must outlive it. The epoch is promised. `lost` is a member that
  // need not be given time to show itself.
  Leader(Context& context, const std::string& lost);

  void OnAck(const std::string& from, const Ack& ack);
  // The record is at a later revision, so no earlier swap can still land.
  void OnNewRevision();
  // Commits, decides whether to serve, and sends.
  void Step();
  void Ship();
  bool has_unsent_commit() const;

  // The record that it wants, if it should swap. It then counts on that swap.
  std::optional<GroupRecord> Propose();

  // These may come to nothing; the record shows whether they did.
  // With no name, to any member that is in sync.
  void HandOver(const std::string& name);
  void Remove(const std::string& name) { remove_ = name; }
  void SetMinInSync(uint32_t count) { min_in_sync_ = count; }

  // Whether it has enough replicas.
  bool serving() const { return serving_; }
  // Requests have long been waiting for its archive or its checkpoint.
  bool jammed() const { return jammed_; }
  // What is wrong with its followers' disks; with `lags_too`, also why others
  // do not keep up. It may be empty.
  std::string Troubles(bool lags_too) const;
  Time began_at() const { return began_at_; }
  const std::map<std::string, Progress>& followers() const {
    return followers_;
  }

 private:
  const Progress* Of(const Incarnation& incarnation) const;
  bool KeepsUp(const Incarnation& incarnation, Duration limit) const;
  std::vector<Incarnation> Healthy() const;
  void LimitLevel();
  bool IsTooOld(const Progress& follower) const;
  void Commit();
  // These four are in leader_space.cc.
  bool HasMoreRoom(const Progress& follower) const;
  void WeighSpace();
  absl::Status CheckFollowersSpace(bool may_shed);
  bool Sheds(const std::string& name) const;
  void DecideService();
  void ShipTo(const std::string& name, Progress& follower, uint64_t round);
  bool ProposeHandOver(GroupRecord& record);

  Context& context_;
  std::vector<engine::EpochStart> history_;
  std::map<std::string, Progress> followers_;
  // Those in sync, and those whom a swap that may yet land would add.
  std::set<Incarnation> awaited_;
  bool swap_in_doubt_ = false;
  uint64_t all_have_ = 0;
  bool serving_ = false;
  const Time began_at_;
  Time unstuck_at_;  // When all who are awaited last kept up.

  uint64_t beats_ = 0;
  Time beat_at_;
  bool jammed_ = false;
  engine::Shortage shortage_ = engine::Shortage::kNone;  // A jam counts.
  Time weigh_at_;
  bool sheds_full_ = false;  // It can do without followers that are full.
  Time unburdened_at_;       // When it last awaited none of those.
  // Since when it has wanted a member with more room to lead, and whether it is
  // trying just now.
  std::optional<Time> yields_since_;
  bool yielding_ = false;

  std::optional<std::string> successor_;
  Time hand_over_by_;
  std::string remove_;
  uint32_t min_in_sync_ = 0;
};

}  // namespace firmlog::replication

#endif  // FIRMLOG_SERVER_REPLICATION_LEADER_H_
