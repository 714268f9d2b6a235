// The commands for the positions that a log keeps: its readers' cursors and its
// writers' producers.

#include <string>
#include <vector>

#include "cli/commands.h"
#include "command/output.h"
#include "firmlog/names.h"
#include "pmem/check.h"

namespace firmlog::cli {
namespace {

struct PositionOptions {
  std::string log;
  std::string name;
  // For `cursor set`: a number, "oldest", "end", or empty to stay in place.
  std::string target;
  CursorUpdate update;
};

absl::Status CheckCursorTarget(std::string_view text) {
  if (text == "oldest" || text == "end" || ParseNumber(text).ok()) {
    return absl::OkStatus();
  }
  return BadUsage(Quote(text) + " is not a number, oldest or end");
}

Fields FieldsOf(const CursorInfo& cursor) {
  return {Field::Text("name", cursor.name),
          Field::Number("next_lsn", cursor.next_lsn),
          Field::Number("lag", cursor.lag), Field::Flag("holds", cursor.holds)};
}

absl::Status PrintCursor(const Globals& globals, const CursorInfo& cursor) {
  return PrintBrief(globals, FieldsOf(cursor), std::to_string(cursor.next_lsn));
}

absl::Status RunCursorList(const Globals& globals,
                           const PositionOptions& options) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto client, Connect(globals));
  FIRMLOG_ASSIGN_OR_RETURN(const auto cursors,
                           client->ListCursors(options.log));
  std::vector<Fields> rows;
  rows.reserve(cursors.size());
  for (const CursorInfo& cursor : cursors) rows.push_back(FieldsOf(cursor));
  return PrintTable(globals, rows, {"name", "next_lsn", "lag", "holds"});
}

absl::Status RunCursorGet(const Globals& globals,
                          const PositionOptions& options) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto client, Connect(globals));
  FIRMLOG_ASSIGN_OR_RETURN(const CursorInfo cursor,
                           client->GetCursor(options.log, options.name));
  return PrintCursor(globals, cursor);
}

absl::StatusOr<CursorUpdate> ResolveTarget(Client& client,
                                           const PositionOptions& options) {
  CursorUpdate update = options.update;
  if (options.target == "end") {
    FIRMLOG_ASSIGN_OR_RETURN(const LogInfo log,
                             client.DescribeLog(options.log));
    update.next_lsn = log.next_lsn;
  } else if (options.target.empty()) {
    const auto cursor = client.GetCursor(options.log, options.name);
    if (cursor.ok()) {
      update.next_lsn = cursor->next_lsn;
    } else if (!HasReason(cursor.status(), Reason::kCursorNotFound)) {
      return cursor.status();
    }
    // Staying in place must not undo a reader's commit.
    if (!update.expected_next_lsn) update.expected_next_lsn = update.next_lsn;
  } else if (options.target != "oldest") {
    FIRMLOG_ASSIGN_OR_RETURN(update.next_lsn, ParseNumber(options.target));
  }
  return update;
}

absl::Status RunCursorSet(const Globals& globals,
                          const PositionOptions& options) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto client, Connect(globals));
  FIRMLOG_ASSIGN_OR_RETURN(const CursorUpdate update,
                           ResolveTarget(*client, options));
  const auto cursor = client->SetCursor(options.log, options.name, update);
  FIRMLOG_RETURN_IF_ERROR(WithOutcome(cursor.status()));
  return PrintCursor(globals, *cursor);
}

absl::Status RunCursorDelete(const Globals& globals,
                             const PositionOptions& options) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto client, Connect(globals));
  return WithOutcome(client->DeleteCursor(options.log, options.name));
}

absl::Status RunProducerGet(const Globals& globals,
                            const PositionOptions& options) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto client, Connect(globals));
  FIRMLOG_ASSIGN_OR_RETURN(const ProducerInfo producer,
                           client->GetProducer(options.log, options.name));
  return PrintFields(globals,
                     {Field::Text("name", options.name),
                      Field::Number("records", producer.next_sequence - 1),
                      Field::Number("next_sequence", producer.next_sequence),
                      Field::Number("last_lsn", producer.last_lsn),
                      Field::Number("checksum", producer.checksum)});
}

absl::Status RunProducerDelete(const Globals& globals,
                               const PositionOptions& options) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto client, Connect(globals));
  return WithOutcome(client->DeleteProducer(options.log, options.name));
}

using PositionAction = absl::Status (*)(const Globals&, const PositionOptions&);

PositionOptions& DeclareCursor(Command& command, PositionAction action) {
  PositionOptions& options = command.Runs(action);
  command.LogArgument(options.log);
  command.Argument("NAME", "The cursor's name",
                   Checked(options.name, CheckCursorName));
  return options;
}

void DeclareProducer(Command& command, PositionAction action) {
  PositionOptions& options = command.Runs(action);
  command.LogArgument(options.log);
  command.Argument("ID", "The producer's name",
                   Checked(options.name, CheckProducerName));
}

}  // namespace

void AddPositionCommands(Command& program) {
  Command& cursor = program.Add("cursor", "Manage readers' saved positions");
  Command& list = cursor.Add("list", "List a log's cursors with their lag");
  list.LogArgument(list.Runs(RunCursorList).log);
  DeclareCursor(cursor.Add("get", "Print the next LSN that a cursor will read"),
                RunCursorGet);
  Command& set = cursor.Add("set", "Create or move a cursor");
  PositionOptions& options = DeclareCursor(set, RunCursorSet);
  set.SuggestCreating(options.log);
  set.Argument("LSN",
               "A number, oldest or end (default: where it is; oldest if new)",
               Checked(options.target, CheckCursorTarget), Occurs::kAtMostOnce);
  set.Option("--expect", "LSN", "Only if it is here now; 0 if it must be new",
             Into(options.update.expected_next_lsn, ParseNumber));
  set.Switch("hold", "Make retention and trims stop at it",
             options.update.holds);
  DeclareCursor(cursor.Add("delete", "Delete a cursor"), RunCursorDelete);

  Command& producer =
      program.Add("producer", "Manage writers' saved positions");
  DeclareProducer(producer.Add("get", "Show how much a producer has stored"),
                  RunProducerGet);
  DeclareProducer(producer.Add("delete", "Forget a producer; its records stay"),
                  RunProducerDelete);
}

}  // namespace firmlog::cli
