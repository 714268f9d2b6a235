#include "command/output.h"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "command/interrupt.h"
#include "command/text.h"
#include "firmlog/error.h"
#include "firmlog/units.h"
#include "pmem/check.h"

namespace firmlog::cli {
namespace {

constexpr std::chrono::milliseconds kProgressPeriod(250);
constexpr char kEraseLine[] = "\r\x1b[K";

// Whether the terminal's last line is that of a ProgressLine.
std::atomic<bool> progress_shown = false;

absl::Status WriteFailure(int error) {
  return Refusal(Reason::kUnspecified,
                 "cannot write to standard output: " +
                     std::generic_category().message(error));
}

// `literal` is the value in JSON, and for people as well.
Field LiteralField(std::string_view name, const std::string& literal) {
  return {std::string(name), literal,
          absl::StrFormat("\"%s\":%s", name, literal)};
}

std::string JsonObject(const Fields& fields) {
  std::string line;
  for (const Field& field : fields) {
    line.append(line.empty() ? "{" : ",").append(field.json);
  }
  return line + "}";
}

std::string JsonLine(const Fields& fields) { return JsonObject(fields) + "\n"; }

std::string Aligned(const std::vector<std::vector<std::string>>& rows) {
  std::vector<int> widths(rows.front().size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], static_cast<int>(row[i].size()));
    }
  }
  std::string text;
  for (const auto& row : rows) {
    for (size_t i = 0; i + 1 < row.size(); ++i) {
      absl::StrAppendFormat(&text, "%-*s  ", widths[i], row[i]);
    }
    text.append(row.back()).push_back('\n');
  }
  return text;
}

}  // namespace

absl::Status WriteOut(std::string_view& bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(STDOUT_FILENO, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (errno == EAGAIN) {
      pollfd output = {STDOUT_FILENO, POLLOUT};
      poll(&output, 1, -1);
    } else if (errno != EINTR) {
      return WriteFailure(errno);
    }
    if (!bytes.empty() && Interrupted()) return Interruption();
  }
  return absl::OkStatus();
}

absl::Status Print(std::string_view text) { return WriteOut(text); }

absl::Status SyncOut() {
  struct stat output = {};
  if (fstat(STDOUT_FILENO, &output) == 0 && S_ISREG(output.st_mode) &&
      fdatasync(STDOUT_FILENO) != 0) {
    return WriteFailure(errno);
  }
  return absl::OkStatus();
}

absl::Status BrokenPipe() { return WriteFailure(EPIPE); }

void Say(std::string_view message) {
  std::string text = progress_shown.exchange(false) ? kEraseLine : "";
  for (const absl::string_view line : absl::StrSplit(
           absl::string_view(message.data(), message.size()), '\n')) {
    text.append(kProgramName).append(": ");
    AppendForTerminal({line.data(), line.size()}, text);
    text.push_back('\n');
  }
  std::fputs(text.c_str(), stderr);
}

absl::Status WithNote(const absl::Status& status, std::string_view note) {
  return MakeError(DetailOf(status),
                   absl::StrFormat("%s\n%s", status.message(), note));
}

absl::Status WithWayToCreate(const absl::Status& status, const Globals& globals,
                             const std::string& log) {
  if (!HasReason(status, Reason::kLogNotFound)) return status;
  return WithNote(status,
                  "to create it: " + CommandLine(globals, "create " + log));
}

absl::Status WithOutcome(const absl::Status& status) {
  if (status.ok() || DetailOf(status).outcome != Outcome::kUnknown) {
    return status;
  }
  return WithNote(status, "the change may or may not have been made");
}

ProgressLine::ProgressLine()
    : due_(isatty(STDERR_FILENO) != 0
               ? std::chrono::steady_clock::now() + kProgressPeriod
               : std::chrono::steady_clock::time_point::max()) {}

ProgressLine::~ProgressLine() {
  if (progress_shown.exchange(false)) std::fputs(kEraseLine, stderr);
}

bool ProgressLine::Due() const {
  return std::chrono::steady_clock::now() >= due_;
}

void ProgressLine::Show(std::string_view text) {
  absl::FPrintF(stderr, "%s%s", kEraseLine, text);
  progress_shown = true;
  due_ = std::chrono::steady_clock::now() + kProgressPeriod;
}

Field Field::Number(std::string_view name, uint64_t value) {
  return LiteralField(name, std::to_string(value));
}

Field Field::Decimal(std::string_view name, double value) {
  return LiteralField(name, absl::StrFormat("%.2f", value));
}

Field Field::Size(std::string_view name, uint64_t bytes) {
  return Number(name, bytes).Shown(FormatSize(bytes));
}

Field Field::Flag(std::string_view name, bool value) {
  return LiteralField(name, value ? "true" : "false")
      .Shown(value ? "yes" : "no");
}

Field Field::Text(std::string_view name, std::string_view value) {
  Field field{.name = std::string(name)};
  AppendForTerminal(value.empty() ? "-" : value, field.text);
  AppendJsonBytes(name, value, field.json);
  return field;
}

Field Field::Time(std::string_view name, int64_t unix_nanos) {
  return unix_nanos == 0 ? LiteralField(name, "null").Shown("never")
                         : Text(name, FormatTime(unix_nanos));
}

Field Field::List(std::string_view name, const std::vector<Fields>& items) {
  std::string objects;
  for (const Fields& item : items) {
    objects.append(objects.empty() ? "" : ",").append(JsonObject(item));
  }
  return LiteralField(name, "[" + objects + "]");
}

Field Field::Shown(std::string_view words) && {
  text = words;
  return std::move(*this);
}

absl::Status PrintFields(const Globals& globals, const Fields& fields) {
  if (globals.json) return Print(JsonLine(fields));
  std::vector<std::vector<std::string>> lines;
  for (const Field& field : fields) {
    lines.push_back({field.name + ":", field.text});
  }
  return Print(Aligned(lines));
}

absl::Status PrintBrief(const Globals& globals, const Fields& fields,
                        std::string_view text) {
  if (globals.json) return Print(JsonLine(fields));
  return text.empty() ? absl::OkStatus() : Print(std::string(text) + "\n");
}

absl::Status PrintTable(const Globals& globals, const std::vector<Fields>& rows,
                        const std::vector<std::string_view>& columns,
                        Heading heading) {
  if (globals.json || rows.empty()) {
    std::string text;
    for (const Fields& row : rows) text += JsonLine(row);
    return Print(text);
  }
  std::vector<std::vector<std::string>> lines(1 + rows.size());
  for (const std::string_view column : columns) {
    lines[0].push_back(absl::AsciiStrToUpper({column.data(), column.size()}));
    for (size_t i = 0; i < rows.size(); ++i) {
      const auto field = std::ranges::find(rows[i], column, &Field::name);
      FIRMLOG_CHECK(field != rows[i].end());
      lines[i + 1].push_back(field->text);
    }
  }
  const std::string text = Aligned(lines);
  return Print(
      text.substr(heading == Heading::kShown ? 0 : text.find('\n') + 1));
}

}  // namespace firmlog::cli
