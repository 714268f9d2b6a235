#include "server/engine/sequencer/batch_planner.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "firmlog/limits.h"
#include "firmlog/names.h"
#include "pmem/check.h"
#include "pmem/digest.h"
#include "server/engine/base/errors.h"
#include "server/engine/sequencer/bound_rules.h"
#include "server/engine/sequencer/cursor_rules.h"
#include "server/engine/sequencer/queue_rules.h"

namespace firmlog::engine {
namespace {

absl::Status CheckNumbering(const AppendRequest& request) {
  const auto& [client, number, answered_below] = request.stamp;
  const bool valid =
      client == kEveryClient
          ? (number | answered_below | request.after_batch) == 0 &&
                !request.resent
          : number < kMaxStoredNumber && answered_below <= number &&
                request.after_batch < number;
  if (!valid) {
    return Refusal(Reason::kInvalidArgument,
                   "a client_id that is not all zeros goes with a batch_number "
                   "from 1 to 2^62 - 1, which is above after_batch and not "
                   "below answered_below");
  }
  if (request.after_batch != 0 && request.session == nullptr) {
    return Refusal(Reason::kInvalidArgument, "after_batch needs a session");
  }
  return absl::OkStatus();
}

absl::Status CheckCommitForm(const Commit& commit, bool may_be_empty) {
  if (commit.appends.empty() && commit.cursors.empty() && !may_be_empty) {
    return Refusal(Reason::kInvalidArgument, "the commit has no parts");
  }
  size_t records = 0;
  size_t bytes = 0;
  for (const AppendPart& part : commit.appends) {
    records += part.record_count;
    bytes += part.records.size();
  }
  if (bytes > kMaxBatchBytes) {
    bytes = 0;
    for (const AppendPart& part : commit.appends) {
      bytes += CountedBytes(part.records);
    }
  }
  if (records <= kMaxBatchRecords && bytes <= kMaxBatchBytes) {
    return absl::OkStatus();
  }
  return Refusal(
      Reason::kTooLarge,
      absl::StrFormat("the commit has too much: the limits are %d records and "
                      "%d bytes in all",
                      kMaxBatchRecords, kMaxBatchBytes));
}

// Tells a retry from another batch with the same number.
uint32_t ChecksumOf(AppendRequest& request) {
  uint32_t checksum = 0;
  for (const AppendPart& part : request.appends()) {
    checksum =
        pmem::Crc32c(pmem::Crc32c(checksum, part.log.name), part.records);
  }
  for (const CursorMove& move : request.cursors()) {
    for (const std::string_view bytes :
         {move.log.name, move.name, pmem::BytesOf(move.update.next_lsn)}) {
      checksum = pmem::Crc32c(checksum, bytes);
    }
  }
  return checksum;
}

[[gnu::cold]] absl::Status BadNumber(Reason reason, Outcome outcome,
                                     const BatchStamp& stamp,
                                     std::string_view problem) {
  return MakeError(
      {reason, outcome},
      absl::StrFormat("batch %d of this client %s", stamp.number, problem));
}

}  // namespace

absl::StatusOr<size_t> CheckRequestForm(AppendRequest& request) {
  FIRMLOG_RETURN_IF_ERROR(CheckNumbering(request));
  size_t bound = 0;
  for (AppendPart& part : request.appends()) {
    FIRMLOG_RETURN_IF_ERROR(CheckAppendForm(part));
    bound += AppendSizeBound(part);
  }
  if (request.commit != nullptr) {
    FIRMLOG_RETURN_IF_ERROR(
        CheckCommitForm(*request.commit, request.queue != nullptr));
    for (const CursorMove& move : request.cursors())
      bound += move.note.value_or("").size();
    if (request.queue != nullptr)
      bound += sizeof(PartSize) + request.queue->entry.size();
  } else if (request.stamp.number == 0) {
    return bound;
  }
  return bound + sizeof(AtomicFields) +
         request.appends().size() * sizeof(PartSize) +
         request.cursors().size() * (sizeof(PartSize) + kMaxChangeBytes);
}

absl::Status BatchPlanner::Plan(int64_t now, AppendRequest& request) {
  const BatchStamp& stamp = request.stamp;
  entry_.fields.stamp = stamp;
  if (stamp.number == 0) {
    entry_.fields.checksum = 0;
    FIRMLOG_RETURN_IF_ERROR(PlanParts(now, request));
    return request.result.duplicate ? absl::OkStatus() : CheckBounds();
  }

  entry_.fields.checksum = ChecksumOf(request);
  const ClientTable& clients = state_.clients();
  const ClientTable::Client* const client = clients.Find(stamp.client);
  number_is_open_ = client == nullptr || stamp.number > client->last_number;
  // First, since what was stored stays stored, whatever has become of its log.
  if (!number_is_open_) {
    FIRMLOG_ASSIGN_OR_RETURN(const bool stored, Recognize(*client, request));
    if (stored) return absl::OkStatus();
  }

  // One that can no longer be stored is checked too, since the answer that was
  // lost is likely to be the answer now.
  absl::Status status =
      request.session != nullptr && request.session->Stops(request)
          ? Refusal(Reason::kAborted, "an earlier append of this writer failed")
          : PlanParts(now, request);
  if (request.result.duplicate) return status;
  if (request.resent && clients.Find(kEveryClient) != nullptr) {
    return !status.ok() ? MaybeWritten(status)
                        : BadNumber(Reason::kSequenceExpired, Outcome::kUnknown,
                                    stamp, "may be among what a repair lost");
  }
  // A producer's batch may be sent again after its client is forgotten.
  if (request.resent && !request.producer.empty() &&
      (HasReason(status, Reason::kLogNotFound) ||
       HasReason(status, Reason::kLogReplaced) ||
       HasReason(status, Reason::kAborted) ||
       HasReason(status, Reason::kSequenceExpired))) {
    return MaybeWritten(status);
  }
  if (!status.ok()) return status;
  return number_is_open_
             ? CheckBounds()
             : BadNumber(Reason::kAborted, Outcome::kNotWritten, stamp,
                         "was refused before, or a later one came first");
}

absl::StatusOr<bool> BatchPlanner::Recognize(const ClientTable::Client& client,
                                             AppendRequest& request) const {
  const BatchStamp& stamp = request.stamp;
  if (stamp.number < state_.clients().Newest(client).floor) {
    return BadNumber(Reason::kSequenceExpired, Outcome::kUnknown, stamp,
                     "is too old for its answer to be known");
  }
  const std::vector<Receipt> receipts =
      state_.clients().ReceiptsOf(client, stamp.number);
  if (receipts.empty()) return false;
  const std::span<AppendPart> parts = request.appends();
  if (receipts[0].checksum != entry_.fields.checksum ||
      receipts.size() != std::max<size_t>(parts.size(), 1)) {
    return BadNumber(Reason::kSequenceReused, Outcome::kNotWritten, stamp,
                     "was stored with other content");
  }
  for (size_t i = 0; i < parts.size(); ++i) {
    const Receipt& receipt = receipts[i];
    const State::Log* const log = state_.FindById(receipt.log_id);
    parts[i].result = {
        receipt.first_lsn, receipt.first_lsn + parts[i].record_count - 1,
        log == nullptr
            ? receipt.time
            : state_.Row(*log).ceilings.Limit(receipt.first_lsn, receipt.time),
        receipt.log_id, /*duplicate=*/true};
  }
  request.result.duplicate = true;
  return true;
}

absl::Status BatchPlanner::PlanParts(int64_t now, AppendRequest& request) {
  entry_.progress.reset();
  if (request.queue != nullptr) {
    FIRMLOG_RETURN_IF_ERROR(CheckQueueChange(state_, *request.queue));
    entry_.progress = request.queue->entry;
  }
  entry_.cursors.clear();
  for (const CursorMove& move : request.cursors()) {
    FIRMLOG_ASSIGN_OR_RETURN(const SetCursorEntry cursor,
                             PlanCursorMove(state_, move));
    if (std::ranges::any_of(entry_.cursors, [&](const SetCursorEntry& other) {
          return other.log_id == cursor.log_id && other.name == cursor.name;
        })) {
      return Refusal(
          Reason::kInvalidArgument,
          absl::StrFormat("the commit moves cursor %s of log %s twice",
                          Quote(move.name), Quote(move.log.name)));
    }
    entry_.cursors.push_back(cursor);
  }
  const std::span<AppendPart> parts = request.appends();
  entry_.appends.resize(parts.size());
  targets_.resize(parts.size());
  for (size_t i = 0; i < parts.size(); ++i) {
    FIRMLOG_RETURN_IF_ERROR(
        PlanAppend(state_, now, parts[i], entry_.appends[i], targets_[i]));
    if (std::ranges::count(std::span(targets_).first(i), targets_[i].log,
                           &AppendTarget::log) != 0) {
      return Refusal(Reason::kInvalidArgument,
                     absl::StrFormat("the commit appends to log %s twice",
                                     Quote(parts[i].log.name)));
    }
  }
  return absl::OkStatus();
}

absl::Status BatchPlanner::PlanClosing() {
  entry_.appends.clear();
  entry_.cursors.clear();
  entry_.progress.reset();
  targets_.clear();
  return CheckBounds();
}

absl::Status BatchPlanner::CheckBounds() const {
  return CheckEntryBounds(state_, limits_, entry_, targets_);
}

void BatchPlanner::Apply(char* payload) {
  const auto append = [this](size_t index, char* links) {
    state_.Append(*targets_[index].log, targets_[index].producer,
                  entry_.appends[index], links);
  };
  if (is_plain()) {
    entry_.appends[0].Encode(payload);
    return append(0, payload + entry_.appends[0].links_offset());
  }
  entry_.Encode(payload, append);
  state_.Conclude(entry_);
}

}  // namespace firmlog::engine
