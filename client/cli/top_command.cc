// firmlog top and firmlog metrics.

#include <sys/ioctl.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <optional>
#include <string>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cli/commands.h"
#include "client/cli/output.h"
#include "client/cli/scrape.h"
#include "client/cli/top_frame.h"
#include "firmlog/names.h"
#include "pmem/check.h"

namespace firmlog::cli {
namespace {

struct TopOptions {
  std::chrono::nanoseconds interval = std::chrono::seconds(1);
  std::optional<uint64_t> count;
};

struct MetricsOptions {};

// Absent unless standard output is a terminal that can be drawn on.
std::optional<winsize> ScreenSize() {
  winsize size{};
  const char* const term = std::getenv("TERM");
  if (term == nullptr || std::string_view(term) == "dumb" ||
      ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_row < 2 ||
      size.ws_col < 2) {
    return std::nullopt;
  }
  return size;
}

// It changes no mode of the terminal, so a signal leaves nothing to put back.
std::string DrawnOver(const std::vector<TopLine>& lines, const winsize& size) {
  std::string out = "\x1b[H";
  // Writing to the last row or column would scroll or wrap.
  for (size_t i = 0; i < lines.size() && i + 1 < size.ws_row; ++i) {
    const std::string text = lines[i].text.substr(0, size.ws_col - 1);
    absl::StrAppend(&out,
                    lines[i].stands_out ? "\x1b[1m" + text + "\x1b[m" : text,
                    "\x1b[K\n");
  }
  return out + "\x1b[J";
}

absl::Status ShowInterval(const Globals& globals, const TopInterval& interval) {
  if (globals.json) return PrintFields(globals, TopFields(interval));
  const std::vector<TopLine> lines = TopLines(interval);
  if (const auto size = ScreenSize()) return Print(DrawnOver(lines, *size));
  std::string out;
  for (const TopLine& line : lines) absl::StrAppend(&out, line.text, "\n");
  return Print(out + "\n");
}

absl::Status RunTop(const Globals& globals, const TopOptions& options) {
  using Clock = std::chrono::steady_clock;
  constexpr char kStart[] = "process_start_time_seconds";
  FIRMLOG_ASSIGN_OR_RETURN(const auto client, Connect(globals));
  std::optional<Scrape> before;
  Clock::time_point then;
  for (uint64_t shown = 0; shown != options.count;) {
    if (before.has_value()) std::this_thread::sleep_for(options.interval);
    FIRMLOG_ASSIGN_OR_RETURN(const std::string text, client->GetMetrics());
    const Clock::time_point now = Clock::now();
    FIRMLOG_ASSIGN_OR_RETURN(Scrape scrape, Scrape::Parse(text));
    // A daemon's counters mean nothing beside those of its last run.
    if (before.has_value() && before->Sum(kStart) == scrape.Sum(kStart)) {
      FIRMLOG_RETURN_IF_ERROR(ShowInterval(
          globals, {scrape, scrape.Since(*before),
                    std::chrono::duration<double>(now - then).count()}));
      ++shown;
    }
    before = std::move(scrape);
    then = now;
  }
  return absl::OkStatus();
}

absl::Status RunMetrics(const Globals& globals,
                        const MetricsOptions& /*options*/) {
  if (globals.json) return BadUsage("metrics has no JSON form; try top --json");
  FIRMLOG_ASSIGN_OR_RETURN(const auto client, Connect(globals));
  FIRMLOG_ASSIGN_OR_RETURN(const std::string text, client->GetMetrics());
  return Print(text);
}

absl::StatusOr<std::chrono::nanoseconds> ParseInterval(std::string_view text) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto interval, ParseWait(text));
  if (interval >= std::chrono::milliseconds(100)) return interval;
  return BadUsage(Quote(text) + " is under the limit of 100ms");
}

}  // namespace

void AddTopCommands(Command& program) {
  Command& top = program.Add(
      "top", "Watch rates, latencies and where an append's time goes");
  TopOptions& options = top.Runs(RunTop);
  top.Option("--interval", "DURATION", "Between updates (default: 1s)",
             Into(options.interval, ParseInterval));
  top.Option("-n,--count", "N", "Stop after this many (default: at Ctrl-C)",
             Into(options.count, ParsePositive));

  program.Add("metrics", "Print the daemon's metrics, as Prometheus gets them")
      .Runs(RunMetrics);
}

}  // namespace firmlog::cli
