#include "server/engine/queue/attempt_rules.h"

#include <algorithm>
#include <utility>

namespace firmlog::engine {
namespace {

constexpr int64_t kFirstSolitudeNanos = 1000 * kNanosPerMilli;
constexpr int kMaxSolitudeDoublings = 12;
// A day in milliseconds is below 2^27.
constexpr uint32_t kMaxBackoffDoublings = 27;

void SetError(Attempts& record, std::string_view error) {
  record.error = error.substr(0, kMaxQueueErrorBytes);
}

void CountUp(uint8_t& count) { count += count < UINT8_MAX ? 1 : 0; }

}  // namespace

bool AttemptRules::IsExhausted(const Attempts& record) const {
  return settings_.max_attempts != 0 &&
         record.count - record.excused >= settings_.max_attempts;
}

void AttemptRules::Wait(Attempts& record,
                        std::optional<uint64_t> delay_millis) const {
  if (!delay_millis.has_value()) {
    const uint32_t failures =
        std::max<uint32_t>(record.count - record.excused, 1);
    const uint64_t plain = std::min(settings_.backoff_millis << std::min(
                                        failures - 1, kMaxBackoffDoublings),
                                    settings_.max_backoff_millis);
    delay_millis = plain + random_ % (plain / 4 + 1);
  }
  record.standing = Standing::kWaiting;
  record.delay_millis = *delay_millis;
  record.due = now_ + record.delay_millis * kNanosPerMilli;
}

void AttemptRules::Retry(Attempts& record, std::string_view error,
                         std::optional<uint64_t> delay_millis) const {
  // Its worker has survived it, so it did not kill the others either.
  record.excused =
      std::min(record.excused + std::exchange(record.shared_losses, 0),
               record.count - 1);
  record.losses = 0;
  if (IsExhausted(record)) return Reject(record, error);
  SetError(record, error);
  record.token = 0;
  Wait(record, delay_millis);
}

void AttemptRules::Release(Attempts& record) {
  --record.count;
  record.standing = Standing::kWaiting;
  record.token = record.delay_millis = 0;
}

void AttemptRules::Reject(Attempts& record, std::string_view error) {
  SetError(record, error);
  record.standing = Standing::kRejected;
  record.token = 0;
}

void AttemptRules::Lose(Attempts& record, std::string_view error,
                        Loss loss) const {
  if (loss == Loss::kSurvived) {
    const uint64_t token = record.token;
    Retry(record, error, std::nullopt);
    if (record.standing == Standing::kWaiting) record.token = token;
    return;
  }
  CountUp(record.losses);
  if (loss == Loss::kDiedShared) {
    CountUp(record.shared_losses);
  } else {
    record.shared_losses = 0;
    if (IsExhausted(record)) return Reject(record, error);
  }
  SetError(record, error);
  Wait(record, std::nullopt);
}

int64_t AttemptRules::SolitudeNanos(const Attempts& record) {
  return kFirstSolitudeNanos
         << std::clamp(record.losses - 1, 0, kMaxSolitudeDoublings);
}

}  // namespace firmlog::engine
