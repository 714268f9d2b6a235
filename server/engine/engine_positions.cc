// Engine: the positions of producers and cursors.

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "firmlog/limits.h"
#include "firmlog/names.h"
#include "pmem/check.h"
#include "server/engine/base/errors.h"
#include "server/engine/core.h"
#include "server/engine/engine.h"

namespace firmlog::engine {
namespace {

CursorInfo CursorInfoOf(const LogRow& log, const CursorRow& cursor) {
  return {std::string(cursor.name.view()), cursor.next_lsn, cursor.holds != 0,
          log.end.lsn - cursor.next_lsn};
}

absl::Status CheckRoomForCursor(const State& state, const State::Log& log,
                                const StateLimits& limits) {
  if (log.cursors.size() >= kMaxCursorsPerLog) {
    return LimitReached("cursors on one log", kMaxCursorsPerLog, "delete some");
  }
  if (state.counts().cursors >= limits.cursors) {
    return LimitReached("cursors in the store", limits.cursors,
                        "delete some, or raise --max-cursors");
  }
  if (!state.HasRoomForRow(kCursorRow, sizeof(CursorRow)))
    return state.NoRoomError();
  return absl::OkStatus();
}

// Never 0, which is nobody.
uint64_t AsOwner(uint64_t digest) {
  return std::max<uint64_t>(digest % (uint64_t{1} << kCursorOwnerBits), 1);
}

// Who owns a cursor once `caller` has set it, if it may. `current` may be null.
absl::StatusOr<uint64_t> OwnerAfter(const CursorRights& caller,
                                    const LogRow& log, std::string_view name,
                                    const CursorRow* current, bool holds) {
  using enum CursorRights::Level;
  const auto deny = [&](const char* why) {
    return Refusal(Reason::kPermissionDenied,
                   absl::StrFormat("%s of log %s %s", Quote(name),
                                   Quote(log.name.view()), why));
  };
  if (current != nullptr && current->holds != 0) {
    const uint64_t owner = current->owner;
    if (owner == 0 && caller.level == kRead) {
      return deny(
          "holds records and has no owner, so it takes the right \"hold\"");
    }
    if (owner != 0 && caller.level != kAdmin &&
        std::ranges::count(caller.identities, owner, AsOwner) == 0) {
      return deny("holds records for another caller");
    }
    return holds ? owner : 0;
  }
  // An admin mostly makes a cursor for somebody else.
  if (!holds || caller.level == kAdmin) return 0;
  if (caller.level == kRead && current != nullptr) {
    return deny(
        "may be another caller's, so to make it hold takes the right \"hold\"");
  }
  if (caller.level == kRead && log.settings.trim_consumed != 0) {
    return deny(
        "would decide which records are dropped, so to make it hold takes the "
        "right \"hold\"");
  }
  return AsOwner(caller.identities.front());
}

}  // namespace

PendingOr<ProducerInfo> Engine::GetProducer(LogRef log,
                                            std::string_view producer) {
  FIRMLOG_RETURN_IF_ERROR(CheckProducerName(producer));
  const auto get = [=](Turn& turn, const State::Log& found) -> ProducerInfo {
    const RowRef ref = turn.state().FindProducer(found, producer);
    if (ref == 0) return {};
    const ProducerRow& row = turn.state().Producer(ref);
    const ProducerBatch& last = row.Batch(0);
    return {row.last_sequence + 1,
            last.first_lsn + (row.last_sequence - row.SequenceOf(last)),
            row.checksum};
  };
  return {*core_, std::nullopt, log, get};
}

Pending<absl::Status> Engine::DeleteProducer(LogRef log,
                                             std::string_view producer) {
  FIRMLOG_RETURN_IF_ERROR(CheckProducerName(producer));
  const auto drop = [=](Turn& turn, const State::Log& found) {
    const State& state = turn.state();
    if (state.FindProducer(found, producer) == 0) return absl::OkStatus();
    return turn.Write(DeleteProducerEntry{state.Row(found).id, producer});
  };
  return {*core_, Priority::kChange, log, drop};
}

PendingOr<CursorInfo> Engine::SetCursor(LogRef log, std::string_view cursor,
                                        const CursorUpdate& update,
                                        const CursorRights& rights) {
  FIRMLOG_RETURN_IF_ERROR(CheckCursorName(cursor));
  const auto set = [=, this](
                       Turn& turn,
                       const State::Log& found) -> absl::StatusOr<CursorInfo> {
    const State& state = turn.state();
    const LogRow& row = state.Row(found);
    const CursorRow* const current = state.FindCursor(found, cursor);
    const bool holds =
        update.holds.value_or(current != nullptr && current->holds != 0);
    FIRMLOG_ASSIGN_OR_RETURN(const uint64_t owner,
                             OwnerAfter(rights, row, cursor, current, holds));
    const uint64_t actual = current == nullptr ? 0 : current->next_lsn;
    if (update.expected_next_lsn.value_or(actual) != actual) {
      return Refusal(
          Reason::kConflict,
          absl::StrFormat("conflict: cursor %s of log %s is at %d, not %d",
                          Quote(cursor), Quote(log.name), actual,
                          update.expected_next_lsn.value_or(0)),
          actual);
    }
    const uint64_t lsn = update.next_lsn == 0 ? row.first.lsn : update.next_lsn;
    if (lsn > row.end.lsn) return PastTheEnd(log.name, lsn, row.end.lsn);
    if (holds && lsn < row.first.lsn) {
      return Trimmed(log.name, lsn, row.first.lsn);
    }
    if (current == nullptr) {
      FIRMLOG_RETURN_IF_ERROR(
          CheckRoomForCursor(state, found, core_->options().limits));
    }
    CursorInfo info{std::string(cursor), lsn, holds, row.end.lsn - lsn};
    FIRMLOG_RETURN_IF_ERROR(
        turn.Write(SetCursorEntry{row.id, cursor, lsn, holds, owner}));
    return info;
  };
  return {*core_, Priority::kChange, log, set};
}

PendingOr<CursorInfo> Engine::GetCursor(LogRef log, std::string_view cursor) {
  const auto get = [=](Turn& turn,
                       const State::Log& found) -> absl::StatusOr<CursorInfo> {
    const CursorRow* const row = turn.state().FindCursor(found, cursor);
    if (row == nullptr) return MissingCursor(log.name, cursor);
    return CursorInfoOf(turn.state().Row(found), *row);
  };
  return {*core_, std::nullopt, log, get};
}

// It may be what holds back a trim, so it has the priority of one.
Pending<absl::Status> Engine::DeleteCursor(LogRef log,
                                           std::string_view cursor) {
  const auto drop = [=](Turn& turn, const State::Log& found) {
    if (turn.state().FindCursor(found, cursor) == nullptr) {
      return MissingCursor(log.name, cursor);
    }
    return turn.Write(DeleteCursorEntry{turn.state().Row(found).id, cursor});
  };
  return {*core_, Priority::kReclaim, log, drop};
}

absl::StatusOr<std::vector<CursorInfo>> Engine::ListCursors(LogRef log) {
  const auto list = [](Turn& turn, const State::Log& found) {
    const State& state = turn.state();
    std::vector<CursorInfo> cursors;
    cursors.reserve(found.cursors.size());
    for (const auto& [name, row] : found.cursors) {
      cursors.push_back(CursorInfoOf(state.Row(found), state.Cursor(row)));
    }
    return cursors;
  };
  return PendingOr<std::vector<CursorInfo>>(*core_, std::nullopt, log, list)
      .Wait();
}

}  // namespace firmlog::engine
