#include "server/engine/sequencer/append_rules.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "firmlog/limits.h"
#include "firmlog/names.h"
#include "pmem/check.h"
#include "pmem/digest.h"
#include "server/engine/base/errors.h"

namespace firmlog::engine {
namespace {

constexpr uint64_t kWrap = uint64_t{1} << 31;

[[gnu::cold]] absl::Status BadSequence(Reason reason, const AppendPart& request,
                                       std::string_view problem,
                                       uint64_t next_sequence) {
  const uint64_t shown = request.wrapping ? kWrap - 1 : UINT64_MAX;
  return Refusal(
      reason,
      absl::StrFormat("sequence %d of producer %s on log %s %s: its next is %d",
                      request.sequence & shown, Quote(request.producer),
                      Quote(request.log.name), problem, next_sequence & shown),
      next_sequence);
}

// For a sequence that the producer has used: the first answer, or why not.
absl::Status RecognizeRetry(const LogRow& log, const ProducerRow& producer,
                            AppendPart& request) {
  const uint32_t count = request.record_count;
  const uint64_t next = producer.last_sequence + 1;
  uint64_t end = next;
  uint32_t checksum_after = producer.checksum;
  const uint64_t known =
      std::min<uint64_t>(producer.batch_count, producer.window.size());
  for (uint64_t age = 0; age < known; ++age) {
    const ProducerBatch& batch = producer.Batch(age);
    const uint64_t begin = producer.SequenceOf(batch);
    if (begin > request.sequence) {
      end = begin;
      checksum_after = batch.checksum_before;
      continue;
    }
    if (begin != request.sequence || end - begin != count ||
        (!request.wrapping &&
         pmem::Crc32c(batch.checksum_before, request.records) !=
             checksum_after)) {
      return BadSequence(Reason::kSequenceReused, request,
                         "was used for another batch", next);
    }
    request.result = {batch.first_lsn, batch.first_lsn + count - 1,
                      log.TimeOf(batch), producer.log_id, /*duplicate=*/true};
    return absl::OkStatus();
  }
  return BadSequence(Reason::kSequenceExpired, request,
                     absl::StrFormat("is older than its last %d batches",
                                     kProducerWindowBatches),
                     next);
}

// Sets the request's sequence, and returns the one that would continue a
// producer whose last was `last`.
absl::StatusOr<uint64_t> Unwrap(uint64_t last, AppendPart& request) {
  const auto [epoch, number, may_begin] = *request.wrapping;
  // One wrap in, so that every earlier number is still of this epoch.
  const uint64_t start =
      kWrappingMark + (uint64_t{epoch} << kEpochShift) + kWrap;
  if (BeginsEpoch(start, last)) {
    request.sequence = start + number;
    return last == 0 && may_begin ? request.sequence : start;
  }
  if (start >> kEpochShift != last >> kEpochShift) {
    return Refusal(
        Reason::kConflict,
        absl::StrFormat("producer %s on log %s has a later epoch than %d",
                        Quote(request.producer), Quote(request.log.name),
                        epoch));
  }
  const uint64_t ahead = (number - (last + 1)) % kWrap;
  request.sequence = last + 1 + ahead - (ahead < kWrap / 2 ? 0 : kWrap);
  return last + 1;
}

absl::Status CheckKeyCondition(const State& state, const State::Log& found,
                               std::string_view records, uint64_t expected) {
  const LogRow& log = state.Row(found);
  if (log.settings.index_keys == 0) return NoKeyIndex(log.name.view());
  const std::string_view key = NextRecord(records).key;
  const uint64_t actual = state.FindKey(found, key).lsn;
  if (actual == expected) return absl::OkStatus();
  return Refusal(Reason::kConflict,
                 absl::StrFormat(
                     "conflict: the last LSN of key %s in log %s is %d, not %d",
                     Quote(key), Quote(log.name.view()), actual, expected),
                 actual);
}

bool HasOneKey(std::string_view records) {
  const std::string_view key = NextRecord(records).key;
  while (!records.empty()) {
    if (NextRecord(records).key != key) return false;
  }
  return !key.empty();
}

absl::Status CheckConditions(const State& state, const State::Log& found,
                             const AppendPart& request) {
  const LogRow& log = state.Row(found);
  if (request.fence_token != log.fence_token) {
    return WrongFenceToken(request.log.name, request.fence_token,
                           log.fence_token);
  }
  if (request.expected_next_lsn != 0 &&
      request.expected_next_lsn != log.end.lsn) {
    return Refusal(
        Reason::kConflict,
        absl::StrFormat("conflict: the next LSN of log %s is %d, not %d",
                        Quote(request.log.name), log.end.lsn,
                        request.expected_next_lsn),
        log.end.lsn);
  }
  if (!request.expected_key_lsn.has_value()) return absl::OkStatus();
  return CheckKeyCondition(state, found, request.records,
                           *request.expected_key_lsn);
}

}  // namespace

absl::Status CheckAppendForm(AppendPart& request) {
  FIRMLOG_ASSIGN_OR_RETURN(const BatchShape shape,
                           CheckBatch(request.records, request.rules));
  request.record_count = shape.records;
  request.is_extended = shape.is_extended;
  if (request.producer.empty() !=
      (request.sequence == 0 && !request.wrapping)) {
    return Refusal(Reason::kInvalidArgument,
                   "a producer and a sequence, counted from 1, go together");
  }
  // Any other fault of a name is found when it turns out to be new.
  if (request.producer.size() > kMaxNameBytes) {
    return CheckProducerName(request.producer);
  }
  if (request.expected_key_lsn.has_value() && !HasOneKey(request.records)) {
    return Refusal(Reason::kInvalidArgument,
                   "a condition on a key needs that key on every record");
  }
  return absl::OkStatus();
}

absl::Status PlanAppend(const State& state, int64_t now, AppendPart& request,
                        AppendEntry& entry, AppendTarget& target) {
  const State::Log* const log = state.FindByName(request.log.name);
  if (log == nullptr) return MissingLog(request.log, 0);
  const LogRow& row = state.Row(*log);
  if (request.log.id != 0 && request.log.id != row.id) {
    return MissingLog(request.log, row.id);
  }
  target = {.log = log};

  // First, since what was stored stays stored whatever the conditions now say.
  if (!request.producer.empty()) {
    target.producer = state.FindProducer(*log, request.producer);
    uint64_t next = 1;
    if (target.producer != 0) {
      next += state.Producer(target.producer).last_sequence;
    } else {
      FIRMLOG_RETURN_IF_ERROR(CheckProducerName(request.producer));
    }
    if (request.wrapping) {
      FIRMLOG_ASSIGN_OR_RETURN(next, Unwrap(next - 1, request));
    }
    if (request.sequence < next) {
      return RecognizeRetry(row, state.Producer(target.producer), request);
    }
    if (request.sequence > next) {
      return BadSequence(Reason::kSequenceGap, request, "leaves a gap", next);
    }
  }
  FIRMLOG_RETURN_IF_ERROR(CheckConditions(state, *log, request));

  const int64_t time = std::max(now, row.last_time);
  const uint32_t count = request.record_count;
  entry = {
      .fields = {.producer_size = static_cast<uint8_t>(request.producer.size()),
                 .record_count = static_cast<uint16_t>(count),
                 .link_count = row.settings.index_keys != 0
                                   ? CountKeys(request.records)
                                   : 0,
                 .follows_shared = log->last_append_shared,
                 .is_extended = request.is_extended || request.wrapping,
                 .log_id = row.id,
                 .first_lsn = row.end.lsn,
                 .time = time},
      .sequence = request.sequence,
      .producer = request.producer,
      .records = request.records};
  request.result = {row.end.lsn, row.end.lsn + count - 1, time, row.id};
  return absl::OkStatus();
}

}  // namespace firmlog::engine
