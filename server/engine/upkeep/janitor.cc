#include "server/engine/upkeep/janitor.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "firmlog/limits.h"
#include "pmem/check.h"

namespace firmlog::engine {
namespace {

constexpr int64_t kNanosPerSecond = 1'000'000'000;
constexpr uint64_t kStepsPerProducerSweep = 30;
constexpr uint64_t kStepsPerLookAtClients = 30;
// What the sequencer is given at a time, so that appends pass in between.
constexpr size_t kCommandsAtOnce = 128;
constexpr size_t kProducerPagesPerTurn = 512;
constexpr size_t kPagesPerTurn = 65536;
constexpr int64_t kWrappingProducerNanos = 86'400 * kNanosPerSecond;
constexpr int64_t kClockSaveNanos = 60 * kNanosPerSecond;

bool DropsOldest(const LogSettings& settings) {
  return settings.max_bytes != 0 && settings.when_full != WhenFull::kRefuse;
}

bool HasRetention(const LogSettings& settings) {
  return settings.max_age_seconds != 0 || settings.trim_consumed ||
         DropsOldest(settings);
}

bool IsOverSize(const LogView& log) {
  return DropsOldest(log.settings) && log.end.lsn - log.first.lsn > 1 &&
         log.end.offset - log.first.offset > log.settings.max_bytes;
}

// Trims to `target`, unless what that was worked out from has changed.
absl::Status TrimIfStillDue(Turn& turn, const LogView& view, Position target) {
  const State& state = turn.state();
  const State::Log* const log = state.FindById(view.id);
  if (log == nullptr) return absl::OkStatus();
  const LogRow& row = state.Row(*log);
  const std::optional<State::Hold> holder = state.Holder(*log);
  if (row.settings.Get() != view.settings || target.lsn <= row.first.lsn ||
      (holder && holder->lsn < target.lsn)) {
    return absl::OkStatus();
  }
  return turn.Write(TrimEntry{row.id, target});
}

struct ProducerName {
  uint64_t log_id = 0;
  StoredName name{};
};

// A producer that wraps has no way to learn that it was forgotten, so while
// there is room it is kept for longer.
struct Expiry {
  bool Covers(const State& state, RowRef producer) const {
    const bool lasts = state.Producer(producer).wraps() &&
                       state.counts().temporary_producers < roomy_below;
    return state.HasExpired(producer,
                            lasts ? cutoff - kWrappingProducerNanos : cutoff);
  }

  int64_t cutoff = 0;
  uint64_t roomy_below = 0;
};

// Searches some pages from `page` on. Returns the next, or 0 after the last.
uint32_t FindExpiredProducers(const State& state, uint32_t page, Expiry expiry,
                              std::vector<ProducerName>& found) {
  if (state.counts().temporary_producers == 0) return 0;
  const RowHeap& heap = state.heap();
  const size_t end = std::min(heap.page_count(), page + kPagesPerTurn);
  for (size_t searched = 0; page < end && searched < kProducerPagesPerTurn;
       ++page) {
    if (heap.KindOf(page) != kProducerRow) continue;
    ++searched;
    heap.ForEachIn(page, [&](RowRef ref) {
      const ProducerRow& row = state.Producer(ref);
      if (expiry.Covers(state, ref)) found.push_back({row.log_id, row.name});
    });
  }
  return page < heap.page_count() ? page : 0;
}

absl::Status DeleteIfStillExpired(const ProducerName& producer, Expiry expiry,
                                  Turn& turn) {
  const State& state = turn.state();
  const State::Log* const log = state.FindById(producer.log_id);
  const RowRef row =
      log == nullptr ? 0 : state.FindProducer(*log, producer.name.view());
  if (row == 0 || !expiry.Covers(state, row)) return absl::OkStatus();
  return turn.Write(DeleteProducerEntry{producer.log_id, producer.name.view()});
}

}  // namespace

void Janitor::Step() {
  CheckClock();
  archive_.watchers().WakeOverdue();
  TickSweep();
  TakeBackFutureTimes();
  ApplyRetention();
  ExpireProducers(clock_.Now());
  ForgetIdleClients();
}

void Janitor::TickSweep() {
  Signals& signals = archive_.signals();
  if (!signals.sweep_pending.load()) return;
  signals.sweep_tick.store(true);
  signals.sequencer.Wake();
}

void Janitor::RunInSmallSteps(std::span<Command> commands) {
  for (size_t at = 0; at < commands.size(); at += kCommandsAtOnce) {
    runner_.RunAll(
        commands.subspan(at, std::min(kCommandsAtOnce, commands.size() - at)));
  }
}

void Janitor::CheckClock() {
  clock_.Check();
  const uint64_t jumps = clock_.jumps();
  if (std::exchange(clock_jumps_, jumps) != jumps ||
      clock_.Now() - clock_saved_at_ >= kClockSaveNanos) {
    clock_saved_at_ = clock_.Now();
    watermark_.Save();
    future_times_due_ = true;
  }
}

void Janitor::TakeBackFutureTimes() {
  if (!future_times_due_) return;
  archive_.CatchUp();
  std::vector<Command> commands;
  for (const LogView& view : archive_.catalog().Views()) {
    if (!clock_.RulesOut(view.last_time)) continue;
    commands.emplace_back(Priority::kReclaim, [this, id = view.id](Turn& turn) {
      const State::Log* const log = turn.state().FindById(id);
      const int64_t now = clock_.Now();
      if (log == nullptr || turn.state().Row(*log).last_time <= now) {
        return absl::OkStatus();
      }
      return turn.Write(RedateEntry{id, now});
    });
  }
  future_times_due_ = false;
  if (commands.empty()) return;
  RunInSmallSteps(commands);
  oldest_.clear();
  future_times_due_ = !std::ranges::all_of(
      commands, [](const Command& command) { return command.status.ok(); });
}

void Janitor::ApplyRetention() {
  std::vector<Candidate> candidates = FindCandidates();
  if (!FindHolders(candidates).ok()) return;

  std::vector<Command> trims;
  for (const Candidate& candidate : candidates) {
    // Damage has been reported, and any other failure may pass.
    const Position target = FindTarget(candidate).value_or(Position{});
    if (target.lsn <= candidate.log.first.lsn) continue;
    trims.emplace_back(Priority::kReclaim, [&candidate, target](Turn& turn) {
      return TrimIfStillDue(turn, candidate.log, target);
    });
  }
  RunInSmallSteps(trims);
}

absl::Status Janitor::FindHolders(std::span<Candidate> candidates) {
  auto next = candidates.begin();
  const auto find_some = [&](Turn& turn) {
    for (size_t rows = 0; next != candidates.end() && rows < kCursorsPerTurn;
         ++next) {
      const State::Log* const log = turn.state().FindById(next->log.id);
      if (log == nullptr) continue;
      rows += 1 + log->cursors.size() + log->queues.size();
      if (const auto holder = turn.state().Holder(*log)) {
        next->held_from = holder->lsn;
      }
    }
    return absl::OkStatus();
  };
  while (next != candidates.end())
    FIRMLOG_RETURN_IF_ERROR(runner_.Read(find_some));
  return absl::OkStatus();
}

std::vector<Janitor::Candidate> Janitor::FindCandidates() {
  archive_.CatchUp();
  std::vector<LogView> logs = archive_.catalog().Views(HasRetention);
  if (oldest_.size() > 2 * logs.size()) oldest_.clear();
  std::vector<Candidate> candidates;
  for (LogView& log : logs) {
    if (log.first.lsn == log.end.lsn) continue;
    const std::optional<int64_t> expired_before = ExpiredBefore(log);
    if (expired_before || IsOverSize(log) || log.settings.trim_consumed) {
      candidates.push_back({std::move(log), expired_before});
    }
  }
  return candidates;
}

// Null if no record can be too old.
std::optional<int64_t> Janitor::ExpiredBefore(const LogView& log) {
  const uint64_t age = log.settings.max_age_seconds;
  if (age == 0 || std::cmp_greater(age, clock_.Now() / kNanosPerSecond)) {
    return std::nullopt;
  }
  const int64_t cutoff = clock_.Ago(std::chrono::seconds(age));
  Oldest& oldest = oldest_[log.id];
  if (oldest.lsn != log.first.lsn) {
    Scanner scanner(archive_, log);
    const absl::StatusOr<Frame> frame = scanner.FrameAt(log.first);
    if (!frame.ok()) return cutoff;
    oldest = {log.first.lsn, frame->stored.time_unix_nanos};
  }
  if (oldest.time >= cutoff) return std::nullopt;
  return cutoff;
}

absl::StatusOr<Position> Janitor::FindTarget(const Candidate& candidate) {
  const LogView& log = candidate.log;
  Scanner scanner(archive_, log);
  // By the time a chunk has been fetched, a busy log's target is in the next.
  scanner.LetSeeksFallShort();
  if (candidate.held_from.has_value() &&
      (log.settings.trim_consumed || *candidate.held_from <= log.first.lsn)) {
    return scanner.SeekLsn(*candidate.held_from);
  }
  Position target = log.first;
  if (candidate.expired_before.has_value()) {
    FIRMLOG_ASSIGN_OR_RETURN(target,
                             scanner.SeekTime(*candidate.expired_before));
  }
  if (IsOverSize(log) &&
      log.end.offset - target.offset > log.settings.max_bytes) {
    FIRMLOG_ASSIGN_OR_RETURN(
        target, scanner.SeekOffset(log.end.offset - log.settings.max_bytes));
    // The newest record stays, however large it is.
    if (target.lsn == log.end.lsn) {
      FIRMLOG_ASSIGN_OR_RETURN(target, scanner.SeekLsn(log.end.lsn - 1));
    }
  }
  if (candidate.held_from.has_value() && *candidate.held_from < target.lsn) {
    return scanner.SeekLsn(*candidate.held_from);
  }
  return target;
}

// The quiet spell is counted in steps as well as by the clock, so that neither
// downtime nor a jump of the clock takes a client's chance to retry.
void Janitor::ExpireProducers(int64_t now) {
  step_times_.push_back(now);
  if (step_times_.size() <= kTemporaryProducerSeconds) return;
  const int64_t cutoff =
      std::min(*std::ranges::min_element(step_times_),
               now - kTemporaryProducerSeconds * kNanosPerSecond);
  step_times_.pop_front();
  if (steps_++ % kStepsPerProducerSweep == 0) DeleteExpiredProducers(cutoff);
}

void Janitor::DeleteExpiredProducers(int64_t cutoff) {
  const Expiry expiry{cutoff, limits_.producers_per_log() / 2};
  uint32_t page = 0;
  do {
    std::vector<ProducerName> expired;
    const absl::Status status = runner_.Read([&](Turn& turn) {
      page = FindExpiredProducers(turn.state(), page, expiry, expired);
      return absl::OkStatus();
    });
    if (!status.ok()) return;
    // On a full disk, the journal's headroom is for trims.
    std::vector<Command> deletes;
    deletes.reserve(expired.size());
    for (const ProducerName& producer : expired) {
      deletes.emplace_back(
          Priority::kAppend,
          std::bind_front(DeleteIfStillExpired, std::cref(producer), expiry));
    }
    RunInSmallSteps(deletes);
  } while (page != 0);
}

// By steps alone: no clock, right or wrong, can take a chance to retry.
void Janitor::ForgetIdleClients() {
  if (++steps_to_look_ < kStepsPerLookAtClients) return;
  steps_to_look_ = 0;
  std::optional<uint64_t> cutoff;
  if (client_uses_.size() * kStepsPerLookAtClients >=
      kTemporaryProducerSeconds) {
    cutoff = client_uses_.front();
    client_uses_.pop_front();
  }
  bool any_idle = false;
  const absl::Status status = runner_.Read([&](Turn& turn) {
    const ClientTable& clients = turn.state().clients();
    client_uses_.push_back(clients.uses());
    any_idle = cutoff.has_value() && !clients.IdleSince(*cutoff, 1).empty();
    return absl::OkStatus();
  });
  // Only time in which this member could have been asked counts.
  if (!status.ok()) return client_uses_.clear();

  const auto forget_some = [&](Turn& turn) {
    const std::string ids =
        turn.state().clients().IdleSince(*cutoff, ForgetClientsEntry::kMost);
    return ids.empty() ? absl::NotFoundError("no client is idle")
                       : turn.Write(ForgetClientsEntry{ids});
  };
  while (any_idle) {
    // On a full disk, the journal's headroom is for trims.
    std::vector<Command> commands(kCommandsAtOnce,
                                  Command(Priority::kAppend, forget_some));
    runner_.RunAll(commands);
    any_idle = commands.back().status.ok();
  }
}

}  // namespace firmlog::engine
