// Engine: opening, closing, appending and reading.

#include "server/engine/engine.h"

#include <utility>

#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "firmlog/limits.h"
#include "pmem/check.h"
#include "server/engine/base/errors.h"
#include "server/engine/core.h"
#include "server/engine/match/matcher.h"
#include "server/engine/read/log_reader.h"
#include "server/engine/read/scanner.h"

namespace firmlog::engine {
namespace {

absl::Status CheckKeySize(std::string_view key) {
  if (key.size() <= kMaxKeyBytes) return absl::OkStatus();
  return Refusal(Reason::kTooLarge,
                 absl::StrFormat("the key has %d bytes, and the limit is %d",
                                 key.size(), kMaxKeyBytes));
}

absl::Status CheckReadOptions(const ReadOptions& options) {
  const int starts =
      int{options.from_lsn != 0} + int{options.since_unix_nanos.has_value()} +
      int{options.last.has_value()} + int{!options.cursor.empty()};
  if (starts > 1) {
    return Refusal(Reason::kInvalidArgument,
                   "a read starts at one of an LSN, a time, the last records "
                   "and a cursor");
  }
  return CheckKeySize(options.key);
}

absl::Status CheckTakesAppends(const Signals& signals) {
  if (signals.health.failed())
    return DiskFailed(signals.health.failure(), Outcome::kNotWritten);
  return signals.health.disk_full() ? NoRoom(signals.health.stall_cause())
                                    : absl::OkStatus();
}

// A stale read makes do with what its member has.
absl::StatusOr<uint64_t> SettledEndOf(Core& core, bool stale, LogRef log) {
  if (stale) {
    core.archive().CatchUp();
    FIRMLOG_ASSIGN_OR_RETURN(const LogView view,
                             core.archive().catalog().View(log));
    return view.end.lsn;
  }
  return PendingOr<uint64_t>(core, std::nullopt, log,
                             [](Turn& turn, const State::Log& found) {
                               return turn.state().Row(found).end.lsn;
                             })
      .Wait();
}

// What the state says of where a read starts.
struct ReadStart {
  uint64_t log_id = 0;
  uint64_t from_lsn = 0;
  std::optional<KeySnapshot> key;  // If it has one, and the log indexes keys.
};

PendingOr<ReadStart> FindStart(Core& core, LogRef log,
                               const ReadOptions& options) {
  const auto find = [log, options](
                        Turn& turn,
                        const State::Log& found) -> absl::StatusOr<ReadStart> {
    const State& state = turn.state();
    const LogRow& row = state.Row(found);
    ReadStart start{row.id, options.from_lsn};
    if (!options.key.empty() && row.settings.index_keys != 0) {
      start.key = {state.FindKey(found, options.key), row.end};
    }
    if (options.cursor.empty()) return start;
    const CursorRow* const cursor = state.FindCursor(found, options.cursor);
    if (cursor == nullptr) return MissingCursor(log.name, options.cursor);
    start.from_lsn = cursor->next_lsn;
    return start;
  };
  return {core, std::nullopt, log, find};
}

}  // namespace

absl::StatusOr<std::unique_ptr<Engine>> Engine::Open(pmem::Medium& medium,
                                                     Options options) {
  FIRMLOG_ASSIGN_OR_RETURN(auto core, Core::Open(medium, std::move(options)));
  FIRMLOG_RETURN_IF_ERROR(core->Start());
  return std::make_unique<Engine>(std::move(core));
}

Engine::Engine(std::unique_ptr<Core> core) : core_(std::move(core)) {}

Engine::~Engine() = default;

absl::Status Engine::Close() { return core_->Close(); }

void Engine::Submit(std::span<AppendRequest* const> requests) {
  core_->sequencer().SubmitAppends(requests);
}

void Engine::SetSource(Source* source) {
  Command command(std::nullopt, [](Turn&) { return absl::OkStatus(); });
  command.source = source;
  core_->RunAll({&command, 1});
}

void Engine::Wake() { core_->signals().sequencer.Wake(); }

void Engine::EndColdWork() { core_->EndColdWork(); }

void Engine::DismissReaders(const absl::Status& cause) {
  core_->signals().readers.Dismiss(cause, /*stale_ones_too=*/false);
  core_->archive().watchers().WakeOverdue();
}

void Engine::CountRefusal(const absl::Status& refusal) {
  core_->signals().measurements.TurnAway(refusal);
}

Observer& Engine::observer() { return core_->observer(); }

bool Engine::replicated() const {
  return core_->options().replication != nullptr;
}

ServerInfo Engine::GetInfo() const {
  const Signals& signals = core_->signals();
  const absl::Status refusal = CheckTakesAppends(signals);
  return {
      .version = FIRMLOG_VERSION,
      .store_id = pmem::FormatStoreId(core_->store().id),
      .medium = std::string(core_->medium().traits().name),
      .survives = core_->survives_power_loss() ? "power loss" : "process crash",
      .journal_bytes = core_->journal().geometry().total_bytes(),
      .journal_used_bytes = core_->journal().used_bytes(),
      .log_count = signals.measurements.log_count.get(),
      .appended_batches = signals.measurements.appended_batches.get(),
      .appended_records = signals.measurements.appended_records.get(),
      .barriers = signals.measurements.barriers.get(),
      .disk_full = HasReason(refusal, Reason::kDiskFull),
      .format_level = static_cast<uint32_t>(signals.measurements.level.get()),
      .refusal = refusal};
}

PendingOr<uint64_t> Engine::GetLatest(
    LogRef log, std::string_view key,
    const std::function<void(const StoredRecord&)>& visit) {
  if (key.empty()) return Refusal(Reason::kInvalidArgument, "the key is empty");
  FIRMLOG_RETURN_IF_ERROR(CheckKeySize(key));
  const ReadOptions options{.key = std::string(key)};
  const auto read =
      [=, this](absl::StatusOr<ReadStart> start) -> absl::StatusOr<uint64_t> {
    for (uint64_t trimmed_lsn = 0;;) {
      FIRMLOG_RETURN_IF_ERROR(start.status());
      if (!start->key.has_value()) return NoKeyIndex(log.name);
      const Position last = start->key->last;
      if (last.lsn == 0 || last.lsn == trimmed_lsn) return last.lsn;

      const LogRef found{log.name, start->log_id};
      Archive& archive = core_->archive();
      archive.CatchUp();
      FIRMLOG_ASSIGN_OR_RETURN(LogView view, archive.catalog().View(found));
      Scanner scanner(archive, std::move(view));
      const absl::StatusOr<Frame> frame = scanner.FrameAt(last);
      if (frame.ok()) {
        visit(frame->stored);
        return last.lsn;
      }
      if (!HasReason(frame.status(), Reason::kTrimmed)) return frame.status();
      // The key may have had a newer record before this one was trimmed.
      trimmed_lsn = last.lsn;
      start = FindStart(*core_, found, options).Wait();
    }
  };
  return FindStart(*core_, log, options).Then(read);
}

PendingOr<std::unique_ptr<Reader>> Engine::NewReader(LogRef log,
                                                     const ReadOptions& given) {
  const ReadOptions options = WithKeyOfFilters(given);
  FIRMLOG_RETURN_IF_ERROR(CheckReadOptions(options));
  const bool stale =
      replicated() && options.allow_stale && options.cursor.empty();
  const auto open = [=, this](const absl::StatusOr<ReadStart>& start)
      -> absl::StatusOr<std::unique_ptr<Reader>> {
    FIRMLOG_RETURN_IF_ERROR(start.status());
    ReadOptions resolved = options;
    resolved.cursor.clear();
    resolved.from_lsn = start->from_lsn;
    resolved.allow_stale = stale;
    return OpenLogReader(
        core_->archive(), {log.name, start->log_id}, resolved, start->key,
        core_->tuning().key_history_span,
        std::bind_front(SettledEndOf, std::ref(*core_), stale));
  };
  // A stale read goes by the archive alone, and so scans for a key.
  const bool archive_will_do =
      replicated() ? stale && core_->signals().readers.readable.load()
                   : options.cursor.empty() && options.key.empty();
  return (archive_will_do
              ? PendingOr<ReadStart>(ReadStart{log.id, options.from_lsn})
              : FindStart(*core_, log, options))
      .Then(open);
}

}  // namespace firmlog::engine
