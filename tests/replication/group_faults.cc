// Group: what goes wrong in its storm.

#include "tests/replication/simulated_group.h"

namespace firmlog::test::group_simulation {

void Group::Crash(Node& node) {
  Count(node, "crashes");
  const bool was_sound = IsSound(node);
  node.member.Crash(/*power_loss=*/!OneIn(4));
  if (was_sound && OneIn(2)) node.member.Remember();
  if (OneIn(8)) node.member.Upgrade();
  node.resume_at = now_ + milliseconds(Below(OneIn(2) ? 30 : 800));
  if (OneIn(6)) node.member.LightFuse(1 + Below(15));
}

void Group::Wipe(Node& node) {
  Count(node, "wipes");
  node.member.Wipe();
  node.end_seen = 0;
}

// A member that is being reseeded has no data, and one that has not caught up
// may have lost some.
bool Group::AllHaveTheirData() {
  return !restored_ && std::ranges::all_of(nodes_, [this](Node& node) {
    return IsSound(node) && !node.restart.has_value() &&
           node.member.core().signals().readers.readable.load();
  });
}

// A minimum of two in sync survives the loss of one member's data at a time.
void Group::LoseData(Node& node) {
  if (left_out_ == Rule::kComparisonAfterEtcdFault || min_in_sync_ == 1 ||
      !AllHaveTheirData())
    return;
  Crash(node);
  if (OneIn(2)) {
    // Nobody is left who remembers, and the damaged member is back first.
    for (Node& other : nodes_) {
      if (&other != &node) Crash(other);
    }
    node.resume_at = now_;
  }
  node.lost_data = true;
  node.end_seen = 0;
  const uint64_t fault = Below(6);
  if (fault < 2 && node.member.LoseLastEntry()) {
    Count(node, "lost last entries");
  } else if (fault < 4 && node.member.Revert("/data/")) {
    Count(node, "reverted disks");
  } else if (fault == 4 &&
             node.member.Revert(OneIn(2) ? "/data/journal/"
                                         : "/data/journal/journal-")) {
    Count(node, "old journals");
  } else {
    Wipe(node);
  }
}

// Once, and not on top of a disk's fault.
void Group::RestoreEtcd() {
  if (network_.etcd().revision == 0 ||
      std::ranges::any_of(nodes_, &Node::lost_data)) {
    return;
  }
  // The worst is a record that only a member that was evicted believes.
  const auto stale = std::ranges::find_if(nodes_, [this](const Node& node) {
    const auto lists = [&node](const GroupRecord& record) {
      return std::ranges::count(record.in_sync, absl::StrCat(node.index),
                                &replication::Incarnation::name) != 0;
    };
    return lists(record_seen_[node.index]) && !lists(network_.etcd().record);
  });
  if (!OneIn(stale == nodes_.end() ? 10'000 : 300)) return;
  restore_at_ = Time::max();
  restored_ = true;
  network_.RestoreEtcd(stale == nodes_.end() ? GroupRecord()
                                             : record_seen_[stale->index]);
  Count(nodes_[0], "restores of etcd");
  if (OneIn(2)) return;
  for (Node& node : nodes_) Crash(node);
}

// As an operator would, on the member with the best journal.
void Group::StartOverIfTold() {
  Node* best = nullptr;
  std::pair<uint64_t, uint64_t> best_rank;
  for (Node& node : nodes_) {
    const engine::ReplicaLog* const log = node.member.log();
    if (log == nullptr) return;
    node.member.driver().Post([this](Protocol& protocol) {
      const replication::MemberStatus status = protocol.Status();
      told_ |= !status.etcd_fault.empty() || !status.obstacle.empty();
    });
    const std::pair rank(log->marks().synced.epoch, log->end());
    if (best == nullptr || rank > best_rank) {
      best = &node;
      best_rank = rank;
    }
  }
  if (!told_) return;
  restored_ = false;
  Count(*best, "fresh starts");
  for (Node& node : nodes_) {
    node.member.Crash(/*power_loss=*/true);
    if (&node == best) continue;
    Wipe(node);
    node.resume_at = now_ + milliseconds(1000);
  }
  verdict_.Update(best->member.StartOver());
}

void Group::Strike() {
  Node& node = OneIn(2) ? AnyNode() : LeaderOrAny();
  const uint64_t fault = Below(left_out_ == Rule::kNone ? 20 : 18);
  if (fault < 4) {
    network_.Heal();
    MendDisks();
    Trace(-1, "healed");
  } else if (fault < 7) {
    Count(node, "partitions");
    for (int other = SimulatedNetwork::kEtcd; other < kMembers; ++other) {
      if (OneIn(3)) continue;
      network_.Cut(node.index, other);
      if (!OneIn(4)) network_.Cut(other, node.index);
    }
  } else if (fault < 9) {
    network_.SetTrouble(OneIn(2) ? 0 : Below(150));
  } else if (fault == 9) {
    Count(node, "pauses");
    node.resume_at = now_ + milliseconds(Below(600));
  } else if (fault < 12) {
    node.member.LightFuse(1 + Below(20));
  } else if (fault == 12) {
    // The whole rack, in the middle of a write if there is one.
    for (Node& each : nodes_) each.member.LightFuse(1 + Below(2));
  } else if (fault == 13 && node.member.up()) {
    Count(node, "orderly stops");
    node.member.driver().Post([](Protocol& protocol) { protocol.Leave(); });
    for (uint64_t ticks = Below(300); ticks != 0; --ticks) Tick();
    node.member.Stop();
  } else if (fault == 14 && AllHaveTheirData()) {
    Count(node, "outages of etcd");
    network_.SetOutage(static_cast<SimulatedNetwork::Outage>(1 + Below(4)));
  } else if (fault == 18) {
    Count(node, "full disks");
    node.member.FillDisk(OneIn(3) ? 0 : kLowFreeBytes);
  } else if (fault == 19) {
    Count(node, "hung disks");
    node.member.HangUntil(static_cast<SimulatedMember::Hang>(Below(2)),
                          now_ + milliseconds(Below(1500)));
  } else if (!network_.has_outage()) {
    LoseData(node);
  }
}

void Group::MendDisks() {
  for (Node& node : nodes_) {
    node.member.FreeDisk();
    node.member.HangUntil({}, {});
  }
}

}  // namespace firmlog::test::group_simulation
