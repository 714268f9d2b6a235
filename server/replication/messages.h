// What members send each other. Any of it may be lost, late or repeated.

#ifndef FIRMLOG_SERVER_REPLICATION_MESSAGES_H_
#define FIRMLOG_SERVER_REPLICATION_MESSAGES_H_

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "pmem/file_header.h"
#include "server/engine/rows.h"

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
};

// From a suspect, in an epoch with no leader.
struct Report {
  uint64_t member_id = 0;
  uint64_t last_epoch = 0;
  uint64_t end = 0;
};

struct Message {
  pmem::StoreId store_id{};
  std::string from;
  uint64_t epoch = 0;
  std::variant<Append, Ack, Report> body;
};

}  // namespace firmlog::replication

#endif  // FIRMLOG_SERVER_REPLICATION_MESSAGES_H_
