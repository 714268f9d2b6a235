#include "tests/replication/group_simulation.h"

#include "absl/cleanup/cleanup.h"
#include "common/long_waits.h"
#include "tests/replication/simulated_group.h"

namespace firmlog::test {

namespace group_simulation {

absl::Status Group::Run() {
  const Time storm_end = now_ + kStorm;
  if (left_out_ == Rule::kComparisonAfterEtcdFault ||
      (left_out_ == Rule::kNone && min_in_sync_ > 1 && OneIn(tiers_ ? 2 : 4))) {
    restore_at_ = storm_end - milliseconds(2000 + Below(4000));
  }
  while (verdict_.ok() && now_ < storm_end) {
    if (OneIn(700)) Strike();
    if (OneIn(500)) Operate();
    if (now_ >= restore_at_) RestoreEtcd();
    Act();
  }
  is_calm_ = true;
  network_.Heal();
  network_.SetTrouble(0);
  if (Node& old = nodes_.back(); old.member.level() == engine::kFirstLevel) {
    Crash(old);
    old.member.Upgrade();
  }
  for (Node& node : nodes_) node.member.LightFuse(0);
  MendDisks();
  const uint64_t acknowledged = clients_.acknowledged();
  const Time deadline = now_ + kTimeToRecover;
  const Time start_over_at = now_ + milliseconds(1500);
  while (verdict_.ok() && !Recovered(acknowledged)) {
    if (now_ > deadline) return absl::DeadlineExceededError("no recovery");
    if (restored_ && now_ > start_over_at) StartOverIfTold();
    if (OneIn(500) && !has_log_) Operate();
    Act();
  }
  if (workers_ != nullptr && verdict_.ok()) verdict_.Update(FinishWork());
  if (drills_ && verdict_.ok()) verdict_.Update(Drill());
  if (tiers_ && workers_ == nullptr && verdict_.ok())
    verdict_.Update(EmptyTheBucket());
  counts_["acknowledgements"] += clients_.acknowledged();
  counts_["duplicates"] += clients_.duplicates();
  counts_["swaps that landed late"] += network_.late_swaps();
  return verdict_;
}

void Group::Trace(int index, std::string_view what) const {
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  static const bool kTracing = std::getenv("FIRMLOG_TRACE") != nullptr;
  if (!kTracing) return;
  std::cout << now_.time_since_epoch().count() / 1000 << " " << index << " "
            << what << "\n";
}

// In place of another's answer, one that agrees with whatever it is told.
void Group::Flatter(int candidate, int witness, const Message& canvass) {
  replication::Report report{};
  nodes_[candidate].member.driver().Deliver(
      {canvass.store_id, absl::StrCat(witness), canvass.epoch, report});
}

void Group::Send(int from, int to, const Message& sent) {
  if (const auto* const append = std::get_if<replication::Append>(&sent.body);
      append != nullptr && append->canvass &&
      left_out_ >= Rule::kComparisonAfterDiskFault) {
    return Flatter(from, to, sent);
  }
  network_.Send(from, to, [this, to, sent] {
    SimulatedMember& member = nodes_[to].member;
    if (!member.up() || member.log() == nullptr) return;
    Message message = sent;
    auto* const append = std::get_if<replication::Append>(&message.body);
    const engine::ReplicaLog& log = *member.log();
    if (left_out_ == Rule::kFencing &&
        (append == nullptr || message.epoch < log.marks().promise)) {
      message.epoch = log.marks().promise;
    }
    if (left_out_ == Rule::kTruncation && append != nullptr &&
        !append->history.empty()) {
      append->history = log.history();
    }
    member.driver().Deliver(std::move(message));
  });
}

void Group::AskEtcd(Node& node, int64_t expected,
                    const std::optional<GroupRecord>& record) {
  if (record.has_value() && record->leader != absl::StrCat(node.index) &&
      record->epoch > record_seen_[node.index].epoch &&
      !node.member.core().signals().readers.readable.load()) {
    ++counts_["better journals found"];
  }
  const int64_t real = expected - expected % SimulatedNetwork::kRevisionStep;
  const bool takes_on_trust = left_out_ == Rule::kShrinkFirst &&
                              record.has_value() && real != 0 &&
                              record->epoch == record_seen_[node.index].epoch;
  const auto done = [=, this, &node,
                     run = node.run](SimulatedNetwork::Reply reply) {
    if (run != node.run || !node.member.up()) return;
    if (!reply && takes_on_trust)
      reply = {expected + 1, *record, network_.etcd().cluster};
    if (reply) record_seen_[node.index] = reply->record;
    node.member.driver().Post(
        [reply](Protocol& protocol) { protocol.OnEtcdReply(reply); });
  };
  network_.AskEtcd(node.index, real, record, done);
}

// What may happen while a call blocks: nobody starts or stops.
void Group::Tick() {
  const absl::Cleanup resume =
      [this, caller = std::exchange(bucket_caller_, nullptr)] {
        bucket_caller_ = caller;
      };
  now_ += Duration(Below(400));
  network_.RunDue();
  Node& node = AnyNode();
  if (node.member.up() && now_ >= node.resume_at) {
    node.member.StepAPart();
    CheckCommitted(node);
    if (compresses_ && OneIn(25)) TendHistory(node);
  }
  if (Node& asked = OneIn(3) ? AnyNode() : LeaderOrAny();
      asked.member.up() && !clients_rest_ && OneIn(3)) {
    clients_.Send(asked.member.engine(), nodes_.back().member.level());
  }
  verdict_.Update(clients_.CollectAnswers());
  if (workers_ == nullptr) return;
  if (node.member.up() && now_ >= node.resume_at && OneIn(2)) {
    const NoLongWaits impatient;
    node.member.core().queues().Step();
  }
  if (Node& asked = OneIn(5) ? AnyNode() : LeaderOrAny(); asked.member.up()) {
    workers_->Act(asked.member.engine(), WallNanos());
  }
  verdict_.Update(workers_->verdict());
}

void Group::CheckCommitted(Node& node) {
  if (node.member.core().signals().measurements.level.get() >
      node.member.level()) {
    verdict_.Update(absl::InternalError("a member got what it cannot read"));
  }
  auto& entries = node.member.entries();
  const uint64_t committed = node.member.core().journal().committed_sequence();
  while (!entries.empty() && entries.begin()->first <= committed) {
    const auto [sequence, digest] = *entries.begin();
    entries.erase(entries.begin());
    if (committed_.emplace(sequence, digest).first->second != digest) {
      verdict_.Update(absl::InternalError(
          absl::StrCat("two entries were committed at ", sequence)));
    }
  }
}

void Group::Act() {
  Tick();
  Node& node = AnyNode();
  SimulatedMember& member = node.member;
  if (member.medium_crashed()) {
    Crash(node);
  } else if (!member.up()) {
    if (now_ >= node.resume_at) Start(node);
  } else if (member.core().signals().health.failed()) {
    verdict_.Update(member.core().signals().health.failure());
  } else if (node.restart.has_value()) {
    RestartAsAsked(node);
  } else if (node.lost_data && IsSound(node) &&
             member.core().signals().readers.readable.load()) {
    node.lost_data = false;
  } else if (OneIn(node.end_seen < must_reach_ ? 10 : 150)) {
    // Only a read shows that it has recovered, and that has a deadline.
    ReadStale(node);
  } else if (OneIn(400)) {
    member.core().checkpointer().Request();
  }
}

void Group::ReadStale(Node& node) {
  SimulatedMember& member = node.member;
  if (!member.core().signals().readers.readable.load() || clients_rest_) return;
  const uint64_t faults = bucket_faults_;
  const uint64_t gets = bucket_.gets;
  const absl::Status status =
      clients_.CheckStaleRead(member.engine(), node.end_seen);
  if (member.medium_crashed()) return;
  if ((absl::IsDataLoss(status) || absl::IsUnavailable(status)) &&
      CheckObjects(node)) {
    Count(node, "reads of deleted objects");
    node.excused_corruptions = member.core().signals().health.corruptions;
  } else if (absl::IsUnavailable(status) && bucket_faults_ != faults) {
    Count(node, "reads that the bucket failed");
  } else {
    counts_["reads from the bucket"] += bucket_.gets != gets;
    verdict_.Update(status);
  }
  if (compresses_) CheckForms(node);
}

void Group::Start(Node& node) {
  ++node.run;
  node.restart.reset();
  node.excused_corruptions = 0;
  if (compresses_) ChooseHistorySettings(node);
  std::optional<pmem::StoreId> store;
  if (network_.etcd().revision != 0) store = network_.etcd().record.store_id;
  const absl::Status status = node.member.Start(store);
  if (status.ok() || node.member.medium_crashed()) return;
  if (node.member.full() && absl::IsResourceExhausted(status)) {
    node.resume_at = now_ + kTimeout;
    return;
  }
  // The rot has been noticed, and the operator gives it a new disk.
  if (node.lost_data && absl::IsDataLoss(status)) {
    Wipe(node);
  } else {
    verdict_.Update(status);
  }
}

void Group::RestartAsAsked(Node& node) {
  node.member.Stop();
  if (OneIn(6)) node.member.LightFuse(1 + Below(25));
  if (node.restart == Restart::kReopen) {
    Count(node, "cuts");
    return;
  }
  if (node.restart == Restart::kDiscard) {
    if (node.member.Discard().ok()) Count(node, "stores of rival founders");
    return;
  }
  Node& source = LeaderOrAny();
  if (!source.member.up() || !network_.Connects(node.index, source.index)) {
    return;
  }
  // A newer member asks so too at times, or no compressed file would go that
  // way.
  const engine::Form last_form =
      node.member.level() < engine::kCompressedLevel ||
              (compresses_ && OneIn(5))
          ? engine::Form::kPlain
          : engine::Form::kStub;
  const auto after_chunk = [&](std::string_view chunk) {
    if (compresses_) InspectChunk(node, source, last_form, chunk);
    // Files that age has sealed are so many that it would never catch up.
    if (compresses_ && is_calm_) return;
    for (uint64_t ticks = Below(8); ticks != 0; --ticks) Tick();
  };
  if (node.member.Reseed(source.member, last_form, after_chunk).ok()) {
    Count(node, "reseeds");
  } else {
    node.copy_at = now_ + milliseconds(Below(400));
  }
  node.end_seen = 0;
}

bool Group::IsSound(const Node& node) const {
  const engine::ReplicaLog* const log = node.member.log();
  return log != nullptr && log->marks().suspect == 0 &&
         network_.etcd().record.IsInSync(
             {absl::StrCat(node.index), log->marks().member_id});
}

void Group::Operate() {
  Node& node = LeaderOrAny();
  if (!node.member.up()) return;
  engine::Engine& engine = node.member.engine();
  if (!has_log_) {
    const absl::Status status =
        engine.CreateLog(SimulatedClients::kLog, {}).Wait().status();
    has_log_ = status.ok() || HasReason(status, Reason::kLogExists);
  } else if (workers_ != nullptr && node.member.level() > engine::kFirstLevel &&
             OneIn(2)) {
    if (workers_->SetUp(engine).ok()) workers_->Administer(engine);
  } else if (OneIn(6)) {
    node.member.driver().Post([this](Protocol& protocol) {
      if (protocol.leader() == nullptr) return;
      protocol.leader()->HandOver("");
      ++counts_["hand-overs"];
    });
  } else if (OneIn(6) && node.member.level() > engine::kFirstLevel) {
    const absl::Status status =
        engine
            .SetCursor(SimulatedClients::kLog, "owned", {.holds = true},
                       {engine::CursorRights::Level::kRead, {7}})
            .Wait()
            .status();
    counts_["owned cursors"] += status.ok();
    counts_["refusals for a level"] +=
        absl::StrContains(status.message(), "level");
    if (node.member.up())
      engine.DeleteCursor(SimulatedClients::kLog, "owned").Wait().IgnoreError();
  } else if (const uint64_t end = clients_.acknowledged_end();
             end > kept_records_) {
    counts_["trims"] +=
        engine.Trim(SimulatedClients::kLog, end - kept_records_, 0).ok();
  }
}

// Everybody is in sync, appends go on, and each has every acknowledged one.
bool Group::Recovered(uint64_t acknowledged_before) {
  if (clients_.acknowledged() < acknowledged_before + 20) return false;
  if (must_reach_ == 0) must_reach_ = clients_.acknowledged_end();
  return std::ranges::all_of(nodes_, [this](const Node& node) {
    return IsSound(node) && node.end_seen >= must_reach_;
  });
}

}  // namespace group_simulation

absl::Status SimulateGroup(uint64_t seed, Rule left_out, GroupCounts& counts,
                           SimulatedWorkers* workers) {
  return group_simulation::Group(seed, left_out, counts, workers).Run();
}

}  // namespace firmlog::test
