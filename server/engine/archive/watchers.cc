#include "server/engine/archive/watchers.h"

#include <utility>

namespace firmlog::engine {

void Watchers::Add(Watcher& watcher) {
  if (by_log_[watcher.log_id].insert(&watcher).second) {
    ++signals_.readers.watchers(watcher.log_id);
  }
}

bool Watchers::Remove(Watcher& watcher) {
  const std::lock_guard lock(mutex_);
  const auto found = by_log_.find(watcher.log_id);
  if (found == by_log_.end() || found->second.erase(&watcher) == 0) {
    return false;
  }
  --signals_.readers.watchers(watcher.log_id);
  return true;
}

void Watchers::Wake(uint64_t log_id) {
  const auto found = by_log_.find(log_id);
  if (found == by_log_.end()) return;
  signals_.readers.watchers(log_id) -= found->second.size();
  // Moved out, since a woken reader may be quick to watch again.
  for (Watcher* watcher : found->second) std::exchange(watcher->wake, {})();
  found->second.clear();
}

void Watchers::WakeOverdue() {
  const int64_t now = signals_.clock.Now();
  const std::lock_guard lock(mutex_);
  for (auto& [log_id, watchers] : by_log_) {
    absl::erase_if(watchers, [&](Watcher* watcher) {
      if (now < watcher->until &&
          signals_.readers.CheckMayWait(watcher->stale).ok()) {
        return false;
      }
      --signals_.readers.watchers(watcher->log_id);
      std::exchange(watcher->wake, {})();
      return true;
    });
  }
  absl::erase_if(by_log_, [](const auto& log) { return log.second.empty(); });
}

}  // namespace firmlog::engine
