#include "firmlog/append.h"

#include <vector>

#include "absl/strings/str_format.h"
#include "client/cpp/batch.h"
#include "client/cpp/pipeline.h"
#include "firmlog/error.h"
#include "firmlog/limits.h"
#include "pmem/check.h"

namespace firmlog {

absl::Status RecordBatch::Add(std::string_view body, std::string_view key,
                              std::span<const HeaderView> headers) {
  return Add(body, key, headers, std::nullopt);
}

absl::Status RecordBatch::Add(std::string_view body, std::string_view key,
                              std::span<const HeaderView> headers,
                              std::optional<int64_t> writer_time_unix_nanos) {
  const size_t size_before = packed_.size();
  FIRMLOG_ASSIGN_OR_RETURN(
      const size_t bytes,
      PackRecord(body, key, headers, packed_, writer_time_unix_nanos));
  if (count_ == kMaxBatchRecords || bytes_ + bytes > kMaxBatchBytes) {
    packed_.resize(size_before);
    return Refusal(Reason::kTooLarge,
                   absl::StrFormat("the batch would have %d records and %d "
                                   "bytes, and the limits are %d and %d",
                                   count_ + 1, bytes_ + bytes, kMaxBatchRecords,
                                   kMaxBatchBytes));
  }
  ++count_;
  bytes_ += bytes;
  return absl::OkStatus();
}

absl::Status RecordBatch::AddRecord(const Record& record) {
  std::vector<HeaderView> headers;
  headers.reserve(record.headers.size());
  for (const auto& [name, value] : record.headers) {
    headers.push_back({name, value});
  }
  return Add(record.body, record.key, headers, record.writer_time_unix_nanos);
}

void RecordBatch::Clear() {
  packed_.clear();
  count_ = 0;
  bytes_ = 0;
}

absl::StatusOr<AppendResult> AppendFuture::Wait() {
  if (batch_ == nullptr) {
    return Refusal(Reason::kInvalidArgument, "the future holds no append");
  }
  WaitUntil(client::Time::max());
  FIRMLOG_ASSIGN_OR_RETURN(AppendResult result, batch_->answer);
  result.first_lsn += offset_;
  result.last_lsn = result.first_lsn + count_ - 1;
  return result;
}

bool AppendFuture::WaitUntil(std::chrono::steady_clock::time_point time) {
  return batch_ == nullptr || batch_->done() ||
         batch_->pipeline->Await(*batch_, time);
}

bool AppendFuture::Ready() { return WaitUntil({}); }

}  // namespace firmlog
