#include "server/kafka/groups/coordinator.h"

#include <pthread.h>

#include <algorithm>
#include <utility>

#include "firmlog/names.h"
#include "server/kafka/topics/names.h"

namespace firmlog::kafka {
namespace {

constexpr std::chrono::milliseconds kTickInterval{100};
// An empty group is listed for this long, even if it has no offsets.
constexpr std::chrono::minutes kIdleGroupLimit{10};

// Or else anyone could stall another service's consumers, by joining them.
bool Admits(const Group& group, security::Caller& caller) {
  return !group.has_topics() ||
         group.HasTopic([&caller](const std::string& topic) {
           return MayReadTopic(caller, topic);
         });
}

}  // namespace

bool MayReadTopic(security::Caller& caller, const std::string& topic) {
  return caller.May(security::kRead, topic) ||
         caller.May(security::kRead, PlainLogOf(topic)) ||
         caller.May(security::kRead, NumberedLogOf(topic, 0));
}

Coordinator::Coordinator(std::function<Term()> term, Counts& counts)
    : current_term_(std::move(term)),
      counts_(counts),
      thread_(std::bind_front(&Coordinator::Run, this)) {}

Error Coordinator::With(const std::string& id, security::Caller& caller,
                        absl::FunctionRef<Error(Group&, Instant)> use,
                        size_t new_bytes) {
  if (!caller.CheckKnown().ok()) return Error::kGroupAuthorizationFailed;
  if (id.size() > kMaxGroupIdBytes) return Error::kInvalidGroupId;
  const std::lock_guard lock(mutex_);
  if (!Leads()) return Error::kNotCoordinator;
  const auto found = groups_.find(id);
  Group unknown;
  Group& group = found == groups_.end() ? unknown : found->second;
  if (!Admits(group, caller)) {
    caller.Deny("use the group " + Quote(id)).IgnoreError();
    return Error::kGroupAuthorizationFailed;
  }
  if (new_bytes != 0 && ((&group == &unknown && !MakeRoom()) ||
                         (bytes_ + new_bytes > kMaxBytesOfAllGroups &&
                          group.bytes() + new_bytes > kModestGroupBytes))) {
    return Error::kGroupMaxSizeReached;
  }
  bytes_ += new_bytes;
  Error error{};
  Account(group, [&] { error = use(group, std::chrono::steady_clock::now()); });
  if (!unknown.is_idle()) {
    groups_.emplace(id, std::move(unknown));
    has_groups_.notify_one();
  }
  return error;
}

Error Coordinator::ForEach(
    security::Caller& caller,
    absl::FunctionRef<void(const std::string&, const Group&)> visit) {
  if (!caller.CheckKnown().ok()) return Error::kGroupAuthorizationFailed;
  const std::lock_guard lock(mutex_);
  if (!Leads()) return Error::kNotCoordinator;
  // One with no topics may be anybody's.
  const bool sees_all = caller.May(security::kRead, "");
  for (const auto& [id, group] : groups_) {
    if (sees_all || (group.has_topics() && Admits(group, caller)))
      visit(id, group);
  }
  return Error::kNone;
}

bool Coordinator::HasMembers(const std::string& id) {
  const std::lock_guard lock(mutex_);
  const auto found = groups_.find(id);
  return found != groups_.end() && found->second.size() != 0;
}

bool Coordinator::EraseIfIdle(const std::string& id) {
  const std::lock_guard lock(mutex_);
  const auto found = groups_.find(id);
  if (found == groups_.end() || found->second.size() != 0) return false;
  groups_.erase(found);
  return true;
}

bool Coordinator::Leads() {
  if (const Term term = current_term_(); std::exchange(term_, term) != term) {
    for (auto& [id, group] : groups_) group.Dismiss(Error::kNotCoordinator);
    groups_.clear();
    bytes_ = counts_.groups = counts_.members = 0;
  }
  return term_.has_value();
}

void Coordinator::Account(Group& group, absl::FunctionRef<void()> change) {
  const int32_t before = group.generation();
  change();
  counts_.rebalances +=
      group.generation() != before && group.size() != 0 ? 1 : 0;
}

// A member that has only reconnected will join again.
bool Coordinator::MakeRoom() {
  if (groups_.size() >= kMaxGroups) {
    std::erase_if(
        groups_, [](const auto& entry) { return entry.second.is_abandoned(); });
  }
  return groups_.size() < kMaxGroups;
}

void Coordinator::Tick() {
  const Instant now = std::chrono::steady_clock::now();
  size_t groups = 0;
  size_t members = 0;
  bytes_ = 0;
  for (auto& entry : groups_) {
    Group& group = entry.second;
    Account(group, [&] { group.Tick(now); });
    bytes_ += group.bytes();
    groups += group.size() == 0 ? 0 : 1;
    members += group.size();
  }
  counts_.groups = groups;
  counts_.members = members;
  std::erase_if(groups_, [now](const auto& entry) {
    return now - entry.second.last_used() > kIdleGroupLimit;
  });
}

void Coordinator::Run(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "kafka-groups");
  std::unique_lock lock(mutex_);
  while (has_groups_.wait(lock, stop, [this] { return !groups_.empty(); }) &&
         !stop.stop_requested()) {
    has_groups_.wait_for(lock, stop, kTickInterval, [] { return false; });
    if (Leads()) Tick();
  }
  counts_.groups = counts_.members = 0;
}

}  // namespace firmlog::kafka
