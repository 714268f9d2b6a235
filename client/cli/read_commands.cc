// The commands that print records.

#include <algorithm>
#include <array>
#include <chrono>
#include <optional>
#include <string>

#include "absl/strings/str_format.h"
#include "client/cli/commands.h"
#include "client/cli/interrupt.h"
#include "client/cli/output.h"
#include "client/cli/record_printer.h"
#include "firmlog/names.h"
#include "firmlog/units.h"
#include "pmem/check.h"

namespace firmlog::cli {
namespace {

struct ReadCommandOptions {
  std::string log;
  ReadOptions read;
  // Apart from `read`, where 0 means that they were not given.
  std::optional<uint64_t> from_lsn;
  std::optional<uint64_t> limit;
};

// A cursor that this process alone moves. It borrows the client and the names.
class OwnedCursor {
 public:
  // Creates the cursor at the oldest record if it is new.
  static absl::StatusOr<OwnedCursor> Open(Client& client, std::string_view log,
                                          std::string_view name) {
    FIRMLOG_ASSIGN_OR_RETURN(const LogInfo info, client.DescribeLog(log));
    const LogRef bound(log, info.id);
    auto cursor = client.GetCursor(bound, name);
    if (HasReason(cursor.status(), Reason::kCursorNotFound)) {
      cursor = client.SetCursor(bound, name, {.expected_next_lsn = 0});
    }
    FIRMLOG_RETURN_IF_ERROR(cursor.status());
    return OwnedCursor(client, bound, name, cursor->next_lsn);
  }

  LogRef log() const { return log_; }
  uint64_t next_lsn() const { return next_lsn_; }

  // A long read commits now and then, so that a crash repeats little of it.
  bool Stale() const {
    return std::chrono::steady_clock::now() - committed_at_ >
           std::chrono::seconds(1);
  }

  // Everything below `next_lsn` must have been written out.
  absl::Status Commit(uint64_t next_lsn) {
    if (next_lsn <= next_lsn_) return absl::OkStatus();
    // The cursor is durable, so a file has to be first.
    absl::Status status = SyncOut();
    if (status.ok()) status = CompareAndSet(next_lsn);
    if (!status.ok()) {
      return WithNote(
          status,
          absl::StrFormat("could not move cursor %s from LSN %d to %d, so "
                          "those records may be read again",
                          Quote(name_), next_lsn_, next_lsn));
    }
    next_lsn_ = next_lsn;
    committed_at_ = std::chrono::steady_clock::now();
    return absl::OkStatus();
  }

 private:
  OwnedCursor(Client& client, LogRef log, std::string_view name,
              uint64_t next_lsn)
      : client_(&client), log_(log), name_(name), next_lsn_(next_lsn) {}

  absl::Status CompareAndSet(uint64_t next_lsn) {
    const CursorUpdate update{next_lsn, next_lsn_};
    absl::Status status = client_->SetCursor(log_, name_, update).status();
    if (status.ok() || Interrupted()) return status;
    // The daemon may be restarting, or its group failing over, and may have
    // made the change before that.
    const bool maybe_moved = DetailOf(status).outcome == Outcome::kUnknown;
    const bool deposed = HasReason(status, Reason::kNotLeader) ||
                         HasReason(status, Reason::kTooFewReplicas);
    if (!HasReason(status, Reason::kUnavailable) && !(deposed && maybe_moved)) {
      return status;
    }
    status = client_->SetCursor(log_, name_, update).status();
    const bool moved = maybe_moved && HasReason(status, Reason::kConflict) &&
                       DetailOf(status).actual == next_lsn;
    return moved ? absl::OkStatus() : status;
  }

  Client* client_;
  LogRef log_;
  std::string_view name_;
  uint64_t next_lsn_;
  std::chrono::steady_clock::time_point committed_at_ =
      std::chrono::steady_clock::now();
};

// Says how to get past records that cannot be read. Only the user may skip
// them.
absl::Status WithWayOn(const absl::Status& status,
                       const ReadCommandOptions& options) {
  const ErrorDetail detail = DetailOf(status);
  uint64_t lsn = 0;
  if (detail.reason == Reason::kTrimmed) lsn = detail.actual;
  if (detail.reason == Reason::kCorrupt) lsn = detail.actual_end;
  if (lsn == 0) return status;
  const std::string& cursor = options.read.cursor;
  return WithNote(
      status,
      "to go on without those records: " +
          (cursor.empty()
               ? absl::StrFormat("firmlog read %s --from %d", options.log, lsn)
               : absl::StrFormat("firmlog cursor set %s %s %d", options.log,
                                 cursor, lsn)));
}

// Prints all that `reader` gives. `cursor` may be null.
absl::Status PrintAll(Reader& reader, bool json, OwnedCursor* cursor) {
  CatchInterrupts();
  const StopWatcher watcher([&reader] { reader.Cancel(); });
  RecordPrinter printer(json);
  uint64_t printed_below = 0;
  absl::Status status;
  for (ReadBatch batch; reader.Next(batch);) {
    status = printer.Print(batch.records);
    if (!status.ok()) {
      if (printer.printed() > 0) {
        printed_below = batch.records[printer.printed() - 1].lsn + 1;
      }
      break;
    }
    printed_below = batch.next_lsn;
    if (cursor != nullptr && (batch.caught_up || cursor->Stale())) {
      FIRMLOG_RETURN_IF_ERROR(cursor->Commit(printed_below));
    }
  }
  if (status.ok()) status = reader.status();
  if (HasReason(status, Reason::kCancelled)) {
    status = Interrupted() ? Interruption() : BrokenPipe();
  }
  if (cursor == nullptr) return status;
  absl::Status committed = cursor->Commit(printed_below);
  if (status.ok() || committed.ok()) return status.ok() ? committed : status;
  return WithNote(status, std::string(committed.message()));
}

absl::Status RunRead(const Globals& globals,
                     const ReadCommandOptions& options) {
  ReadOptions read = options.read;
  const std::string& cursor_name = options.read.cursor;
  if (std::ranges::count(
          std::array{options.from_lsn.has_value(),
                     read.since_unix_nanos.has_value(), !cursor_name.empty()},
          true) > 1) {
    return BadUsage("give only one of --from, --since and --cursor");
  }
  if (read.since_unix_nanos && read.until_unix_nanos &&
      *read.until_unix_nanos < *read.since_unix_nanos) {
    return BadUsage(absl::StrFormat("--until (%s) is before --since (%s)",
                                    FormatTime(*read.until_unix_nanos),
                                    FormatTime(*read.since_unix_nanos)));
  }
  FIRMLOG_ASSIGN_OR_RETURN(const auto client, Connect(globals));
  if (options.limit == 0U) return client->DescribeLog(options.log).status();
  read.limit = options.limit.value_or(0);
  read.from_lsn = options.from_lsn.value_or(0);

  LogRef log = options.log;
  std::optional<OwnedCursor> cursor;
  if (!cursor_name.empty()) {
    FIRMLOG_ASSIGN_OR_RETURN(
        cursor, OwnedCursor::Open(*client, options.log, cursor_name));
    log = cursor->log();
    read.from_lsn = cursor->next_lsn();
    read.cursor.clear();
  }
  const absl::Status status = PrintAll(*client->Read(log, read), globals.json,
                                       cursor ? &*cursor : nullptr);
  return status.ok() ? status : WithWayOn(status, options);
}

absl::Status RunLatest(const Globals& globals,
                       const ReadCommandOptions& options) {
  const std::string& key = options.read.key;
  FIRMLOG_ASSIGN_OR_RETURN(const auto client, Connect(globals));
  FIRMLOG_ASSIGN_OR_RETURN(const LatestRecord latest,
                           client->GetLatest(options.log, key));
  if (latest.record.has_value()) {
    return RecordPrinter(globals.json).Print({&*latest.record, 1});
  }
  if (latest.lsn == 0) {
    return absl::NotFoundError(absl::StrFormat(
        "log %s has no record with key %s", Quote(options.log), Quote(key)));
  }
  return Refusal(
      Reason::kTrimmed,
      absl::StrFormat("the latest record with key %s, LSN %d, was trimmed",
                      Quote(key), latest.lsn));
}

void DeclareReading(Command& command, ReadCommandOptions& options) {
  command.LogArgument(options.log);
  command.Flag("--stale", "Let any member of a group answer, though it may lag",
               options.read.allow_stale);
  command.Flag("-f,--follow", "Wait for new records", options.read.follow);
}

}  // namespace

void AddReadCommands(Command& program) {
  Command& read = program.Add("read", "Print records, each with a newline");
  ReadCommandOptions& options = read.Runs(RunRead);
  read.Option("--from", "LSN", "Start here (default: the oldest record)",
              Into(options.from_lsn, ParseNumber));
  read.Option("--since", "TIME",
              "Start at this time: 2026-01-31, 2026-01-31T15:04Z, 15m (ago)",
              Into(options.read.since_unix_nanos, ParseTimeFromNow));
  read.Option("--cursor", "NAME",
              "Start at this cursor, and move it past what is written out",
              Checked(options.read.cursor, CheckCursorName));
  read.Option("--until", "TIME", "Stop before this time",
              Into(options.read.until_unix_nanos, ParseTimeFromNow));
  read.Option("--limit", "N", "Stop after this many records",
              Into(options.limit, ParseNumber));
  read.Option("--key", "KEY", "Only records with this key",
              Checked(options.read.key, CheckNotEmpty));
  DeclareReading(read, options);

  Command& tail = program.Add("tail", "Print a log's last records");
  ReadCommandOptions& tailed = tail.Runs(RunRead);
  tailed.read.last = 10;
  tail.Option("-n,--lines", "N", "How many (default: 10)",
              Into(tailed.read.last, ParseNumber));
  DeclareReading(tail, tailed);

  Command& latest = program.Add(
      "latest", "Print a key's latest record, in a log that indexes keys");
  ReadCommandOptions& sought = latest.Runs(RunLatest);
  latest.LogArgument(sought.log);
  latest.Argument("KEY", "The key", Checked(sought.read.key, CheckNotEmpty));
}

}  // namespace firmlog::cli
