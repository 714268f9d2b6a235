// firmlog bench: append load against a running daemon.

#include <algorithm>
#include <chrono>
#include <future>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "cli/commands.h"
#include "cli/load.h"
#include "command/interrupt.h"
#include "command/output.h"
#include "firmlog/limits.h"
#include "firmlog/names.h"
#include "firmlog/units.h"
#include "pmem/check.h"

namespace firmlog::cli {
namespace {

struct BenchOptions {
  std::string log;  // Empty means a scratch log.
  uint64_t record_bytes = 128;
  uint64_t writers = 1;
  uint64_t batch = 1;
  uint64_t depth = 1;
  uint64_t rate = 0;  // Appends a second; 0 means as many as possible.
  std::chrono::nanoseconds duration = std::chrono::seconds(5);
  std::chrono::nanoseconds warmup = std::chrono::milliseconds(200);
  ClientOptions client;
};

// The age limit empties a scratch log that a killed run leaves behind.
constexpr LogSettings kScratchSettings = {.max_age_seconds = 600,
                                          .max_bytes = uint64_t{256} << 20};

absl::StatusOr<RecordBatch> MakeBenchBatch(const BenchOptions& options) {
  if (options.record_bytes > kMaxRecordBytes) {
    return BadUsage("--size: the limit is " + FormatSize(kMaxRecordBytes));
  }
  std::minstd_rand random(1);
  std::string body(options.record_bytes, ' ');
  RecordBatch batch;
  for (uint64_t i = 0; i < options.batch; ++i) {
    for (char& c : body) c = static_cast<char>('a' + random() % 26);
    FIRMLOG_RETURN_IF_ERROR(batch.Add(body));
  }
  return batch;
}

// Gives each writer a thread and a connection, as separate services would have.
absl::StatusOr<LoadResult> RunWriters(const Globals& globals,
                                      const BenchOptions& options, LogRef log,
                                      const RecordBatch& batch,
                                      LoadPlan& plan) {
  std::vector<std::unique_ptr<Client>> clients(options.writers);
  std::vector<std::unique_ptr<Writer>> writers(options.writers);
  for (size_t i = 0; i < options.writers; ++i) {
    FIRMLOG_ASSIGN_OR_RETURN(clients[i], Connect(globals, options.client));
    FIRMLOG_ASSIGN_OR_RETURN(writers[i], clients[i]->OpenWriter(log));
  }
  // Time for the threads to start.
  plan.start = LoadClock::now() + std::chrono::milliseconds(10);
  plan.measure_from = plan.start + options.warmup;
  plan.end = plan.measure_from + options.duration;
  plan.depth = options.depth;
  std::chrono::duration<double, std::nano> gap{0};
  if (options.rate > 0) {
    gap = std::chrono::duration<double>(1) / options.rate;
    plan.interval = gap * options.writers;
  }

  const Records records(batch);
  std::vector<std::future<absl::StatusOr<LoadResult>>> runs;
  for (size_t i = 0; i < options.writers; ++i) {
    LoadPlan share = plan;
    share.start += std::chrono::round<LoadClock::duration>(gap * i);
    runs.push_back(std::async(std::launch::async, RunLoad,
                              std::ref(*writers[i]), records, share));
  }
  LoadResult total;
  ProgressLine progress;
  for (auto& run : runs) {
    while (run.wait_for(std::chrono::seconds(1)) != std::future_status::ready) {
      if (!progress.Due()) continue;
      progress.Show(absl::StrFormat(
          "%d s left",
          std::chrono::ceil<std::chrono::seconds>(plan.end - LoadClock::now())
              .count()));
    }
    FIRMLOG_ASSIGN_OR_RETURN(const LoadResult result, run.get());
    total.latencies.Merge(result.latencies);
    total.finished = std::max(total.finished, result.finished);
  }
  return total;
}

absl::Status Measure(const Globals& globals, const BenchOptions& options,
                     const ServerInfo& info, LogRef log,
                     const RecordBatch& batch) {
  LoadPlan plan;
  FIRMLOG_ASSIGN_OR_RETURN(const LoadResult result,
                           RunWriters(globals, options, log, batch, plan));
  if (Interrupted()) return Interruption();
  const Histogram& latencies = result.latencies;
  if (latencies.count() == 0) {
    return BadUsage("no append was measured; give a longer --duration");
  }
  const double seconds =
      std::chrono::duration<double>(result.finished - plan.measure_from)
          .count();
  const auto appends = static_cast<double>(latencies.count());
  const double records_per_second = appends * batch.count() / seconds;
  if (appends + static_cast<double>(options.writers) <
      0.95 * static_cast<double>(options.rate) * seconds) {
    Say("fell short of --rate, so the latencies are mostly time in the queue");
  }
  Fields fields = {
      Field::Text("medium", info.medium),
      Field::Text("survives", info.survives),
      Field::Size("record_bytes", options.record_bytes),
      Field::Number("writers", options.writers),
      Field::Number("batch", options.batch),
      Field::Number("depth", options.depth),
      Field::Decimal("seconds", seconds),
      Field::Number("appends", latencies.count()),
      Field::Decimal("appends_per_second", appends / seconds),
      Field::Decimal("records_per_second", records_per_second),
      Field::Decimal("megabytes_per_second",
                     records_per_second *
                         static_cast<double>(options.record_bytes) / 1e6)};
  for (const auto& [name, percent] : {std::pair{"p50_us", 50.0},
                                      {"p90_us", 90.0},
                                      {"p99_us", 99.0},
                                      {"p99_9_us", 99.9},
                                      {"p99_99_us", 99.99},
                                      {"max_us", 100.0}}) {
    fields.push_back(Field::Decimal(
        name, static_cast<double>(latencies.Percentile(percent)) / 1e3));
  }
  return PrintFields(globals, fields);
}

absl::Status RunBench(const Globals& globals, const BenchOptions& options) {
  FIRMLOG_ASSIGN_OR_RETURN(const RecordBatch batch, MakeBenchBatch(options));
  FIRMLOG_ASSIGN_OR_RETURN(const auto client, Connect(globals));
  FIRMLOG_ASSIGN_OR_RETURN(const ServerInfo info, client->GetInfo());
  CatchInterrupts();
  if (!options.log.empty()) {
    return Measure(globals, options, info, options.log, batch);
  }

  std::random_device random;
  const std::string name =
      absl::StrFormat("bench-%08x%08x", random(), random());
  FIRMLOG_ASSIGN_OR_RETURN(const LogInfo created,
                           client->CreateLog(name, kScratchSettings));
  const LogRef scratch(name, created.id);
  absl::Status status = Measure(globals, options, info, scratch, batch);
  if (const absl::Status deleted = client->DeleteLog(scratch); !deleted.ok()) {
    return WithNote(
        status.ok() ? deleted : status,
        "to remove the scratch log: " + CommandLine(globals, "delete " + name));
  }
  return status;
}

Setter CountInto(uint64_t& target, uint64_t max) {
  return Into(target, [max](std::string_view text) {
    return ParseNumberIn(text, 1, max);
  });
}

}  // namespace

void AddBenchCommand(Command& program) {
  Command& bench = program.Add(
      "bench", "Measure append latency and throughput, on a scratch log");
  BenchOptions& options = bench.Runs(RunBench);
  bench.Option("--size", "SIZE", "Of each record (default: 128)",
               Into(options.record_bytes, ParseSize));
  bench.Option("--writers", "N",
               "Threads, each with its own connection (default: 1)",
               CountInto(options.writers, 256));
  bench.Option("--batch", "N", "Records in each append (default: 1)",
               CountInto(options.batch, kMaxBatchRecords));
  bench.Option("--depth", "N", "Appends in flight per writer (default: 1)",
               CountInto(options.depth, 65536));
  bench.Option("--rate", "N",
               "Appends a second in all; latency counts from when each was due",
               CountInto(options.rate, 1'000'000'000));
  bench.Option("--duration", "DURATION", "How long to measure (default: 5s)",
               Into(options.duration, ParsePositiveWait));
  bench.Option("--warmup", "DURATION",
               "How long to run before that (default: 200ms)",
               Into(options.warmup, ParseWait));
  bench.Option("--spin", "DURATION",
               "How long a ring writer polls before it sleeps (default: " +
                   FormatDuration(options.client.spin) + ")",
               Into(options.client.spin, ParseWait));
  bench.Option("--log", "LOG", "Append to this log instead; the records stay",
               Checked(options.log, CheckLogName));
  bench.SuggestCreating(options.log);
}

}  // namespace firmlog::cli
