// The commands that describe and manage queues.

#include <algorithm>
#include <chrono>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "cli/commands.h"
#include "command/output.h"
#include "firmlog/names.h"
#include "firmlog/units.h"
#include "pmem/check.h"

namespace firmlog::cli {
namespace {

struct QueueOptions {
  std::string log;
  std::string queue;
  QueueSettings settings;
  bool order_by_key = false;
  bool no_dead_letters = false;
  QueueStart start;
  uint64_t limit = 0;
};

absl::StatusOr<uint64_t> ParseMillis(std::string_view text) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto duration, ParseDuration(text));
  return std::chrono::ceil<std::chrono::milliseconds>(duration).count();
}

absl::StatusOr<uint64_t> ParseQueueCount(std::string_view text) {
  return ParseNumberIn(text, 1, std::numeric_limits<uint32_t>::max());
}

absl::StatusOr<std::string> ParseLogName(std::string_view text) {
  FIRMLOG_RETURN_IF_ERROR(CheckLogName(text));
  return std::string(text);
}

Field MillisField(std::string_view name, std::optional<uint64_t> given) {
  const uint64_t millis = given.value_or(0);
  return Field::Number(name, millis)
      .Shown(FormatDuration(std::chrono::milliseconds(millis)));
}

// To the millisecond while that matters, and then to the second.
Field RoundedField(std::string_view name, int64_t nanos) {
  const auto millis = std::chrono::ceil<std::chrono::milliseconds>(
      std::chrono::nanoseconds(std::max<int64_t>(nanos, 0)));
  return Field::Number(name, millis.count())
      .Shown(FormatDuration(
          millis < std::chrono::seconds(1)
              ? millis
              : std::chrono::round<std::chrono::seconds>(millis)));
}

Fields FieldsOf(const QueueInfo& queue) {
  const QueueSettings& settings = queue.settings;
  const uint32_t attempts = settings.max_attempts.value_or(0);
  return {Field::Text("log", queue.log),
          Field::Text("name", queue.name),
          Field::Number("id", queue.id),
          Field::Text("problem", queue.problem),
          Field::Number("backlog", queue.backlog),
          RoundedField("oldest_age_millis", queue.oldest_age_nanos),
          Field::Number("floor_lsn", queue.floor_lsn),
          Field::Number("leased", queue.leased),
          Field::Number("retrying", queue.retrying),
          Field::Number("rejected", queue.rejected),
          Field::Number("workers", queue.workers),
          Field::Number("done", queue.done),
          Field::Number("retries", queue.retries),
          Field::Number("dead", queue.dead),
          Field::Number("lost", queue.lost),
          Field::Flag("order_by_key", settings.order_by_key.value_or(false)),
          MillisField("lease_millis", settings.lease_millis),
          MillisField("max_lease_millis", settings.max_lease_millis),
          MillisField("backoff_millis", settings.backoff_millis),
          MillisField("max_backoff_millis", settings.max_backoff_millis),
          Field::Text("dead_letter_log", settings.dead_letter_log.value_or("")),
          Field::Number("max_attempts", attempts)
              .Shown(attempts == 0 ? "unlimited" : std::to_string(attempts)),
          Field::Number("max_pending", settings.max_pending.value_or(0))};
}

std::string StateName(PendingState state) {
  if (state == PendingState::kLeased) return "leased";
  if (state == PendingState::kRetrying) return "retrying";
  if (state == PendingState::kRejected) return "rejected";
  return std::to_string(static_cast<int>(state));  // From a newer daemon.
}

// A table pads every row to its longest.
Field KeyField(const std::string& key) {
  constexpr size_t kMaxShownBytes = 256;
  Field field = Field::Text("key", key);
  if (key.size() > kMaxShownBytes) {
    field.text = Field::Text("key", key.substr(0, kMaxShownBytes)).text + "...";
  }
  return field;
}

Fields FieldsOf(const PendingRecord& record) {
  return {Field::Number("lsn", record.lsn),
          Field::Text("state", StateName(record.state)),
          Field::Number("attempts", record.attempts),
          RoundedField("due_in_millis", record.due_in_nanos),
          Field::Text("worker", record.worker),
          KeyField(record.key),
          Field::Text("error", record.error)};
}

// People see a duration with its own unit, so its name needs none.
Fields ForDisplay(const Globals& globals, Fields fields) {
  constexpr std::string_view kUnit = "_millis";
  for (Field& field : fields) {
    if (!globals.json && field.name.ends_with(kUnit)) {
      field.name.resize(field.name.size() - kUnit.size());
    }
  }
  return fields;
}

absl::Status RunQueueCreate(const Globals& globals,
                            const QueueOptions& options) {
  QueueSettings settings = options.settings;
  settings.order_by_key = options.order_by_key;
  if (settings.max_attempts && !settings.dead_letter_log) {
    return BadUsage(
        "--max-attempts needs --dead-letters, since no record is dropped");
  }
  if (options.start.from_lsn != 0 && options.start.only_new) {
    return BadUsage("give only one of --from and --only-new");
  }
  FIRMLOG_ASSIGN_OR_RETURN(const auto client, Connect(globals));
  const auto queue =
      client->CreateQueue(options.log, options.queue, settings, options.start);
  if (HasReason(queue.status(), Reason::kLogNotFound)) {
    const bool has_log = client->DescribeLog(options.log).ok();
    return WithWayToCreate(
        queue.status(), globals,
        has_log ? settings.dead_letter_log.value_or(options.log) : options.log);
  }
  FIRMLOG_RETURN_IF_ERROR(WithOutcome(queue.status()));
  return PrintBrief(globals, FieldsOf(*queue));
}

absl::Status RunQueueUpdate(const Globals& globals,
                            const QueueOptions& options) {
  QueueSettings changes = options.settings;
  if (options.no_dead_letters) {
    if (changes.dead_letter_log || changes.max_attempts) {
      return BadUsage(
          "--no-dead-letters excludes --dead-letters and --max-attempts");
    }
    changes.dead_letter_log = "";
  }
  if (changes == QueueSettings()) {
    return BadUsage(
        "name a setting to change; see 'firmlog queue update --help'");
  }
  FIRMLOG_ASSIGN_OR_RETURN(const auto client, Connect(globals));
  const auto queue = client->UpdateQueue(options.log, options.queue, changes);
  FIRMLOG_RETURN_IF_ERROR(WithOutcome(queue.status()));
  return PrintBrief(globals, FieldsOf(*queue));
}

absl::Status RunQueueDelete(const Globals& globals,
                            const QueueOptions& options) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto client, Connect(globals));
  return WithOutcome(client->DeleteQueue(options.log, options.queue));
}

absl::Status RunQueueList(const Globals& globals, const QueueOptions& options) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto client, Connect(globals));
  FIRMLOG_ASSIGN_OR_RETURN(const auto queues, client->ListQueues(options.log));
  std::vector<Fields> rows;
  bool some_stopped = false;
  for (const QueueInfo& queue : queues) {
    rows.push_back(ForDisplay(globals, FieldsOf(queue)));
    some_stopped = some_stopped || !queue.problem.empty();
  }
  std::vector<std::string_view> columns = {"log",        "name",   "backlog",
                                           "oldest_age", "leased", "retrying",
                                           "rejected",   "dead",   "workers"};
  if (some_stopped) columns.emplace_back("problem");
  return PrintTable(globals, rows, columns);
}

absl::Status RunQueueDescribe(const Globals& globals,
                              const QueueOptions& options) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto client, Connect(globals));
  FIRMLOG_ASSIGN_OR_RETURN(const QueueInfo queue,
                           client->DescribeQueue(options.log, options.queue));
  return PrintFields(globals, ForDisplay(globals, FieldsOf(queue)));
}

// A page at a time, since there may be a million.
absl::Status RunQueuePending(const Globals& globals,
                             const QueueOptions& options) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto client, Connect(globals));
  PendingPage page;
  Heading heading = Heading::kShown;
  do {
    FIRMLOG_ASSIGN_OR_RETURN(
        page, client->ListPending(options.log, options.queue, page.next_lsn));
    std::vector<Fields> rows;
    rows.reserve(page.records.size());
    for (const PendingRecord& record : page.records) {
      rows.push_back(ForDisplay(globals, FieldsOf(record)));
    }
    FIRMLOG_RETURN_IF_ERROR(PrintTable(
        globals, rows,
        {"lsn", "state", "attempts", "due_in", "worker", "key", "error"},
        heading));
    if (!rows.empty()) heading = Heading::kLeftOut;
  } while (page.next_lsn != 0);
  return absl::OkStatus();
}

absl::Status RunQueueRedrive(const Globals& globals,
                             const QueueOptions& options) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto client, Connect(globals));
  const auto result =
      client->Redrive(options.log, options.queue, options.limit);
  FIRMLOG_RETURN_IF_ERROR(WithOutcome(result.status()));
  if (result->queue_is_full) {
    Say("there are more, but the queue has reached its --max-pending; run "
        "this again once workers have made room");
  }
  return PrintBrief(globals,
                    {Field::Number("redriven", result->redriven),
                     Field::Flag("queue_is_full", result->queue_is_full)},
                    std::to_string(result->redriven));
}

QueueOptions& DeclareQueue(Command& command,
                           absl::Status (*action)(const Globals&,
                                                  const QueueOptions&)) {
  QueueOptions& options = command.Runs(action);
  command.QueueArguments(options.log, options.queue);
  return options;
}

void DeclareQueueSettings(Command& command, QueueSettings& settings) {
  command.Option("--lease", "DURATION",
                 "How long a silent worker keeps a record (at first: 30s)",
                 Into(settings.lease_millis, ParseMillis));
  command.Option("--max-lease", "DURATION",
                 "How long any worker keeps one (at first: 12h)",
                 Into(settings.max_lease_millis, ParseMillis));
  command.Option("--backoff", "DURATION",
                 "The wait after a failure, which doubles (at first: 1s)",
                 Into(settings.backoff_millis, ParseMillis));
  command.Option("--max-backoff", "DURATION",
                 "Where the doubling stops (at first: 5m)",
                 Into(settings.max_backoff_millis, ParseMillis));
  command.Option("--dead-letters", "LOG",
                 "Takes what is rejected or out of attempts; without it, "
                 "records are retried for ever",
                 Into(settings.dead_letter_log, ParseLogName));
  command.Option("--max-attempts", "N",
                 "Before a record goes to --dead-letters (at first: 10)",
                 Into(settings.max_attempts, ParseQueueCount));
  command.Option("--max-pending", "N",
                 "Start no new record while so many are leased, retrying or "
                 "rejected (at first: 100000)",
                 Into(settings.max_pending, ParseQueueCount));
}

}  // namespace

void AddQueueCommands(Command& program) {
  Command& queue =
      program.Add("queue", "Manage queues, which share a log among workers");

  Command& create = queue.Add("create", "Create a queue of a log's records");
  QueueOptions& created = DeclareQueue(create, RunQueueCreate);
  create.Flag("--order-by-key",
              "Hand out each key's records one at a time, in order",
              created.order_by_key);
  DeclareQueueSettings(create, created.settings);
  create.Option("--from", "LSN", "Start here (default: the oldest record)",
                Into(created.start.from_lsn, ParsePositive));
  create.Flag("--only-new", "Start at the log's end", created.start.only_new);

  Command& update = queue.Add("update", "Change a queue's settings");
  QueueOptions& updated = DeclareQueue(update, RunQueueUpdate);
  DeclareQueueSettings(update, updated.settings);
  update.Flag("--no-dead-letters", "Have no such log, and retry for ever",
              updated.no_dead_letters);

  DeclareQueue(queue.Add("delete", "Delete a queue; the log's records stay"),
               RunQueueDelete);

  Command& list = queue.Add("list", "List the queues with their backlogs");
  list.Argument("LOG", "Only this log's",
                Checked(list.Runs(RunQueueList).log, CheckLogName),
                Occurs::kAtMostOnce);

  DeclareQueue(
      queue.Add("describe", "Show a queue's progress, problem and settings"),
      RunQueueDescribe);
  DeclareQueue(queue.Add("pending",
                         "List the records that are leased, retrying or "
                         "rejected"),
               RunQueuePending);

  Command& redrive = queue.Add(
      "redrive", "Start rejected and dead records afresh; prints how many");
  redrive.Option(
      "--limit", "N", "At most this many",
      Into(DeclareQueue(redrive, RunQueueRedrive).limit, ParsePositive));
}

}  // namespace firmlog::cli
