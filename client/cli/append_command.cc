// firmlog append: arguments as one batch, or the lines of standard input.

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "client/cli/commands.h"
#include "client/cli/interrupt.h"
#include "client/cli/line_reader.h"
#include "client/cli/output.h"
#include "client/cli/upload.h"
#include "firmlog/limits.h"
#include "firmlog/names.h"
#include "pmem/check.h"

namespace firmlog::cli {
namespace {

struct AppendCommandOptions {
  std::string log;
  std::vector<std::string> records;
  UploadOptions upload;
};

// How long an interrupted run waits for the answers to what it has sent.
constexpr std::chrono::seconds kInterruptGrace(1);

// Notices that the daemon has gone while there is nothing to send it.
class Heartbeat {
 public:
  static constexpr std::chrono::milliseconds kPeriod{1000};

  Heartbeat(Client& client, std::chrono::nanoseconds timeout)
      : client_(client), timeout_(timeout) {}

  void Reset() { heard_at_ = std::chrono::steady_clock::now(); }

  // Fails once the daemon has been silent for the whole timeout.
  absl::Status Check() {
    absl::Status status = client_.GetInfo({.timeout = kPeriod / 2}).status();
    if (!HasReason(status, Reason::kUnavailable) &&
        !HasReason(status, Reason::kDeadlineExceeded)) {
      Reset();
    } else if (std::chrono::steady_clock::now() - heard_at_ > timeout_) {
      return status;
    }
    return absl::OkStatus();
  }

 private:
  Client& client_;
  const std::chrono::nanoseconds timeout_;
  std::chrono::steady_clock::time_point heard_at_ =
      std::chrono::steady_clock::now();
};

absl::Status AddHeader(std::string_view text, std::vector<Header>& headers) {
  const size_t equals = text.find('=');
  if (equals == std::string_view::npos) {
    return BadUsage(Quote(text) + " is not NAME=VALUE");
  }
  headers.push_back({std::string(text.substr(0, equals)),
                     std::string(text.substr(equals + 1))});
  return absl::OkStatus();
}

// Checks the options before any input is taken.
absl::Status CheckUploadOptions(const UploadOptions& options) {
  if (options.conditions.expected_key_lsn.has_value() && options.key.empty()) {
    return BadUsage("--expect-key-lsn needs --key");
  }
  return RecordBatch().Add("", options.key, options.HeaderViews());
}

absl::Status AtRecord(std::string_view noun, uint64_t number,
                      const absl::Status& status) {
  return MakeError(DetailOf(status), absl::StrFormat("%s %d: %s", noun, number,
                                                     status.message()));
}

absl::Status SendArguments(const std::vector<std::string>& records,
                           Upload& upload) {
  for (const std::string& record : records) {
    const absl::Status status = upload.Add(record);
    if (!status.ok()) return AtRecord("record", upload.added() + 1, status);
    if (upload.skipping()) FIRMLOG_RETURN_IF_ERROR(upload.Send());
  }
  return upload.Send();
}

// Sends every complete line at once. The lines before a bad one still go.
absl::Status SendBufferedLines(LineReader& input, Upload& upload) {
  absl::Status problem;
  while (const std::optional<std::string_view> line = input.Next()) {
    problem = upload.Add(*line);
    if (!problem.ok()) break;
    if (upload.BatchFull()) FIRMLOG_RETURN_IF_ERROR(upload.Send());
  }
  if (problem.ok() && input.overlong()) {
    problem = Refusal(
        Reason::kTooLarge,
        absl::StrFormat("it is longer than the limit for a record, %d bytes",
                        kMaxRecordBytes));
  }
  FIRMLOG_RETURN_IF_ERROR(upload.Send());
  if (problem.ok()) return problem;
  FIRMLOG_RETURN_IF_ERROR(upload.Drain());
  return AtRecord("line", upload.added() + 1, problem);
}

absl::Status SendLines(Heartbeat heartbeat, const Writer& writer,
                       Upload& upload) {
  constexpr std::chrono::milliseconds kAnswerPoll(10);
  const bool typed = isatty(STDIN_FILENO) != 0;
  if (typed) Say("reading records from the terminal; end with Ctrl-D");
  LineReader input(kMaxRecordBytes);
  ProgressLine progress;
  while (!input.ended()) {
    const bool idle = upload.idle();
    FIRMLOG_ASSIGN_OR_RETURN(
        const bool arrived,
        input.Fill(idle ? Heartbeat::kPeriod : kAnswerPoll));
    if (Interrupted()) return Interruption();
    if (arrived) FIRMLOG_RETURN_IF_ERROR(SendBufferedLines(input, upload));
    FIRMLOG_RETURN_IF_ERROR(upload.Collect());
    if (arrived || !idle) {
      heartbeat.Reset();
    } else {
      FIRMLOG_RETURN_IF_ERROR(heartbeat.Check());
    }
    if (!typed && progress.Due()) {
      progress.Show(
          absl::StrFormat("%d lines read, %d durable", upload.added(),
                          upload.skipped() + writer.progress().durable));
    }
  }
  return absl::OkStatus();
}

// Prints the result, and adds to a failure how far the input got.
absl::Status ReportAppend(const Globals& globals, std::string_view noun,
                          const Writer& writer, const Upload& upload,
                          const absl::Status& status) {
  const WriterProgress progress = writer.progress();
  const uint64_t skipped = upload.skipped();
  const uint64_t durable = skipped + progress.durable;
  const uint64_t uncertain = progress.unknown + progress.pending;
  const uint64_t last_lsn =
      std::max(progress.last_lsn, skipped > 0 ? writer.start().last_lsn : 0);
  if (skipped > 0) {
    Say(absl::StrFormat("skipped %d %s that this producer had already stored",
                        skipped, noun));
  }
  const absl::Status printed = PrintBrief(
      globals,
      {Field::Number("last_lsn", last_lsn), Field::Number("durable", durable),
       Field::Number("skipped", skipped), Field::Number("unknown", uncertain)},
      status.ok() && durable > 0 ? std::to_string(last_lsn) : "");
  if (status.ok() && printed.ok()) return status;
  std::string counts = absl::StrFormat("%d %s durable", durable, noun);
  if (durable > 0) absl::StrAppendFormat(&counts, " (last LSN %d)", last_lsn);
  absl::StrAppendFormat(&counts, ", %d uncertain", uncertain);
  if (!status.ok()) counts += "; the rest were not written";
  return WithNote(status.ok() ? printed : status, counts);
}

absl::Status RunAppend(const Globals& globals,
                       const AppendCommandOptions& options) {
  FIRMLOG_RETURN_IF_ERROR(CheckUploadOptions(options.upload));
  FIRMLOG_ASSIGN_OR_RETURN(const auto client, Connect(globals));
  FIRMLOG_ASSIGN_OR_RETURN(
      const auto writer,
      client->OpenWriter(options.log, options.upload.writer));
  CatchInterrupts();

  Upload upload(*writer, options.upload);
  const bool from_input = options.records.empty();
  absl::Status status =
      from_input ? SendLines({*client, globals.timeout}, *writer, upload)
                 : SendArguments(options.records, upload);
  if (status.ok()) status = upload.CheckNothingLeftToSkip();
  status.Update(upload.Drain());
  // Settles what is still in flight; the writer's progress tells how.
  client->Close(kInterruptGrace).IgnoreError();
  return ReportAppend(globals, from_input ? "lines" : "records", *writer,
                      upload, status);
}

}  // namespace

void AddAppendCommand(Command& program) {
  Command& append = program.Add(
      "append", "Append records; prints the last LSN once all are durable");
  AppendCommandOptions& options = append.Runs(RunAppend);
  UploadOptions& upload = options.upload;
  append.LogArgument(options.log);
  append.Argument(
      "RECORD", "One atomic batch (default: each line of standard input)",
      [&options](std::string_view record) {
        options.records.emplace_back(record);
        return absl::OkStatus();
      },
      Occurs::kAnyNumber);
  append.Option("--key", "KEY", "The key of every record",
                Checked(upload.key, CheckNotEmpty));
  append.Option(
      "--header", "NAME=VALUE", "A header of every record; may be repeated",
      [&upload](std::string_view text) {
        return AddHeader(text, upload.headers);
      },
      Occurs::kAnyNumber);
  append.Option("--producer", "ID",
                "Names this input, so that a rerun stores only what is missing",
                Checked(upload.writer.producer, CheckProducerName));
  append.Option("--expect-next", "LSN",
                "Only if the records get consecutive LSNs from this one",
                Into(upload.conditions.expected_next_lsn, ParsePositive));
  append.Option("--expect-key-lsn", "LSN",
                "Only if the key's latest record has this LSN; 0 if it is new",
                Into(upload.conditions.expected_key_lsn, ParseNumber));
  append.FenceOption(upload.writer.fence_token);
}

}  // namespace firmlog::cli
