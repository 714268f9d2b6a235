// Each key's last record, for all the logs that index keys.

#ifndef FIRMLOG_SERVER_ENGINE_STATE_KEY_INDEX_H_
#define FIRMLOG_SERVER_ENGINE_STATE_KEY_INDEX_H_

#include <array>
#include <cstdint>
#include <string_view>

#include "server/engine/format/entry_format.h"
#include "server/engine/state/row_heap.h"
#include "server/engine/state/row_table.h"

namespace firmlog::engine {

// The keys are rows in the heap; the hash table is rebuilt at start. One
// thread.
class KeyIndex {
 public:
  // A long key's row has its start and its SHA-256, and so is longer than any
  // short key's.
  static constexpr size_t kDigestedBytes = kShortKeyBytes + 6;

  // A key of a log, hashed. It borrows the key.
  class Key {
   public:
    Key(uint64_t log, std::string_view key);
    Key(const Key&) = delete;
    Key& operator=(const Key&) = delete;

    uint64_t log_id;
    std::string_view bytes;
    uint32_t hash = 0;

   private:
    std::array<char, kDigestedBytes> digested_;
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
  void Erase(RowRef row);

  // A lookup misses the cache twice. These start each miss without waiting.
  void PrefetchBucket(uint32_t hash) const;
  void PrefetchRow(uint32_t hash) const;

 private:
  static constexpr size_t kShards = 1024;

  static uint32_t HashOfRow(const RowHeap& heap, RowRef row);
  static size_t ShardOf(uint32_t hash);
  RowRef FindRow(const Key& key) const;

  RowHeap& heap_;
  // Many small tables, so that growing one never stalls the sequencer for long.
  std::array<RowTable, kShards> shards_;
  uint64_t size_ = 0;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_STATE_KEY_INDEX_H_
