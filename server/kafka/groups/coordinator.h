// The consumer groups that have members, or lately had. Only a leader has any,
// and they join again after a restart or a fail-over.

#ifndef FIRMLOG_SERVER_KAFKA_GROUPS_COORDINATOR_H_
#define FIRMLOG_SERVER_KAFKA_GROUPS_COORDINATOR_H_

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>

#include "absl/functional/function_ref.h"
#include "server/kafka/groups/group.h"
#include "server/security/guard.h"

namespace firmlog::kafka {

inline constexpr size_t kMaxGroups = 10'000;
// Past this, only groups that hold little may grow.
inline constexpr size_t kMaxBytesOfAllGroups = size_t{256} << 20;
inline constexpr size_t kModestGroupBytes = size_t{64} << 10;

// Runs one thread, for time-outs. Thread-safe.
class Coordinator {
 public:
  // Absent unless this daemon leads. It differs each time that it does.
  using Term = std::optional<uint64_t>;

  struct Counts {
    // As of the last tick.
    std::atomic<size_t> groups = 0;
    std::atomic<size_t> members = 0;
    std::atomic<uint64_t> rebalances = 0;
  };

  // `term` is called on any thread, and must not block. `counts` must outlive
  // it.
  Coordinator(std::function<Term()> term, Counts& counts);

  // Gives `use` the group, which is empty if it is unknown, and returns what
  // that does; or else says why the caller cannot have it. `use` runs under a
  // lock, and adds at most `new_bytes` to the group.
  Error With(const std::string& id, security::Caller& caller,
             absl::FunctionRef<Error(Group&, Instant now)> use,
             size_t new_bytes = 0);
  // Visits those that the caller may know of.
  Error ForEach(
      security::Caller& caller,
      absl::FunctionRef<void(const std::string& id, const Group&)> visit);
  bool HasMembers(const std::string& id);
  // Returns whether there was such a group with no members.
  bool EraseIfIdle(const std::string& id);

 private:
  // These need the lock.
  bool Leads();
  // Runs `change`, and counts what it does.
  void Account(Group& group, absl::FunctionRef<void()> change);
  bool MakeRoom();

  void Tick();
  void Run(const std::stop_token& stop);

  const std::function<Term()> current_term_;
  Counts& counts_;
  std::mutex mutex_;  // Guards the next three.
  Term term_;
  std::map<std::string, Group> groups_;
  size_t bytes_ = 0;  // At least what they hold. Each tick makes it exact.
  std::condition_variable_any has_groups_;
  std::jthread thread_;
};

// Whether `caller` may read some of the topic, whatever partitions it has.
bool MayReadTopic(security::Caller& caller, const std::string& topic);

}  // namespace firmlog::kafka

#endif  // FIRMLOG_SERVER_KAFKA_GROUPS_COORDINATOR_H_
