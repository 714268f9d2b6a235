// Failure-atomic updates of small values in an array: van Renen et al., section
// 3.4. Each array borrows zeroed memory, and starts each value on a line.

#include <array>
#include <cstring>
#include <vector>

#include "bench/papers/experiments.h"
#include "bench/papers/logs.h"
#include "bench/papers/power_loss.h"
#include "pmem/fam.h"

namespace firmlog::bench {
namespace {

template <size_t kBytes>
using Value = std::array<uint64_t, kBytes / 8>;

// Two copies, and which of them is valid.
template <size_t kBytes>
class CopyOnWriteValues {
 public:
  struct alignas(kLineBytes) Cell {
    std::array<Value<kBytes>, 2> copies;
    uint64_t active;
  };

  CopyOnWriteValues(std::span<Cell> cells, std::span<char> /*log*/)
      : cells_(cells) {}

  template <typename Cpu>
  void Update(Cpu& cpu, size_t index, const Value<kBytes>& value) {
    Cell& cell = cells_[index];
    const uint64_t unused = 1 - cell.active;
    cell.copies[unused] = value;
    Persist(cpu, &cell.copies[unused], kBytes);
    cell.active = unused;
    Persist(cpu, &cell.active, 8);
  }

  Value<kBytes> Read(size_t index) const {
    return cells_[index].copies[cells_[index].active];
  }

  void Recover() {}

 private:
  std::span<Cell> cells_;
};

// A redo entry in a PopLog, and then the value in place.
template <size_t kBytes>
class LoggedValues {
 public:
  struct alignas(kLineBytes) Cell {
    Value<kBytes> value;
  };

  LoggedValues(std::span<Cell> cells, std::span<char> log)
      : cells_(cells), log_(log, true) {}

  template <typename Cpu>
  void Update(Cpu& cpu, size_t index, const Value<kBytes>& value) {
    log_.Append(cpu, pmem::BytesOf(Redo{index, value}));
    cells_[index].value = value;
    Persist(cpu, &cells_[index], kBytes);
  }

  Value<kBytes> Read(size_t index) const { return cells_[index].value; }

  // Only the last update can be unfinished.
  void Recover() {
    const std::vector<std::string> entries = log_.Recover();
    if (entries.empty()) return;
    const auto redo = pmem::Load<Redo>(entries.back().data());
    cells_[redo.index].value = redo.value;
  }

 private:
  struct Redo {
    uint64_t index;
    Value<kBytes> value;
  };

  std::span<Cell> cells_;
  PaperPopLog log_;
};

// The paper's AVX2 form: a word for the low 31 bits of each 4 bytes, and one
// for their top bits. Words are as in pmem/fam.h, which packs bits more slowly.
template <size_t kBytes>
class FamValues {
 public:
  struct alignas(kLineBytes) Cell {
    std::array<uint64_t, kBytes / 4 + 1> words;
  };

  FamValues(std::span<Cell> cells, std::span<char> /*log*/) : cells_(cells) {}

  template <typename Cpu>
  void Update(Cpu& cpu, size_t index, const Value<kBytes>& value) {
    auto& words = cells_[index].words;
    uint64_t top_bits = 0;
    for (size_t i = 0; i < kBytes / 16; ++i) {
      __m128i chunks;
      std::memcpy(&chunks, &value[2 * i], sizeof(chunks));
      top_bits |= _mm_movemask_ps(_mm_castsi128_ps(chunks)) << (4 * i);
      Words& four = reinterpret_cast<Words*>(words.data())[i];
      four = Advance(four, std::bit_cast<Words>(_mm256_cvtepu32_epi64(chunks)));
    }
    words.back() = Advance(words.back(), top_bits);
    Persist(cpu, &words, sizeof(words));
  }

  Value<kBytes> Read(size_t index) const {
    const auto& words = cells_[index].words;
    Value<kBytes> value;
    for (size_t i = 0; i < value.size(); ++i) {
      const uint64_t top_bits = words.back() >> (2 * i);
      value[i] = (words[2 * i] & kChunk) | (top_bits & 1) << 31 |
                 (words[2 * i + 1] & kChunk) << 32 | (top_bits & 2) << 62;
    }
    return value;
  }

  void Recover() {
    for (Cell& cell : cells_) pmem::FamRollBack(cell.words);
  }

 private:
  using Words [[gnu::vector_size(32), gnu::may_alias]] = uint64_t;
  static constexpr uint64_t kChunk = (uint64_t{1} << 31) - 1;

  template <typename Word>
  static Word Advance(Word word, Word chunk) {
    return ((word >> 62) + 1) << 62 | (word & kChunk) << 31 | (chunk & kChunk);
  }

  std::span<Cell> cells_;
};

// Its words add up to `index`, so that a timed read can be checked.
template <size_t kBytes>
Value<kBytes> MakeValue(uint64_t index, uint64_t generation) {
  Value<kBytes> value{index};
  for (size_t i = 1; i < value.size(); ++i) {
    value[i] = generation * (2 * i + 1);
    value[0] -= value[i];
  }
  return value;
}

template <template <size_t> class Values, size_t kBytes>
class ValueArray {
 public:
  ValueArray(const Plan& plan, const char* name)
      : name_(name),
        count_(plan.Count(100'000)),
        size_(std::bit_ceil(plan.Count(4'000'000))),
        cells_(plan, size_ * sizeof(Cell)),
        log_(plan, (count_ + 1) * 2 * kLineBytes) {
    CachingCpu cpu;
    for (size_t i = 0; i < size_; ++i) {
      Open().Update(cpu, i, MakeValue<kBytes>(i, 0));
    }
  }

  void Time(bool random) {
    const std::string pattern = random ? "Random " : "Sequential ";
    Report(pattern + "updates", name_, kBytes, TimeUpdates(Indexes(random)));
    Report(pattern + "reads", name_, kBytes, TimeReads<false>(Indexes(random)));
    Report(pattern + "dependent reads", name_, kBytes,
           TimeReads<true>(Indexes(random)));
  }

 private:
  using Cell = typename Values<kBytes>::Cell;

  Values<kBytes> Open() const {
    return {{reinterpret_cast<Cell*>(cells_.span().data()), size_},
            log_.span()};
  }

  // Others each time, so that they are not in the cache.
  std::vector<uint32_t> Indexes(bool random) {
    std::vector<uint32_t> indexes(count_);
    for (uint32_t& index : indexes) {
      ++drawn_;
      index = (random ? Mix(drawn_) : drawn_) % size_;
    }
    return indexes;
  }

  double TimeUpdates(const std::vector<uint32_t>& indexes) {
    ZeroLines(log_.span());
    RealCpu cpu;
    Values<kBytes> values = Open();
    const uint64_t generation = Mix(drawn_);
    const double nanos = NanosEach(count_, [&] {
      for (const uint32_t index : indexes) {
        values.Update(cpu, index, MakeValue<kBytes>(index, generation));
      }
    });
    for (const uint32_t index : indexes) {
      Require(values.Read(index) == MakeValue<kBytes>(index, generation),
              "an update was lost");
    }
    return nanos;
  }

  // With `kDependent`, an address waits for the value before it.
  template <bool kDependent>
  double TimeReads(const std::vector<uint32_t>& indexes) const {
    const Values<kBytes> values = Open();
    uint64_t error = 0;
    const double nanos = NanosEach(count_, [&] {
      for (const uint32_t index : indexes) {
        const size_t at = kDependent ? (index + error) & (size_ - 1) : index;
        uint64_t sum = 0;
        for (const uint64_t word : values.Read(at)) sum += word;
        error |= sum ^ index;
      }
    });
    Require(error == 0, "a read was wrong");
    return nanos;
  }

  const char* const name_;
  const size_t count_;
  const size_t size_;  // A power of two.
  const Arena cells_;
  const Arena log_;
  uint64_t drawn_ = 0;
};

template <size_t kBytes>
void MeasureValues(const Plan& plan) {
  ValueArray<CopyOnWriteValues, kBytes> copied(plan, "Copy-on-write");
  ValueArray<LoggedValues, kBytes> logged(plan, "Log-based");
  ValueArray<FamValues, kBytes> fam(plan, "FAM");
  for (int round = 0; round < plan.rounds; ++round) {
    for (const bool random : {false, true}) {
      copied.Time(random);
      logged.Time(random);
      fam.Time(random);
    }
  }
}

template <template <size_t> class Values, size_t kBytes>
void UpdateThroughPowerLosses(PowerLoss& cpu) {
  using Cell = typename Values<kBytes>::Cell;
  static constexpr size_t kCells = 3;
  const auto open = [](std::span<char> memory) {
    return Values<kBytes>({reinterpret_cast<Cell*>(memory.data()), kCells},
                          memory.subspan(kCells * sizeof(Cell)));
  };
  Values<kBytes> values = open(cpu.memory());
  std::array<Value<kBytes>, kCells> after{};
  for (size_t i = 1; i <= 40; ++i) {
    const auto before = after;
    const size_t index = Mix(i) % kCells;
    after[index] = MakeValue<kBytes>(index, Mix(i));
    cpu.Run([&] { values.Update(cpu, index, after[index]); },
            [&](std::span<char> image, bool returned) {
              Values<kBytes> recovered = open(image);
              recovered.Recover();
              const std::array found = {recovered.Read(0), recovered.Read(1),
                                        recovered.Read(2)};
              return found == after || (!returned && found == before);
            });
  }
}

template <size_t kBytes>
void CheckValues() {
  const std::string size = " of " + std::to_string(kBytes) + " bytes";
  PowerLoss::Check("Copy-on-write" + size, {.bytes = 8192, .barriers = 2},
                   UpdateThroughPowerLosses<CopyOnWriteValues, kBytes>);
  PowerLoss::Check("Log-based update" + size, {.bytes = 8192, .barriers = 2},
                   UpdateThroughPowerLosses<LoggedValues, kBytes>);
  PowerLoss::Check("FAM" + size, {.bytes = 8192, .barriers = 1},
                   UpdateThroughPowerLosses<FamValues, kBytes>);
}

}  // namespace

void MeasureInPlace(const Plan& plan) {
  MeasureValues<16>(plan);
  MeasureValues<32>(plan);
  MeasureValues<64>(plan);
}

void CheckInPlace() {
  CheckValues<16>();
  CheckValues<64>();
}

}  // namespace firmlog::bench
