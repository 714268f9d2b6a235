// What members send each other. Any of it may be lost, late or repeated.

#ifndef FIRMLOG_SERVER_REPLICATION_MESSAGES_H_
#define FIRMLOG_SERVER_REPLICATION_MESSAGES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "pmem/file_header.h"
#include "server/engine/base/clock.h"
#include "server/engine/commit/replication.h"
#include "server/engine/format/rows.h"

namespace firmlog::replication {

// An Append's entries are at most this, or a single entry of up to 4 MiB.
inline constexpr size_t kMaxAppendBytes = size_t{1} << 20;

// From the leader. With no entries, it is a heartbeat.
struct Append {
  // The leader's epochs, this one included, until the follower is aligned.
  std::vector<engine::EpochStart> history;
  uint64_t previous = 0;  // The sequence before the first entry.
  std::string entries;    // See backlog.h.
  uint64_t committed = 0;
  uint64_t all_have = 0;  // Every member has the entries up to this one.
  uint64_t round = 0;
  // Counts the times that the leader has gone back for this follower.
  uint64_t attempt = 0;
  // The follower's run, and the leader's end when it first heard of that run.
  uint64_t boot = 0;
  uint64_t catch_up_to = 0;
  // What that run needs next has left the leader's backlog.
  bool reseed = false;
  // The sender does not lead yet, and asks for a Report. All else is empty.
  bool canvass = false;
  std::optional<engine::ClockState> clock;  // Now and then.
  // The sender has too few replicas, and so may have been deposed.
  bool stranded = false;
};

// From a follower.
struct Ack {
  uint64_t member_id = 0;
  uint64_t boot = 0;
  // Its journal is a prefix of the leader's. Otherwise the next two are 0.
  bool aligned = false;
  uint64_t received = 0;
  uint64_t durable = 0;
  uint64_t round = 0;
  uint64_t missed_attempt = 0;  // The last in which entries went missing.
  bool leaving = false;         // It is shutting down.
  uint32_t level = 0;           // The highest that it reads.
  engine::Shortage shortage = engine::Shortage::kNone;
  bool cannot_copy = false;  // It needs a copy of the store, and backs off.
  bool lacks_etcd = false;   // See Report.
};

// To a candidate. The sender's journal stays as it is until somebody leads.
struct Report {
  uint64_t member_id = 0;
  // The latest epoch whose leader's journal its own is a prefix of, and with
  // all that this leader started from. With `end`, it ranks the journal.
  uint64_t synced_epoch = 0;
  uint64_t end = 0;
  uint64_t committed = 0;     // As far as it has ever known.
  int64_t in_sync_since = 0;  // The highest that it has seen.
  bool suspect = false;
  // It has caught up since it started, so its disk cannot have gone back.
  bool vouched = false;
  bool fresh = false;       // It has heard from a leader just lately.
  bool lacks_etcd = false;  // So it would not learn that it is to lead.
  // It may have spoken for another in this epoch, and needs a later one.
  bool abstains = false;
};

struct Message {
  pmem::StoreId store_id{};
  std::string from;
  uint64_t epoch = 0;
  std::variant<Append, Ack, Report> body;
};

}  // namespace firmlog::replication

#endif  // FIRMLOG_SERVER_REPLICATION_MESSAGES_H_
