// What the daemon tells probes, over HTTP and gRPC.

#ifndef FIRMLOG_SERVER_METRICS_HEALTH_H_
#define FIRMLOG_SERVER_METRICS_HEALTH_H_

#include <cstdint>
#include <functional>
#include <string>

#include "absl/status/status.h"
#include "server/metrics/sheet.h"

namespace firmlog::server {

enum class Probe : uint8_t {
  kLive,    // A restart would not help.
  kReady,   // An append is taken, here or by the leader that it is sent on to.
  kInSync,  // It is ready, and its store counts as one of the group's copies.
  kLeader,  // An append is taken here.
};

struct Health {
  enum class Phase : uint8_t {
    kStarting,
    kWithoutStore,
    kServing,
    kStalled,
    kStopping
  };

  bool Passes(Probe probe) const;
  // "ROLE: CAUSE". It has no path, name or address, so anybody may see it.
  std::string Summary() const;
  void Collect(Sheet& sheet) const;

  Phase phase = Phase::kStarting;
  std::string role;
  absl::Status refusal;  // While it serves: ServerInfo::refusal.
  bool in_sync = true;
};

// Called by several threads at once. It waits for no disk and no sequencer.
using HealthSource = std::function<Health()>;

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_METRICS_HEALTH_H_
