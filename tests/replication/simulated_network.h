// The network and etcd of a simulated group.

#ifndef FIRMLOG_TESTS_REPLICATION_SIMULATED_NETWORK_H_
#define FIRMLOG_TESTS_REPLICATION_SIMULATED_NETWORK_H_

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <set>
#include <utility>
#include <vector>

#include "server/replication/environment.h"

namespace firmlog::test {

// Members are numbered from 0. One thread.
class SimulatedNetwork {
 public:
  using Time = replication::Time;
  using Reply = std::optional<replication::VersionedRecord>;

  // What members find where etcd should be. None of these harms the real one.
  enum class Outage : uint8_t { kNone, kWiped, kOtherCluster, kFull, kSlow };

  static constexpr int kEtcd = -1;
  // Between etcd's revisions.
  static constexpr int64_t kRevisionStep = 1000;

  // The arguments must outlive it.
  SimulatedNetwork(std::mt19937_64& random, const Time& now)
      : random_(random), now_(now) {}

  // In thousandths: how often something is lost, repeated or very late.
  void SetTrouble(uint64_t trouble) { trouble_ = trouble; }
  // One way.
  void Cut(int from, int to) { cuts_.emplace(from, to); }
  void Heal() {
    cuts_.clear();
    outage_ = Outage::kNone;
  }
  void SetOutage(Outage outage) { outage_ = outage; }
  bool has_outage() const { return outage_ != Outage::kNone; }
  // To the one like `wanted`, or else to any earlier record. Other keys may
  // have taken the revision far on.
  void RestoreEtcd(const replication::GroupRecord& wanted) {
    const auto found = std::ranges::find(records_, wanted,
                                         &replication::VersionedRecord::record);
    etcd_ = found != records_.end() ? *found
                                    : records_[random_() % records_.size()];
    if (random_() % 2 == 0) revision_ = etcd_.revision;
  }
  bool Connects(int from, int to) const { return !cuts_.contains({from, to}); }

  void Send(int from, int to, const std::function<void()>& arrive) {
    if (!Connects(from, to) || Troubled()) return;
    Time& last = last_arrival_[{from, to}];
    last = std::max(last, now_ + Delay(2));
    events_.emplace(Troubled() ? now_ + Delay(400) : last, arrive);
    if (Troubled()) events_.emplace(now_ + Delay(400), arrive);
  }

  // A read if `record` is null. `done` is called once, at the latest after a
  // timeout, and the request may land after that.
  void AskEtcd(int from, int64_t expected,
               const std::optional<replication::GroupRecord>& record,
               const std::function<void(const Reply&)>& done) {
    const auto answered = std::make_shared<bool>(false);
    const auto answer = [answered, done](const Reply& reply) {
      if (!std::exchange(*answered, true)) done(reply);
    };
    events_.emplace(now_ + std::chrono::milliseconds(40),
                    [answer] { answer(std::nullopt); });
    if (!Connects(from, kEtcd)) return;
    const bool slow = Troubled() || Troubled() || Troubled();
    const uint64_t delay = slow ? 600 : outage_ == Outage::kSlow ? 80 : 3;
    events_.emplace(now_ + Delay(delay), [=, this] {
      if (record.has_value() && outage_ == Outage::kFull) return;
      replication::VersionedRecord reply = etcd_;
      if (outage_ == Outage::kWiped) {
        reply = {.cluster = kCluster};
      } else if (outage_ == Outage::kOtherCluster) {
        reply.cluster = kCluster + 1;
      } else if (record.has_value() && expected == etcd_.revision) {
        reply = etcd_ = {revision_ += kRevisionStep, *record, kCluster};
        records_.push_back(etcd_);
        late_swaps_ += *answered;
      }
      Send(kEtcd, from, [answer, reply] { answer(reply); });
    });
  }

  void RunDue() {
    while (!events_.empty() && events_.begin()->first <= now_) {
      events_.extract(events_.begin()).mapped()();
    }
  }

  const replication::VersionedRecord& etcd() const { return etcd_; }
  // Swaps that landed after they had timed out.
  uint64_t late_swaps() const { return late_swaps_; }

 private:
  static constexpr uint64_t kCluster = 5;

  bool Troubled() { return random_() % 1000 < trouble_; }
  replication::Duration Delay(uint64_t max_millis) {
    return replication::Duration(random_() % (max_millis * 1000));
  }

  std::mt19937_64& random_;
  const Time& now_;
  uint64_t trouble_ = 0;
  std::set<std::pair<int, int>> cuts_;
  std::map<std::pair<int, int>, Time> last_arrival_;
  std::multimap<Time, std::function<void()>> events_;
  Outage outage_ = Outage::kNone;
  int64_t revision_ = 0;
  replication::VersionedRecord etcd_{.cluster = kCluster};
  std::vector<replication::VersionedRecord> records_;  // All that it has held.
  uint64_t late_swaps_ = 0;
};

}  // namespace firmlog::test

#endif  // FIRMLOG_TESTS_REPLICATION_SIMULATED_NETWORK_H_
