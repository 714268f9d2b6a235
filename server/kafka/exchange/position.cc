#include "server/kafka/exchange/position.h"

#include <algorithm>
#include <utility>

#include "pmem/check.h"

namespace firmlog::kafka {
namespace {

// What it reads at a time stays in the CPU's cache.
constexpr size_t kLeastReadBytes = size_t{4} << 10;
constexpr size_t kMostReadBytes = size_t{128} << 10;

}  // namespace

absl::Status Position::MoveTo(engine::Engine& engine, LogRef log, uint64_t lsn,
                              size_t max_bytes) {
  if (IsAt(lsn, max_bytes)) return absl::OkStatus();
  TakeAhead();
  FIRMLOG_ASSIGN_OR_RETURN(
      reader_, engine.NewReader(log, {.from_lsn = lsn, .follow = true}).Wait());
  return absl::OkStatus();
}

bool Position::IsAt(uint64_t lsn, size_t max_bytes) {
  if (ahead_.size() == 0)
    return reader_ != nullptr && reader_->next_lsn() == lsn;
  if (lsn != ahead_lsn_ || ahead_.size() > max_bytes) return false;
  // Those records may have been trimmed or deleted since.
  const auto progress =
      reader_->Offer(1, [](const engine::StoredRecord&) { return false; });
  return progress.ok() && progress->first_lsn <= lsn;
}

absl::StatusOr<Position::Filling> Position::Fill(BatchWriter& batch,
                                                 size_t max_bytes,
                                                 bool takes_one) {
  if (ahead_.size() != 0 && (ahead_.size() <= max_bytes || takes_one))
    batch = TakeAhead();
  Filling filling{.is_full = ahead_.size() != 0};
  const auto take = [&](const engine::StoredRecord& record) {
    filling.is_full =
        filling.is_full ||
        !batch.Add(record,
                   takes_one && batch.size() == 0 ? SIZE_MAX : max_bytes);
    return !filling.is_full;
  };
  for (;;) {
    const size_t room = max_bytes - std::min(max_bytes, batch.size());
    FIRMLOG_ASSIGN_OR_RETURN(
        filling.progress,
        reader_->Offer(std::clamp(room, kLeastReadBytes, kMostReadBytes),
                       take));
    if (filling.is_full || filling.progress.caught_up) return filling;
    batch.Reserve(max_bytes);
  }
}

void Position::ReadAhead(size_t max_bytes) {
  if (ahead_.size() != 0) return;
  ahead_lsn_ = reader_->next_lsn();
  BatchWriter batch;
  // The next fetch meets any failure itself.
  Fill(batch, max_bytes, /*takes_one=*/false).IgnoreError();
  ahead_ = std::move(batch);
  held_bytes_ += ahead_.held_bytes();
}

BatchWriter Position::TakeAhead() {
  held_bytes_ -= ahead_.held_bytes();
  return std::exchange(ahead_, {});
}

}  // namespace firmlog::kafka
