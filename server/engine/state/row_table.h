// A hash table of rows, whose keys lie in the rows themselves.

#ifndef FIRMLOG_SERVER_ENGINE_STATE_ROW_TABLE_H_
#define FIRMLOG_SERVER_ENGINE_STATE_ROW_TABLE_H_

#include <cstddef>
#include <cstdint>

#include "absl/container/flat_hash_set.h"
#include "server/engine/state/row_heap.h"

namespace firmlog::engine {

// Growing it and destroying it touch no row. One thread.
class RowTable {
 public:
  size_t size() const { return slots_.size(); }

  // The row with this hash for which `matches(row)` is true, or 0.
  template <typename Matches>
  RowRef Find(uint32_t hash, Matches matches) const {
    const auto slot = slots_.find(Probe<Matches>{hash, matches});
    return slot == slots_.end() ? 0 : slot->row;
  }
  void Insert(uint32_t hash, RowRef row) { slots_.insert(Slot{hash, row}); }
  void Erase(uint32_t hash, RowRef row) {
    slots_.erase(Slot{hash, row});
    if (slots_.size() < slots_.capacity() / 8) slots_.rehash(0);
  }
  void Prefetch(uint32_t hash) const { slots_.prefetch(Slot{hash, 0}); }

  // In an order that differs between runs.
  void ForEach(RowHeap::RowVisitor visit) const {
    for (const Slot slot : slots_) visit(slot.row);
  }

 private:
  struct Slot {
    uint32_t hash;
    RowRef row;
  };
  template <typename Matches>
  struct Probe {
    uint32_t hash;
    const Matches& matches;
  };
  struct Hash {
    using is_transparent = void;
    template <typename T>
    size_t operator()(const T& value) const {
      return value.hash * uint64_t{0x9e3779b97f4a7c15} >> 16;
    }
  };
  struct Equal {
    using is_transparent = void;
    bool operator()(Slot a, Slot b) const { return a.row == b.row; }
    template <typename Matches>
    bool operator()(Slot slot, const Probe<Matches>& probe) const {
      return slot.hash == probe.hash && probe.matches(slot.row);
    }
  };

  absl::flat_hash_set<Slot, Hash, Equal> slots_;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_STATE_ROW_TABLE_H_
