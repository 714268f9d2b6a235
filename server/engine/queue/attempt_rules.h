// What each end of an attempt does to a record. docs/queues.md has the reasons.

#ifndef FIRMLOG_SERVER_ENGINE_QUEUE_ATTEMPT_RULES_H_
#define FIRMLOG_SERVER_ENGINE_QUEUE_ATTEMPT_RULES_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "server/engine/format/queue_format.h"

namespace firmlog::engine {

inline constexpr int64_t kNanosPerMilli = 1'000'000;

// What became of the worker whose lease ran out.
enum class Loss : uint8_t {
  kSurvived,
  kDiedAlone,
  kDiedShared,  // It held other records too, and any may be to blame.
};

class AttemptRules {
 public:
  // `now` is by the store's clock, and `random` spreads back-offs.
  AttemptRules(const StoredQueueSettings& settings, int64_t now,
               uint64_t random)
      : settings_(settings), now_(now), random_(random) {}

  void Retry(Attempts& record, std::string_view error,
             std::optional<uint64_t> delay_millis) const;
  static void Release(Attempts& record);
  static void Reject(Attempts& record, std::string_view error);
  // Its lease has run out, but may still be settled.
  void Lose(Attempts& record, std::string_view error, Loss loss) const;

  // Whether it may have killed its worker, and so is handed out alone.
  static bool IsSuspect(const Attempts& record) { return record.losses != 0; }
  // How long a suspect has its worker to itself. It is short, or a record that
  // is only stuck would stop fresh work; and it grows, to catch a slow killer.
  static int64_t SolitudeNanos(const Attempts& record);

 private:
  bool IsExhausted(const Attempts& record) const;
  void Wait(Attempts& record, std::optional<uint64_t> delay_millis) const;

  const StoredQueueSettings& settings_;
  const int64_t now_;
  const uint64_t random_;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_QUEUE_ATTEMPT_RULES_H_
