#include "cli/read_options.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "command/output.h"
#include "command/text.h"
#include "firmlog/names.h"
#include "firmlog/units.h"
#include "pmem/check.h"

namespace firmlog::cli {
namespace {

absl::Status CheckLogOrPrefix(std::string_view text) {
  if (text == "*") return absl::OkStatus();
  if (text.ends_with('*')) text.remove_suffix(1);
  if (text.find('*') != std::string_view::npos) {
    return BadUsage("a * may stand only at the end, as in 'web-*'");
  }
  return CheckLogName(text);
}

absl::StatusOr<Filter> ParseFilter(Filter::Test test, std::string_view text) {
  FIRMLOG_RETURN_IF_ERROR(CheckNotEmpty(text));
  if (test != Filter::Test::kHeader) {
    return Filter{.test = test, .value = std::string(text)};
  }
  const size_t equals = text.find('=');
  const std::string name(text.substr(0, equals));
  if (name.starts_with(' ') || name.ends_with(' ')) {
    return BadUsage(Quote(text) + " has a space beside its name");
  }
  if (equals == std::string_view::npos) {
    return Filter{.test = Filter::Test::kHeaderName, .name = name};
  }
  return Filter{test, name, std::string(text.substr(equals + 1))};
}

Setter AddingFilter(ReadOptions& read, Filter::Test test, bool negate) {
  return [&read, test, negate](std::string_view text) -> absl::Status {
    FIRMLOG_ASSIGN_OR_RETURN(Filter filter, ParseFilter(test, text));
    filter.negate = negate;
    read.filters.push_back(std::move(filter));
    return absl::OkStatus();
  };
}

std::string OptionOf(const Filter& filter) {
  const char* const dashes = filter.negate ? "--not-" : "--";
  switch (filter.test) {
    case Filter::Test::kRegex:
      return absl::StrCat(dashes, "grep=", ShellWord(filter.value));
    case Filter::Test::kHeader:
      return absl::StrCat(dashes, "header=", ShellWord(filter.name), "=",
                          ShellWord(filter.value));
    case Filter::Test::kHeaderName:
      return absl::StrCat(dashes, "header=", ShellWord(filter.name));
    case Filter::Test::kKey:
      break;
  }
  return absl::StrCat(dashes, "key=", ShellWord(filter.value));
}

void DeclareReading(Command& command, ReadCommandOptions& options) {
  command.Argument(
      "LOG", "A log's name, or 'PREFIX*'; several logs are merged by time",
      [&options](std::string_view text) {
        options.logs.emplace_back(text);
        return CheckLogOrPrefix(text);
      },
      Occurs::kAtLeastOnce);
  ReadOptions& read = options.read;
  const auto filter = [&](const char* name, const char* value, const char* help,
                          Filter::Test test) {
    const bool negate = std::string_view(name).starts_with("--not-");
    command.Option(name, value, help, AddingFilter(read, test, negate),
                   Occurs::kAnyNumber);
  };
  using enum Filter::Test;
  filter("--grep", "REGEX",
         "Only records whose body matches; all filters given must hold",
         kRegex);
  filter("--not-grep", "REGEX", "Only those whose body does not", kRegex);
  command.Flag("-i,--ignore-case", "Let each REGEX match either case",
               options.ignore_case);
  filter("--header", "NAME[=VALUE]", "Only records with this header", kHeader);
  filter("--not-header", "NAME[=VALUE]", "Only those without it", kHeader);
  command.Option("--key", "KEY", "Only records with this key",
                 Checked(read.key, CheckNotEmpty));
  filter("--not-key", "KEY", "Only those without it", kKey);
  command.Flag("--time", "Start each line with its record's time",
               options.time);
  command.Flag("--stale", "Let any member of a group answer, though it may lag",
               read.allow_stale);
  command.Flag("-f,--follow", "Wait for new records", read.follow);
}

absl::Status CheckTheyAgree(const ReadCommandOptions& options) {
  const ReadOptions& read = options.read;
  const bool has_cursor = !read.cursor.empty();
  if (has_cursor && (options.from_lsn || read.since_unix_nanos)) {
    return BadUsage("give only one of --cursor and --from or --since");
  }
  if (read.reverse && (has_cursor || read.follow)) {
    return BadUsage(absl::StrCat("--reverse goes back in time, so it cannot ",
                                 has_cursor ? "move a --cursor" : "--follow"));
  }
  if (options.merges() &&
      (has_cursor || options.from_lsn || read.end_lsn != 0)) {
    return BadUsage(
        "--cursor, --from and --before are places in one log; for several, "
        "use --since and --until");
  }
  if (options.ignore_case &&
      std::ranges::count(read.filters, Filter::Test::kRegex, &Filter::test) ==
          0) {
    return BadUsage("--ignore-case needs --grep or --not-grep");
  }
  if (read.since_unix_nanos && read.until_unix_nanos &&
      *read.until_unix_nanos < *read.since_unix_nanos) {
    return BadUsage(absl::StrFormat("--until (%s) is before --since (%s)",
                                    FormatTime(*read.until_unix_nanos),
                                    FormatTime(*read.since_unix_nanos)));
  }
  return absl::OkStatus();
}

// The options that give the rest of this read, but for the LSNs.
std::string OptionsToGoOn(const Globals& globals,
                          const ReadCommandOptions& options, uint64_t limit) {
  const ReadOptions& read = options.read;
  std::string text;
  const auto add = [&text](const auto&... words) {
    absl::StrAppend(&text, " ", words...);
  };
  if (read.since_unix_nanos)
    add("--since ", FormatTime(*read.since_unix_nanos));
  if (read.until_unix_nanos)
    add("--until ", FormatTime(*read.until_unix_nanos));
  if (limit != 0) add("--limit ", limit);
  if (!read.key.empty()) add("--key=", ShellWord(read.key));
  for (const Filter& filter : read.filters) add(OptionOf(filter));
  if (options.ignore_case) add("--ignore-case");
  if (read.reverse) add("--reverse");
  if (options.time) add("--time");
  if (read.follow) add("--follow");
  if (read.allow_stale) add("--stale");
  if (globals.json) add("--json");
  return text;
}

// The LSNs that are left past the failure, as options. Empty if it is not one
// that can be passed.
std::string RangeToGoOn(const ErrorDetail& failure, uint64_t resume_lsn,
                        const ReadCommandOptions& options, uint64_t end_lsn) {
  uint64_t from_lsn = resume_lsn;
  if (options.read.reverse) {
    // Nothing is older than what has been trimmed.
    if (failure.reason != Reason::kCorrupt) return "";
    from_lsn = options.from_lsn.value_or(0);
    end_lsn = failure.actual;
  }
  return absl::StrCat(from_lsn != 0 ? absl::StrCat(" --from ", from_lsn) : "",
                      end_lsn != 0 ? absl::StrCat(" --before ", end_lsn) : "");
}

}  // namespace

void DeclareRead(Command& command, ReadCommandOptions& options) {
  ReadOptions& read = options.read;
  command.Option("--from", "LSN", "Start here (default: the oldest record)",
                 Into(options.from_lsn, ParseNumber));
  command.Option("--since", "TIME",
                 "Start at this time: 2026-01-31, 2026-01-31T15:04Z, 15m (ago)",
                 Into(read.since_unix_nanos, ParseTimeFromNow));
  command.Option("--cursor", "NAME",
                 "Start at this cursor, and move it past what has been taken",
                 Checked(read.cursor, CheckCursorName));
  command.Option("--before", "LSN", "Stop before this record",
                 Into(read.end_lsn, ParsePositive));
  command.Option("--until", "TIME", "Stop before this time",
                 Into(read.until_unix_nanos, ParseTimeFromNow));
  command.Option("--limit", "N", "Stop after this many records",
                 Into(options.limit, ParseNumber));
  command.Flag("--reverse", "Give the same range newest first", read.reverse);
  DeclareReading(command, options);
}

void DeclareTail(Command& command, ReadCommandOptions& options) {
  options.read.last = 10;
  command.Option("-n,--lines", "N", "How many (default: 10)",
                 Into(options.read.last, ParseNumber));
  DeclareReading(command, options);
}

absl::StatusOr<ReadOptions> ReadOptionsOf(const ReadCommandOptions& options) {
  FIRMLOG_RETURN_IF_ERROR(CheckTheyAgree(options));
  ReadOptions read = options.read;
  read.limit = options.limit.value_or(0);
  read.from_lsn = options.from_lsn.value_or(0);
  if (read.from_lsn != 0) {
    read.min_time_unix_nanos = std::exchange(read.since_unix_nanos, {});
  }
  for (Filter& filter : read.filters) {
    filter.ignore_case =
        options.ignore_case && filter.test == Filter::Test::kRegex;
  }
  // Only with a filter does `last` count matches.
  if (read.last.has_value() && !read.key.empty()) {
    read.filters.push_back(
        {.test = Filter::Test::kKey, .value = std::exchange(read.key, {})});
  }
  return read;
}

void Remainder::Take(const ReadBatch& batch) {
  limit -= std::min<uint64_t>(limit, batch.records.size());
  end_lsn = batch.end_lsn;
}

absl::Status WithWayOn(const absl::Status& status, const Globals& globals,
                       const ReadCommandOptions& options,
                       const std::string& log, const Remainder& rest) {
  const ErrorDetail detail = DetailOf(status);
  uint64_t lsn = 0;
  if (detail.reason == Reason::kTrimmed) lsn = detail.actual;
  if (detail.reason == Reason::kCorrupt) lsn = detail.actual_end;
  const std::string range = RangeToGoOn(detail, lsn, options, rest.end_lsn);
  if (lsn == 0 || range.empty()) return status;
  const std::string& cursor = options.read.cursor;
  const std::string command =
      cursor.empty() ? absl::StrCat("read ", log, range,
                                    OptionsToGoOn(globals, options, rest.limit))
                     : absl::StrFormat("cursor set %s %s %d", log, cursor, lsn);
  return WithNote(
      status,
      absl::StrCat("to go on ", options.merges() ? "in that log " : "",
                   "without those records: ", CommandLine(globals, command)));
}

}  // namespace firmlog::cli
