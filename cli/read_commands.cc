// The commands that print records.

#include <optional>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_format.h"
#include "cli/commands.h"
#include "cli/cursor_printer.h"
#include "cli/merged_read.h"
#include "cli/read_options.h"
#include "cli/read_progress.h"
#include "cli/record_printer.h"
#include "command/interrupt.h"
#include "command/output.h"
#include "firmlog/names.h"
#include "pmem/check.h"

namespace firmlog::cli {
namespace {

struct LatestOptions {
  std::string log;
  std::string key;
};

// Gives `print` all that `reader` gives. Call CatchInterrupts() first.
absl::Status PrintAll(Reader& reader, Remainder& rest,
                      absl::FunctionRef<absl::Status(const ReadBatch&)> print) {
  const StopWatcher watcher([&reader] { reader.Cancel(); });
  SearchProgress progress;
  absl::Status status;
  for (ReadBatch batch; status.ok() && reader.Next(batch);) {
    rest.Take(batch);
    if (batch.caught_up || !batch.records.empty()) progress.Hide();
    progress.Add(batch.scanned_records, batch.reached_unix_nanos);
    status = print(batch);
  }
  if (status.ok()) status = reader.status();
  if (!HasReason(status, Reason::kCancelled)) return status;
  return Interrupted() ? Interruption() : BrokenPipe();
}

// `cursor` may be null.
absl::Status PrintRecords(Reader& reader, RecordPrinter printer, bool follow,
                          OwnedCursor* cursor, Remainder& rest) {
  CatchInterrupts();
  if (cursor == nullptr) {
    return PrintAll(reader, rest, [&printer](const ReadBatch& batch) {
      return printer.Print(batch.records);
    });
  }
  CursorPrinter moving(std::move(printer), follow, *cursor, reader);
  return moving.Finish(PrintAll(
      reader, rest,
      [&moving](const ReadBatch& batch) { return moving.Print(batch); }));
}

absl::Status PrintLog(Client& client, const Globals& globals,
                      const ReadCommandOptions& options, ReadOptions read) {
  const std::string& name = options.logs[0];
  if (options.limit == 0U) return client.DescribeLog(name).status();
  LogRef log = name;
  std::optional<OwnedCursor> cursor;
  if (!read.cursor.empty()) {
    FIRMLOG_ASSIGN_OR_RETURN(
        cursor, OwnedCursor::Open(client, name, options.read.cursor));
    log = cursor->log();
    read.from_lsn = cursor->next_lsn();
    read.cursor.clear();
  }
  const auto reader =
      client.Read(log, read, read.follow ? SayOutage : OutageObserver());
  Remainder rest{read.limit, read.end_lsn};
  const absl::Status status =
      PrintRecords(*reader, RecordPrinter(globals.json, options.time),
                   read.follow, cursor ? &*cursor : nullptr, rest);
  return status.ok() ? status : WithWayOn(status, globals, options, name, rest);
}

absl::Status RunRead(const Globals& globals,
                     const ReadCommandOptions& options) {
  FIRMLOG_ASSIGN_OR_RETURN(const ReadOptions read, ReadOptionsOf(options));
  FIRMLOG_ASSIGN_OR_RETURN(const auto client, Connect(globals));
  if (options.merges()) {
    if (options.limit == 0U) return absl::OkStatus();
    return PrintMerged(*client, globals, options, read);
  }
  return WithWayToCreate(PrintLog(*client, globals, options, read), globals,
                         options.logs[0]);
}

absl::Status RunLatest(const Globals& globals, const LatestOptions& options) {
  const std::string& key = options.key;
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

}  // namespace

void AddReadCommands(Command& program) {
  Command& read =
      program.Add("read", "Print or search records, each with a newline");
  DeclareRead(read, read.Runs(RunRead));

  Command& tail = program.Add("tail", "Print the last records, or matches");
  DeclareTail(tail, tail.Runs(RunRead));

  Command& latest = program.Add(
      "latest", "Print a key's latest record, in a log that indexes keys");
  LatestOptions& sought = latest.Runs(RunLatest);
  latest.LogArgument(sought.log);
  latest.Argument("KEY", "The key", Checked(sought.key, CheckNotEmpty));
}

}  // namespace firmlog::cli
