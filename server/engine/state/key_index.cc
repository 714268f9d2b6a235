#include "server/engine/state/key_index.h"

#include <openssl/sha.h>

#include <utility>

#include "absl/hash/hash.h"
#include "absl/strings/string_view.h"
#include "pmem/bytes.h"
#include "server/engine/format/rows.h"

namespace firmlog::engine {
namespace {

constexpr size_t kKeyOffset = sizeof(KeyRow) + sizeof(uint16_t);

std::string_view KeyBytes(const char* row) {
  return {row + kKeyOffset, pmem::Load<uint16_t>(row + sizeof(KeyRow))};
}

uint32_t HashOfKey(uint64_t log_id, std::string_view bytes) {
  return absl::HashOf(log_id, absl::string_view(bytes.data(), bytes.size()));
}

}  // namespace

KeyIndex::Key::Key(uint64_t log, std::string_view key)
    : log_id(log), bytes(key) {
  if (key.size() > kShortKeyBytes) {
    char* const end = pmem::StoreBytes(
        key.substr(0, kDigestedBytes - SHA256_DIGEST_LENGTH), digested_.data());
    SHA256(reinterpret_cast<const uint8_t*>(key.data()), key.size(),
           reinterpret_cast<uint8_t*>(end));
    bytes = {digested_.data(), digested_.size()};
  }
  hash = HashOfKey(log, bytes);
}

uint32_t KeyIndex::HashOfRow(const RowHeap& heap, RowRef row) {
  return HashOfKey(heap.Get<KeyRow>(row).log_id, KeyBytes(heap.Bytes(row)));
}

// The last shard gets twice the keys of the first. Equal ones would all grow
// within one large batch.
size_t KeyIndex::ShardOf(uint32_t hash) {
  const uint64_t bent = hash + (uint64_t{hash} * ~hash >> 32) / 3;
  return bent * kShards >> 32;
}

KeyIndex::KeyIndex(RowHeap& heap) : heap_(heap) {
  heap.ForEach(kKeyRow, [this](RowRef row) {
    const uint32_t hash = HashOfRow(heap_, row);
    shards_[ShardOf(hash)].Insert(hash, row);
    ++size_;
  });
}

RowRef KeyIndex::FindRow(const Key& key) const {
  return shards_[ShardOf(key.hash)].Find(key.hash, [&](RowRef row) {
    return heap_.Get<KeyRow>(row).log_id == key.log_id &&
           KeyBytes(heap_.Bytes(row)) == key.bytes;
  });
}

Position KeyIndex::Find(const Key& key) const {
  const RowRef row = FindRow(key);
  return row == 0 ? Position{} : heap_.Get<KeyRow>(row).last;
}

size_t KeyIndex::RowBytes(std::string_view key) {
  return pmem::AlignUp(
      kKeyOffset + (key.size() > kShortKeyBytes ? kDigestedBytes : key.size()),
      8);
}

bool KeyIndex::IsWholeRow(std::string_view row) {
  return row.size() >= kKeyOffset &&
         KeyBytes(row.data()).size() <= kDigestedBytes &&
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
  shards_[ShardOf(key.hash)].Insert(key.hash, row);
  ++size_;
  return {};
}

void KeyIndex::Erase(RowRef row) {
  const uint32_t hash = HashOfRow(heap_, row);
  shards_[ShardOf(hash)].Erase(hash, row);
  heap_.Free(row);
  --size_;
}

void KeyIndex::PrefetchBucket(uint32_t hash) const {
  shards_[ShardOf(hash)].Prefetch(hash);
}

void KeyIndex::PrefetchRow(uint32_t hash) const {
  const RowRef found =
      shards_[ShardOf(hash)].Find(hash, [](RowRef /*row*/) { return true; });
  if (found == 0) return;
  const char* const row = heap_.Bytes(found);
  __builtin_prefetch(row, 1);
  __builtin_prefetch(row + kKeyOffset + 16);
}

}  // namespace firmlog::engine
