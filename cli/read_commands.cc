// The commands that print records.

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "cli/commands.h"
#include "cli/cursor_printer.h"
#include "cli/interrupt.h"
#include "cli/output.h"
#include "cli/record_printer.h"
#include "cli/text.h"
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

// What a read has still to give.
struct Remainder {
  uint64_t limit = 0;    // 0 if it has none.
  uint64_t end_lsn = 0;  // 0 if it has none.

  void Take(const ReadBatch& batch) {
    limit -= std::min<uint64_t>(limit, batch.records.size());
    end_lsn = batch.end_lsn;
  }
};

// The options that make a read from an LSN give the rest of this one.
std::string OptionsToGoOn(const Globals& globals, const ReadOptions& read,
                          const Remainder& rest) {
  std::string text;
  const auto add = [&text](const auto&... words) {
    absl::StrAppend(&text, " ", words...);
  };
  if (rest.end_lsn != 0) add("--before ", rest.end_lsn);
  if (read.since_unix_nanos)
    add("--since ", FormatTime(*read.since_unix_nanos));
  if (read.until_unix_nanos)
    add("--until ", FormatTime(*read.until_unix_nanos));
  if (rest.limit != 0) add("--limit ", rest.limit);
  if (!read.key.empty()) add("--key=", ShellWord(read.key));
  if (read.follow) add("--follow");
  if (read.allow_stale) add("--stale");
  if (globals.json) add("--json");
  return text;
}

// Says how to get past records that cannot be read. Only the user may skip
// them.
absl::Status WithWayOn(const absl::Status& status, const Globals& globals,
                       const ReadCommandOptions& options,
                       const Remainder& rest) {
  const ErrorDetail detail = DetailOf(status);
  uint64_t lsn = 0;
  if (detail.reason == Reason::kTrimmed) lsn = detail.actual;
  if (detail.reason == Reason::kCorrupt) lsn = detail.actual_end;
  if (lsn == 0) return status;
  const std::string& cursor = options.read.cursor;
  const std::string command =
      cursor.empty()
          ? absl::StrFormat("read %s --from %d%s", options.log, lsn,
                            OptionsToGoOn(globals, options.read, rest))
          : absl::StrFormat("cursor set %s %s %d", options.log, cursor, lsn);
  return WithNote(status, "to go on without those records: " +
                              CommandLine(globals, command));
}

void SayOutage(const absl::Status& status) {
  Say(status.ok() ? "the daemon is back, and the read goes on"
                  : absl::StrCat("lost the daemon, and will keep trying: ",
                                 status.message()));
}

// Gives `print` all that `reader` gives. Call CatchInterrupts() first.
absl::Status PrintAll(Reader& reader, Remainder& rest,
                      absl::FunctionRef<absl::Status(const ReadBatch&)> print) {
  const StopWatcher watcher([&reader] { reader.Cancel(); });
  absl::Status status;
  for (ReadBatch batch; status.ok() && reader.Next(batch);) {
    rest.Take(batch);
    status = print(batch);
  }
  if (status.ok()) status = reader.status();
  if (!HasReason(status, Reason::kCancelled)) return status;
  return Interrupted() ? Interruption() : BrokenPipe();
}

// `cursor` may be null.
absl::Status PrintRecords(Reader& reader, bool json, bool follow,
                          OwnedCursor* cursor, Remainder& rest) {
  CatchInterrupts();
  if (cursor == nullptr) {
    RecordPrinter printer(json);
    return PrintAll(reader, rest, [&printer](const ReadBatch& batch) {
      return printer.Print(batch.records);
    });
  }
  CursorPrinter printer(json, follow, *cursor, reader);
  return printer.Finish(PrintAll(
      reader, rest,
      [&printer](const ReadBatch& batch) { return printer.Print(batch); }));
}

absl::Status RunRead(const Globals& globals,
                     const ReadCommandOptions& options) {
  ReadOptions read = options.read;
  const std::string& cursor_name = options.read.cursor;
  if (!cursor_name.empty() && (options.from_lsn || read.since_unix_nanos)) {
    return BadUsage("give only one of --cursor and --from or --since");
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
  if (read.from_lsn != 0) {
    read.min_time_unix_nanos = std::exchange(read.since_unix_nanos, {});
  }

  LogRef log = options.log;
  std::optional<OwnedCursor> cursor;
  if (!cursor_name.empty()) {
    FIRMLOG_ASSIGN_OR_RETURN(
        cursor, OwnedCursor::Open(*client, options.log, cursor_name));
    log = cursor->log();
    read.from_lsn = cursor->next_lsn();
    read.cursor.clear();
  }
  const auto reader =
      client->Read(log, read, read.follow ? SayOutage : OutageObserver());
  Remainder rest{read.limit, read.end_lsn};
  const absl::Status status = PrintRecords(*reader, globals.json, read.follow,
                                           cursor ? &*cursor : nullptr, rest);
  return status.ok() ? status : WithWayOn(status, globals, options, rest);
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
  command.SuggestCreating(options.log);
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
              "Start at this cursor, and move it past what has been taken",
              Checked(options.read.cursor, CheckCursorName));
  read.Option("--before", "LSN", "Stop before this record",
              Into(options.read.end_lsn, ParsePositive));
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
