// firmlog top and firmlog metrics.

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <iterator>
#include <optional>
#include <string>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "cli/commands.h"
#include "cli/leader_finder.h"
#include "cli/scrape.h"
#include "cli/top_frame.h"
#include "command/output.h"
#include "firmlog/names.h"
#include "pmem/check.h"

namespace firmlog::cli {
namespace {

struct TopOptions {
  std::chrono::nanoseconds interval = std::chrono::seconds(1);
  std::optional<uint64_t> count;
};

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
  if (globals.json) {
    Fields fields = TopFields(interval);
    std::ranges::move(StandingOf(globals, interval.daemon),
                      std::back_inserter(fields));
    return PrintFields(globals, fields);
  }
  const std::vector<TopLine> lines = TopLines(interval);
  if (const auto size = ScreenSize()) return Print(DrawnOver(lines, *size));
  std::string out;
  for (const TopLine& line : lines) absl::StrAppend(&out, line.text, "\n");
  return Print(out + "\n");
}

// A daemon at one moment.
struct TopSample {
  Sighting daemon;
  Scrape scrape;
  std::chrono::steady_clock::time_point time;

  // Counters mean nothing beside those of another daemon, or of its last run.
  bool Continues(const TopSample& earlier) const {
    constexpr char kStart[] = "process_start_time_seconds";
    return daemon.info.member == earlier.daemon.info.member &&
           scrape.Sum(kStart) == earlier.scrape.Sum(kStart);
  }
};

absl::StatusOr<TopSample> TakeSample(const Globals& globals,
                                     LeaderFinder& finder) {
  FIRMLOG_ASSIGN_OR_RETURN(Sighting daemon, finder.Find());
  // A leader that it went to may go in between. One that is only stalled takes
  // two seconds.
  constexpr std::chrono::nanoseconds kLeadersLimit = std::chrono::seconds(3);
  const bool elsewhere = daemon.client.get() != &finder.given();
  absl::StatusOr<std::string> text = daemon.client->GetMetrics(
      {elsewhere ? std::min(globals.timeout, kLeadersLimit) : globals.timeout});
  if (!text.ok() && elsewhere) {
    FIRMLOG_ASSIGN_OR_RETURN(daemon, finder.Find());
    text = daemon.client->GetMetrics({globals.timeout});
  }
  FIRMLOG_RETURN_IF_ERROR(text.status());
  const auto time = std::chrono::steady_clock::now();
  FIRMLOG_ASSIGN_OR_RETURN(Scrape scrape, Scrape::Parse(*text));
  return TopSample{std::move(daemon), std::move(scrape), time};
}

absl::Status RunTop(const Globals& globals, const TopOptions& options) {
  FIRMLOG_ASSIGN_OR_RETURN(LeaderFinder finder, LeaderFinder::Open(globals));
  std::optional<TopSample> before;
  for (uint64_t shown = 0; shown != options.count;) {
    if (before.has_value()) std::this_thread::sleep_for(options.interval);
    FIRMLOG_ASSIGN_OR_RETURN(TopSample now, TakeSample(globals, finder));
    if (before.has_value() && now.Continues(*before)) {
      FIRMLOG_RETURN_IF_ERROR(ShowInterval(
          globals,
          {now.daemon, now.scrape, now.scrape.Since(before->scrape),
           std::chrono::duration<double>(now.time - before->time).count()}));
      ++shown;
    } else if (!finder.has_several_addresses() &&
               now.daemon.client.get() != &finder.given()) {
      Say(absl::StrCat("the daemon at that address does not lead; showing ",
                       now.daemon.info.member, ", the leader that it names"));
    }
    before = std::move(now);
  }
  return absl::OkStatus();
}

absl::Status RunMetrics(const Globals& globals) {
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
