// Each key's last record, for all the logs that index keys.

#ifndef FIRMLOG_SERVER_ENGINE_KEY_INDEX_H_
#define FIRMLOG_SERVER_ENGINE_KEY_INDEX_H_

#include <array>
#include <cstdint>
#include <string_view>

#include "absl/container/flat_hash_set.h"
#include "server/engine/entry_format.h"
#include "server/engine/row_heap.h"

namespace firmlog::engine {

// The keys are rows in the heap; the hash table is rebuilt at start. One
// thread.
class KeyIndex {
 public:
  // A key of a log, hashed. It borrows the key.
  struct Key {
    Key(uint64_t log, std::string_view key);

    uint64_t log_id;
    std::string_view bytes;
    uint32_t hash;
  };

  // `heap` must outlive it.
  explicit KeyIndex(RowHeap& heap);

  static size_t RowBytes(std::string_view key);
  static bool IsWholeRow(std::string_view row);

  uint64_t size() const { return size_; }

  // An LSN of 0 if the key is new.
  Position Find(const Key& key) const;
  // Returns what Find() would have.
  Position Exchange(const Key& key, Position last);
  // Takes time in proportion to all keys of all logs.
  void EraseLog(uint64_t log_id);

  // A lookup misses the cache twice. These start each miss without waiting.
  void PrefetchBucket(uint32_t hash) const;
  void PrefetchRow(uint32_t hash) const;

 private:
  // The hash is kept so that growing a table touches no row.
  struct Slot {
    uint32_t hash;
    RowRef row;
  };
  // Matches the first slot with this hash.
  struct AnySlot {
    uint32_t hash;
  };
  struct Probe {
    uint32_t hash;
    const Key& key;
    const RowHeap& heap;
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
    bool operator()(Slot a, AnySlot b) const { return a.hash == b.hash; }
    bool operator()(Slot slot, const Probe& probe) const;
  };
  using Table = absl::flat_hash_set<Slot, Hash, Equal>;

  static Key KeyOf(const RowHeap& heap, RowRef row);
  static size_t ShardOf(uint32_t hash) { return hash >> 24; }
  RowRef FindRow(const Key& key) const;

  RowHeap& heap_;
  // Many small tables, so that growing one never stalls the sequencer for long.
  std::array<Table, 256> shards_;
  uint64_t size_ = 0;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_KEY_INDEX_H_
