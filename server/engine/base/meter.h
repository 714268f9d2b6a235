// Counts what the sequencer does, and times a sample of its appends.

#ifndef FIRMLOG_SERVER_ENGINE_BASE_METER_H_
#define FIRMLOG_SERVER_ENGINE_BASE_METER_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>

#include "absl/status/status.h"
#include "firmlog/error.h"
#include "pmem/poplog_format.h"
#include "server/engine/base/instruments.h"

namespace firmlog::engine {

// How an append came: by Engine::Submit(), or from the Source.
enum class Route : uint8_t { kSubmitted, kPolled };
inline constexpr size_t kRouteCount = 2;

// These add up to the time from an append's arrival to its answer.
enum class Stage : uint8_t { kQueue, kCopy, kBarrier, kReplicas, kReply };
inline constexpr size_t kStageCount = 5;

// The sequencer writes it, and any thread may read.
struct alignas(64) Measurements {
  struct Timings {
    DurationHistogram total;
    std::array<DurationHistogram, kStageCount> stages;
  };

  // Stands still while requests wait for a disk.
  uint64_t beats() const { return barriers.get() + unhindered_steps.get(); }

  // Any thread.
  void TurnAway(const absl::Status& refusal) {
    ++turned_away[static_cast<size_t>(DetailOf(refusal).reason) %
                  turned_away.size()];
  }

  Gauge appended_batches;
  Gauge appended_records;
  Gauge appended_bytes;  // In packed form.
  Gauge commits;         // Across logs.
  Gauge barriers;
  Gauge unhindered_steps;  // After which nothing waited for a disk.
  Gauge log_count;
  Gauge queue_count;
  Gauge level;
  // Of closed waves. Padding is part of the bytes.
  Gauge wave_bytes;
  Gauge padding_bytes;
  CountHistogram wave_entries;
  // Estimates: each timed append counts also for those skipped before it.
  std::array<Timings, kRouteCount> timings;
  // Failed appends, indexed by Reason, with room for reasons to come.
  std::array<Gauge, 64> refusals;
  // Likewise, of those that never reached the sequencer. Any thread writes it.
  alignas(64) std::array<std::atomic<uint64_t>, 64> turned_away{};
  // Searches write this, from any thread.
  std::atomic<uint64_t> searched_bytes{0};
  // The scrub writes these.
  Gauge scrubbed_bytes;
  Gauge scrub_passes;
  // The compressor writes this, and the tier the rest.
  Gauge uncompressed_segments;
  Gauge tier_failing;
  Gauge tier_pending_bytes;
  Gauge tier_uploaded_bytes;
  Gauge tier_deleted_objects;
};

// Picks the appends to time: all while they are few, and otherwise about one
// every kInterval. The gaps are random, so as not to beat with a client's
// window. One thread.
class Sampler {
 public:
  static constexpr uint64_t kIntervalNanos = 100'000;
  static constexpr uint64_t kMaxGap = 512;

  // Call for each append. If true, call Take().
  bool Due() { return --countdown_ == 0; }
  // Returns how many appends this one stands for.
  uint32_t Take(uint64_t now);

 private:
  uint32_t countdown_ = 1;
  uint32_t gap_ = 1;
  uint64_t gap_limit_ = 1;
  uint64_t last_taken_ = 0;
  uint64_t random_ = 0;
};

// For the sequencer thread. An append that is not timed reads no clock.
class Meter {
 public:
  // Follows one append. The rest is set only if `weight` is not 0.
  struct Trace {
    uint32_t weight = 0;
    Route route = Route::kPolled;
    uint64_t arrived = 0;
    uint64_t copy_began = 0;
    uint64_t copy_ended = 0;
  };

  // `out` must outlive it.
  explicit Meter(Measurements& out) : out_(out) {}

  // `submitted` is the time of Engine::Submit(), or 0 for a Source's append.
  Trace Arrived(uint64_t submitted) {
    const Route route = submitted != 0 ? Route::kSubmitted : Route::kPolled;
    if (!samplers_[static_cast<size_t>(route)].Due()) [[likely]] {
      return {};
    }
    return Begin(route, submitted);
  }
  static void Copying(Trace& trace) {
    if (Timed(trace)) trace.copy_began = MonotonicNanos();
  }
  static void Copied(Trace& trace) {
    if (Timed(trace)) trace.copy_ended = MonotonicNanos();
  }
  void Answered(const Trace& trace) {
    if (Timed(trace)) End(trace);
  }
  void Refused(const absl::Status& status);

  // An entry joins the open wave.
  void Wrote(size_t payload_bytes) {
    ++open_entries_;
    open_bytes_ += sizeof(pmem::EntryHeader) + payload_bytes;
  }
  // The open wave is closed, at this size, and its barrier begins.
  void Closed(size_t bytes) {
    out_.wave_bytes.Add(bytes);
    out_.padding_bytes.Add(bytes - open_bytes_);
    out_.wave_entries.Record(open_entries_);
    open_entries_ = open_bytes_ = 0;
    closed_at_ = traces_ != 0 ? MonotonicNanos() : 0;
  }
  // The wave that was closed last is durable here.
  void Durable() {
    if (traces_ == 0) return;
    // An sfence does not hold up a read of the clock, but this does.
#ifdef __x86_64__
    __builtin_ia32_mfence();
#endif
    barriers_.push_back({closed_at_, MonotonicNanos()});
  }
  // In a group: whatever is answered next has waited for the others until now.
  void Replicated() {
    if (traces_ != 0) replicated_at_ = MonotonicNanos();
  }

 private:
  struct Barrier {
    uint64_t began = 0;
    uint64_t ended = 0;
  };

  static bool Timed(const Trace& trace) { return trace.weight != 0; }
  Trace Begin(Route route, uint64_t submitted);
  void End(const Trace& trace);

  Measurements& out_;
  std::array<Sampler, kRouteCount> samplers_;
  uint64_t traces_ = 0;  // Timed appends that are not answered yet.
  uint64_t open_entries_ = 0;
  uint64_t open_bytes_ = 0;
  uint64_t closed_at_ = 0;
  uint64_t replicated_at_ = 0;
  // From that of the oldest timed append on. Others may follow while it waits
  // for replicas.
  std::deque<Barrier> barriers_{1};
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_BASE_METER_H_
