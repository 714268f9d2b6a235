#include "server/engine/sequencer/cursor_rules.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "firmlog/limits.h"
#include "firmlog/names.h"
#include "pmem/check.h"
#include "server/engine/base/errors.h"

namespace firmlog::engine {
namespace {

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

absl::StatusOr<SetCursorEntry> PlanCursorMove(const State& state,
                                              const CursorMove& move) {
  const auto& [log, name, update, rights, note] = move;
  FIRMLOG_CHECK(note.value_or("").size() <= kMaxCursorNoteBytes);
  FIRMLOG_RETURN_IF_ERROR(CheckCursorName(name));
  FIRMLOG_ASSIGN_OR_RETURN(const State::Log* const found, state.Find(log));
  const LogRow& row = state.Row(*found);
  const CursorRow* const current = state.FindCursor(*found, name);
  const bool holds =
      update.holds.value_or(current != nullptr && current->holds != 0);
  FIRMLOG_ASSIGN_OR_RETURN(const uint64_t owner,
                           OwnerAfter(rights, row, name, current, holds));
  if (update.fence_token != 0 && update.fence_token != row.fence_token) {
    return WrongFenceToken(log.name, update.fence_token, row.fence_token);
  }
  const uint64_t actual = current == nullptr ? 0 : current->next_lsn;
  if (update.expected_next_lsn.value_or(actual) != actual) {
    return Refusal(
        Reason::kConflict,
        absl::StrFormat("conflict: cursor %s of log %s is at %d, not %d",
                        Quote(name), Quote(log.name), actual,
                        update.expected_next_lsn.value_or(0)),
        actual);
  }
  const uint64_t lsn = update.next_lsn == 0 ? row.first.lsn : update.next_lsn;
  if (lsn > row.end.lsn) return PastTheEnd(log.name, lsn, row.end.lsn);
  if (holds && lsn < row.first.lsn)
    return Trimmed(log.name, lsn, row.first.lsn);
  return SetCursorEntry{row.id, name, lsn, holds, owner, note};
}

absl::StatusOr<size_t> CountNewCursors(
    const State& state, const StateLimits& limits,
    std::span<const SetCursorEntry> entries) {
  std::map<uint64_t, size_t> by_log;
  size_t count = 0;
  for (const SetCursorEntry& entry : entries) {
    const State::Log& log = *state.FindById(entry.log_id);
    if (state.FindCursor(log, entry.name) != nullptr) continue;
    if (log.cursors.size() + ++by_log[entry.log_id] > kMaxCursorsPerLog) {
      return LimitReached("cursors on one log", kMaxCursorsPerLog,
                          "delete some");
    }
    if (state.counts().cursors + ++count > limits.cursors) {
      return LimitReached("cursors in the store", limits.cursors,
                          "delete some, or raise --max-cursors");
    }
  }
  return count;
}

}  // namespace firmlog::engine
