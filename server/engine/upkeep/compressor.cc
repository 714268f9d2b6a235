#include "server/engine/upkeep/compressor.h"

#include <array>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "pmem/check.h"

namespace firmlog::engine {
namespace {

// Records that were dated before a period's end may still be on their way.
constexpr int64_t kSealDelayNanos = 1'000'000'000;
constexpr int64_t kCompressRetryNanos = 5'000'000'000;

}  // namespace

void Compressor::TakeNew() {
  Signals& signals = archive_.signals();
  Catalog& catalog = archive_.writable_catalog();
  const int64_t now = signals.clock.Now();
  // A member that is behind would cut its segments short of the others'.
  if (signals.readers.IsUpToDate()) catalog.SealBy(now - kSealDelayNanos);
  const bool is_wanted = options_.compress || tier_ != nullptr;
  std::vector<Waiting> unchecked;
  for (const SegmentId& id : catalog.TakeSealed(/*hurry=*/is_wanted)) {
    const std::optional<Catalog::Sealed> sealed = catalog.FindSealed(id);
    if (!is_wanted || !sealed.has_value()) continue;
    // These two wait for no checkpoint, which may itself wait for their room.
    if (const Copies& copies = sealed->extent.copies;
        !copies.plain || copies.object_bytes != 0) {
      if (tier_ != nullptr) tier_->Add(id);
    } else if (sealed->checkpointed) {
      waiting_.push_back({id});
    } else {
      unchecked.push_back({id, journal_.committed_sequence()});
    }
  }
  waiting_.insert(waiting_.end(), unchecked.begin(), unchecked.end());
  if (now >= retry_at_ || now + kCompressRetryNanos < retry_at_) {
    retry_at_ = now + kCompressRetryNanos;
    for (const SegmentId& id : std::exchange(postponed_, {}))
      waiting_.push_back({id});
  }
  signals.measurements.uncompressed_segments.Set(waiting_.size() +
                                                 postponed_.size());
}

bool Compressor::Step() {
  StoreHealth& health = archive_.signals().health;
  if (health.failed()) return false;
  TakeNew();
  if (yields() && spare_time_.IsFlooded()) return false;
  // Recovery writes again what lies past the checkpoint, to plain files.
  if (waiting_.empty() ||
      waiting_.front().sequence > checkpointer_.saved_sequence())
    return false;
  if (settled_ == 0) {
    // It has told of any failure itself.
    if (!archive_.SettleTails().ok()) return false;
    settled_ = waiting_.size();
  }
  const SegmentId id = waiting_.front().id;
  waiting_.pop_front();
  --settled_;
  const absl::Status status = Process(id);
  if (absl::IsDataLoss(status)) {
    health.NoticeCorruption(status);
  } else if (status.ok()) {
    is_failing_ = false;
  } else {
    postponed_.push_back(id);
    const bool is_usual = absl::IsAborted(status) || absl::IsNotFound(status) ||
                          absl::IsCancelled(status);
    if (!is_usual && !std::exchange(is_failing_, true)) {
      health.Notice(absl::StrCat("compression must wait: ", status.message()));
    }
  }
  return true;
}

absl::Status Compressor::Process(const SegmentId& id) {
  const std::optional<Catalog::Sealed> sealed =
      archive_.writable_catalog().FindSealed(id);
  if (!sealed.has_value()) return absl::OkStatus();
  if (!sealed->written || sealed->IsHeldBack())
    return absl::AbortedError("it is in use");
  if (options_.compress) FIRMLOG_RETURN_IF_ERROR(Compress(*sealed));
  if (tier_ != nullptr) tier_->Add(id);
  return absl::OkStatus();
}

// Until then, each member can go back to its older program.
absl::Status Compressor::AwaitUpgradedGroup() {
  if (options_.replication == nullptr ||
      archive_.signals().measurements.level.get() >= kCompressedLevel) {
    return absl::OkStatus();
  }
  // Only a leader can write it, and only once every member can read it.
  Command raise(Priority::kChange,
                [](Turn& turn) { return turn.Write(turn.state().lineage()); });
  runner_.RunAll({&raise, 1});
  return raise.status.ok() ? raise.status
                           : absl::AbortedError(raise.status.message());
}

absl::Status Compressor::Compress(const Catalog::Sealed& sealed) {
  FIRMLOG_RETURN_IF_ERROR(AwaitUpgradedGroup());
  const SegmentId& id = sealed.extent.segment;
  FIRMLOG_ASSIGN_OR_RETURN(
      const std::string file,
      spare_time_.Encode(sealed, yields()
                                     ? SpareTime::Need::kIfItShrinksAndNoFlood
                                     : SpareTime::Need::kIfItShrinks));
  if (file.empty()) return absl::OkStatus();
  if (!level_is_raised_) {
    FIRMLOG_RETURN_IF_ERROR(
        store_.RequireLevel(archive_.segments().medium(), kCompressedLevel));
    level_is_raised_ = true;
  }
  const absl::Status status = archive_.AddForm(id, Form::kCompressed, file);
  // The tier makes room without taking any.
  if (absl::IsResourceExhausted(status) && tier_ != nullptr)
    return absl::OkStatus();
  FIRMLOG_RETURN_IF_ERROR(status);
  return archive_.RemoveForms(id, std::array{Form::kPlain});
}

}  // namespace firmlog::engine
