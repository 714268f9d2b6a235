#include "server/engine/observer.h"

#include <algorithm>
#include <array>
#include <thread>
#include <utility>

#include "firmlog/limits.h"
#include "server/engine/core.h"
#include "server/engine/queue/queue_service.h"

namespace firmlog::engine {
namespace {

// A turn ends with the log that takes it past this many logs and cursors.
constexpr size_t kCensusRowsPerTurn = 512;
constexpr std::chrono::microseconds kCensusPoll{100};

// Among equals the first by name stays, so that the choice is steady.
template <typename Row>
void KeepGreatest(std::vector<Row>& rows, uint64_t Row::* key, size_t limit) {
  std::ranges::stable_sort(rows, std::greater(), key);
  if (rows.size() > limit) rows.resize(limit);
}

Population MostAllowedBy(const StateLimits& limits) {
  return {.logs = limits.logs,
          .keys = limits.keys,
          .producers = limits.producers,
          .temporary_producers = limits.producers,
          .cursors = limits.cursors,
          .queues = limits.queues,
          .client_rows = limits.client_rows,
          .log_keys = limits.keys_per_log,
          .log_producers = limits.producers_per_log(),
          .log_cursors = kMaxCursorsPerLog,
          .log_client_rows = limits.client_rows_per_log()};
}

}  // namespace

Observation Observer::Observe(std::chrono::nanoseconds patience) {
  const Clock::time_point deadline = Clock::now() + patience;
  const std::lock_guard lock(mutex_);
  AdvanceCensus(deadline, patience);
  const Clock::duration waited = Clock::now() - asked_at_;
  const bool stalled = command_.has_value() && waited >= patience;

  const Signals& signals = core_.signals();
  Census census = finished_;
  for (QueueInfo& queue : census.queues)
    core_.queues().board().Complete(signals.clock.Now(), queue);
  for (Census::Log& log : census.logs) {
    const Footprint footprint = core_.archive().catalog().FootprintOf(log.id);
    log.disk_bytes = footprint.DiskBytes(log.stored_bytes);
    log.tiered_bytes = footprint.object_bytes;
  }
  const ColdStore* const cold = core_.archive().segments().cold();
  return {.measurements = signals.measurements,
          .archive_lag_bytes = core_.journal().unconsumed_bytes() +
                               core_.archive().buffered_bytes(),
          .tail_bytes = core_.archive().tail_bytes(),
          .free_bytes = core_.archive().free_bytes(),
          .fetched_bytes = cold == nullptr ? 0 : cold->fetched_bytes(),
          .checkpoints = core_.checkpointer().count(),
          .corruptions = signals.health.corruptions.load(),
          .recovery = core_.recovery_time(),
          .clock_disagreement = signals.clock.disagreement(),
          .clock_skipped = signals.clock.lately_skipped(),
          .limits = MostAllowedBy(core_.options().limits),
          .census = std::move(census),
          .stall = stalled ? waited : Clock::duration::zero()};
}

void Observer::AdvanceCensus(Clock::time_point deadline,
                             Clock::duration patience) {
  // What an earlier call began is old by now, so a fresh census follows it.
  bool fresh = !command_.has_value() && next_log_.size == 0;
  if (!command_.has_value()) Ask();
  while (command_.has_value() || (Clock::now() < deadline && Ask())) {
    while (!answered_.load()) {
      if (Clock::now() >= asked_at_ + patience) return;
      std::this_thread::sleep_for(kCensusPoll);
    }
    const bool refused = !command_->status.ok();
    command_.reset();
    if (refused) {
      finished_ = {};  // Or a former leader would show it for ever.
      return Restart();
    }

    KeepGreatest(partial_.logs, &Census::Log::stored_bytes, Census::kMaxLogs);
    KeepGreatest(partial_.cursors, &Census::Cursor::lag, Census::kMaxCursors);
    if (next_log_.size != 0) continue;
    finished_ = partial_;
    Restart();
    if (std::exchange(fresh, true)) return;
  }
}

bool Observer::Ask() {
  // So that the sequencer need not allocate.
  partial_.logs.reserve(Census::kMaxLogs + kCensusRowsPerTurn);
  partial_.cursors.reserve(Census::kMaxCursors + kCensusRowsPerTurn +
                           kMaxCursorsPerLog);
  command_.emplace(std::nullopt, [this](Turn& turn) {
    Visit(turn.state());
    return absl::OkStatus();
  });
  answered_.store(false);
  command_->done = [this] { answered_.store(true); };
  asked_at_ = Clock::now();
  const std::array commands = {&*command_};
  if (!core_.sequencer().Submit<Command>(commands)) command_.reset();
  return command_.has_value();
}

void Observer::Visit(const State& state) {
  Population& counts = partial_.counts;
  counts.logs = state.logs().size();
  counts.keys = state.counts().keys;
  counts.producers = state.counts().named_producers;
  counts.temporary_producers = state.counts().temporary_producers;
  counts.cursors = state.counts().cursors;
  counts.queues = state.queues().all().size();
  const ClientTable& clients = state.clients();
  counts.client_rows = clients.rows();
  auto next = state.logs().lower_bound(next_log_.view());
  for (size_t rows = 0; next != state.logs().end() && rows < kCensusRowsPerTurn;
       ++next) {
    const State::Log& log = next->second;
    const LogRow& row = state.Row(log);
    const LogSettings settings = row.settings.Get();
    const bool refuses = settings.when_full == WhenFull::kRefuse;
    partial_.logs.push_back({row.name, row.end.lsn - 1, row.stored_bytes(),
                             refuses ? settings.max_bytes : 0, row.id});
    for (const auto& [name, place] : log.cursors) {
      const CursorRow& cursor = state.Cursor(place);
      partial_.cursors.push_back({row.name, cursor.name,
                                  row.end.lsn - cursor.next_lsn,
                                  cursor.holds != 0});
    }
    for (const auto& [name, id] : log.queues) {
      partial_.queues.push_back(
          QueueInfoOf(state, *state.queues().Find(id), core_.tuning()));
    }
    counts.log_keys = std::max(counts.log_keys, row.key_count);
    counts.log_producers =
        std::max({counts.log_producers, log.temporary_producers,
                  log.producers.size() - log.temporary_producers});
    counts.log_cursors = std::max(counts.log_cursors, log.cursors.size());
    counts.log_client_rows =
        std::max(counts.log_client_rows, clients.RowsIn(row.id));
    rows += 1 + log.cursors.size() + log.queues.size();
  }
  next_log_.Set(next == state.logs().end() ? std::string_view() : next->first);
}

void Observer::Restart() {
  partial_.logs.clear();
  partial_.cursors.clear();
  partial_.queues.clear();
  partial_.counts = {};
  next_log_.Set({});
}

}  // namespace firmlog::engine
