// How to open an engine.

#ifndef FIRMLOG_SERVER_ENGINE_BASE_OPTIONS_H_
#define FIRMLOG_SERVER_ENGINE_BASE_OPTIONS_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"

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
