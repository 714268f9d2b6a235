#include "firmlog.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "client/ring/connection.h"
#include "firmlog/error.h"
#include "firmlog/limits.h"
#include "firmlog/names.h"
#include "firmlog/records.h"
#include "pmem/bytes.h"
#include "pmem/check.h"

static_assert(sizeof(firmlog_batch) == 96);
static_assert(sizeof(firmlog_numbered_batch) ==
              sizeof(firmlog_batch) + sizeof(firmlog::ring::Numbering));
static_assert(sizeof(firmlog_result) == 640);
static_assert(FIRMLOG_RESULT_FAILED == firmlog::ring::kCompletionFailed);
static_assert(FIRMLOG_RESULT_DUPLICATE == firmlog::ring::kCompletionDuplicate);

struct firmlog_ring {
  std::unique_ptr<firmlog::ring::Connection> connection;
  firmlog::ring::Duration spin;
  std::string packed;  // Scratch space for firmlog_append().
  std::vector<std::vector<firmlog_part>> parts;  // Of the last reap's commits.
};

namespace firmlog::ring {
namespace {

Duration ToDuration(int64_t timeout) {
  return timeout < 0 ? Duration::max() : Duration(timeout);
}

int Report(const absl::Status& error, firmlog_result& result) {
  const ErrorDetail detail = DetailOf(error);
  result = {.flags = FIRMLOG_RESULT_FAILED,
            .reason = static_cast<uint32_t>(detail.reason),
            .outcome = static_cast<uint32_t>(detail.outcome),
            .actual = detail.actual,
            .actual_end = detail.actual_end};
  result.message_size =
      error.message().copy(result.message, sizeof(result.message) - 1);
  LeaderOf(error).copy(result.leader, sizeof(result.leader) - 1);
  return FIRMLOG_FAILED;
}

int Report(const Completion& answer, firmlog_result& result) {
  if ((answer.flags & kCompletionFailed) != 0) {
    return Report(ErrorOf(answer), result);
  }
  std::memset(&result, 0, offsetof(firmlog_result, message) + 1);
  result.parts = nullptr;
  result.part_count = 0;
  std::memset(result.reserved, 0, sizeof(result.reserved));
  result.flags = answer.flags;
  result.first_lsn = answer.first_lsn;
  result.last_lsn = answer.last_lsn;
  result.time_unix_nanos = answer.time_unix_nanos;
  result.log_id = answer.log_id;
  return FIRMLOG_OK;
}

absl::Status DaemonGone(Outcome outcome) {
  return MakeError({Reason::kUnavailable, outcome}, "the daemon has gone");
}

// Waits until Peek() has an answer. A failure has the given outcome.
absl::Status AwaitAnswer(firmlog_ring& ring, Time deadline, Outcome outcome) {
  const Duration left = std::max(deadline - Clock::now(), Duration::zero());
  switch (ring.connection->Wait(left, ring.spin)) {
    case WaitResult::kReady:
      return absl::OkStatus();
    case WaitResult::kTimeout:
      return MakeError({Reason::kDeadlineExceeded, outcome},
                       "the daemon did not answer in time");
    case WaitResult::kInterrupted:
      return MakeError({Reason::kCancelled, outcome}, "interrupted");
    case WaitResult::kClosed:
      break;
  }
  return DaemonGone(outcome);
}

// On success the record's answer is the next in the ring.
absl::Status AppendAndAwait(firmlog_ring& ring, std::string_view log,
                            std::string_view body, Time deadline) {
  FIRMLOG_RETURN_IF_ERROR(CheckLogName(log));
  ring.packed.clear();
  FIRMLOG_RETURN_IF_ERROR(PackRecord(body, {}, {}, ring.packed).status());
  // An earlier call may have given up on its answer.
  while (ring.connection->in_flight() > 0) {
    FIRMLOG_RETURN_IF_ERROR(AwaitAnswer(ring, deadline, Outcome::kNotWritten));
    ring.connection->Pop();
  }
  if (ring.connection->closed()) return DaemonGone(Outcome::kNotWritten);
  FIRMLOG_CHECK(ring.connection->TrySubmit(
      {.log = log, .records = ring.packed, .resume = true}));
  return AwaitAnswer(ring, deadline, Outcome::kUnknown);
}

}  // namespace
}  // namespace firmlog::ring

namespace ring = firmlog::ring;

const char* firmlog_version() { return FIRMLOG_VERSION; }

const char* firmlog_reason_name(uint32_t reason) {
  // The names are string literals, so they end with a NUL.
  return firmlog::ReasonName(static_cast<firmlog::Reason>(
                                 std::min<uint32_t>(reason, UINT16_MAX)))
      .data();
}

int firmlog_attach(const char* path, int64_t spin, int64_t timeout,
                   firmlog_ring** ring, firmlog_result* error) {
  *ring = nullptr;
  auto connection = ring::Connection::Attach(
      path == nullptr ? "" : path,
      ring::After(ring::Clock::now(), ring::ToDuration(timeout)));
  if (!connection.ok()) return ring::Report(connection.status(), *error);
  *ring = new firmlog_ring{*std::move(connection), ring::ToDuration(spin)};
  return FIRMLOG_OK;
}

void firmlog_detach(firmlog_ring* ring) { delete ring; }

int firmlog_append(firmlog_ring* ring, const char* log, const void* body,
                   size_t body_size, int64_t timeout, firmlog_result* result) {
  const absl::Status status = ring::AppendAndAwait(
      *ring, log == nullptr ? "" : log,
      {static_cast<const char*>(body), body_size},
      ring::After(ring::Clock::now(), ring::ToDuration(timeout)));
  if (!status.ok()) return ring::Report(status, *result);
  const int code = ring::Report(*ring->connection->Peek(), *result);
  ring->connection->Pop();
  return code;
}

int firmlog_submit(firmlog_ring* ring, const firmlog_batch* batch) {
  // A flag from a newer header may be a condition, which must not be skipped.
  constexpr uint64_t kKnownFlags =
      FIRMLOG_BATCH_RESUME | FIRMLOG_BATCH_EXPECTS_KEY_LSN |
      FIRMLOG_BATCH_NUMBERED | FIRMLOG_BATCH_RESENT | FIRMLOG_BATCH_COMMIT;
  const bool is_commit = (batch->flags & FIRMLOG_BATCH_COMMIT) != 0;
  if ((batch->flags & ~kKnownFlags) != 0 ||
      batch->log_size > firmlog::kMaxNameBytes ||
      batch->producer_size > firmlog::kMaxNameBytes ||
      batch->records_size > (is_commit ? firmlog::kMaxEncodedCommitBytes
                                       : firmlog::kMaxPackedBatchBytes)) {
    return FIRMLOG_INVALID;
  }
  ring::BatchView view{.log = {{batch->log, batch->log_size}, batch->log_id},
                       .records = {static_cast<const char*>(batch->records),
                                   batch->records_size},
                       .producer = {batch->producer, batch->producer_size},
                       .sequence = batch->sequence,
                       .fence_token = batch->fence_token,
                       .expected_next_lsn = batch->expected_next_lsn,
                       .resume = (batch->flags & FIRMLOG_BATCH_RESUME) != 0,
                       .resent = (batch->flags & FIRMLOG_BATCH_RESENT) != 0,
                       .is_commit = is_commit};
  if ((batch->flags & FIRMLOG_BATCH_NUMBERED) != 0) {
    view.numbering = firmlog::pmem::Load<ring::Numbering>(
        reinterpret_cast<const char*>(batch) + sizeof(*batch));
  }
  if ((batch->flags & FIRMLOG_BATCH_EXPECTS_KEY_LSN) != 0) {
    view.expected_key_lsn = batch->expected_key_lsn;
  }
  return ring->connection->TrySubmit(view) ? FIRMLOG_OK : FIRMLOG_FULL;
}

int firmlog_reap(firmlog_ring* ring, firmlog_result* results, int capacity,
                 int64_t timeout) {
  if (capacity < 1) return FIRMLOG_INVALID;
  switch (ring->connection->Wait(ring::ToDuration(timeout), ring->spin)) {
    case ring::WaitResult::kTimeout:
      return 0;
    case ring::WaitResult::kInterrupted:
      return FIRMLOG_INTERRUPTED;
    case ring::WaitResult::kClosed:
      return FIRMLOG_CLOSED;
    case ring::WaitResult::kReady:
      break;
  }
  ring->parts.clear();
  int count = 0;
  for (; count < capacity; ++count) {
    const ring::Completion* const answer = ring->connection->Peek();
    if (answer == nullptr) break;
    ring::Report(*answer, results[count]);
    if (const auto parts = ring->connection->PeekParts(); !parts.empty()) {
      std::vector<firmlog_part>& kept = ring->parts.emplace_back(parts.size());
      std::ranges::transform(parts, kept.begin(), [](ring::PartResult part) {
        return std::bit_cast<firmlog_part>(part);
      });
      results[count].parts = kept.data();
      results[count].part_count = kept.size();
    }
    ring->connection->Pop();
  }
  return count;
}

void firmlog_interrupt(firmlog_ring* ring) { ring->connection->Interrupt(); }
