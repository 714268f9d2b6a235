#include "server/kafka/groups/offset_expiry.h"

#include <vector>

#include "server/kafka/topics/committed_offset.h"
#include "server/kafka/topics/directory.h"

namespace firmlog::kafka {

void OffsetExpiry::Run(std::chrono::sys_seconds now) {
  const std::lock_guard lock(mutex_);
  if (std::chrono::abs(now - last_run_) < std::chrono::minutes(1)) return;
  last_run_ = now;
  const int64_t cutoff = (now - kOffsetRetention).time_since_epoch().count();
  const auto expire = [&](const engine::ListedLog& log) {
    std::vector<engine::Pending<absl::Status>> deletions;
    for (const engine::ListedCursor& cursor : log.cursors) {
      const CommittedOffset committed = OffsetOf(cursor);
      if (!cursor.holds && committed.unix_seconds != 0 &&
          committed.unix_seconds < cutoff &&
          !coordinator_.HasMembers(committed.group)) {
        deletions.push_back(engine_.DeleteCursor(RefOf(log), cursor.name));
      }
    }
    engine::AwaitAll(deletions);
  };
  engine_.List({{engine::Listing::Everything()}, ""}, expire).IgnoreError();
}

}  // namespace firmlog::kafka
