// A connection that speaks PostgreSQL's streaming replication protocol.

#ifndef FIRMLOG_POSTGRES_SOURCE_H_
#define FIRMLOG_POSTGRES_SOURCE_H_

#include <libpq-fe.h>

#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "postgres/wal.h"

namespace firmlog::postgres {

// Its message quotes none of the text, which may have a password.
absl::Status CheckConninfo(std::string_view text);
absl::Status CheckSlotName(std::string_view name);

struct Identity {
  Cluster cluster;
  Timeline timeline = 0;
  Position flushed = 0;
  bool is_standby = false;
};

// A stream of WAL, as far as it has come.
struct Stream {
  Position start = 0;  // Of `wal`.
  std::string wal;
  Position source_end = 0;
  bool wants_reply = false;
  bool ended = false;
};

// What the server no longer has is kNotFound, and its other failures and the
// network's are kUnavailable. One thread.
class Source {
 public:
  // A server that says nothing for so long is taken for dead.
  static constexpr std::chrono::seconds kPatience{30};
  static absl::Status Silence();

  static absl::StatusOr<Source> Connect(const std::string& conninfo,
                                        const std::string& application_name);

  absl::StatusOr<Identity> Identify();
  absl::StatusOr<std::string> History(Timeline timeline);
  // Returns whether it had to create the slot.
  absl::StatusOr<bool> EnsureSlot(const std::string& slot);
  // Where the slot's WAL begins, if it has reserved any.
  absl::StatusOr<std::optional<Position>> SlotStart(const std::string& slot);
  // It needs no slot. The server must have flushed all of these bytes.
  absl::StatusOr<std::string> Fetch(Timeline timeline, Position start,
                                    size_t size);

  // From here on, only Receive() and Report() may be called. `slot` may be
  // empty.
  absl::StatusOr<Stream> Start(const std::string& slot, Timeline timeline,
                               Position start);
  // Adds the messages that have come, until there is a MiB. With none and no
  // WAL yet, it waits for one, and returns false if it waited in vain.
  absl::StatusOr<bool> Receive(Stream& stream, std::chrono::milliseconds wait);
  // Commits up to `flushed` stop waiting.
  absl::Status Report(Position flushed, bool wants_reply);

 private:
  using Row = std::vector<std::string>;
  using Result = std::unique_ptr<PGresult, decltype(&PQclear)>;

  explicit Source(PGconn* connection) : connection_(connection, PQfinish) {}

  absl::Status Lost() const;
  // Takes in what the server has sent. Returns false if nothing came in time.
  absl::StatusOr<bool> Await(std::chrono::milliseconds wait);
  // Takes a command's results, up to its end or the start of a copy. Returns
  // their first row.
  absl::StatusOr<Row> Collect();
  absl::StatusOr<Row> Run(const std::string& command, size_t columns);

  std::unique_ptr<PGconn, decltype(&PQfinish)> connection_;
};

}  // namespace firmlog::postgres

#endif  // FIRMLOG_POSTGRES_SOURCE_H_
