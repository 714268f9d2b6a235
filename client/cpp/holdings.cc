#include "client/cpp/holdings.h"

#include <algorithm>
#include <utility>

#include "client/cpp/outputs.h"
#include "client/cpp/wire.h"
#include "firmlog/limits.h"
#include "firmlog/names.h"
#include "pmem/check.h"

namespace firmlog::client {
namespace {

absl::StatusOr<std::string> EncodeCommit(const std::vector<Output>& records) {
  Outputs outputs;
  FIRMLOG_RETURN_IF_ERROR(outputs.Add(records, /*other_parts=*/0));
  std::string commit;
  for (const auto& [log, batch] : outputs.batches()) {
    FIRMLOG_RETURN_IF_ERROR(CheckLogName(log));
    EncodeCommitAppend({.log = log, .records = batch.packed()}, commit);
  }
  return commit;
}

std::string EncodeRetry(const absl::Status& failure) {
  return EncodeSettlement(Settlement::Retry(std::string(failure.message())));
}

}  // namespace

std::string EncodeSettlement(const Settlement& settlement) {
  using Message = v1::Settlement;
  const absl::StatusOr<std::string> commit = EncodeCommit(settlement.outputs);
  if (!commit.ok()) return EncodeRetry(commit.status());
  const std::string_view error = settlement.error;
  std::string encoded;
  wire::AppendFields(
      [&](auto& out) {
        out.Number(Message::kVerdictFieldNumber,
                   static_cast<uint64_t>(settlement.verdict));
        if (!error.empty()) {
          out.Bytes(Message::kErrorFieldNumber,
                    error.substr(0, kMaxQueueErrorBytes));
        }
        if (const auto& delay = settlement.delay) {
          const auto millis =
              std::chrono::ceil<std::chrono::milliseconds>(*delay);
          out.Number(Message::kDelayMillisFieldNumber,
                     std::max<int64_t>(millis.count(), 0));
        }
        if (!commit->empty()) out.Bytes(Message::kCommitFieldNumber, *commit);
      },
      encoded);
  return encoded;
}

void Holdings::Hold(v1::Delivery& delivery) {
  v1::Record& record = *delivery.mutable_record();
  const auto [lease, is_new] =
      leases_.try_emplace(delivery.token(), Lease{.lsn = record.lsn()});
  if (!is_new) return;
  std::vector<Header> headers;
  headers.reserve(record.headers_size());
  for (const v1::Header& header : record.headers()) {
    headers.push_back({header.name(), header.value()});
  }
  std::optional<int64_t> writer_time;
  if (record.has_writer_time_unix_nanos()) {
    writer_time = record.writer_time_unix_nanos();
  }
  tasks_.push_back({delivery.token(),
                    {{record.lsn(), record.time_unix_nanos(), record.key(),
                      std::move(headers), std::move(*record.mutable_body()),
                      writer_time, record.has_nulls()},
                     delivery.attempt(),
                     lease->second.lost.get_token()}});
}

Holdings::Task Holdings::TakeTask() {
  Task task = std::move(tasks_.front());
  tasks_.pop_front();
  return task;
}

void Holdings::Settle(uint64_t token, std::string encoded_settlement) {
  const auto lease = leases_.find(token);
  if (lease == leases_.end()) return;
  lease->second.settlement = std::move(encoded_settlement);
  lease->second.sent = false;
  unsent_.push_back(token);
}

void Holdings::ReleaseTasks() {
  while (has_task()) {
    Settle(TakeTask().token, EncodeSettlement(Settlement::Release()));
  }
}

void Holdings::AppendToRequest(bool extend, std::string& request) {
  // Over a commit's limit, 4 MiB leaves room for all the leases.
  size_t bytes = 0;
  for (size_t count = 0; has_unsent() && count < kMaxWorkMessageLeases;
       ++count, unsent_.pop_front()) {
    const uint64_t token = unsent_.front();
    Lease& lease = leases_.at(token);
    bytes += lease.settlement.size();
    if (count > 0 && bytes > kMaxEncodedCommitBytes) break;
    std::string settlement;
    wire::AppendFields(
        [&](auto& out) {
          out.Number(v1::Settlement::kLsnFieldNumber, lease.lsn);
          out.Fixed64(v1::Settlement::kTokenFieldNumber, token);
        },
        settlement);
    settlement.append(lease.settlement);
    wire::AppendFields(
        [&](auto& out) {
          out.Bytes(v1::WorkRequest::kSettlementsFieldNumber, settlement);
        },
        request);
    lease.sent = true;
  }
  if (!extend) return;
  v1::WorkRequest others;
  for (const auto& [token, lease] : leases_) {
    if (lease.sent) continue;
    v1::Lease& held = *others.add_held();
    held.set_lsn(lease.lsn);
    held.set_token(token);
  }
  others.AppendToString(&request);
}

void Holdings::Rewind() {
  for (auto& [token, lease] : leases_) {
    if (std::exchange(lease.sent, false)) unsent_.push_front(token);
  }
}

void Holdings::OnSettled(uint64_t token) {
  const auto lease = leases_.find(token);
  if (lease != leases_.end() && lease->second.sent) leases_.erase(lease);
}

absl::Status Holdings::OnRefused(uint64_t token, const absl::Status& refusal,
                                 Lost& lost) {
  const auto found = leases_.find(token);
  if (found == leases_.end()) return absl::OkStatus();
  Lease& lease = found->second;
  const Reason reason = DetailOf(refusal).reason;
  if (reason != Reason::kLeaseLost && lease.sent) {
    const bool is_handlers_fault = reason == Reason::kTooLarge ||
                                   reason == Reason::kInvalidArgument ||
                                   reason == Reason::kConflict;
    if (is_handlers_fault && !std::exchange(lease.was_refused, true)) {
      Settle(token, EncodeRetry(refusal));
      return absl::OkStatus();
    }
    // If a release is refused too, the lease is left to run out.
    if (std::string release = EncodeSettlement(Settlement::Release());
        release != lease.settlement) {
      Settle(token, std::move(release));
      return refusal;
    }
  }
  lost.push_back(std::move(lease.lost));
  leases_.erase(found);
  std::erase(unsent_, token);
  std::erase_if(tasks_, [&](const Task& task) { return task.token == token; });
  return reason == Reason::kLeaseLost ? absl::OkStatus() : refusal;
}

void Holdings::ForgetAll(Lost& lost) {
  for (auto& [token, lease] : leases_) lost.push_back(std::move(lease.lost));
  leases_.clear();
  tasks_.clear();
  unsent_.clear();
}

}  // namespace firmlog::client
