#include "tests/replication/group_simulation.h"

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
#include "tests/replication/simulated_clients.h"
#include "tests/replication/simulated_member.h"
#include "tests/replication/simulated_network.h"

namespace firmlog::test {
namespace {

using replication::Duration;
using replication::GroupRecord;
using replication::Message;
using replication::Protocol;
using replication::Restart;
using replication::Time;
using std::chrono::milliseconds;

constexpr int kMembers = 3;
constexpr milliseconds kStorm{12'000};
constexpr milliseconds kTimeToRecover{10'000};
constexpr milliseconds kTimeout{100};
// Less than the journal's size.
constexpr uint64_t kLowFreeBytes = 100 << 10;

class Group {
 public:
  Group(uint64_t seed, Rule left_out, GroupCounts& counts)
      : left_out_(left_out),
        counts_(counts),
        random_(seed),
        // With a minimum of two, an election makes up for a hasty eviction.
        min_in_sync_(left_out == Rule::kShrinkFirst ||
                             (left_out == Rule::kNone && seed % 8 == 0)
                         ? 1
                         : 2),
        all_bootstrap_(seed % 2 == 1),
        drills_(left_out == Rule::kNone && seed % 4 == 2) {
    for (int i = 0; i < kMembers; ++i) nodes_.emplace_back(*this, i);
  }

  absl::Status Run() {
    const Time storm_end = now_ + kStorm;
    if (left_out_ == Rule::kComparisonAfterEtcdFault ||
        (left_out_ == Rule::kNone && min_in_sync_ > 1 && OneIn(4))) {
      restore_at_ = storm_end - milliseconds(2000 + Below(4000));
    }
    while (verdict_.ok() && now_ < storm_end) {
      if (OneIn(700)) Strike();
      if (OneIn(500)) Operate();
      if (now_ >= restore_at_) RestoreEtcd();
      Act();
    }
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
    if (drills_ && verdict_.ok()) verdict_.Update(Drill());
    counts_["acknowledgements"] += clients_.acknowledged();
    counts_["duplicates"] += clients_.duplicates();
    counts_["swaps that landed late"] += network_.late_swaps();
    return verdict_;
  }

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
  };

  uint64_t Below(uint64_t bound) { return random_() % bound; }
  bool OneIn(uint64_t odds) { return Below(odds) == 0; }
  Node& AnyNode() { return nodes_[Below(kMembers)]; }
  Node& LeaderOrAny() {
    const std::string& name = network_.etcd().record.leader;
    return name.empty() ? AnyNode() : nodes_[std::stoi(name)];
  }
  void Trace(int index, std::string_view what) const {
    // NOLINTNEXTLINE(concurrency-mt-unsafe)
    static const bool kTracing = std::getenv("FIRMLOG_TRACE") != nullptr;
    if (!kTracing) return;
    std::cout << now_.time_since_epoch().count() / 1000 << " " << index << " "
              << what << "\n";
  }
  void Count(const Node& node, const std::string& what) {
    ++counts_[what];
    Trace(node.index, what);
  }

  // In place of another's answer, one that agrees with whatever it is told.
  void Flatter(int candidate, int witness, const Message& canvass) {
    replication::Report report{};
    nodes_[candidate].member.driver().Deliver(
        {canvass.store_id, absl::StrCat(witness), canvass.epoch, report});
  }

  void Send(int from, int to, const Message& sent) {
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

  void AskEtcd(Node& node, int64_t expected,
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
  void Tick() {
    now_ += Duration(Below(400));
    network_.RunDue();
    Node& node = AnyNode();
    if (node.member.up() && now_ >= node.resume_at) {
      node.member.StepAPart();
      CheckCommitted(node);
    }
    if (Node& asked = OneIn(3) ? AnyNode() : LeaderOrAny();
        asked.member.up() && OneIn(3)) {
      clients_.Send(asked.member.engine(), nodes_.back().member.level());
    }
    verdict_.Update(clients_.CollectAnswers());
  }

  void CheckCommitted(Node& node) {
    if (node.member.core().signals().measurements.level.get() >
        node.member.level()) {
      verdict_.Update(absl::InternalError("a member got what it cannot read"));
    }
    auto& entries = node.member.entries();
    const uint64_t committed =
        node.member.core().journal().committed_sequence();
    while (!entries.empty() && entries.begin()->first <= committed) {
      const auto [sequence, digest] = *entries.begin();
      entries.erase(entries.begin());
      if (committed_.emplace(sequence, digest).first->second != digest) {
        verdict_.Update(absl::InternalError(
            absl::StrCat("two entries were committed at ", sequence)));
      }
    }
  }

  void Act() {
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
    } else if (OneIn(150)) {
      ReadStale(node);
    } else if (OneIn(400)) {
      member.core().checkpointer().Request();
    }
  }

  void ReadStale(Node& node) {
    SimulatedMember& member = node.member;
    if (!member.core().signals().readers.readable.load()) return;
    const absl::Status status =
        clients_.CheckStaleRead(member.engine(), node.end_seen);
    if (!member.medium_crashed()) verdict_.Update(status);
  }

  void Start(Node& node) {
    ++node.run;
    node.restart.reset();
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

  void RestartAsAsked(Node& node) {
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
    if (node.member.Reseed(source.member).ok()) {
      Count(node, "reseeds");
    } else {
      node.copy_at = now_ + milliseconds(Below(400));
    }
    node.end_seen = 0;
  }

  void Crash(Node& node) {
    Count(node, "crashes");
    const bool was_sound = IsSound(node);
    node.member.Crash(/*power_loss=*/!OneIn(4));
    if (was_sound && OneIn(2)) node.member.Remember();
    if (OneIn(8)) node.member.Upgrade();
    node.resume_at = now_ + milliseconds(Below(OneIn(2) ? 30 : 800));
    if (OneIn(6)) node.member.LightFuse(1 + Below(15));
  }

  void Wipe(Node& node) {
    Count(node, "wipes");
    node.member.Wipe();
    node.end_seen = 0;
  }

  bool IsSound(const Node& node) const {
    const engine::ReplicaLog* const log = node.member.log();
    return log != nullptr && log->marks().suspect == 0 &&
           network_.etcd().record.IsInSync(
               {absl::StrCat(node.index), log->marks().member_id});
  }

  // A member that is being reseeded has no data, and one that has not caught up
  // may have lost some.
  bool AllHaveTheirData() {
    return !restored_ && std::ranges::all_of(nodes_, [this](Node& node) {
      return IsSound(node) && !node.restart.has_value() &&
             node.member.core().signals().readers.readable.load();
    });
  }

  // A minimum of two in sync survives the loss of one member's data at a time.
  void LoseData(Node& node) {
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
  void RestoreEtcd() {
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
  void StartOverIfTold() {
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

  void Strike() {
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

  void Operate() {
    Node& node = LeaderOrAny();
    if (!node.member.up()) return;
    engine::Engine& engine = node.member.engine();
    if (!has_log_) {
      const absl::Status status =
          engine.CreateLog(SimulatedClients::kLog, {}).Wait().status();
      has_log_ = status.ok() || HasReason(status, Reason::kLogExists);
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
        engine.DeleteCursor(SimulatedClients::kLog, "owned")
            .Wait()
            .IgnoreError();
    } else if (const uint64_t end = clients_.acknowledged_end(); end > 100) {
      counts_["trims"] +=
          engine.Trim(SimulatedClients::kLog, end - 100, 0).ok();
    }
  }

  // Everybody is in sync, appends go on, and each has every acknowledged one.
  bool Recovered(uint64_t acknowledged_before) {
    if (clients_.acknowledged() < acknowledged_before + 20) return false;
    if (must_reach_ == 0) must_reach_ = clients_.acknowledged_end();
    return std::ranges::all_of(nodes_, [this](const Node& node) {
      return IsSound(node) && node.end_seen >= must_reach_;
    });
  }

  void MendDisks() {
    for (Node& node : nodes_) {
      node.member.FreeDisk();
      node.member.HangUntil({}, {});
    }
  }

  absl::Status Await(const char* what, absl::FunctionRef<bool()> done) {
    Trace(-1, absl::StrCat("awaiting ", what));
    for (const Time deadline = now_ + 40 * kTimeout; !done(); Act()) {
      FIRMLOG_RETURN_IF_ERROR(verdict_);
      if (now_ > deadline) {
        return absl::DeadlineExceededError(absl::StrCat("no ", what));
      }
    }
    return absl::OkStatus();
  }
  absl::Status AwaitAppendsWithout(const Node& left) {
    FIRMLOG_RETURN_IF_ERROR(
        Await("other leader", [&] { return &LeaderOrAny() != &left; }));
    const uint64_t wanted = clients_.acknowledged() + 20;
    return Await("appends", [&] { return clients_.acknowledged() >= wanted; });
  }
  absl::Status AwaitMending() {
    network_.Heal();
    MendDisks();
    must_reach_ = 0;
    const uint64_t before = clients_.acknowledged();
    return Await("recovery from a drill", [&] {
      return Recovered(before) && std::ranges::none_of(nodes_, Dismisses);
    });
  }
  static bool Dismisses(Node& node) {
    return node.member.up() &&
           !node.member.core().signals().readers.CheckMayWait(false).ok();
  }

  // On a calm group, one fault at a time, each of which it must get round.
  absl::Status Drill() {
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

  absl::Status DrillAllFull() {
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

  const Rule left_out_;
  GroupCounts& counts_;
  std::mt19937_64 random_;
  const uint32_t min_in_sync_;
  const bool all_bootstrap_;
  const bool drills_;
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

}  // namespace

absl::Status SimulateGroup(uint64_t seed, Rule left_out, GroupCounts& counts) {
  return Group(seed, left_out, counts).Run();
}

}  // namespace firmlog::test
