#include "server/engine/sequencer/append_rules.h"

#include <algorithm>
#include <map>
#include <set>
#include <string_view>

#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "firmlog/limits.h"
#include "firmlog/names.h"
#include "pmem/check.h"
#include "pmem/digest.h"
#include "server/engine/base/errors.h"
#include "server/engine/format/archive_format.h"

namespace firmlog::engine {
namespace {

[[gnu::cold]] absl::Status BadSequence(Reason reason,
                                       const AppendRequest& request,
                                       std::string_view problem,
                                       uint64_t next_sequence) {
  return Refusal(
      reason,
      absl::StrFormat("sequence %d of producer %s on log %s %s: its next is %d",
                      request.sequence, Quote(request.producer),
                      Quote(request.log.name), problem, next_sequence),
      next_sequence);
}

// For a sequence that the producer has used: the first answer, or why not.
absl::Status RecognizeRetry(const LogRow& log, const ProducerRow& producer,
                            uint32_t count, AppendRequest& request) {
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
        pmem::Crc32c(batch.checksum_before, request.records) !=
            checksum_after) {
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

[[gnu::cold]] std::set<std::string_view> NewKeys(const State& state,
                                                 const AppendEntry& entry) {
  std::set<std::string_view> fresh;
  if (entry.fields.link_count == 0) return fresh;
  for (std::string_view rest = entry.records; !rest.empty();) {
    const std::string_view key = NextRecord(rest).key;
    if (!key.empty() &&
        state.keys().Find({entry.fields.log_id, key}).lsn == 0) {
      fresh.insert(key);
    }
  }
  return fresh;
}

[[gnu::cold]] size_t NewPages(const State& state, const AppendEntry& entry,
                              size_t new_producers) {
  std::map<size_t, size_t> rows_by_size;
  for (const std::string_view key : NewKeys(state, entry)) {
    ++rows_by_size[KeyIndex::RowBytes(key)];
  }
  size_t pages = state.heap().NewPagesFor(kProducerRow, sizeof(ProducerRow),
                                          new_producers);
  for (const auto& [size, rows] : rows_by_size) {
    pages += state.heap().NewPagesFor(kKeyRow, size, rows);
  }
  return pages;
}

absl::Status CheckConditions(const State& state, const State::Log& found,
                             const AppendRequest& request) {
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

// Temporary ones are counted apart, so that they never crowd out named ones.
absl::Status CheckRoomForProducer(const State& state, const StateLimits& limits,
                                  const State::Log& log, bool temporary) {
  const uint64_t in_store = temporary ? state.counts().temporary_producers
                                      : state.counts().named_producers;
  const uint64_t in_log = temporary
                              ? log.temporary_producers
                              : log.producers.size() - log.temporary_producers;
  const bool store_is_full = in_store >= limits.producers;
  if (!store_is_full && in_log < limits.producers_per_log())
    return absl::OkStatus();
  return LimitReached(
      absl::StrFormat("%s producers %s", temporary ? "temporary" : "named",
                      store_is_full
                          ? "in the store"
                          : "on log " + Quote(state.Row(log).name.view())),
      store_is_full ? limits.producers : limits.producers_per_log(),
      temporary ? "each goes 5 minutes after its last append, so keep clients "
                  "open, or raise --max-producers"
                : "delete some, or raise --max-producers");
}

// A log that is over a lowered limit still takes its known keys.
[[gnu::cold]] absl::Status CheckRoomForKeys(const State& state,
                                            const StateLimits& limits,
                                            const LogRow& log,
                                            const AppendEntry& entry) {
  const size_t fresh = NewKeys(state, entry).size();
  if (fresh == 0) return absl::OkStatus();
  if (log.key_count + fresh > limits.keys_per_log) {
    return LimitReached(
        "indexed keys in log " + Quote(log.name.view()), limits.keys_per_log,
        "trim it with --forget-keys set, or raise --max-log-keys");
  }
  if (state.counts().keys + fresh <= limits.keys) return absl::OkStatus();
  return LimitReached(
      "indexed keys in the store", limits.keys,
      "delete a log, trim one with --forget-keys set, or raise --max-keys");
}

absl::Status CheckBounds(const State& state, const StateLimits& limits,
                         const State::Log& found, const AppendPlan& plan) {
  const LogRow& log = state.Row(found);
  const AppendEntry& entry = plan.entry;
  if (log.settings.when_full == WhenFull::kRefuse &&
      log.settings.max_bytes != 0 &&
      log.stored_bytes() + FrameBytes(entry) > log.settings.max_bytes) {
    return Refusal(
        Reason::kQuotaExceeded,
        absl::StrFormat("log %s is full: it holds %d bytes, the batch "
                        "takes %d, and its quota is %d",
                        Quote(log.name.view()), log.stored_bytes(),
                        FrameBytes(entry), log.settings.max_bytes),
        log.stored_bytes());
  }
  const size_t new_producers = !entry.producer.empty() && plan.producer == 0;
  if (!state.heap().MayGrowBy(entry.fields.link_count + new_producers) &&
      !state.heap().MayGrowBy(NewPages(state, entry, new_producers))) {
    return state.NoRoomError();
  }
  if (new_producers != 0) {
    FIRMLOG_RETURN_IF_ERROR(CheckRoomForProducer(
        state, limits, found, entry.producer[0] == kTemporaryProducerPrefix));
  }
  if (const uint64_t keys = entry.fields.link_count;
      keys != 0 && (log.key_count + keys > limits.keys_per_log ||
                    state.counts().keys + keys > limits.keys)) {
    return CheckRoomForKeys(state, limits, log, entry);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<uint32_t> CheckAppendForm(const AppendRequest& request) {
  FIRMLOG_ASSIGN_OR_RETURN(const uint32_t count, CheckBatch(request.records));
  if (request.producer.empty() != (request.sequence == 0)) {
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
  return count;
}

absl::Status PlanAppend(const State& state, const StateLimits& limits,
                        int64_t now, uint32_t count, AppendRequest& request,
                        AppendPlan& plan) {
  const State::Log* const log = state.FindByName(request.log.name);
  if (log == nullptr) return MissingLog(request.log, 0);
  const LogRow& row = state.Row(*log);
  if (request.log.id != 0 && request.log.id != row.id) {
    return MissingLog(request.log, row.id);
  }

  // First, since what was stored stays stored whatever the conditions now say.
  if (!request.producer.empty()) {
    plan.producer = state.FindProducer(*log, request.producer);
    uint64_t next = 1;
    if (plan.producer != 0) {
      next += state.Producer(plan.producer).last_sequence;
    } else {
      FIRMLOG_RETURN_IF_ERROR(CheckProducerName(request.producer));
    }
    if (request.sequence < next) {
      return RecognizeRetry(row, state.Producer(plan.producer), count, request);
    }
    if (request.sequence > next) {
      return BadSequence(Reason::kSequenceGap, request, "leaves a gap", next);
    }
  }
  FIRMLOG_RETURN_IF_ERROR(CheckConditions(state, *log, request));

  const int64_t time = std::max(now, row.last_time);
  plan.entry = {
      .fields = {.producer_size = static_cast<uint8_t>(request.producer.size()),
                 .record_count = static_cast<uint16_t>(count),
                 .link_count = row.settings.index_keys != 0
                                   ? CountKeys(request.records)
                                   : 0,
                 .log_id = row.id,
                 .first_lsn = row.end.lsn,
                 .time = time},
      .sequence = request.sequence,
      .producer = request.producer,
      .records = request.records};
  FIRMLOG_RETURN_IF_ERROR(CheckBounds(state, limits, *log, plan));
  plan.log = log;
  request.result = {row.end.lsn, row.end.lsn + count - 1, time, row.id};
  return absl::OkStatus();
}

}  // namespace firmlog::engine
