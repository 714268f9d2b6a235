// The commands that describe and manage the daemon's logs.

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "cli/commands.h"
#include "cli/leader_finder.h"
#include "command/output.h"
#include "firmlog/names.h"
#include "firmlog/units.h"
#include "pmem/check.h"

namespace firmlog::cli {
namespace {

struct SettingsOptions {
  std::string log;
  bool index_keys = false;
  SettingsUpdate settings;
};

struct ListOptions {
  std::string prefix;
};

struct LogOptions {
  std::string log;
  uint64_t fence_token = 0;
  uint64_t before_lsn = 0;
  std::optional<uint64_t> expected_token;
};

absl::StatusOr<uint64_t> ParseKeep(std::string_view text) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto age, ParseDuration(text));
  return std::chrono::ceil<std::chrono::seconds>(age).count();
}

absl::StatusOr<WhenFull> ParseWhenFull(std::string_view text) {
  // The second is how --json prints it.
  if (text == "drop-oldest" || text == "drop_oldest") {
    return WhenFull::kDropOldest;
  }
  if (text == "refuse") return WhenFull::kRefuse;
  return BadUsage(Quote(text) + " is neither drop-oldest nor refuse");
}

std::string FormatKeep(uint64_t seconds) {
  constexpr auto kLongest =
      std::chrono::floor<std::chrono::seconds>(std::chrono::nanoseconds::max());
  if (seconds == 0) return "unlimited";
  // Other clients can set an age that nanoseconds cannot hold.
  if (seconds > static_cast<uint64_t>(kLongest.count())) {
    return std::to_string(seconds) + "s";
  }
  return FormatDuration(std::chrono::seconds(seconds));
}

Field WhenFullField(WhenFull when_full) {
  if (when_full == WhenFull::kDropOldest) {
    return Field::Text("when_full", "drop_oldest").Shown("drop-oldest");
  }
  if (when_full == WhenFull::kRefuse) return Field::Text("when_full", "refuse");
  // From a newer daemon.
  return Field::Text("when_full", std::to_string(static_cast<int>(when_full)));
}

Fields FieldsOf(const LogInfo& log) {
  const LogSettings& settings = log.settings;
  return {Field::Text("name", log.name),
          Field::Number("id", log.id),
          Field::Number("records", log.next_lsn - log.first_lsn),
          Field::Number("first_lsn", log.first_lsn),
          Field::Number("next_lsn", log.next_lsn),
          Field::Size("stored_bytes", log.stored_bytes),
          Field::Size("disk_bytes", log.disk_bytes),
          Field::Size("tiered_bytes", log.tiered_bytes),
          Field::Time("created", log.created_unix_nanos),
          Field::Time("last_append", log.last_append_unix_nanos),
          Field::Number("fence_token", log.fence_token),
          Field::Flag("index_keys", settings.index_keys),
          Field::Flag("forget_keys", settings.forget_keys),
          Field::Number("key_count", log.key_count),
          Field::Number("max_age_seconds", settings.max_age_seconds)
              .Shown(FormatKeep(settings.max_age_seconds)),
          Field::Number("max_bytes", settings.max_bytes)
              .Shown(settings.max_bytes == 0 ? "unlimited"
                                             : FormatSize(settings.max_bytes)),
          WhenFullField(settings.when_full),
          Field::Flag("trim_consumed", settings.trim_consumed),
          Field::Flag("protected", settings.is_protected),
          Field::Text("held_by", log.held_by),
          Field::Number("previous_id", log.previous_id),
          Field::Number("rewound_to_lsn", log.rewound_to_lsn)};
}

absl::Status RunInfo(const Globals& globals) {
  FIRMLOG_ASSIGN_OR_RETURN(LeaderFinder finder, LeaderFinder::Open(globals));
  FIRMLOG_ASSIGN_OR_RETURN(
      const Sighting sighting,
      finder.has_several_addresses() ? finder.Find() : finder.AskGiven());
  const ServerInfo& info = sighting.info;
  Fields fields = {Field::Text("version", info.version),
                   Field::Text("store_id", info.store_id),
                   Field::Number("format_level", info.format_level),
                   Field::Text("medium", info.medium),
                   Field::Text("survives", info.survives),
                   Field::Size("journal_bytes", info.journal_bytes),
                   Field::Size("journal_used_bytes", info.journal_used_bytes),
                   Field::Number("log_count", info.log_count),
                   Field::Number("appended_batches", info.appended_batches),
                   Field::Number("appended_records", info.appended_records),
                   Field::Number("barriers", info.barriers),
                   Field::Flag("disk_full", info.disk_full)};
  const Fields standing = StandingOf(globals, sighting);
  fields.insert(fields.begin() + 2, standing.begin(), standing.end());
  return PrintFields(globals, fields);
}

absl::Status RunCreate(const Globals& globals, const SettingsOptions& options) {
  const SettingsUpdate& given = options.settings;
  if (given.forget_keys.value_or(false) && !options.index_keys) {
    return BadUsage("--forget-keys needs --index-keys");
  }
  FIRMLOG_ASSIGN_OR_RETURN(const auto client, Connect(globals));
  const auto log = client->CreateLog(
      options.log,
      {.index_keys = options.index_keys,
       .max_age_seconds = given.max_age_seconds.value_or(0),
       .max_bytes = given.max_bytes.value_or(0),
       .when_full = given.when_full.value_or(WhenFull::kDropOldest),
       .trim_consumed = given.trim_consumed.value_or(false),
       .is_protected = given.is_protected.value_or(false),
       .forget_keys = given.forget_keys.value_or(false)});
  FIRMLOG_RETURN_IF_ERROR(WithOutcome(log.status()));
  return PrintBrief(globals, FieldsOf(*log));
}

absl::Status RunUpdate(const Globals& globals, const SettingsOptions& options) {
  const SettingsUpdate& given = options.settings;
  if (!given.max_age_seconds && !given.max_bytes && !given.when_full &&
      !given.trim_consumed.has_value() && !given.is_protected.has_value() &&
      !given.forget_keys.has_value()) {
    return BadUsage("name a setting to change; see 'firmlog update --help'");
  }
  FIRMLOG_ASSIGN_OR_RETURN(const auto client, Connect(globals));
  const auto log = client->UpdateLog(options.log, given);
  FIRMLOG_RETURN_IF_ERROR(WithOutcome(log.status()));
  return PrintBrief(globals, FieldsOf(*log));
}

absl::Status RunDelete(const Globals& globals, const LogOptions& options) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto client, Connect(globals));
  return WithOutcome(client->DeleteLog(options.log, options.fence_token));
}

absl::Status RunList(const Globals& globals, const ListOptions& options) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto client, Connect(globals));
  std::vector<Fields> rows;
  bool some_forget = false;
  LogPage page;
  do {
    FIRMLOG_ASSIGN_OR_RETURN(
        page, client->ListLogs(options.prefix, page.next_page_token));
    for (const LogInfo& log : page.logs) {
      rows.push_back(FieldsOf(log));
      some_forget = some_forget || log.settings.forget_keys;
    }
  } while (!page.next_page_token.empty());
  std::vector<std::string_view> columns = {"name", "records", "first_lsn",
                                           "next_lsn", "stored_bytes"};
  if (some_forget) columns.emplace_back("forget_keys");
  return PrintTable(globals, rows, columns);
}

absl::Status RunDescribe(const Globals& globals, const LogOptions& options) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto client, Connect(globals));
  FIRMLOG_ASSIGN_OR_RETURN(const LogInfo log, client->DescribeLog(options.log));
  return PrintFields(globals, FieldsOf(log));
}

absl::Status RunFence(const Globals& globals, const LogOptions& options) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto client, Connect(globals));
  const auto fence = client->Fence(options.log, options.expected_token);
  FIRMLOG_RETURN_IF_ERROR(WithOutcome(fence.status()));
  return PrintBrief(globals,
                    {Field::Number("fence_token", fence->fence_token),
                     Field::Number("next_lsn", fence->next_lsn)},
                    std::to_string(fence->fence_token));
}

absl::Status RunTrim(const Globals& globals, const LogOptions& options) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto client, Connect(globals));
  const auto trim =
      client->Trim(options.log, options.before_lsn, options.fence_token);
  FIRMLOG_RETURN_IF_ERROR(WithOutcome(trim.status()));
  if (!trim->held_by.empty()) {
    constexpr std::string_view kQueue = "queue ";
    const std::string& holder = trim->held_by;
    Say(absl::StrFormat("the trim stopped at LSN %d, which %s holds",
                        trim->first_lsn,
                        holder.starts_with(kQueue)
                            ? "queue " + Quote(holder.substr(kQueue.size()))
                            : "cursor " + Quote(holder)));
  }
  return PrintBrief(globals,
                    {Field::Number("first_lsn", trim->first_lsn),
                     Field::Text("held_by", trim->held_by)},
                    std::to_string(trim->first_lsn));
}

void DeclareSettings(Command& command, SettingsOptions& options) {
  SettingsUpdate& settings = options.settings;
  command.LogArgument(options.log);
  command.Option("--keep", "DURATION",
                 "Drop records older than this, like 400d; 0 is no limit",
                 Into(settings.max_age_seconds, ParseKeep));
  command.Option("--max-size", "SIZE",
                 "Limit the log's size, like 10GiB; 0 is no limit",
                 Into(settings.max_bytes, ParseSize));
  command.Option("--when-full", "drop-oldest|refuse",
                 "What happens at --max-size (a new log drops the oldest)",
                 Into(settings.when_full, ParseWhenFull));
  command.Switch("trim-consumed",
                 "Drop what every holding cursor and queue has passed",
                 settings.trim_consumed);
  command.Switch("forget-keys",
                 "Forget a key once its latest record is trimmed",
                 settings.forget_keys);
  command.Switch("protected", "Refuse trim, delete and changes of settings",
                 settings.is_protected);
}

}  // namespace

void AddLogCommands(Command& program) {
  program.Add("info", "Describe the daemon; succeeds once it is serving")
      .Runs(RunInfo);

  Command& create =
      program.Add("create", "Create a log; by default it keeps everything");
  SettingsOptions& created = create.Runs(RunCreate);
  create.Flag("--index-keys", "Track each key's latest record",
              created.index_keys);
  DeclareSettings(create, created);

  Command& update = program.Add("update", "Change a log's settings");
  SettingsOptions& updated = update.Runs(RunUpdate);
  DeclareSettings(update, updated);
  update.SuggestCreating(updated.log);
  update.FenceOption(updated.settings.fence_token);

  Command& remove = program.Add("delete", "Delete a log and all its records");
  LogOptions& removed = remove.Runs(RunDelete);
  remove.LogArgument(removed.log);
  remove.FenceOption(removed.fence_token);

  Command& list = program.Add("list", "List the logs");
  list.Option("--prefix", "PREFIX", "Only those whose names start with this",
              Checked(list.Runs(RunList).prefix, CheckLogName));

  Command& describe =
      program.Add("describe", "Show a log's range, size and settings");
  LogOptions& described = describe.Runs(RunDescribe);
  describe.LogArgument(described.log);
  describe.SuggestCreating(described.log);

  Command& fence = program.Add(
      "fence", "Shut out a log's earlier writers; prints the new token");
  LogOptions& fenced = fence.Runs(RunFence);
  fence.LogArgument(fenced.log);
  fence.SuggestCreating(fenced.log);
  fence.Option("--expect", "TOKEN",
               "Only if this is the token now; 0 if it was never fenced",
               Into(fenced.expected_token, ParseNumber));

  Command& trim =
      program.Add("trim", "Drop old records; prints the oldest LSN left");
  LogOptions& trimmed = trim.Runs(RunTrim);
  trim.LogArgument(trimmed.log);
  trim.Option("--before", "LSN", "Drop the records below this",
              Into(trimmed.before_lsn, ParseNumber), Occurs::kOnce);
  trim.FenceOption(trimmed.fence_token);
}

}  // namespace firmlog::cli
