#include <array>
#include <chrono>
#include <string>

#include "firmlog/error.h"
#include "server/engine/observer.h"
#include "server/metrics/collectors.h"

namespace firmlog::server {
namespace {

using engine::Census;
using engine::Observation;
using Seconds = std::chrono::duration<double>;

// Well within a scrape's usual timeout.
constexpr std::chrono::seconds kScrapePatience{1};

// By engine::Route, and by engine::Stage.
constexpr std::array<const char*, engine::kRouteCount> kTransportLabels = {
    "grpc", "ring"};
constexpr std::array<const char*, engine::kStageCount> kStageLabels = {
    "queue", "copy", "barrier", "replicas", "reply"};

void CollectStore(const ServerInfo& info, const Observation& seen,
                  Sheet& sheet) {
  sheet.Gauge("firmlog_info", "Always 1. Its labels describe the daemon.")
      .Add(1, {{"version", info.version},
               {"store_id", info.store_id},
               {"medium", info.medium},
               {"survives", info.survives}});
  sheet.Gauge("firmlog_recovery_duration_seconds",
              "How long the store took to open.",
              Seconds(seen.recovery).count());
  sheet.Counter("firmlog_corruptions_total",
                "Times that damaged records were found.", seen.corruptions);
  sheet.Counter("firmlog_searched_bytes_total",
                "Bytes of records that searches have gone through.",
                seen.measurements.searched_bytes.load());
  sheet.Counter("firmlog_scrubbed_bytes_total",
                "Bytes that the scrub has read.",
                seen.measurements.scrubbed_bytes.get());
  sheet.Counter("firmlog_scrub_passes_total",
                "Times that the scrub has been through the whole archive.",
                seen.measurements.scrub_passes.get());
  sheet.Gauge("firmlog_sequencer_stall_seconds",
              "How long the sequencer has not answered; 0 if under a second.",
              Seconds(seen.stall).count());
  sheet.Gauge("firmlog_format_level",
              "The lowest format that can hold the store's state.",
              info.format_level);
  sheet.Gauge("firmlog_clock_offset_seconds",
              "How far the system's clock is ahead of the store's time.",
              Seconds(seen.clock_disagreement).count());
  sheet.Gauge(
      "firmlog_clock_skipped_seconds",
      "Time that was skipped in the last hour, and did not age records.",
      Seconds(seen.clock_skipped).count());
}

void CollectAppends(const ServerInfo& info, const Observation& seen,
                    Sheet& sheet) {
  sheet.Counter("firmlog_appended_batches_total", "Batches stored.",
                info.appended_batches);
  sheet.Counter("firmlog_appended_records_total", "Records stored.",
                info.appended_records);
  sheet.Counter("firmlog_appended_bytes_total",
                "Bytes of the records stored, in packed form.",
                seen.measurements.appended_bytes.get());
  sheet.Counter("firmlog_commits_total",
                "Commits stored. Each of their appends counts as a batch.",
                seen.measurements.commits.get());

  // Every reason has a series from the start, or increase() would miss the
  // first refusal. Numbers that no reason has share the name of the first.
  Sheet::Family refusals = sheet.Counter("firmlog_append_refusals_total",
                                         "Batches answered with an error.");
  const auto& counts = seen.measurements.refusals;
  for (size_t i = 0; i < counts.size(); ++i) {
    const std::string name(ReasonName(static_cast<Reason>(i)));
    if (i != 0 && name == ReasonName(Reason::kUnspecified)) continue;
    refusals.Add(counts[i].get() + seen.measurements.turned_away[i].load(),
                 {{"reason", name}});
  }

  Sheet::Family totals = sheet.Histogram(
      "firmlog_append_duration_seconds",
      "From a batch's arrival to its answer. Estimated from a sample.");
  Sheet::Family stages =
      sheet.Histogram("firmlog_append_stage_duration_seconds",
                      "The same time, split into stages.");
  for (size_t route = 0; route < engine::kRouteCount; ++route) {
    const auto& timings = seen.measurements.timings[route];
    const char* const transport = kTransportLabels[route];
    totals.Add(timings.total, {{"transport", transport}});
    for (size_t stage = 0; stage < engine::kStageCount; ++stage) {
      stages.Add(timings.stages[stage],
                 {{"transport", transport}, {"stage", kStageLabels[stage]}});
    }
  }
}

void CollectJournal(const ServerInfo& info, const Observation& seen,
                    Sheet& sheet) {
  sheet.Counter("firmlog_barriers_total", "Waves made durable.", info.barriers);
  sheet.Histogram("firmlog_barrier_entries", "Entries that share one barrier.")
      .Add(seen.measurements.wave_entries);
  sheet.Counter("firmlog_journal_written_bytes_total",
                "Bytes of waves, padding included.",
                seen.measurements.wave_bytes.get());
  sheet.Counter("firmlog_journal_padding_bytes_total",
                "Zeros that fill out cache lines and blocks.",
                seen.measurements.padding_bytes.get());
  sheet.Gauge("firmlog_journal_size_bytes", "The journal's size.",
              info.journal_bytes);
  sheet.Gauge("firmlog_journal_used_bytes",
              "The part of the journal that no checkpoint covers yet.",
              info.journal_used_bytes);
  sheet.Counter("firmlog_checkpoints_total", "Checkpoints written.",
                seen.checkpoints);
}

void CollectArchive(const ServerInfo& info, const Observation& seen,
                    Sheet& sheet) {
  sheet.Gauge("firmlog_archive_lag_bytes",
              "Committed bytes that are not in the archive's segments yet.",
              seen.archive_lag_bytes);
  sheet.Gauge("firmlog_archive_tail_bytes",
              "The size of the file that keeps the short ends of many logs.",
              seen.tail_bytes);
  sheet.Gauge("firmlog_archive_free_bytes", "Free space on the archive's disk.",
              seen.free_bytes);
  sheet.Gauge("firmlog_disk_full",
              "1 while appends are refused for lack of space.",
              info.disk_full ? 1 : 0);
  sheet.Gauge("firmlog_archive_waiting_segments",
              "Sealed segments that wait for the compressor.",
              seen.measurements.uncompressed_segments.get());
}

void CollectTier(const Observation& seen, Sheet& sheet) {
  const engine::Measurements& measured = seen.measurements;
  sheet.Gauge("firmlog_tier_failing", "1 while the bucket is down, or refuses.",
              measured.tier_failing.get());
  sheet.Gauge("firmlog_tier_pending_bytes",
              "Stored bytes that wait to be uploaded, or copied from another "
              "store's objects.",
              measured.tier_pending_bytes.get());
  sheet.Counter("firmlog_tier_uploaded_bytes_total", "Bytes put in the bucket.",
                measured.tier_uploaded_bytes.get());
  sheet.Counter("firmlog_tier_fetched_bytes_total",
                "Bytes read from the bucket, for readers and to verify.",
                seen.fetched_bytes);
  sheet.Counter("firmlog_tier_deleted_objects_total",
                "Objects deleted after a trim.",
                measured.tier_deleted_objects.get());
}

void CollectCounts(const engine::Population& counts, Sheet::Family family) {
  family.Add(counts.logs, {{"kind", "logs"}});
  family.Add(counts.keys, {{"kind", "keys"}});
  family.Add(counts.producers, {{"kind", "producers"}});
  family.Add(counts.temporary_producers, {{"kind", "temporary_producers"}});
  family.Add(counts.cursors, {{"kind", "cursors"}});
  family.Add(counts.queues, {{"kind", "queues"}});
  family.Add(counts.client_rows, {{"kind", "client_rows"}});
  family.Add(counts.log_keys, {{"kind", "log_keys"}});
  family.Add(counts.log_producers, {{"kind", "log_producers"}});
  family.Add(counts.log_cursors, {{"kind", "log_cursors"}});
  family.Add(counts.log_client_rows, {{"kind", "log_client_rows"}});
}

void CollectLogs(const Observation& seen, Sheet& sheet) {
  CollectCounts(seen.census.counts,
                sheet.Gauge("firmlog_objects", "How many the store has."));
  CollectCounts(seen.limits, sheet.Gauge("firmlog_objects_limit",
                                         "How many the store may have."));

  Sheet::Family records = sheet.Counter("firmlog_log_records_total",
                                        "Records ever appended to the log.");
  Sheet::Family bytes = sheet.Gauge("firmlog_log_stored_bytes",
                                    "The log's size before compression.");
  Sheet::Family disks = sheet.Gauge(
      "firmlog_log_disk_bytes", "What the log takes on the archive's disk.");
  Sheet::Family objects = sheet.Gauge("firmlog_log_tiered_bytes",
                                      "What the log takes in the bucket.");
  Sheet::Family quotas = sheet.Gauge(
      "firmlog_log_quota_bytes", "The size at which the log refuses appends.");
  for (const Census::Log& log : seen.census.logs) {
    const Sheet::Labels labels = {{"log", std::string(log.name.view())}};
    records.Add(log.records, labels);
    bytes.Add(log.stored_bytes, labels);
    disks.Add(log.disk_bytes, labels);
    objects.Add(log.tiered_bytes, labels);
    if (log.quota_bytes != 0) quotas.Add(log.quota_bytes, labels);
  }

  Sheet::Family lags = sheet.Gauge("firmlog_cursor_lag_records",
                                   "Records that the cursor has yet to pass.");
  for (const Census::Cursor& cursor : seen.census.cursors) {
    lags.Add(cursor.lag, {{"log", std::string(cursor.log.view())},
                          {"cursor", std::string(cursor.name.view())},
                          {"holds", cursor.holds ? "true" : "false"}});
  }
}

void CollectQueues(const std::vector<QueueInfo>& queues, Sheet& sheet) {
  const auto add = [&queues](Sheet::Family family, auto value) {
    for (const QueueInfo& queue : queues) {
      family.Add(std::invoke(value, queue),
                 {{"log", queue.log}, {"queue", queue.name}});
    }
  };
  add(sheet.Gauge("firmlog_queue_backlog_records", "Unfinished records."),
      &QueueInfo::backlog);
  add(sheet.Gauge("firmlog_queue_oldest_age_seconds",
                  "The age of the oldest unfinished record."),
      [](const QueueInfo& queue) {
        return Seconds(std::chrono::nanoseconds(queue.oldest_age_nanos))
            .count();
      });
  add(sheet.Gauge("firmlog_queue_leased_records", "Records that workers hold."),
      &QueueInfo::leased);
  add(sheet.Gauge("firmlog_queue_retrying_records",
                  "Records that wait for another attempt."),
      &QueueInfo::retrying);
  add(sheet.Gauge("firmlog_queue_rejected_records",
                  "Rejected records that are in no dead-letter log."),
      &QueueInfo::rejected);
  add(sheet.Gauge("firmlog_queue_workers", "Connected workers."),
      &QueueInfo::workers);
  add(sheet.Gauge("firmlog_queue_stopped",
                  "1 while the queue cannot go on with some of its records."),
      [](const QueueInfo& queue) { return queue.problem.empty() ? 0 : 1; });
  add(sheet.Counter("firmlog_queue_done_total", "Records settled as done."),
      &QueueInfo::done);
  add(sheet.Counter("firmlog_queue_retries_total",
                    "Attempts that failed, or whose lease ran out."),
      &QueueInfo::retries);
  add(sheet.Counter("firmlog_queue_dead_letters_total",
                    "Records moved to the dead-letter log."),
      &QueueInfo::dead);
}

}  // namespace

void CollectEngine(engine::Engine& engine, Sheet& sheet) {
  const Observation seen = engine.observer().Observe(kScrapePatience);
  const ServerInfo info = engine.GetInfo();
  CollectStore(info, seen, sheet);
  CollectAppends(info, seen, sheet);
  CollectJournal(info, seen, sheet);
  CollectArchive(info, seen, sheet);
  CollectTier(seen, sheet);
  CollectLogs(seen, sheet);
  CollectQueues(seen.census.queues, sheet);
}

}  // namespace firmlog::server
