// Hiding stalls with coroutines, by how many run at once: van Renen et al.,
// section 3.5. As there, only the FP-Tree's leaves take part.

#include <array>
#include <bit>
#include <optional>
#include <vector>

#include "bench/papers/experiments.h"
#include "bench/papers/fp_tree.h"
#include "bench/papers/journal.h"
#include "bench/papers/power_loss.h"
#include "pmem/group_barrier.h"
#include "pmem/task.h"

namespace firmlog::bench {
namespace {

constexpr std::array<size_t, 12> kGroupSizes = {1,  2,  4,  6,  8,  12,
                                                16, 20, 24, 32, 48, 64};

// Leaves in borrowed memory. Pair n has the key Mix(n) and the value n, and a
// run of as many pairs as there are leaves visits each leaf once.
class Leaves {
 public:
  // `count` is a power of two.
  Leaves(std::span<char> memory, size_t count)
      : leaves_(reinterpret_cast<Leaf*>(memory.data()), count) {}

  Leaf& Of(uint64_t n) const {
    // Each step is a bijection of the low bits.
    const uint64_t mask = leaves_.size() - 1;
    n = n * 0x9e3779b97f4a7c15 & mask;
    return leaves_[(n ^ n >> 9) * 0x9e3779b97f4a7c15 & mask];
  }
  std::optional<uint64_t> Find(uint64_t n) const { return Of(n).Find(Mix(n)); }

 private:
  std::span<Leaf> leaves_;
};

class LeafTimer {
 public:
  explicit LeafTimer(const Plan& plan)
      : count_(plan.Count(30'000)),
        leaf_count_(std::bit_ceil(plan.Count(1 << 20))),
        arena_(plan, leaf_count_ * sizeof(Leaf)) {
    CachingCpu cpu;
    for (; pairs_ < 8 * leaf_count_; ++pairs_) {
      leaves_.Of(pairs_).Insert(cpu, {Mix(pairs_), pairs_});
    }
  }

  double PlainInserts() {
    return TimeInserts([&] {
      for (uint64_t n = pairs_; n < pairs_ + count_; ++n) {
        leaves_.Of(n).Insert(cpu_, {Mix(n), n});
      }
    });
  }

  template <bool kReads, bool kWrites>
  double Inserts(size_t group) {
    return TimeInserts([&] {
      interleaver_.Run(cpu_, count_, group, [&](size_t i) {
        const uint64_t n = pairs_ + i;
        InsertInterleaved<kReads, kWrites>(&cpu_, &interleaver_, &leaves_.Of(n),
                                           Mix(n), n);
      });
    });
  }

  double PlainLookups() {
    return TimeLookups([&](const std::vector<uint64_t>& wanted, size_t& found) {
      for (const uint64_t n : wanted) found += leaves_.Find(n) == n;
    });
  }

  double Lookups(size_t group) {
    return TimeLookups([&](const std::vector<uint64_t>& wanted, size_t& found) {
      interleaver_.Run(cpu_, count_, group, [&](size_t i) {
        const uint64_t n = wanted[i];
        FindInterleaved(&interleaver_, &leaves_.Of(n), Mix(n), n, &found);
      });
    });
  }

 private:
  template <typename Work>
  double TimeInserts(Work work) {
    const double nanos = NanosEach(count_, work);
    for (size_t i = 0; i < count_; ++i, ++pairs_) {
      Require(leaves_.Find(pairs_) == pairs_, "an insert was lost");
    }
    return nanos;
  }

  template <typename Work>
  double TimeLookups(Work work) {
    std::vector<uint64_t> wanted(count_);
    for (uint64_t& n : wanted) n = Mix(++drawn_) % pairs_;
    size_t found = 0;
    const double nanos = NanosEach(count_, [&] { work(wanted, found); });
    Require(found == count_, "a lookup failed");
    return nanos;
  }

  const size_t count_;
  const size_t leaf_count_;
  const Arena arena_;
  const Leaves leaves_{arena_.span(), leaf_count_};
  RealCpu cpu_;
  Interleaver interleaver_;
  uint64_t pairs_ = 0;
  uint64_t drawn_ = 0;
};

constexpr size_t kAppendBytes = 96;

pmem::Task AppendInterleaved(Journal* journal, pmem::GroupBarrier* barrier,
                             size_t number, size_t* answered) {
  co_await barrier->Committed(journal->Append(Payload(number, kAppendBytes)));
  ++*answered;
}

// A `group` of 0 has no coroutines.
double TimeAppends(const Plan& plan, size_t group) {
  const size_t count = plan.Count(100'000);
  Journal journal(*plan.medium, plan.memory + "/journal", count, kAppendBytes);
  pmem::GroupBarrier barrier;
  size_t answered = 0;
  const double nanos = NanosEach(count, [&] {
    while (answered < count) {
      if (group == 0) journal.Append(Payload(answered++, kAppendBytes));
      for (size_t i = answered; i < std::min(count, answered + group); ++i) {
        AppendInterleaved(&journal, &barrier, i, &answered);
      }
      barrier.Commit(journal.Commit());
    }
  });
  journal.Verify(count, kAppendBytes);
  return nanos;
}

constexpr size_t kCheckedLeaves = 4;

// `insert` inserts the `group` of pairs from that number on.
template <typename Insert>
void InsertThroughPowerLosses(PowerLoss& cpu, size_t group, Insert insert) {
  const Leaves leaves(cpu.memory(), kCheckedLeaves);
  for (uint64_t first = 0; first < kCheckedLeaves * Leaf::kSlots;
       first += group) {
    cpu.Run([&] { insert(leaves, first); },
            [&](std::span<char> image, bool returned) {
              const Leaves found(image, kCheckedLeaves);
              for (uint64_t n = 0; n < first + group; ++n) {
                const uint64_t slot = uint64_t{1} << (n / kCheckedLeaves);
                const bool may_lack =
                    !returned && n >= first && (found.Of(n).used & slot) == 0;
                if (!may_lack && found.Find(n) != n) return false;
              }
              return true;
            });
  }
}

}  // namespace

void MeasureInterleaving(const Plan& plan) {
  LeafTimer leaves(plan);
  for (int round = 0; round < plan.rounds; ++round) {
    for (const size_t group : kGroupSizes) {
      Report("Leaf inserts", "Plain", group, leaves.PlainInserts());
      Report("Leaf inserts", "Interleaved", group,
             leaves.Inserts<true, true>(group));
      Report("Leaf inserts", "Reads interleaved", group,
             leaves.Inserts<true, false>(group));
      Report("Leaf inserts", "Writes interleaved", group,
             leaves.Inserts<false, true>(group));
      Report("Leaf lookups", "Plain", group, leaves.PlainLookups());
      Report("Leaf lookups", "Interleaved", group, leaves.Lookups(group));
      Report("Log appends", "Plain", group, TimeAppends(plan, 0));
      Report("Log appends", "Interleaved", group, TimeAppends(plan, group));
    }
  }
}

void CheckInterleaving() {
  const PowerLoss::Model model = {.bytes = kCheckedLeaves * sizeof(Leaf),
                                  .barriers = 2};
  PowerLoss::Check("A leaf insert", model, [](PowerLoss& cpu) {
    InsertThroughPowerLosses(cpu, 1, [&](const Leaves& leaves, uint64_t n) {
      leaves.Of(n).Insert(cpu, {Mix(n), n});
    });
  });
  PowerLoss::Check("A group of leaf inserts", model, [](PowerLoss& cpu) {
    InsertThroughPowerLosses(
        cpu, kCheckedLeaves, [&](const Leaves& leaves, uint64_t first) {
          Interleaver group;
          group.Run(cpu, kCheckedLeaves, kCheckedLeaves, [&](size_t i) {
            InsertInterleaved<true, true>(&cpu, &group, &leaves.Of(first + i),
                                          Mix(first + i), first + i);
          });
        });
  });
}

}  // namespace firmlog::bench
