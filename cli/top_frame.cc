#include "cli/top_frame.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "command/text.h"
#include "firmlog/units.h"

namespace firmlog::cli {
namespace {

using absl::StrFormat;

constexpr char kLatency[] = "firmlog_append_duration_seconds";
constexpr char kStageLatency[] = "firmlog_append_stage_duration_seconds";
constexpr char kRefusals[] = "firmlog_append_refusals_total";
constexpr std::array kTopTransports = {"ring", "grpc"};
constexpr std::array kTopStages = {"queue", "copy", "barrier", "replicas",
                                   "reply"};
constexpr size_t kTopRows = 5;
constexpr int kBarWidth = 20;

// Three digits, and the unit that leaves them below 1,000.
std::string Scaled(double value, const std::array<const char*, 4>& units) {
  size_t unit = 0;
  for (; value >= 999.5 && unit + 1 < units.size(); ++unit) value /= 1000;
  const int decimals = value >= 99.95 || value == 0 ? 0
                       : value >= 9.995             ? 1
                                                    : 2;
  return StrFormat("%.*f%s", decimals, value, units[unit]);
}

std::string Amount(double value) { return Scaled(value, {"", "k", "M", "G"}); }

std::string Elapsed(double seconds) {
  return Scaled(seconds * 1e9, {"ns", "us", "ms", "s"});
}

std::string Bytes(double bytes) {
  return FormatSize(static_cast<uint64_t>(bytes));
}

double Share(double part, double whole) {
  return whole > 0 ? std::clamp(part / whole, 0.0, 1.0) : 0;
}

std::string Bar(double share) {
  return StrFormat("[%-*s] %3.0f%%", kBarWidth,
                   std::string(std::lround(share * kBarWidth), '|'),
                   100 * share);
}

double Rate(const TopInterval& in, const std::string& name,
            const Scrape::Labels& labels = {}) {
  return in.growth.Sum(name, labels) / in.seconds;
}

double TransportRate(const TopInterval& in, const char* transport) {
  return Rate(in, absl::StrCat(kLatency, "_count"), {{"transport", transport}});
}

// With no appends, only a few tiny entries are written, each in a whole block.
double PaddingShare(const TopInterval& in) {
  if (in.growth.Sum("firmlog_appended_batches_total") == 0) return 0;
  return Share(in.growth.Sum("firmlog_journal_padding_bytes_total"),
               in.growth.Sum("firmlog_journal_written_bytes_total"));
}

void AddStanding(const Sighting& daemon, std::vector<TopLine>& lines) {
  const ServerInfo& info = daemon.info;
  if (!info.group.empty()) {
    lines.push_back({StrFormat(
        "member   %s, %s in the group %s%s", info.member, info.role, info.group,
        daemon.leader == info.member && !daemon.leader_address.empty()
            ? ", at " + daemon.leader_address
            : "")});
  }
  if (!info.group.empty() && info.role != "leader") {
    lines.push_back(
        {StrFormat("LEADER   %s: these figures are this member's alone",
                   daemon.leader_address.empty()
                       ? "none is known"
                       : StrFormat("%s, at %s, is out of reach", daemon.leader,
                                   daemon.leader_address)),
         true});
  }
  if (!info.refusal.ok()) {
    lines.push_back(
        {absl::StrCat("REFUSING appends: ", info.refusal.message()), true});
  }
}

void AddSummary(const TopInterval& in, std::vector<TopLine>& lines) {
  for (const Scrape::Series& info : in.now.Select("firmlog_info")) {
    lines.push_back({StrFormat("firmlogd %s on %s: records survive %s",
                               info.Label("version"), info.Label("medium"),
                               info.Label("survives")),
                     true});
  }
  AddStanding(in.daemon, lines);
  lines.push_back({StrFormat(
      "appends  %s/s   records %s/s   data %s/s   cpu %.0f%%",
      Amount(Rate(in, "firmlog_appended_batches_total")),
      Amount(Rate(in, "firmlog_appended_records_total")),
      Scaled(Rate(in, "firmlog_appended_bytes_total"), {"B", "kB", "MB", "GB"}),
      100 * Rate(in, "process_cpu_seconds_total"))});
  lines.push_back({StrFormat("barriers %s/s   entries each %s   padding %.0f%%",
                             Amount(Rate(in, "firmlog_barriers_total")),
                             Amount(in.growth.Mean("firmlog_barrier_entries")),
                             100 * PaddingShare(in))});
  const double size = in.now.Sum("firmlog_journal_size_bytes");
  lines.push_back(
      {StrFormat("journal  %s of %s   lag %s   free %s",
                 Bar(Share(in.now.Sum("firmlog_journal_used_bytes"), size)),
                 Bytes(size), Bytes(in.now.Sum("firmlog_archive_lag_bytes")),
                 Bytes(in.now.Sum("firmlog_archive_free_bytes")))});
}

void AddTroubles(const TopInterval& in, std::vector<TopLine>& lines) {
  if (const double stall = in.now.Sum("firmlog_sequencer_stall_seconds");
      stall > 0) {
    lines.push_back({"STALLED  no answer for " + Elapsed(stall), true});
  }
  if (const double found = in.now.Sum("firmlog_corruptions_total"); found > 0) {
    lines.push_back(
        {StrFormat("DAMAGE   times found since the start: %.0f", found), true});
  }
  std::string refused;
  for (const Scrape::Series& reason : in.growth.Select(kRefusals)) {
    if (reason.value == 0) continue;
    absl::StrAppendFormat(&refused, "%s%s %s/s", refused.empty() ? "" : "   ",
                          reason.Label("reason"),
                          Amount(reason.value / in.seconds));
  }
  if (!refused.empty()) lines.push_back({"refused  " + refused});
}

void AddLatencies(const TopInterval& in, const char* transport,
                  std::vector<TopLine>& lines) {
  constexpr char kRow[] = "%-15s%8s%8s%8s%8s   %s";
  const auto row = [&](const char* title, const char* name,
                       const Scrape::Labels& labels, const std::string& bar) {
    return StrFormat(kRow, title, Elapsed(in.growth.Mean(name, labels)),
                     Elapsed(in.growth.Quantile(0.5, name, labels)),
                     Elapsed(in.growth.Quantile(0.99, name, labels)),
                     Elapsed(in.growth.Quantile(0.999, name, labels)), bar);
  };
  const double rate = TransportRate(in, transport);
  if (rate == 0) return;
  lines.emplace_back();
  lines.push_back(
      {StrFormat(kRow, StrFormat("%s %s/s", transport, Amount(rate)), "MEAN",
                 "P50", "P99", "P99.9", "SHARE"),
       true});
  Scrape::Labels labels = {{"transport", transport}};
  const double mean = in.growth.Mean(kLatency, labels);
  lines.push_back({row("append", kLatency, labels, "")});
  for (const char* const stage : kTopStages) {
    if (in.daemon.info.group.empty() && std::string_view(stage) == "replicas")
      continue;
    labels["stage"] = stage;
    lines.push_back(
        {row(absl::StrCat("  ", stage).c_str(), kStageLatency, labels,
             Bar(Share(in.growth.Mean(kStageLatency, labels), mean)))});
  }
}

// The busiest, each with its cursor that is furthest behind.
void AddLogs(const TopInterval& in, std::vector<TopLine>& lines) {
  constexpr char kRow[] = "%-27s %11s %11s   %s";
  auto logs = in.growth.Select("firmlog_log_records_total");
  if (logs.empty()) return;
  std::ranges::stable_sort(logs, std::greater(), &Scrape::Series::value);
  logs.resize(std::min(logs.size(), kTopRows));
  lines.emplace_back();
  lines.push_back(
      {StrFormat(kRow, "LOG", "RECORDS/S", "SIZE", "FURTHEST BEHIND"), true});
  for (const Scrape::Series& log : logs) {
    const auto lags = in.now.Select("firmlog_cursor_lag_records", log.labels);
    lines.push_back({StrFormat(
        kRow, log.Label("log"), Amount(log.value / in.seconds),
        Bytes(in.now.Sum("firmlog_log_stored_bytes", log.labels)),
        lags.empty() ? ""
                     : StrFormat("%s, by %.0f", lags.front().Label("cursor"),
                                 lags.front().value))});
  }
}

struct TopQueue {
  std::string log;
  std::string name;
  double backlog = 0;
  double oldest_seconds = 0;
  double leased = 0;
  double retrying = 0;
  double dead = 0;
  double stopped = 0;
  double done_per_second = 0;
};

// Those that have stopped, and then those whose records have waited longest.
std::vector<TopQueue> TopQueues(const TopInterval& in) {
  std::map<Scrape::Labels, TopQueue> by_labels;
  for (const auto& [name, figure] :
       {std::pair{"firmlog_queue_backlog_records", &TopQueue::backlog},
        {"firmlog_queue_oldest_age_seconds", &TopQueue::oldest_seconds},
        {"firmlog_queue_leased_records", &TopQueue::leased},
        {"firmlog_queue_retrying_records", &TopQueue::retrying},
        {"firmlog_queue_dead_letters_total", &TopQueue::dead},
        {"firmlog_queue_stopped", &TopQueue::stopped}}) {
    for (const Scrape::Series& series : in.now.Select(name)) {
      TopQueue& queue = by_labels[series.labels];
      queue.log = series.Label("log");
      queue.name = series.Label("queue");
      queue.*figure = series.value;
    }
  }
  for (const auto& done : in.growth.Select("firmlog_queue_done_total")) {
    by_labels[done.labels].done_per_second = done.value / in.seconds;
  }
  std::vector<TopQueue> queues;
  queues.reserve(by_labels.size());
  for (auto& [labels, queue] : by_labels) queues.push_back(std::move(queue));
  std::ranges::stable_sort(queues, std::greater(), [](const TopQueue& queue) {
    return std::pair(queue.stopped, queue.oldest_seconds);
  });
  return queues;
}

std::string Age(double seconds) {
  if (seconds < 60) return seconds == 0 ? "-" : Elapsed(seconds);
  if (seconds < 3600) return StrFormat("%.1fm", seconds / 60);
  return seconds < 86400 ? StrFormat("%.1fh", seconds / 3600)
                         : StrFormat("%.1fd", seconds / 86400);
}

void AddQueues(const TopInterval& in, std::vector<TopLine>& lines) {
  constexpr char kRow[] = "%-22s %7s %7s %7s %7s %8s %6s  %s";
  const auto count = [](double value) {
    return value < 1e6 ? StrFormat("%.0f", value) : Amount(value);
  };
  std::vector<TopQueue> queues = TopQueues(in);
  if (queues.empty()) return;
  queues.resize(std::min(queues.size(), kTopRows));
  lines.emplace_back();
  lines.push_back({StrFormat(kRow, "QUEUE", "DONE/S", "BACKLOG", "OLDEST",
                             "LEASED", "RETRYING", "DEAD", ""),
                   true});
  for (const TopQueue& queue : queues) {
    const bool stopped = queue.stopped > 0;
    lines.push_back({StrFormat(kRow, queue.log + " " + queue.name,
                               Amount(queue.done_per_second),
                               count(queue.backlog), Age(queue.oldest_seconds),
                               count(queue.leased), count(queue.retrying),
                               count(queue.dead), stopped ? "STOPPED" : ""),
                     stopped});
  }
}

Field QueuesField(const TopInterval& in) {
  const auto count = [](const char* name, double value) {
    return Field::Number(name, static_cast<uint64_t>(value));
  };
  std::vector<Fields> items;
  for (const TopQueue& queue : TopQueues(in)) {
    items.push_back(
        {Field::Text("log", queue.log), Field::Text("name", queue.name),
         Field::Decimal("done_per_second", queue.done_per_second),
         count("backlog", queue.backlog),
         Field::Decimal("oldest_age_seconds", queue.oldest_seconds),
         count("leased", queue.leased), count("retrying", queue.retrying),
         count("dead", queue.dead), Field::Flag("stopped", queue.stopped > 0)});
  }
  return Field::List("queues", items);
}

}  // namespace

std::vector<TopLine> TopLines(const TopInterval& interval) {
  std::vector<TopLine> lines;
  AddSummary(interval, lines);
  AddTroubles(interval, lines);
  for (const char* const transport : kTopTransports) {
    AddLatencies(interval, transport, lines);
  }
  AddLogs(interval, lines);
  AddQueues(interval, lines);
  for (TopLine& line : lines) {
    const std::string raw = std::exchange(line.text, "");
    AppendForTerminal(raw, line.text);
    line.text.erase(line.text.find_last_not_of(' ') + 1);
  }
  return lines;
}

Fields TopFields(const TopInterval& in) {
  const auto gauge = [&](const std::string& name) {
    return Field::Number(name,
                         static_cast<uint64_t>(in.now.Sum("firmlog_" + name)));
  };
  Fields fields = {
      Field::Decimal("seconds", in.seconds),
      Field::Decimal("appends_per_second",
                     Rate(in, "firmlog_appended_batches_total")),
      Field::Decimal("records_per_second",
                     Rate(in, "firmlog_appended_records_total")),
      Field::Decimal("bytes_per_second",
                     Rate(in, "firmlog_appended_bytes_total")),
      Field::Decimal("refusals_per_second", Rate(in, kRefusals)),
      Field::Decimal("barriers_per_second", Rate(in, "firmlog_barriers_total")),
      Field::Decimal("barrier_entries",
                     in.growth.Mean("firmlog_barrier_entries")),
      Field::Decimal("padding_percent", 100 * PaddingShare(in)),
      gauge("journal_used_bytes"),
      gauge("archive_lag_bytes"),
      gauge("archive_free_bytes")};
  for (const char* const transport : kTopTransports) {
    const double rate = TransportRate(in, transport);
    fields.push_back(
        Field::Decimal(absl::StrCat(transport, "_per_second"), rate));
    if (rate == 0) continue;
    const auto add = [&](const char* name, double seconds) {
      fields.push_back(Field::Decimal(absl::StrCat(transport, "_", name, "_us"),
                                      seconds * 1e6));
    };
    Scrape::Labels labels = {{"transport", transport}};
    add("mean", in.growth.Mean(kLatency, labels));
    add("p50", in.growth.Quantile(0.5, kLatency, labels));
    add("p99", in.growth.Quantile(0.99, kLatency, labels));
    add("p99_9", in.growth.Quantile(0.999, kLatency, labels));
    for (const char* const stage : kTopStages) {
      labels["stage"] = stage;
      add(stage, in.growth.Mean(kStageLatency, labels));
    }
  }
  fields.push_back(QueuesField(in));
  return fields;
}

}  // namespace firmlog::cli
