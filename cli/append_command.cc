// firmlog append: arguments as one batch, or the lines of standard input.

#include <unistd.h>

#include <chrono>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "cli/commands.h"
#include "cli/json_record.h"
#include "cli/line_reader.h"
#include "cli/upload.h"
#include "command/interrupt.h"
#include "command/output.h"
#include "firmlog/limits.h"
#include "firmlog/names.h"
#include "pmem/check.h"

namespace firmlog::cli {
namespace {

enum class LongLines : uint8_t { kFail, kCut, kSkip };

struct AppendCommandOptions {
  std::string log;
  std::vector<std::string> records;
  UploadOptions upload;
  LongLines long_lines = LongLines::kFail;
  bool from_json = false;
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

absl::StatusOr<LongLines> ParseLongLines(std::string_view text) {
  if (text == "fail") return LongLines::kFail;
  if (text == "cut") return LongLines::kCut;
  if (text == "skip") return LongLines::kSkip;
  return BadUsage(Quote(text) + " is not fail, cut or skip");
}

absl::Status AddHeader(std::string_view text, std::vector<Header>& headers) {
  const size_t equals = text.find('=');
  if (equals == std::string_view::npos) {
    return BadUsage(Quote(text) + " is not NAME=VALUE");
  }
  if (text.starts_with(' ') || text.substr(0, equals).ends_with(' ')) {
    return BadUsage(Quote(text) + " has a space beside its name");
  }
  headers.push_back({std::string(text.substr(0, equals)),
                     std::string(text.substr(equals + 1))});
  return absl::OkStatus();
}

// Checks the options before any input is taken. Returns how long a record's
// body may be beside its other parts.
absl::StatusOr<size_t> CheckUploadOptions(const UploadOptions& options) {
  if (options.conditions.expected_key_lsn.has_value() && options.key.empty()) {
    return BadUsage("--expect-key-lsn needs --key");
  }
  RecordBatch empty;
  FIRMLOG_RETURN_IF_ERROR(
      empty.Add("", options.key, options.HeaderViews(), options.writer_time));
  return kMaxRecordBytes - empty.bytes();
}

absl::Status AtRecord(std::string_view noun, uint64_t number,
                      const absl::Status& status) {
  return MakeError(DetailOf(status), absl::StrFormat("%s %d: %s", noun, number,
                                                     status.message()));
}

absl::StatusOr<Record> RecordOfJson(std::string_view json,
                                    const UploadOptions& options) {
  FIRMLOG_ASSIGN_OR_RETURN(Record record, ParseJsonRecord(json));
  FIRMLOG_RETURN_IF_ERROR(options.ApplyTo(record));
  return record;
}

absl::Status SendArguments(const AppendCommandOptions& options,
                           Upload& upload) {
  const auto add = [&](std::string_view text) -> absl::Status {
    if (!options.from_json) return upload.Add(text);
    FIRMLOG_ASSIGN_OR_RETURN(const Record record,
                             RecordOfJson(text, options.upload));
    return upload.AddRecord(record);
  };
  for (const std::string& record : options.records) {
    const absl::Status status = add(record);
    if (!status.ok()) return AtRecord("record", upload.added() + 1, status);
    if (upload.skipping()) FIRMLOG_RETURN_IF_ERROR(upload.Send());
  }
  return upload.Send();
}

// At most `size` bytes of a longer line, and no part of a UTF-8 character.
std::string_view CutLine(std::string_view line, size_t size) {
  for (size_t back = 0; back < 4 && back <= size; ++back) {
    if ((line[size - back] & 0xc0) != 0x80) return line.substr(0, size - back);
  }
  return line.substr(0, size);
}

// Cuts a record's body to what its other parts leave room for. Returns false,
// and changes nothing, if they break a limit themselves.
bool CutBody(Record& record) {
  std::string body = std::exchange(record.body, {});
  RecordBatch rest;
  const bool fits = rest.AddRecord(record).ok();
  if (fits) body.resize(CutLine(body, kMaxRecordBytes - rest.bytes()).size());
  record.body = std::move(body);
  return fits;
}

// Sends the lines of standard input. It borrows its arguments.
class LineSender {
 public:
  LineSender(const AppendCommandOptions& options, size_t max_line_bytes,
             Upload& upload)
      : options_(options),
        max_line_bytes_(max_line_bytes),
        upload_(upload),
        input_(max_line_bytes) {}

  absl::Status Run(Heartbeat heartbeat) {
    constexpr std::chrono::milliseconds kAnswerPoll(10);
    const bool typed = isatty(STDIN_FILENO) != 0;
    if (typed) Say("reading records from the terminal; end with Ctrl-D");
    ProgressLine progress;
    while (!input_.ended()) {
      FIRMLOG_RETURN_IF_ERROR(WatchRerun());
      const bool idle = upload_.idle();
      FIRMLOG_ASSIGN_OR_RETURN(
          const bool arrived,
          input_.Fill(idle ? Heartbeat::kPeriod : kAnswerPoll));
      if (Interrupted()) return Interruption();
      if (arrived) FIRMLOG_RETURN_IF_ERROR(SendBuffered());
      FIRMLOG_RETURN_IF_ERROR(upload_.Collect());
      if (arrived || !idle) {
        heartbeat.Reset();
      } else {
        FIRMLOG_RETURN_IF_ERROR(heartbeat.Check());
      }
      if (!typed && progress.Due()) {
        progress.Show(
            absl::StrFormat("%d lines read, %d durable", lines_,
                            upload_.skipped() + upload_.progress().durable));
      }
    }
    return absl::OkStatus();
  }

 private:
  using Clock = std::chrono::steady_clock;

  // Sends every complete line at once. The lines before a bad one still go.
  absl::Status SendBuffered() {
    while (std::optional<std::string_view> line = input_.Next()) {
      ++lines_;
      const absl::Status status =
          options_.from_json ? AddJson(*line) : AddPlain(*line);
      if (!status.ok()) {
        FIRMLOG_RETURN_IF_ERROR(upload_.Send());
        FIRMLOG_RETURN_IF_ERROR(upload_.Drain());
        return AtRecord("line", lines_, status);
      }
      if (upload_.BatchFull()) FIRMLOG_RETURN_IF_ERROR(upload_.Send());
    }
    return upload_.Send();
  }

  absl::Status AddPlain(std::string_view line) {
    if (line.size() <= max_line_bytes_) return upload_.Add(line);
    FIRMLOG_RETURN_IF_ERROR(Excuse(TooLong("a record"), /*can_cut=*/true));
    if (options_.long_lines == LongLines::kSkip) return absl::OkStatus();
    return upload_.Add(CutLine(line, max_line_bytes_));
  }

  absl::Status AddJson(std::string_view line) {
    if (line.size() > max_line_bytes_) {
      return Excuse(TooLong("a line of JSON"), /*can_cut=*/false);
    }
    if (IsBlankJsonLine(line)) return absl::OkStatus();
    FIRMLOG_ASSIGN_OR_RETURN(Record record,
                             RecordOfJson(line, options_.upload));
    absl::Status status = upload_.AddRecord(record);
    if (!HasReason(status, Reason::kTooLarge)) return status;
    FIRMLOG_RETURN_IF_ERROR(Excuse(status, CutBody(record)));
    if (options_.long_lines == LongLines::kSkip) return absl::OkStatus();
    return upload_.AddRecord(record);
  }

  absl::Status TooLong(std::string_view what) const {
    return Refusal(
        Reason::kTooLarge,
        absl::StrFormat("it is longer than the limit for %s, %d bytes", what,
                        max_line_bytes_));
  }

  // Says that the line is cut or left out, or fails if neither was asked for.
  absl::Status Excuse(const absl::Status& too_large, bool can_cut) const {
    const bool skip = options_.long_lines == LongLines::kSkip;
    if (!skip && !(can_cut && options_.long_lines == LongLines::kCut)) {
      return WithNote(too_large, can_cut
                                     ? "to go on, give --long-lines cut or skip"
                                     : "to go on, give --long-lines skip");
    }
    Say(absl::StrFormat("line %d: %s%s is %s", lines_, too_large.message(),
                        options_.from_json ? "; it" : ", and",
                        skip ? "left out" : "cut"));
    return absl::OkStatus();
  }

  // An input that stays open may never reach the end of what was stored.
  absl::Status WatchRerun() {
    if (upload_.left_to_skip() == 0 || Clock::now() < next_look_) {
      return absl::OkStatus();
    }
    FIRMLOG_RETURN_IF_ERROR(upload_.LookForMismatch());
    next_look_ = Clock::now() + Heartbeat::kPeriod;
    if (std::exchange(said_waiting_, true)) return absl::OkStatus();
    Say(absl::StrFormat(
        "producer %s has already stored %d records, and this input has given "
        "%d so far: waiting for the rest, and storing nothing until then\n"
        "if this is another input, use a new --producer",
        Quote(options_.upload.writer.producer),
        upload_.added() + upload_.left_to_skip(), upload_.added()));
    return absl::OkStatus();
  }

  const AppendCommandOptions& options_;
  const size_t max_line_bytes_;
  Upload& upload_;
  LineReader input_;
  uint64_t lines_ = 0;
  Clock::time_point next_look_ = Clock::now() + Heartbeat::kPeriod;
  bool said_waiting_ = false;
};

// Prints the result, and adds to a failure how far the input got.
absl::Status ReportAppend(const Globals& globals, std::string_view noun,
                          const Upload& upload, const absl::Status& status) {
  const WriterProgress progress = upload.progress();
  const uint64_t skipped = upload.skipped();
  const uint64_t durable = skipped + progress.durable;
  const uint64_t uncertain = progress.unknown + progress.pending;
  const uint64_t last_lsn = progress.last_lsn;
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
  FIRMLOG_ASSIGN_OR_RETURN(const size_t max_body_bytes,
                           CheckUploadOptions(options.upload));
  FIRMLOG_ASSIGN_OR_RETURN(const auto client, Connect(globals));
  FIRMLOG_ASSIGN_OR_RETURN(
      auto writer, client->OpenWriter(options.log, options.upload.writer));
  CatchInterrupts();

  const bool from_input = options.records.empty();
  Upload upload(*client, options.log, std::move(writer), options.upload,
                /*atomic=*/!from_input);
  const size_t max_line_bytes =
      options.from_json ? kMaxJsonLineBytes : max_body_bytes;
  absl::Status status = from_input ? LineSender(options, max_line_bytes, upload)
                                         .Run({*client, globals.timeout})
                                   : SendArguments(options, upload);
  if (status.ok()) status = upload.CheckNothingLeftToSkip();
  status.Update(upload.Drain());
  // Settles what is still in flight; the writer's progress tells how.
  client->Close(kInterruptGrace).IgnoreError();
  // Among lines of JSON, a blank one is no record.
  const bool counts_lines = from_input && !options.from_json;
  return ReportAppend(globals, counts_lines ? "lines" : "records", upload,
                      status);
}

}  // namespace

void AddAppendCommand(Command& program) {
  Command& append = program.Add(
      "append", "Append records; prints the last LSN once all are durable");
  AppendCommandOptions& options = append.Runs(RunAppend);
  UploadOptions& upload = options.upload;
  append.LogArgument(options.log);
  append.SuggestCreating(options.log);
  append.Argument(
      "RECORD", "One atomic batch (default: each line of standard input)",
      [&options](std::string_view record) {
        options.records.emplace_back(record);
        return absl::OkStatus();
      },
      Occurs::kAnyNumber);
  append.Flag("--from-json",
              "Each line or RECORD is an object, as read --json prints it",
              options.from_json);
  append.Option("--key", "KEY", "The key of every record",
                Checked(upload.key, CheckNotEmpty));
  append.Option(
      "--header", "NAME=VALUE", "A header of every record; may be repeated",
      [&upload](std::string_view text) {
        return AddHeader(text, upload.headers);
      },
      Occurs::kAnyNumber);
  append.Option(
      "--writer-time", "TIME",
      "The writer's time of every record: 2026-01-31T15:04Z, 15m (ago)",
      Into(upload.writer_time, ParseTimeFromNow));
  append.Option("--producer", "ID",
                "Names this input, so that a rerun stores only what is missing",
                Checked(upload.writer.producer, CheckProducerName));
  append.Option("--expect-next", "LSN",
                "Only if the records get consecutive LSNs from this one",
                Into(upload.conditions.expected_next_lsn, ParsePositive));
  append.Option("--expect-key-lsn", "LSN",
                "Only if the key's latest record has this LSN; 0 if it is new",
                Into(upload.conditions.expected_key_lsn, ParseNumber));
  append.Option("--long-lines", "fail|cut|skip",
                "What to do with a line over 1MiB (default: fail)",
                Into(options.long_lines, ParseLongLines));
  append.FenceOption(upload.writer.fence_token);
}

}  // namespace firmlog::cli
