#include "server/engine/state/note_table.h"

#include "server/engine/format/rows.h"

namespace firmlog::engine {

NoteTable::NoteTable(RowHeap& heap) : heap_(heap) {
  heap.ForEach(kNoteRow, [this](RowRef row) {
    const auto& note = heap_.Get<NoteRow>(row);
    rows_.emplace(Key(note.log_id, note.cursor.view(), note.part), row);
  });
}

NoteTable::Range NoteTable::Find(uint64_t log_id,
                                 std::string_view cursor) const {
  return {rows_.lower_bound(std::tuple(log_id, cursor, uint32_t{0})),
          rows_.upper_bound(std::tuple(log_id, cursor, UINT32_MAX))};
}

std::string NoteTable::Get(uint64_t log_id, std::string_view cursor) const {
  std::string text;
  for (auto [next, end] = Find(log_id, cursor); next != end; ++next) {
    const auto& note = heap_.Get<NoteRow>(next->second);
    text.append(note.text.data(), note.size);
  }
  return text;
}

size_t NoteTable::RowsOf(uint64_t log_id, std::string_view cursor) const {
  const auto [begin, end] = Find(log_id, cursor);
  return std::distance(begin, end);
}

void NoteTable::Set(uint64_t log_id, std::string_view cursor,
                    std::string_view text) {
  Erase(Find(log_id, cursor));
  for (uint32_t part = 0; !text.empty(); ++part) {
    const RowRef row = heap_.Allocate(kNoteRow, sizeof(NoteRow));
    auto& note = heap_.Edit<NoteRow>(row);
    note.log_id = log_id;
    note.part = part;
    note.size = text.copy(note.text.data(), note.text.size());
    note.cursor.Set(cursor);
    text.remove_prefix(note.size);
    rows_.emplace(Key(log_id, cursor, part), row);
  }
}

void NoteTable::EraseLog(uint64_t log_id) {
  Erase({Find(log_id, "").first, Find(log_id + 1, "").first});
}

void NoteTable::Erase(Range range) {
  for (auto next = range.first; next != range.second; ++next)
    heap_.Free(next->second);
  rows_.erase(range.first, range.second);
}

}  // namespace firmlog::engine
