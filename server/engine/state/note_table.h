// The notes of logs and cursors.

#ifndef FIRMLOG_SERVER_ENGINE_STATE_NOTE_TABLE_H_
#define FIRMLOG_SERVER_ENGINE_STATE_NOTE_TABLE_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <tuple>

#include "server/engine/state/row_heap.h"

namespace firmlog::engine {

// A log's own note is that of the cursor with no name. One thread.
class NoteTable {
 public:
  // `heap` must outlive it.
  explicit NoteTable(RowHeap& heap);

  // Empty if there is none.
  std::string Get(uint64_t log_id, std::string_view cursor) const;
  size_t RowsOf(uint64_t log_id, std::string_view cursor) const;

  void Set(uint64_t log_id, std::string_view cursor, std::string_view text);
  void EraseLog(uint64_t log_id);

 private:
  using Key = std::tuple<uint64_t, std::string, uint32_t>;  // And the part.
  using Rows = std::map<Key, RowRef, std::less<>>;
  using Range = std::pair<Rows::const_iterator, Rows::const_iterator>;

  Range Find(uint64_t log_id, std::string_view cursor) const;
  void Erase(Range range);

  RowHeap& heap_;
  Rows rows_;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_STATE_NOTE_TABLE_H_
