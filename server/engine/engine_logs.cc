// Engine: making, changing, fencing, trimming and deleting logs.

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "firmlog/limits.h"
#include "firmlog/names.h"
#include "pmem/check.h"
#include "server/engine/base/errors.h"
#include "server/engine/core.h"
#include "server/engine/engine.h"
#include "server/engine/read/scanner.h"

namespace firmlog::engine {
namespace {

constexpr size_t kListedRowsPerTurn = 1024;

LogInfo InfoOf(const State& state, const State::Log& log) {
  const LogRow& row = state.Row(log);
  const std::optional<State::Hold> holder = state.Holder(log);
  return {.name = std::string(row.name.view()),
          .id = row.id,
          .first_lsn = row.first.lsn,
          .next_lsn = row.end.lsn,
          .stored_bytes = row.stored_bytes(),
          .created_unix_nanos = row.created_time,
          .last_append_unix_nanos = row.last_time,
          .fence_token = row.fence_token,
          .key_count = row.key_count,
          .settings = row.settings.Get(),
          .held_by = holder ? holder->Describe() : "",
          .previous_id = row.previous_id,
          .rewound_to_lsn = row.rewound_to_lsn};
}

// It takes the catalog's lock, and so is not for the sequencer.
void AddFootprint(const ReadableCatalog& catalog, LogInfo& log) {
  const Footprint footprint = catalog.FootprintOf(log.id);
  log.disk_bytes = footprint.DiskBytes(log.stored_bytes);
  log.tiered_bytes = footprint.object_bytes;
}

PendingOr<LogInfo> WithFootprint(Core& core, PendingOr<LogInfo> pending) {
  return std::move(pending).Then([&core](absl::StatusOr<LogInfo> log) {
    if (log.ok()) AddFootprint(core.archive().catalog(), *log);
    return log;
  });
}

absl::Status CheckSettings(const LogSettings& settings) {
  if (settings.forget_keys && !settings.index_keys) {
    return Refusal(Reason::kInvalidArgument,
                   "only a log that indexes keys can forget them");
  }
  if (settings.when_full == WhenFull::kDropOldest ||
      settings.when_full == WhenFull::kRefuse) {
    return absl::OkStatus();
  }
  return Refusal(Reason::kInvalidArgument, "unknown value of when_full");
}

absl::Status CheckRoomForNote(const State& state, const Note& note) {
  const size_t bytes = note.value_or("").size();
  FIRMLOG_CHECK(bytes <= kMaxLogNoteBytes);
  return state.MayGrowBy(state.heap().NewPagesFor(kNoteRow, sizeof(NoteRow),
                                                  NoteRow::CountFor(bytes)))
             ? absl::OkStatus()
             : state.NoRoomError();
}

ListedLog Listed(const State& state, const State::Log& log,
                 const std::optional<std::string>& cursor) {
  const uint64_t id = state.Row(log).id;
  ListedLog listed{InfoOf(state, log), state.notes().Get(id, ""),
                   state.WritersLead(log)};
  if (!cursor) return listed;
  for (auto next = log.cursors.lower_bound(*cursor);
       next != log.cursors.end() && (cursor->empty() || next->first == *cursor);
       ++next) {
    const CursorRow& row = state.Cursor(next->second);
    listed.cursors.push_back({next->first, row.next_lsn, row.holds != 0,
                              state.notes().Get(id, next->first)});
  }
  return listed;
}

absl::Status ProtectedError(const LogRow& row) {
  return Refusal(Reason::kProtected,
                 absl::StrFormat("log %s is protected: lift that first",
                                 Quote(row.name.view())));
}

absl::Status CheckMayDrop(const LogRow& row, uint64_t fence_token) {
  if (row.settings.is_protected != 0) return ProtectedError(row);
  if (fence_token == row.fence_token) return absl::OkStatus();
  return WrongFenceToken(row.name.view(), fence_token, row.fence_token);
}

// Whether retention could drop a record or a key under `after` that `before`
// keeps.
bool KeepsLess(const LogSettings& before, const LogSettings& after) {
  // 0 is no limit.
  const auto lower = [](uint64_t from, uint64_t to) {
    return to != 0 && (from == 0 || to < from);
  };
  return lower(before.max_age_seconds, after.max_age_seconds) ||
         lower(before.max_bytes, after.max_bytes) ||
         (before.when_full != after.when_full &&
          after.when_full == WhenFull::kDropOldest) ||
         (after.trim_consumed && !before.trim_consumed) ||
         (after.forget_keys && !before.forget_keys);
}

LogSettings Updated(LogSettings settings, const SettingsUpdate& update) {
  settings.max_age_seconds =
      update.max_age_seconds.value_or(settings.max_age_seconds);
  settings.max_bytes = update.max_bytes.value_or(settings.max_bytes);
  settings.when_full = update.when_full.value_or(settings.when_full);
  settings.trim_consumed =
      update.trim_consumed.value_or(settings.trim_consumed);
  settings.is_protected = update.is_protected.value_or(settings.is_protected);
  settings.forget_keys = update.forget_keys.value_or(settings.forget_keys);
  return settings;
}

}  // namespace

PendingOr<LogInfo> Engine::CreateLog(std::string_view name,
                                     const LogSettings& settings, Note note) {
  FIRMLOG_RETURN_IF_ERROR(CheckLogName(name));
  FIRMLOG_RETURN_IF_ERROR(CheckSettings(settings));
  const auto create = [=, this](Turn& turn) -> absl::StatusOr<LogInfo> {
    const State& state = turn.state();
    if (const State::Log* const existing = state.FindByName(name)) {
      return Refusal(Reason::kLogExists,
                     absl::StrFormat("log %s exists already", Quote(name)),
                     state.Row(*existing).id);
    }
    const uint64_t limit = core_->options().limits.logs;
    if (state.logs().size() >= limit)
      return LimitReached("logs", limit, "delete some, or raise --max-logs");
    if (!state.HasRoomForRow(kLogRow, sizeof(LogRow)))
      return state.NoRoomError();
    FIRMLOG_RETURN_IF_ERROR(CheckRoomForNote(state, note));
    FIRMLOG_RETURN_IF_ERROR(turn.Write(CreateLogEntry{
        core_->NumberAfter(state.counters().last_log_id), name,
        StoredSettings::From(settings), core_->signals().clock.Now(), note}));
    return InfoOf(state, *state.FindByName(name));
  };
  return {*core_, Priority::kChange, create};
}

PendingOr<LogInfo> Engine::UpdateLog(LogRef log, const SettingsUpdate& update,
                                     Note note) {
  const auto change = [=](Turn& turn,
                          const State::Log& found) -> absl::StatusOr<LogInfo> {
    const LogRow& row = turn.state().Row(found);
    LogSettings before = row.settings.Get();
    const LogSettings after = Updated(before, update);
    FIRMLOG_RETURN_IF_ERROR(CheckSettings(after));
    // Or shorter retention would be a way round the protection.
    if (std::exchange(before.is_protected, after.is_protected) &&
        (before != after || note)) {
      return ProtectedError(row);
    }
    if (update.fence_token != row.fence_token &&
        (update.fence_token != 0 || KeepsLess(before, after))) {
      return WrongFenceToken(log.name, update.fence_token, row.fence_token);
    }
    if (before.forget_keys && !after.forget_keys && found.key_floor == 0 &&
        !turn.state().HasRoomForRow(kKeyFloorRow, sizeof(KeyFloorRow))) {
      return turn.state().NoRoomError();
    }
    FIRMLOG_RETURN_IF_ERROR(CheckRoomForNote(turn.state(), note));
    FIRMLOG_RETURN_IF_ERROR(
        turn.Write(UpdateLogEntry{row.id, StoredSettings::From(after), note}));
    return InfoOf(turn.state(), found);
  };
  return WithFootprint(*core_, {*core_, Priority::kChange, log, change});
}

Pending<absl::Status> Engine::DeleteLog(LogRef log, uint64_t fence_token) {
  const auto drop = [=, this](Turn& turn, const State::Log& found) {
    const LogRow& row = turn.state().Row(found);
    FIRMLOG_RETURN_IF_ERROR(CheckMayDrop(row, fence_token));
    // A small delete leaves the store open to older daemons. Where the level
    // cannot rise, a large one is slow, but still frees space.
    const bool later = turn.state().LeavesMuchToSweep(
                           found, core_->tuning().pages_swept_at_once) &&
                       turn.RaiseLevel(kSweepingLevel).ok();
    return turn.Write(DeleteLogEntry{row.id, later});
  };
  return {*core_, Priority::kReclaim, log, drop};
}

PendingOr<LogInfo> Engine::DescribeLog(LogRef log) {
  const auto describe = [](Turn& turn, const State::Log& found) {
    return InfoOf(turn.state(), found);
  };
  return WithFootprint(*core_, {*core_, std::nullopt, log, describe});
}

absl::StatusOr<LogPage> Engine::ListLogs(std::string_view prefix,
                                         size_t page_size,
                                         std::string_view page_token) {
  if (page_size == 0 || page_size > kMaxListPageLogs) {
    page_size = kMaxListPageLogs;
  }
  LogPage page;
  FIRMLOG_RETURN_IF_ERROR(core_->Read([&](Turn& turn) {
    // The token is the first name of the next page.
    const State::Logs& logs = turn.state().logs();
    size_t cursors = 0;
    for (auto next = logs.lower_bound(std::max(prefix, page_token));
         next != logs.end() && next->first.starts_with(prefix); ++next) {
      if (page.logs.size() == page_size || cursors >= kCursorsPerTurn) {
        page.next_page_token = next->first;
        break;
      }
      cursors += next->second.cursors.size() + next->second.queues.size();
      page.logs.push_back(InfoOf(turn.state(), next->second));
    }
    return absl::OkStatus();
  }));
  for (LogInfo& log : page.logs) AddFootprint(core_->archive().catalog(), log);
  return page;
}

absl::Status Engine::List(const Listing& listing,
                          absl::FunctionRef<void(ListedLog)> visit) {
  std::vector<Listing::Range> ranges(listing.ranges.rbegin(),
                                     listing.ranges.rend());
  while (!ranges.empty()) {
    std::vector<ListedLog> page;
    Command command(std::nullopt, [&](Turn& turn) {
      const State::Logs& logs = turn.state().logs();
      for (size_t rows = 0; !ranges.empty() && rows < kListedRowsPerTurn;
           ++rows) {
        Listing::Range& range = ranges.back();
        const auto next = logs.lower_bound(range.begin);
        if (next == logs.end() || next->first >= range.end) {
          ranges.pop_back();
          continue;
        }
        page.push_back(Listed(turn.state(), next->second, listing.cursor));
        rows += page.back().cursors.size() + next->second.cursors.size() / 16;
        range.begin = next->first + '\0';
      }
      return absl::OkStatus();
    });
    command.allow_stale = listing.allow_stale;
    core_->RunAll({&command, 1});
    FIRMLOG_RETURN_IF_ERROR(command.status);
    for (ListedLog& log : page) visit(std::move(log));
  }
  return absl::OkStatus();
}

PendingOr<FenceResult> Engine::Fence(LogRef log,
                                     std::optional<uint64_t> expected_token) {
  const auto fence =
      [=, this](Turn& turn,
                const State::Log& found) -> absl::StatusOr<FenceResult> {
    const LogRow& row = turn.state().Row(found);
    if (expected_token.has_value() && *expected_token != row.fence_token) {
      return WrongFenceToken(log.name, *expected_token, row.fence_token);
    }
    const FenceResult result{
        core_->NumberAfter(turn.state().counters().last_fence_token),
        row.end.lsn};
    FIRMLOG_RETURN_IF_ERROR(turn.Write(FenceEntry{row.id, result.fence_token}));
    return result;
  };
  return {*core_, Priority::kChange, log, fence};
}

// The entry needs the record's offset, and finding that may wait for the disk.
// So it is found between two turns, and the second checks everything again.
absl::StatusOr<TrimResult> Engine::Trim(LogRef log, uint64_t before_lsn,
                                        uint64_t fence_token) {
  TrimResult result;
  Position target;
  const auto try_trim = [&](Turn& turn, const State::Log& found) {
    const LogRow& row = turn.state().Row(found);
    log.id = row.id;
    FIRMLOG_RETURN_IF_ERROR(CheckMayDrop(row, fence_token));
    if (before_lsn > row.end.lsn) {
      return PastTheEnd(log.name, before_lsn, row.end.lsn);
    }
    const std::optional<State::Hold> holder = turn.state().Holder(found);
    if (holder && holder->lsn < before_lsn) {
      before_lsn = holder->lsn;
      result.held_by = holder->Describe();
    }
    result.first_lsn = row.first.lsn;
    if (before_lsn == row.end.lsn) target = row.end;
    if (before_lsn <= row.first.lsn || target.lsn != before_lsn) {
      return absl::OkStatus();
    }
    result.first_lsn = before_lsn;
    return turn.Write(TrimEntry{row.id, target});
  };

  Archive& archive = core_->archive();
  for (;;) {
    FIRMLOG_RETURN_IF_ERROR(
        Pending<absl::Status>(*core_, Priority::kReclaim, log, try_trim)
            .Wait());
    if (result.first_lsn >= before_lsn) return result;
    archive.CatchUp();
    FIRMLOG_ASSIGN_OR_RETURN(LogView view, archive.catalog().View(log));
    const auto position = Scanner(archive, std::move(view)).SeekLsn(before_lsn);
    if (position.ok()) {
      target = *position;
    } else if (!HasReason(position.status(), Reason::kTrimmed)) {
      return position.status();
    }
  }
}

}  // namespace firmlog::engine
