// The readers that wait for a log to grow.

#ifndef FIRMLOG_SERVER_ENGINE_ARCHIVE_WATCHERS_H_
#define FIRMLOG_SERVER_ENGINE_ARCHIVE_WATCHERS_H_

#include <cstdint>
#include <functional>
#include <mutex>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "server/engine/base/signals.h"

namespace firmlog::engine {

// Its reader owns it. Catalog::Watch() starts the wait.
struct Watcher {
  uint64_t log_id = 0;
  std::function<void()> wake;  // Called under the lock.
  bool stale = false;
  int64_t until = INT64_MAX;  // By the store's clock.
};

class Watchers {
 public:
  // `mutex` is the catalog's, and guards this too. The arguments must outlive
  // it.
  Watchers(std::mutex& mutex, Signals& signals)
      : mutex_(mutex), signals_(signals) {}

  // These take the lock. False if it was not waiting.
  bool Remove(Watcher& watcher);
  // Wakes those whose time is up, and those that Signals has dismissed.
  void WakeOverdue();

  // These are for the catalog, which holds the lock.
  void Add(Watcher& watcher);
  void Wake(uint64_t log_id);

 private:
  std::mutex& mutex_;
  Signals& signals_;
  // An emptied set stays until WakeOverdue(), so that a following read does not
  // allocate one for each record.
  absl::flat_hash_map<uint64_t, absl::flat_hash_set<Watcher*>> by_log_;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_ARCHIVE_WATCHERS_H_
