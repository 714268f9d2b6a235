// Engine: the positions of producers and cursors.

#include <string>
#include <vector>

#include "firmlog/names.h"
#include "pmem/check.h"
#include "server/engine/base/errors.h"
#include "server/engine/core.h"
#include "server/engine/engine.h"
#include "server/engine/sequencer/bound_rules.h"
#include "server/engine/sequencer/cursor_rules.h"

namespace firmlog::engine {
namespace {

CursorInfo CursorInfoOf(const LogRow& log, const CursorRow& cursor) {
  return {std::string(cursor.name.view()), cursor.next_lsn, cursor.holds != 0,
          log.end.lsn - cursor.next_lsn};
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
  const auto set = [move = CursorMove{log, cursor, update, rights},
                    this](Turn& turn) -> absl::StatusOr<CursorInfo> {
    const State& state = turn.state();
    FIRMLOG_ASSIGN_OR_RETURN(const SetCursorEntry entry,
                             PlanCursorMove(state, move));
    FIRMLOG_RETURN_IF_ERROR(CheckEntryBounds(state, core_->options().limits,
                                             {.cursors = {entry}}, {}));
    FIRMLOG_RETURN_IF_ERROR(turn.Write(entry));
    const State::Log& found = *state.FindById(entry.log_id);
    return CursorInfoOf(state.Row(found), *state.FindCursor(found, move.name));
  };
  return {*core_, Priority::kChange, set};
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
