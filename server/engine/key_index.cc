#include "server/engine/key_index.h"

#include <utility>

#include "absl/hash/hash.h"
#include "absl/strings/string_view.h"
#include "pmem/bytes.h"
#include "server/engine/rows.h"

namespace firmlog::engine {
namespace {

constexpr size_t kKeyOffset = sizeof(KeyRow) + sizeof(uint16_t);

std::string_view KeyBytes(const char* row) {
  return {row + kKeyOffset, pmem::Load<uint16_t>(row + sizeof(KeyRow))};
}

}  // namespace

KeyIndex::Key::Key(uint64_t log, std::string_view key)
    : log_id(log),
      bytes(key),
      hash(absl::HashOf(log, absl::string_view(key.data(), key.size()))) {}

bool KeyIndex::Equal::operator()(Slot slot, const Probe& probe) const {
  return slot.hash == probe.hash &&
         probe.heap.Get<KeyRow>(slot.row).log_id == probe.key.log_id &&
         KeyBytes(probe.heap.Bytes(slot.row)) == probe.key.bytes;
}

KeyIndex::Key KeyIndex::KeyOf(const RowHeap& heap, RowRef row) {
  return {heap.Get<KeyRow>(row).log_id, KeyBytes(heap.Bytes(row))};
}

KeyIndex::KeyIndex(RowHeap& heap) : heap_(heap) {
  heap.ForEach(kKeyRow, [this](RowRef row) {
    const uint32_t hash = KeyOf(heap_, row).hash;
    shards_[ShardOf(hash)].insert(Slot{hash, row});
    ++size_;
  });
}

RowRef KeyIndex::FindRow(const Key& key) const {
  const Table& table = shards_[ShardOf(key.hash)];
  const auto slot = table.find(Probe{key.hash, key, heap_});
  return slot == table.end() ? 0 : slot->row;
}

Position KeyIndex::Find(const Key& key) const {
  const RowRef row = FindRow(key);
  return row == 0 ? Position{} : heap_.Get<KeyRow>(row).last;
}

size_t KeyIndex::RowBytes(std::string_view key) {
  return pmem::AlignUp(kKeyOffset + key.size(), 8);
}

bool KeyIndex::IsWholeRow(std::string_view row) {
  return row.size() >= kKeyOffset &&
         RowBytes(KeyBytes(row.data())) == row.size();
}

Position KeyIndex::Exchange(const Key& key, Position last) {
  if (const RowRef row = FindRow(key); row != 0) {
    return std::exchange(heap_.Edit<KeyRow>(row).last, last);
  }
  const size_t size = RowBytes(key.bytes);
  const RowRef row = heap_.Allocate(kKeyRow, size);
  char* next =
      pmem::Store(KeyRow{key.log_id, last}, &heap_.Edit<char>(row, 0, size));
  next = pmem::Store(static_cast<uint16_t>(key.bytes.size()), next);
  pmem::StoreBytes(key.bytes, next);
  shards_[ShardOf(key.hash)].insert(Slot{key.hash, row});
  ++size_;
  return {};
}

void KeyIndex::EraseLog(uint64_t log_id) {
  heap_.ForEach(kKeyRow, [&](RowRef row) {
    if (heap_.Get<KeyRow>(row).log_id != log_id) return;
    const uint32_t hash = KeyOf(heap_, row).hash;
    shards_[ShardOf(hash)].erase(Slot{hash, row});
    heap_.Free(row);
    --size_;
  });
}

void KeyIndex::PrefetchBucket(uint32_t hash) const {
  shards_[ShardOf(hash)].prefetch(AnySlot{hash});
}

void KeyIndex::PrefetchRow(uint32_t hash) const {
  const Table& table = shards_[ShardOf(hash)];
  if (const auto slot = table.find(AnySlot{hash}); slot != table.end()) {
    const char* const row = heap_.Bytes(slot->row);
    __builtin_prefetch(row, 1);
    __builtin_prefetch(row + kKeyOffset + 16);
  }
}

}  // namespace firmlog::engine
