#include "tests/replication/group_simulation.h"

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <iostream>
#include <optional>
#include <random>
#include <utility>

#include "absl/strings/str_cat.h"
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

class Group {
 public:
  Group(uint64_t seed, Rule left_out, GroupCounts& counts)
      : left_out_(left_out), counts_(counts), random_(seed) {
    for (int i = 0; i < kMembers; ++i) nodes_.emplace_back(*this, i);
  }

  absl::Status Run() {
    const Time storm_end = now_ + kStorm;
    while (verdict_.ok() && now_ < storm_end) {
      if (OneIn(700)) Strike();
      if (OneIn(500)) Operate();
      Act();
    }
    network_.Heal();
    network_.SetTrouble(0);
    for (Node& node : nodes_) node.member.LightFuse(0);
    const uint64_t acknowledged = clients_.acknowledged();
    const Time deadline = now_ + kTimeToRecover;
    while (verdict_.ok() && !Recovered(acknowledged)) {
      if (now_ > deadline) return absl::DeadlineExceededError("no recovery");
      if (OneIn(500) && !has_log_) Operate();
      Act();
    }
    counts_["acknowledgements"] += clients_.acknowledged();
    counts_["duplicates"] += clients_.duplicates();
    counts_["epochs"] += network_.etcd().record.epoch;
    counts_["swaps that landed late"] += network_.late_swaps();
    return verdict_;
  }

 private:
  // A member, and the world as it sees it.
  struct Node final : replication::Environment {
    Node(Group& owner, int number)
        : group(owner),
          index(number),
          member({.self = {absl::StrCat(number), "", ""},
                  .bootstrap = number == 0,
                  .timeout = milliseconds(100),
                  .backlog_bytes = 40 << 10,
                  .in_flight_bytes = 16 << 10},
                 *this, owner.random_, owner.now_, [&owner] { owner.Tick(); }) {
    }

    void Send(const replication::Member& to, Message message) override {
      group.Send(index, std::stoi(to.name), message);
    }
    void ReadRecord() override { group.AskEtcd(*this, 0, std::nullopt); }
    void SwapRecord(int64_t expected, const GroupRecord& record) override {
      group.AskEtcd(*this, expected, record);
    }
    void RequestRestart(Restart how) override { restart = how; }
    void Notice(std::string_view message) override {
      group.counts_["elections among suspects"] += message.starts_with("every");
      group.Trace(index, message);
    }

    Group& group;
    const int index;
    SimulatedMember member;
    uint64_t run = 0;
    std::optional<Restart> restart;
    Time resume_at;  // From a pause, or from being down.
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

  void Send(int from, int to, const Message& sent) {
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
    const int64_t real = expected - expected % SimulatedNetwork::kRevisionStep;
    const bool takes_on_trust = left_out_ == Rule::kShrinkFirst &&
                                record.has_value() && real != 0 &&
                                record->epoch == record_seen_[node.index].epoch;
    const auto done = [=, this, &node,
                       run = node.run](SimulatedNetwork::Reply reply) {
      if (run != node.run || !node.member.up()) return;
      if (!reply && takes_on_trust) reply = {expected + 1, *record};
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
      clients_.Send(asked.member.engine());
    }
    verdict_.Update(clients_.CollectAnswers());
  }

  void CheckCommitted(Node& node) {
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
    } else if (member.core().signals().failed()) {
      verdict_.Update(member.core().signals().failure());
    } else if (node.restart.has_value()) {
      RestartAsAsked(node);
    } else if (OneIn(150)) {
      ReadStale(node);
    } else if (OneIn(400)) {
      member.core().checkpointer().Request();
    }
  }

  void ReadStale(Node& node) {
    SimulatedMember& member = node.member;
    if (!member.core().signals().readable.load()) return;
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
    Node& source = LeaderOrAny();
    if (!source.member.up() || !network_.Connects(node.index, source.index)) {
      return;
    }
    if (node.member.Reseed(source.member).ok()) Count(node, "reseeds");
    node.end_seen = 0;
  }

  void Crash(Node& node) {
    Count(node, "crashes");
    node.member.Crash(/*power_loss=*/!OneIn(4));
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

  // A minimum of two in sync survives the loss of one member's data at a time.
  // A member that is being reseeded has none.
  void LoseData(Node& node) {
    if (!std::ranges::all_of(nodes_, [this](const Node& other) {
          return IsSound(other) && !other.restart.has_value();
        })) {
      return;
    }
    Crash(node);
    node.lost_data = true;
    if (OneIn(2) && node.member.RotLastEntry()) {
      Count(node, "rotted tails");
      node.end_seen = 0;
    } else {
      Wipe(node);
    }
  }

  void Strike() {
    Node& node = OneIn(2) ? AnyNode() : LeaderOrAny();
    const uint64_t fault = Below(16);
    if (fault < 4) {
      network_.Heal();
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
    } else {
      LoseData(node);
    }
  }

  void Operate() {
    Node& node = LeaderOrAny();
    if (!node.member.up()) return;
    engine::Engine& engine = node.member.engine();
    if (!has_log_) {
      has_log_ = !absl::IsUnavailable(
          engine.CreateLog(SimulatedClients::kLog, {}).status());
    } else if (OneIn(6)) {
      node.member.driver().Post([this](Protocol& protocol) {
        if (protocol.leader() == nullptr) return;
        protocol.leader()->HandOver("");
        ++counts_["hand-overs"];
      });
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

  const Rule left_out_;
  GroupCounts& counts_;
  std::mt19937_64 random_;
  Time now_{std::chrono::seconds(100)};
  absl::Status verdict_;
  SimulatedNetwork network_{random_, now_};
  SimulatedClients clients_{random_};
  std::map<uint64_t, size_t> committed_;
  std::map<int, GroupRecord> record_seen_;
  bool has_log_ = false;
  uint64_t must_reach_ = 0;
  std::deque<Node> nodes_;  // Last, as stopping one answers the clients.
};

}  // namespace

absl::Status SimulateGroup(uint64_t seed, Rule left_out, GroupCounts& counts) {
  return Group(seed, left_out, counts).Run();
}

}  // namespace firmlog::test
