#include "server/engine/upkeep/spare_time.h"

#include <sched.h>

#include <thread>
#include <utility>

#include "common/cpus.h"
#include "pmem/check.h"

namespace firmlog::engine {
namespace {

constexpr uint64_t kBusyNanos = 200'000'000;
constexpr int kChunksInRun = 4;
constexpr uint64_t kFloodBytesPerCoreAndMilli = 32'000;
constexpr uint64_t kFloodWindowNanos = 20'000'000;
constexpr uint64_t kFloodAftermathNanos = 2'000'000'000;

}  // namespace

void SpareTime::Run(absl::FunctionRef<void()> work) {
  const uint64_t sequence = journal_.committed_sequence();
  if (std::exchange(seen_sequence_, sequence) != sequence)
    busy_until_ = MonotonicNanos() + kBusyNanos;
  // A full disk would cost appends more.
  if (!archive_.signals().has_threads.load() ||
      MonotonicNanos() >= busy_until_ || archive_.needs_room())
    return work();
  std::jthread([work] {
    const sched_param none{};
    sched_setscheduler(0, SCHED_IDLE, &none);
    work();
  }).join();
}

bool SpareTime::IsFlooded() {
  const Signals& signals = archive_.signals();
  const uint64_t now = MonotonicNanos();
  if (now - measured_at_ >= kFloodWindowNanos) {
    const uint64_t millis =
        (now - std::exchange(measured_at_, now)) / 1'000'000;
    const uint64_t total = signals.measurements.wave_bytes.get() -
                           signals.measurements.padding_bytes.get();
    if (total > std::exchange(measured_bytes_, total) +
                    millis * kFloodBytesPerCoreAndMilli * UsableCpus()) {
      flooded_until_ = now + kFloodAftermathNanos;
    }
  }
  return now < flooded_until_ && signals.has_threads.load() &&
         !archive_.needs_room();
}

absl::StatusOr<std::string> SpareTime::Encode(const Catalog::Sealed& sealed,
                                              Need need) {
  const Catalog& catalog = archive_.writable_catalog();
  const SegmentId& id = sealed.extent.segment;
  SegmentEncoder encoder(archive_.segments(), id,
                         FieldsFor(id, sealed.log.salt, catalog.layout(),
                                   sealed.log.settings.index_keys),
                         sealed.begin(), sealed.extent.end,
                         tuning_.chunk_bytes);
  if (need != Need::kAlways) {
    FIRMLOG_ASSIGN_OR_RETURN(const bool is_worth_it, encoder.IsWorthIt());
    if (!is_worth_it) return std::string();
  }
  absl::Status status;
  while (status.ok() && !encoder.done()) {
    if (stopping_.load()) return absl::CancelledError("the store is closing");
    if (need == Need::kIfItShrinksAndNoFlood && IsFlooded())
      return absl::AbortedError("appends come first");
    Run([&] {
      for (int i = 0; i < kChunksInRun && status.ok() && !encoder.done(); ++i)
        status = encoder.Step();
    });
  }
  if (status.ok())
    return encoder.Finish(
        SegmentHeader(catalog.store_id(), sealed.log.salt, id));
  const auto now = catalog.FindSealed(id);
  if (now.has_value() && now->begin().lsn == sealed.begin().lsn) return status;
  return absl::AbortedError("it has been trimmed meanwhile");
}

}  // namespace firmlog::engine
