#include "server/engine/state/queue_table.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace firmlog::engine {

QueueTable::QueueTable(RowHeap& heap) : heap_(heap) {
  heap_.ForEach(kQueueRow, [this](RowRef row) {
    queues_[heap_.Get<QueueRow>(row).id].row = row;
  });
  const auto owner_of = [this](RowRef row) {
    const auto found = queues_.find(heap_.Get<uint64_t>(row));
    had_dead_rows_ |= found == queues_.end();
    return found == queues_.end() ? nullptr : &found->second;
  };
  heap_.ForEach(kFinishedRow, [&](RowRef row) {
    if (Queue* const queue = owner_of(row)) {
      queue->finished.emplace(Finished(row).begin, row);
    }
  });
  heap_.ForEach(kAttemptsRow, [&](RowRef row) {
    if (Queue* const queue = owner_of(row)) {
      const AttemptsFields& fields = heap_.Get<AttemptsRow>(row).fields;
      queue->attempts.emplace(fields.lsn, row);
      Count(*queue, fields.standing, 1);
    }
  });
}

const QueueTable::Queue* QueueTable::Find(uint64_t id) const {
  const auto found = queues_.find(id);
  return found == queues_.end() ? nullptr : &found->second;
}

bool QueueTable::IsPassed(const Queue& queue, uint64_t lsn) const {
  if (lsn < Row(queue).floor) return true;
  const auto after = queue.finished.upper_bound(lsn);
  if (after == queue.finished.begin()) return false;
  const FinishedRow& row = Finished(std::prev(after)->second);
  const uint64_t bit = lsn - row.begin;
  return bit < FinishedRow::kSpan ? (row.bits[bit / 64] >> bit % 64 & 1) != 0
                                  : lsn < row.end;
}

bool QueueTable::IsFinished(const Queue& queue, uint64_t lsn) const {
  return IsPassed(queue, lsn) && !queue.attempts.contains(lsn);
}

bool QueueTable::IsRejected(const Queue& queue, uint64_t lsn) const {
  const auto noted = queue.attempts.find(lsn);
  return noted != queue.attempts.end() &&
         heap_.Get<AttemptsRow>(noted->second).fields.standing ==
             Standing::kRejected;
}

uint64_t QueueTable::Floor(const Queue& queue) const {
  const uint64_t floor = Row(queue).floor;
  return queue.attempts.empty()
             ? floor
             : std::min(floor, queue.attempts.begin()->first);
}

SetQueueEntry QueueTable::EntryFor(const Queue& queue) const {
  const QueueRow& row = Row(queue);
  return {{.log_id = row.log_id,
           .id = row.id,
           .floor = Floor(queue),
           .term = row.term,
           .redriven = row.redriven,
           .settings = row.settings},
          row.name.view(),
          row.dead_letter_log.view()};
}

void QueueTable::Set(const SetQueueEntry& entry) {
  const QueueFields& fields = entry.fields;
  const auto [place, is_new] = queues_.try_emplace(fields.id);
  if (is_new) place->second.row = heap_.Allocate(kQueueRow, sizeof(QueueRow));
  QueueRow& row = heap_.Edit<QueueRow>(place->second.row);
  if (is_new) {
    row.log_id = fields.log_id;
    row.id = fields.id;
    row.floor = row.passed = fields.floor;
    row.name.Set(entry.name);
  }
  if (fields.term != row.term) {
    row.previous_term = std::exchange(row.term, fields.term);
    row.is_open = 1;
  }
  row.redriven = fields.redriven;
  row.settings = fields.settings;
  row.dead_letter_log = {};
  row.dead_letter_log.Set(entry.dead_letter_log);
}

bool QueueTable::Delete(uint64_t id) {
  const Queue queue = std::move(queues_.extract(id).mapped());
  heap_.Free(queue.row);
  return !queue.finished.empty() || !queue.attempts.empty();
}

void QueueTable::SweepPage(uint32_t page) {
  heap_.ForEachIn(page, [this](RowRef row) {
    if (!queues_.contains(heap_.Get<uint64_t>(row))) heap_.Free(row);
  });
}

void QueueTable::Apply(const ProgressEntry& entry) {
  Queue& queue = queues_.at(entry.fields.queue_id);
  entry.ForEachAttempts(
      [&](const AttemptsFields& fields, std::string_view error) {
        // A dead letter may be forged, and name a record that is under way.
        if (entry.fields.redrives != Redrives::kDeadLetters ||
            IsFinished(queue, fields.lsn)) {
          Note(queue, fields, error);
        }
      });
  uint64_t finished = 0;
  entry.ForEachFinished(
      [&](uint64_t lsn) { finished += Finish(queue, lsn) ? 1 : 0; });
  QueueRow& row = EditProgress(queue);
  row.passed += finished;
  row.counts.done += entry.fields.added.done;
  row.counts.retries += entry.fields.added.retries;
  row.counts.dead += entry.fields.added.dead;
  row.counts.lost += entry.fields.added.lost;
  if (entry.fields.redrives == Redrives::kNothing) return;
  QueueRow& redriven = heap_.Edit<QueueRow>(queue.row);
  redriven.redriven = entry.fields.redriven;
  redriven.is_open = 0;
}

void QueueTable::Count(Queue& queue, Standing standing, int change) {
  if (standing == Standing::kLeased) queue.leased += change;
  if (standing == Standing::kRejected) queue.rejected += change;
}

void QueueTable::Note(Queue& queue, const AttemptsFields& fields,
                      std::string_view error) {
  const auto [place, is_new] = queue.attempts.try_emplace(fields.lsn);
  if (is_new) {
    if (IsPassed(queue, fields.lsn)) --EditProgress(queue).passed;
    place->second = heap_.Allocate(kAttemptsRow, sizeof(AttemptsRow));
  }
  AttemptsRow& row = heap_.Edit<AttemptsRow>(place->second);
  if (!is_new) Count(queue, row.fields.standing, -1);
  row = {.queue_id = Row(queue).id, .fields = fields};
  error.copy(row.error.data(), row.error.size());
  Count(queue, fields.standing, 1);
}

bool QueueTable::Finish(Queue& queue, uint64_t lsn) {
  const auto noted = queue.attempts.find(lsn);
  const bool was_noted = noted != queue.attempts.end();
  if (was_noted) {
    Count(queue, heap_.Get<AttemptsRow>(noted->second).fields.standing, -1);
    heap_.Free(noted->second);
    queue.attempts.erase(noted);
  }
  if (IsPassed(queue, lsn)) return was_noted;
  if (lsn == Row(queue).floor) {
    RaiseFloor(queue, lsn + 1);
  } else {
    SetBit(queue, lsn);
  }
  return true;
}

void QueueTable::RaiseFloor(Queue& queue, uint64_t floor) {
  while (!queue.finished.empty() && queue.finished.begin()->first <= floor) {
    const RowRef first = queue.finished.begin()->second;
    floor = Finished(first).NextUnfinished(floor);
    if (floor < Finished(first).end) break;
    heap_.Free(first);
    queue.finished.erase(queue.finished.begin());
  }
  EditProgress(queue).floor = floor;
}

void QueueTable::SetBit(Queue& queue, uint64_t lsn) {
  const uint64_t bit = lsn % FinishedRow::kSpan;
  const uint64_t begin = lsn - bit;
  const auto [place, is_new] = queue.finished.try_emplace(begin);
  if (is_new) place->second = heap_.Allocate(kFinishedRow, sizeof(FinishedRow));
  FinishedRow& row = heap_.Edit<FinishedRow>(place->second);
  if (is_new) row = {Row(queue).id, begin, begin + FinishedRow::kSpan};
  uint64_t& word = row.bits[bit / 64];
  word |= uint64_t{1} << bit % 64;
  if (word == UINT64_MAX && row.full()) MergeFullRow(queue, begin);
}

// A full row lives on only where the span before it is wholly unfinished.
void QueueTable::MergeFullRow(Queue& queue, uint64_t begin) {
  const auto join_to_previous = [&](uint64_t at) {
    const auto place = queue.finished.find(at);
    if (place == queue.finished.end() || place == queue.finished.begin())
      return;
    const RowRef previous = std::prev(place)->second;
    if (Finished(previous).end != at || !Finished(place->second).full()) return;
    const uint64_t end = Finished(place->second).end;
    heap_.Edit<FinishedRow>(previous).end = end;
    heap_.Free(place->second);
    queue.finished.erase(place);
  };
  join_to_previous(Finished(queue.finished.at(begin)).end);
  join_to_previous(begin);
}

void QueueTable::FinishBelow(uint64_t id, uint64_t lsn) {
  Queue& queue = queues_.at(id);
  for (uint64_t floor = Floor(queue); floor < lsn; floor = Floor(queue)) {
    uint64_t end = lsn;  // Of the records that have no row of either kind.
    for (const Queue::Rows* const rows : {&queue.finished, &queue.attempts}) {
      if (!rows->empty()) end = std::min(end, rows->begin()->first);
    }
    if (end > floor) {
      RaiseFloor(queue, end);
    } else {
      Finish(queue, floor);
    }
    EditProgress(queue).passed += end > floor ? end - floor : 1;
  }
}

}  // namespace firmlog::engine
