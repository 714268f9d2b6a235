// firmlog work: runs a command for each record of a queue.

#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <mutex>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "cli/commands.h"
#include "cli/gradual_stop.h"
#include "cli/job.h"
#include "command/output.h"
#include "firmlog/limits.h"
#include "firmlog/names.h"
#include "firmlog/units.h"
#include "pmem/check.h"

namespace firmlog::cli {
namespace {

struct WorkCommandOptions {
  std::string log;
  std::string queue;
  std::string output;
  uint32_t jobs = 1;
  bool trim_newline = false;
  bool until_empty = false;
  std::vector<std::string> command;
};

// Linux starts no program with a variable of 128 KiB.
constexpr size_t kMaxKeyVariableBytes = size_t{64} << 10;

std::vector<std::string> EnvironmentFor(const WorkCommandOptions& options,
                                        const Delivery& delivery) {
  const Record& record = delivery.record;
  std::vector<std::string> variables = {
      "FIRMLOG_LOG=" + options.log, "FIRMLOG_QUEUE=" + options.queue,
      absl::StrCat("FIRMLOG_LSN=", record.lsn),
      absl::StrCat("FIRMLOG_ATTEMPT=", delivery.attempt),
      "FIRMLOG_KEY=" + record.key};
  const size_t own = variables.size();
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    const std::string_view name = variable.substr(0, variable.find('=') + 1);
    if (std::none_of(variables.begin(), variables.begin() + own,
                     [name](auto& ours) { return ours.starts_with(name); })) {
      variables.emplace_back(variable);
    }
  }
  // A key that was cut short would pass for another.
  if (record.key.find('\0') != std::string::npos ||
      record.key.size() > kMaxKeyVariableBytes) {
    variables.erase(variables.begin() + own - 1);
  }
  return variables;
}

// The failure, and as much of the end of `errors` as the daemon keeps.
std::string WithEndOf(const std::string& errors, const std::string& failure) {
  absl::string_view end = absl::StripTrailingAsciiWhitespace(errors);
  const size_t room = kMaxQueueErrorBytes - failure.size() - 2;
  if (end.size() > room) {
    end.remove_prefix(end.size() - room);
    // Not from the middle of a UTF-8 character.
    for (int i = 0; i < 3 && (end.front() & 0xC0) == 0x80; ++i) {
      end.remove_prefix(1);
    }
  }
  return end.empty() ? failure : absl::StrCat(failure, ": ", end);
}

bool OutputHasNoReader() {
  // With no events asked for, only an error or a hang-up is reported.
  pollfd output = {STDOUT_FILENO, 0};
  return poll(&output, 1, 0) > 0;
}

void SayWorkOutage(const absl::Status& status) {
  Say(status.ok() ? "the daemon is back, and the work goes on"
                  : absl::StrCat("lost the daemon, and will keep trying: ",
                                 status.message()));
}

class CommandWorker {
 public:
  CommandWorker(const WorkCommandOptions& options, Executable executable)
      : options_(options), executable_(std::move(executable)) {}

  absl::Status Run(Client& client) {
    const GradualStop signals([this] { stop_.request_stop(); });
    const absl::Status status = client.Work(
        options_.log, options_.queue,
        [this](const Delivery& delivery) { return Handle(delivery); },
        {.concurrency = options_.jobs,
         .until_empty = options_.until_empty,
         .stop = stop_.get_token(),
         .observer = SayWorkOutage});
    return failure_.ok() ? status : failure_;
  }

 private:
  Settlement Handle(const Delivery& delivery) {
    const Record& record = delivery.record;
    const size_t max_body = kMaxRecordBytes - record.key.size();
    Job job{.executable = executable_,
            .environment = EnvironmentFor(options_, delivery),
            .input = record.body,
            .is_cancelled = [&delivery] {
              return delivery.lost.stop_requested() || GradualStop::Hurried();
            }};
    const bool has_output = !options_.output.empty();
    if (has_output) job.max_output_bytes = max_body + 1;  // With a newline.
    absl::StatusOr<JobResult> result = RunJob(job);
    if (!result.ok()) return GiveUp(result.status());
    if (result->cancelled) {
      Report(delivery, GradualStop::Hurried()
                           ? "ended the command"
                           : "lost the lease, and ended the command");
      return Settlement::Release();
    }

    std::string& body = result->output;
    const bool was_cut = has_output && body.size() > job.max_output_bytes;
    if (options_.trim_newline && body.ends_with('\n')) body.pop_back();
    if (was_cut || (result->failure.empty() && body.size() > max_body)) {
      result->failure =
          absl::StrFormat("the output is over a record's limit of %s",
                          FormatSize(kMaxRecordBytes));
    }
    if (!result->failure.empty()) {
      // Or `| head` would use up the attempts of every record.
      if (!has_output && OutputHasNoReader()) return GiveUp(BrokenPipe());
      Report(delivery, result->failure);
      return Settlement::Retry(WithEndOf(result->errors, result->failure));
    }
    if (!has_output) return Settlement::Done();
    return Settlement::Done(
        {{options_.output, {.key = record.key, .body = std::move(body)}}});
  }

  // For a failure that is not the record's.
  Settlement GiveUp(const absl::Status& failure) {
    // First, or the released record would come straight back.
    stop_.request_stop();
    const std::lock_guard lock(mutex_);
    failure_.Update(failure);
    return Settlement::Release();
  }

  static void Report(const Delivery& delivery, std::string_view event) {
    Say(absl::StrFormat("LSN %d, attempt %d: %s", delivery.record.lsn,
                        delivery.attempt, event));
  }

  const WorkCommandOptions& options_;
  const Executable executable_;
  std::stop_source stop_;
  std::mutex mutex_;
  absl::Status failure_;
};

// Each job takes several descriptors. Returns the limit as it was.
std::optional<rlimit> RaiseOpenFiles() {
  rlimit given{};
  if (getrlimit(RLIMIT_NOFILE, &given) != 0) return std::nullopt;
  const rlimit raised = {given.rlim_max, given.rlim_max};
  setrlimit(RLIMIT_NOFILE, &raised);
  return given;
}

absl::Status CheckLogExists(const Globals& globals, Client& client,
                            const std::string& log) {
  return WithWayToCreate(client.DescribeLog(log).status(), globals, log);
}

absl::Status RunWork(const Globals& globals,
                     const WorkCommandOptions& options) {
  if (options.command.empty()) {
    return BadUsage("name a command, as in: firmlog work LOG QUEUE -- COMMAND");
  }
  if (options.trim_newline && options.output.empty())
    return BadUsage("--trim-newline needs --output");
  if (options.output == options.log) {
    return BadUsage(
        "--output must be another log than LOG, or each record would make a "
        "new one for ever");
  }
  FIRMLOG_ASSIGN_OR_RETURN(Executable executable,
                           Executable::Find(options.command));
  executable.open_files = RaiseOpenFiles();
  // If this came ignored, no command would have a status.
  std::signal(SIGCHLD, SIG_DFL);
  FIRMLOG_ASSIGN_OR_RETURN(const auto client, Connect(globals));
  FIRMLOG_RETURN_IF_ERROR(CheckLogExists(globals, *client, options.log));
  if (!options.output.empty()) {
    FIRMLOG_RETURN_IF_ERROR(CheckLogExists(globals, *client, options.output));
  }

  const absl::Status status =
      CommandWorker(options, std::move(executable)).Run(*client);
  if (status.ok()) GradualStop::DieIfHurried();
  if (HasReason(status, Reason::kQueueNotFound)) {
    return WithNote(
        status,
        "to create it: " +
            CommandLine(globals, absl::StrCat("queue create ", options.log, " ",
                                              options.queue)));
  }
  if (status.ok() || DetailOf(status).outcome != Outcome::kUnknown) {
    return status;
  }
  return WithNote(status,
                  "any record that was not settled will come again once its "
                  "lease runs out");
}

absl::StatusOr<uint64_t> ParseJobs(std::string_view text) {
  return ParseNumberIn(text, 1, kMaxWorkerCapacity);
}

}  // namespace

void AddWorkCommand(Command& program) {
  Command& work = program.Add(
      "work", "Run a command for each record of a queue, and settle it");
  WorkCommandOptions& options = work.Runs(RunWork);
  work.QueueArguments(options.log, options.queue);
  work.Argument(
      "COMMAND",
      "After --, a program and its arguments. It gets the record on standard "
      "input. Status 0 is done, and any other a retry",
      [&options](std::string_view word) {
        options.command.emplace_back(word);
        return absl::OkStatus();
      },
      Occurs::kAnyNumber);
  work.Option("-j,--jobs", "N", "Run this many at once (default: 1)",
              Into(options.jobs, ParseJobs));
  work.Option("--output", "LOG",
              "Append what it prints there, as one record, exactly once",
              Checked(options.output, CheckLogName));
  work.Flag("--trim-newline", "Leave a final newline out of that record",
            options.trim_newline);
  work.Flag("--until-empty", "Exit once the queue has nothing unfinished",
            options.until_empty);
}

}  // namespace firmlog::cli
