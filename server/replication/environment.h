// The protocol's settings, and all that it does besides using its journal.

#ifndef FIRMLOG_SERVER_REPLICATION_ENVIRONMENT_H_
#define FIRMLOG_SERVER_REPLICATION_ENVIRONMENT_H_

#include <chrono>
#include <cstdint>
#include <optional>
#include <string_view>

#include "server/replication/group_record.h"
#include "server/replication/messages.h"

namespace firmlog::replication {

// Safety depends on time only through Settings::freshness().
using Duration = std::chrono::microseconds;
using Time = std::chrono::time_point<std::chrono::steady_clock, Duration>;

struct Settings {
  Member self;
  // Whether to found the group if it has no record, and with which minimum.
  bool bootstrap = false;
  std::optional<uint32_t>
      min_in_sync;  // By default a majority, and at least 2.
  // A leader that is silent for this long, or up to a third longer, is
  // replaced. A follower that lags by one and a half times this is evicted.
  Duration timeout = std::chrono::seconds(1);
  size_t backlog_bytes = size_t{128} << 20;
  size_t in_flight_bytes = size_t{16} << 20;  // For each follower.

  Duration heartbeat() const { return timeout / 10; }
  // For this long after its leader went, a member trusts etcd to be the same.
  Duration freshness() const { return timeout * 10; }
  Duration lag_limit() const { return timeout * 3 / 2; }
  // Between tries of a remedy that holds clients up.
  Duration remedy_interval() const { return timeout * 10; }
};

enum class Restart : uint8_t {
  kReopen,   // Close the engine, and open it again with a new Protocol.
  kReseed,   // The same, but replace the store with a snapshot in between.
  kReplace,  // The same, and keep none of the archive, which may have diverged.
  kShrink,   // kReseed, but only if that ends its shortage of space.
  kDiscard,  // Drop an empty store, as another has founded the group.
};

// None of these may block, or call the protocol before it returns.
class Environment {
 public:
  virtual void Send(const Member& to, Message message) = 0;
  // Each of these two ends in one call of Protocol::OnEtcdReply(), and there is
  // one at a time. A swap that fails or times out may still land.
  virtual void ReadRecord() = 0;
  virtual void SwapRecord(int64_t expected_revision,
                          const GroupRecord& record) = 0;
  // The protocol does nothing more after this.
  virtual void RequestRestart(Restart how) = 0;
  // False while it backs off from a copy of the store that has failed.
  virtual bool MayCopy() = 0;
  virtual void Notice(std::string_view message) = 0;
  virtual void Warn(std::string_view message) = 0;

 protected:
  ~Environment() = default;
};

}  // namespace firmlog::replication

#endif  // FIRMLOG_SERVER_REPLICATION_ENVIRONMENT_H_
