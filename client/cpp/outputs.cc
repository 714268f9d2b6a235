#include "client/cpp/outputs.h"

#include <utility>

#include "firmlog/error.h"
#include "firmlog/limits.h"
#include "pmem/check.h"

namespace firmlog::client {

absl::Status Outputs::Add(const std::vector<Output>& outputs,
                          size_t other_parts) {
  Batches added;
  size_t records = records_;
  size_t bytes = bytes_;
  for (const auto& [log, record] : outputs) {
    FIRMLOG_RETURN_IF_ERROR(added[log].AddRecord(record));
  }
  size_t parts = other_parts + batches_.size();
  for (const auto& [log, batch] : added) {
    parts += batches_.contains(log) ? 0 : 1;
    records += batch.count();
    bytes += batch.bytes();
  }
  if (parts > kMaxCommitParts || records > kMaxBatchRecords ||
      bytes > kMaxBatchBytes) {
    return Refusal(Reason::kTooLarge,
                   "a record's outputs are more than one commit can hold");
  }
  records_ = records;
  bytes_ = bytes;
  if (batches_.empty()) {
    batches_ = std::move(added);
    return absl::OkStatus();
  }
  for (const auto& [log, record] : outputs) {
    FIRMLOG_CHECK(batches_[log].AddRecord(record).ok());
  }
  return absl::OkStatus();
}

}  // namespace firmlog::client
