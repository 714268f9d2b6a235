// The FP-Tree's leaf, and its operations as coroutines: van Renen et al.,
// section 3.5. One thread.

#ifndef FIRMLOG_BENCH_PAPERS_FP_TREE_H_
#define FIRMLOG_BENCH_PAPERS_FP_TREE_H_

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <utility>

#include "bench/papers/harness.h"
#include "pmem/task.h"

namespace firmlog::bench {

// Unsorted pairs, behind a line that has a byte of each key's hash.
struct alignas(kLineBytes) Leaf {
  static constexpr size_t kSlots = 56;
  struct Pair {
    uint64_t key;
    uint64_t value;
  };

  static uint8_t Fingerprint(uint64_t key) { return Mix(key) >> 56; }

  // A bit for each used slot with this key's fingerprint.
  uint64_t Candidates(uint64_t key) const {
    const __m256i wanted = _mm256_set1_epi8(Fingerprint(key));
    const auto matches = [&](int half) -> uint64_t {
      return static_cast<uint32_t>(_mm256_movemask_epi8(_mm256_cmpeq_epi8(
          reinterpret_cast<const __m256i*>(this)[half], wanted)));
    };
    return (matches(0) | matches(1) << 32) & used;
  }

  std::optional<uint64_t> Find(uint64_t key) const {
    for (uint64_t slots = Candidates(key); slots != 0; slots &= slots - 1) {
      const Pair& pair = pairs[std::countr_zero(slots)];
      if (pair.key == key) return pair.value;
    }
    return std::nullopt;
  }

  size_t FreeSlot() const {
    const size_t slot = std::countr_one(used);
    FIRMLOG_CHECK(slot < kSlots);
    return slot;
  }

  // The two steps of an insert. Each needs a fence after it.
  template <typename Cpu>
  void Fill(Cpu& cpu, size_t slot, Pair pair) {
    pairs[slot] = pair;
    fingerprints[slot] = Fingerprint(pair.key);
    cpu.WriteBack(&pairs[slot], sizeof(Pair));
    cpu.WriteBack(&fingerprints[slot], 1);
  }
  template <typename Cpu>
  void Publish(Cpu& cpu, size_t slot) {
    used |= uint64_t{1} << slot;
    cpu.WriteBack(&used, sizeof(used));
  }

  template <typename Cpu>
  void Insert(Cpu& cpu, Pair pair) {
    const size_t slot = FreeSlot();
    Fill(cpu, slot, pair);
    cpu.Fence();
    Publish(cpu, slot);
    cpu.Fence();
  }

  std::array<uint8_t, kSlots> fingerprints;
  uint64_t used;
  std::array<Pair, kSlots> pairs;
};

// Runs coroutines a group at a time, each a step in turn.
class Interleaver {
 public:
  auto Prefetched(const void* address) {
    __builtin_prefetch(address);
    return queue_.Wait(0);
  }
  // One fence serves the whole group.
  auto Fenced() {
    fence_wanted_ = true;
    return queue_.Wait(0);
  }

  // `start` starts the operation with that number.
  template <typename Cpu, typename Start>
  void Run(Cpu& cpu, size_t count, size_t group, Start start) {
    for (size_t i = 0; i < count;) {
      for (const size_t end = std::min(count, i + group); i < end;) start(i++);
      while (!queue_.empty()) {
        if (std::exchange(fence_wanted_, false)) cpu.Fence();
        for (size_t left = queue_.size(); left > 0; --left) {
          queue_.ResumeFront();
        }
      }
    }
  }

 private:
  pmem::WaitQueue queue_;
  bool fence_wanted_ = false;
};

// No other insert of the group may have the same leaf.
template <bool kReads, bool kWrites, typename Cpu>
pmem::Task InsertInterleaved(Cpu* cpu, Interleaver* group, Leaf* leaf,
                             uint64_t key, uint64_t value) {
  if constexpr (kReads) co_await group->Prefetched(leaf);
  const size_t slot = leaf->FreeSlot();
  if constexpr (kReads) co_await group->Prefetched(&leaf->pairs[slot]);
  if constexpr (kWrites) {
    leaf->Fill(*cpu, slot, {key, value});
    co_await group->Fenced();
    leaf->Publish(*cpu, slot);
    co_await group->Fenced();
  } else {
    leaf->Insert(*cpu, {key, value});
  }
}

// Counts it in `found` if the key has that value.
inline pmem::Task FindInterleaved(Interleaver* group, const Leaf* leaf,
                                  uint64_t key, uint64_t value, size_t* found) {
  co_await group->Prefetched(leaf);
  for (uint64_t slots = leaf->Candidates(key); slots != 0; slots &= slots - 1) {
    const Leaf::Pair& pair = leaf->pairs[std::countr_zero(slots)];
    co_await group->Prefetched(&pair);
    if (pair.key != key) continue;
    *found += pair.value == value;
    break;
  }
}

}  // namespace firmlog::bench

#endif  // FIRMLOG_BENCH_PAPERS_FP_TREE_H_
