// The time of an append, by algorithm, entry size and padding.

#include "bench/papers/logs.h"

#include "bench/papers/experiments.h"
#include "bench/papers/power_loss.h"

namespace firmlog::bench {
namespace {

constexpr size_t kMaxLogPayload = 512;

// With room for the size fields, the headers, the footers and the padding.
size_t LogBytes(size_t entries, size_t payload) {
  return pmem::AlignUp(8192 + entries * (payload + 3 * kLineBytes), kLineBytes);
}

// Calls `visit` with each algorithm, its name and its barriers for an append.
template <typename Visit>
void ForEachLog(Visit visit) {
  visit.template operator()<ClassicLog>("Classic", 2);
  visit.template operator()<HeaderLog<1>>("Header", 2);
  visit.template operator()<HeaderLog<64>>("Header, dancing", 2);
  visit.template operator()<RawlLog>("RAWL", 1);
  visit.template operator()<PaperPopLog>("PopLog", 1);
}

template <typename Log>
double TimeLog(std::span<char> memory, bool padded, size_t count, size_t size) {
  ZeroLines(memory);
  RealCpu cpu;
  Log log(memory, padded);
  const double nanos = NanosEach(count, [&] {
    for (size_t i = 0; i < count; ++i) log.Append(cpu, Payload(i, size));
  });
  const std::vector<std::string> found = Log(memory, padded).Recover();
  Require(found.size() == count, "a log lost entries");
  for (size_t i = 0; i < count; ++i) {
    Require(found[i] == Payload(i, size), "a log changed an entry");
  }
  return nanos;
}

template <typename Log>
void AppendThroughPowerLosses(PowerLoss& cpu, bool padded, size_t count) {
  Log log(cpu.memory(), padded);
  std::vector<std::string> written;
  for (size_t i = 0; i < count; ++i) {
    const std::vector<std::string> before = written;
    written.emplace_back(Payload(i, kMaxLogPayload - i * 56 % kMaxLogPayload));
    cpu.Run([&] { log.Append(cpu, written.back()); },
            [&](std::span<char> image, bool returned) {
              const auto found = Log(image, padded).Recover();
              return found == written || (!returned && found == before);
            });
  }
}

}  // namespace

void MeasureLogs(const Plan& plan) {
  const size_t count = plan.Count(8000);
  const Arena arena(plan, LogBytes(count, kMaxLogPayload));
  for (int round = 0; round < plan.rounds; ++round) {
    for (size_t size = 32; size <= kMaxLogPayload; size += 8) {
      const std::span<char> memory = arena.span().first(LogBytes(count, size));
      for (const bool padded : {false, true}) {
        ForEachLog([&]<typename Log>(const char* name, int /*barriers*/) {
          Report(padded ? "Padded" : "Not padded", name, size,
                 TimeLog<Log>(memory, padded, count, size));
        });
      }
    }
  }
}

void CheckLogs() {
  constexpr size_t kCount = 70;  // The dancing fields come round.
  for (const bool padded : {false, true}) {
    ForEachLog([&]<typename Log>(const std::string& name, int barriers) {
      PowerLoss::Check(
          name + (padded ? " (padded)" : ""),
          {.bytes = LogBytes(kCount, kMaxLogPayload), .barriers = barriers},
          [&](PowerLoss& cpu) {
            AppendThroughPowerLosses<Log>(cpu, padded, kCount);
          });
    });
  }
}

}  // namespace firmlog::bench
