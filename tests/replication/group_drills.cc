// Group: what it must get through once it is calm.

#include "tests/replication/simulated_group.h"

namespace firmlog::test::group_simulation {

absl::Status Group::FinishWork() {
  workers_->Calm();
  for (const Time deadline = now_ + 10 * kTimeToRecover; verdict_.ok(); Act()) {
    if (now_ > deadline) return absl::DeadlineExceededError("no end of work");
    // A restored etcd may not know who leads.
    SimulatedMember& member = AnyNode().member;
    if (OneIn(200) && member.up() && workers_->SetUp(member.engine()).ok() &&
        workers_->Finished(member.engine()))
      break;
  }
  return workers_->verdict();
}

absl::Status Group::Await(const char* what, absl::FunctionRef<bool()> done) {
  Trace(-1, absl::StrCat("awaiting ", what));
  for (const Time deadline = now_ + 40 * kTimeout; !done(); Act()) {
    FIRMLOG_RETURN_IF_ERROR(verdict_);
    if (now_ > deadline) {
      return absl::DeadlineExceededError(absl::StrCat("no ", what));
    }
  }
  return absl::OkStatus();
}

absl::Status Group::AwaitAppendsWithout(const Node& left) {
  FIRMLOG_RETURN_IF_ERROR(
      Await("other leader", [&] { return &LeaderOrAny() != &left; }));
  const uint64_t wanted = clients_.acknowledged() + 20;
  return Await("appends", [&] { return clients_.acknowledged() >= wanted; });
}

absl::Status Group::AwaitMending() {
  network_.Heal();
  MendDisks();
  must_reach_ = 0;
  const uint64_t before = clients_.acknowledged();
  return Await("recovery from a drill", [&] {
    return Recovered(before) && std::ranges::none_of(nodes_, Dismisses);
  });
}

bool Group::Dismisses(Node& node) {
  return node.member.up() &&
         !node.member.core().signals().readers.CheckMayWait(false).ok();
}

// It may have gone on with an etcd that went back, but so it can neither elect
// nor take a restarted member back.
absl::Status Group::MendEtcd() {
  if (!restored_) return absl::OkStatus();
  for (const Time end = now_ + 10 * kTimeout; restored_ && now_ < end; Act())
    StartOverIfTold();
  return AwaitMending();
}

// On a calm group, one fault at a time, each of which it must get round.
absl::Status Group::Drill() {
  FIRMLOG_RETURN_IF_ERROR(MendEtcd());
  Node* node = &LeaderOrAny();
  node->member.FillDisk(OneIn(2) ? 0 : kLowFreeBytes);
  FIRMLOG_RETURN_IF_ERROR(AwaitAppendsWithout(*node));
  FIRMLOG_RETURN_IF_ERROR(Await("dismissal by a member that is left behind",
                                [&] { return Dismisses(*node); }));
  FIRMLOG_RETURN_IF_ERROR(AwaitMending());

  node = &LeaderOrAny();
  node->member.HangUntil(SimulatedMember::Hang::kArchive, Time::max());
  FIRMLOG_RETURN_IF_ERROR(AwaitAppendsWithout(*node));
  FIRMLOG_RETURN_IF_ERROR(AwaitMending());

  node = &AnyNode();
  for (int other = SimulatedNetwork::kEtcd; other < kMembers; ++other) {
    network_.Cut(node->index, other);
    network_.Cut(other, node->index);
  }
  FIRMLOG_RETURN_IF_ERROR(Await("dismissal by a member that is cut off",
                                [&] { return Dismisses(*node); }));
  FIRMLOG_RETURN_IF_ERROR(AwaitMending());
  ++counts_["drills"];
  return DrillAllFull();
}

absl::Status Group::DrillAllFull() {
  const auto pass = [this](Duration time) {
    for (const Time end = now_ + time; now_ < end;) Act();
  };
  for (Node& node : nodes_) {
    node.member.FillDisk(kLowFreeBytes);
    pass(milliseconds(Below(50)));
  }
  pass(5 * kTimeout);
  const uint64_t epoch = network_.etcd().record.epoch;
  pass(12 * kTimeout);
  if (network_.etcd().record.epoch != epoch) {
    return absl::DeadlineExceededError("the lead goes round full members");
  }
  return LeaderOrAny()
      .member.engine()
      .Trim(SimulatedClients::kLog, clients_.acknowledged_end(), 0)
      .status();
}

}  // namespace firmlog::test::group_simulation
