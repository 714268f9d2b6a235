// Heavy work that appends must not notice.

#ifndef FIRMLOG_SERVER_ENGINE_UPKEEP_SPARE_TIME_H_
#define FIRMLOG_SERVER_ENGINE_UPKEEP_SPARE_TIME_H_

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "server/engine/archive/archive.h"
#include "server/engine/store/segment_encoder.h"

namespace firmlog::engine {

// While appends come, it works on a thread that gets only idle time. That
// thread takes no lock that they need, so it holds nobody up by being starved.
// One thread at a time, but for Stop().
class SpareTime {
 public:
  enum class Need : uint8_t {
    kAlways,
    kIfItShrinks,
    kIfItShrinksAndNoFlood,
  };

  // The references must outlive it.
  SpareTime(Archive& archive, const Journal& journal, const Tuning& tuning)
      : archive_(archive), journal_(journal), tuning_(tuning) {}

  // Encode() then fails with kCancelled.
  void Stop() { stopping_.store(true); }
  bool stopped() const { return stopping_.load(); }

  // Whether appends come so fast that even work in idle time would slow them,
  // by way of the caches and the disk, and the disk has room to wait.
  bool IsFlooded();

  // The segment's compressed file, or nothing if it is not needed. kDataLoss if
  // the segment is damaged, and kAborted if a trim or a flood has overtaken the
  // work.
  absl::StatusOr<std::string> Encode(const Catalog::Sealed& sealed, Need need);

 private:
  void Run(absl::FunctionRef<void()> work);

  Archive& archive_;
  const Journal& journal_;
  const Tuning& tuning_;
  std::atomic<bool> stopping_{false};
  uint64_t seen_sequence_ = journal_.committed_sequence();
  uint64_t busy_until_ = 0;
  uint64_t measured_at_ = 0;
  uint64_t measured_bytes_ = 0;
  uint64_t flooded_until_ = 0;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_UPKEEP_SPARE_TIME_H_
