// How to open an engine.

#ifndef FIRMLOG_SERVER_ENGINE_BASE_OPTIONS_H_
#define FIRMLOG_SERVER_ENGINE_BASE_OPTIONS_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "server/engine/base/object_store.h"

namespace firmlog::engine {

class Pulse;
class Replication;

inline constexpr uint64_t kDefaultJournalBytes = uint64_t{256} << 20;

// Bounds on the state. A request that would pass one gets kLimitReached.
struct StateLimits {
  uint64_t logs = 10'000;
  uint64_t keys = 50'000'000;
  uint64_t producers = 200'000;  // Named ones, and as many temporary ones.
  uint64_t cursors = 100'000;
  uint64_t queues = 1'000;
  uint64_t keys_per_log = 10'000'000;
  uint64_t client_rows = 2'000'000;

  uint64_t client_rows_per_log() const { return (client_rows + 3) / 4; }
  uint64_t producers_per_log() const { return (producers + 1) / 2; }
};

struct ScrubOptions {
  // From the start of one pass to the next. 0 turns the scrub off.
  std::chrono::seconds interval = std::chrono::hours(24);
  uint64_t bytes_per_second = uint64_t{16} << 20;
};

// At each multiple of `period` since the epoch, a segment that holds at least
// `min_bytes` is sealed. So the members of a group cut theirs alike.
struct SealRule {
  std::chrono::seconds period{};
  uint64_t min_bytes = 0;
};

// The daemon's, which spare a slow log a heap of tiny files.
inline std::vector<SealRule> DefaultSealRules() {
  return {{std::chrono::minutes(10), 1 << 20},
          {std::chrono::hours(24), 16 << 10}};
}

struct TierOptions {
  // "s3://BUCKET" or "s3://BUCKET/PREFIX", without a last slash. If it is
  // empty, nothing is uploaded or deleted.
  std::string url;
  // If absent, an object is read from where it was put.
  std::optional<std::string> endpoint;
  // From a segment's last record until its local copy goes.
  std::chrono::seconds keep_local = std::chrono::hours(24);
  // From a trim until its objects go.
  std::chrono::seconds delete_after = std::chrono::minutes(1);
  // Without it, no object can be read.
  ObjectStoreFactory connect;
};

struct Options {
  std::string data_dir;
  // Empty means "journal" inside `data_dir`.
  std::string journal_dir;
  // For a new store; an existing one must match it if it is given.
  std::optional<uint64_t> journal_bytes;
  StateLimits limits;
  // Makes the store a member of a group. It must outlive the engine.
  Replication* replication = nullptr;
  // Follows the sequencer while it runs. It must outlive the engine.
  Pulse* pulse = nullptr;
  ScrubOptions scrub;
  std::vector<SealRule> seal_rules;  // Besides sealing by size.
  bool compress = false;             // Sealed segments.
  TierOptions tier;

  // How long the sequencer polls after its last work before it sleeps.
  std::chrono::nanoseconds spin = std::chrono::microseconds(200);
  // Latency mode: the sequencer is pinned to this CPU and never sleeps.
  std::optional<int> latency_cpu;

  // Called at most once, on an engine thread, when the disk has failed. Writing
  // has then stopped for good, and the process should exit.
  std::function<void(const absl::Status&)> on_failure;
  // Called on any thread with events that an operator should see.
  std::function<void(std::string_view)> on_notice;
  // Likewise, with those that need no action.
  std::function<void(std::string_view)> on_good_news;
  // Nanoseconds since the Unix epoch. Null means the system's clock.
  std::function<int64_t()> clock;
  // Nanoseconds that never step, to check that clock by. Null means those since
  // the system's boot; but a clock that is given alone is not checked.
  std::function<int64_t()> steady_clock;

  int64_t Now() const {
    if (clock) return clock();
    return std::chrono::nanoseconds(
               std::chrono::system_clock::now().time_since_epoch())
        .count();
  }
  std::string JournalDir() const {
    return journal_dir.empty() ? data_dir + "/journal" : journal_dir;
  }
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_BASE_OPTIONS_H_
