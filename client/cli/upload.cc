#include "client/cli/upload.h"

#include <isa-l/crc.h>

#include "absl/strings/str_format.h"
#include "client/cli/interrupt.h"
#include "firmlog/limits.h"
#include "firmlog/names.h"
#include "pmem/check.h"

namespace firmlog::cli {
namespace {

constexpr size_t kFullBatchBytes = size_t{512} << 10;
static_assert(kFullBatchBytes + kMaxRecordBytes <= kMaxBatchBytes);

// Well under the client's own bound, at which a wait could not be interrupted.
constexpr size_t kMaxInFlightBytes = size_t{8} << 20;
constexpr size_t kMaxInFlightBatches = kProducerWindowBatches;

uint32_t ExtendCrc32c(uint32_t crc, std::string_view bytes) {
  // ISA-L does not write to the buffer that it declares mutable.
  auto* data =
      reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data()));
  return ~crc32_iscsi(data, static_cast<int>(bytes.size()), ~crc);
}

}  // namespace

std::vector<HeaderView> UploadOptions::HeaderViews() const {
  std::vector<HeaderView> views;
  views.reserve(headers.size());
  for (const Header& header : headers) {
    views.push_back({header.name, header.value});
  }
  return views;
}

Upload::Upload(Writer& writer, const UploadOptions& options)
    : writer_(writer),
      options_(options),
      headers_(options.HeaderViews()),
      stored_before_(writer.start().next_sequence - 1),
      conditions_(options.conditions) {
  // An earlier run met the conditions; this one must follow on from it.
  if (stored_before_ > 0 && conditions_.expected_key_lsn.has_value()) {
    conditions_.expected_key_lsn = writer.start().last_lsn;
  }
}

absl::Status Upload::Add(std::string_view body) {
  FIRMLOG_RETURN_IF_ERROR(batch_.Add(body, options_.key, headers_));
  ++added_;
  return absl::OkStatus();
}

bool Upload::BatchFull() const {
  return batch_.bytes() >= kFullBatchBytes ||
         batch_.count() == kMaxBatchRecords || added_ == stored_before_;
}

absl::Status Upload::Send() {
  if (batch_.empty()) return absl::OkStatus();
  if (skipping()) {
    FIRMLOG_RETURN_IF_ERROR(VerifyBatch());
  } else {
    // A key's next condition is the answer to the batch before.
    const size_t window =
        conditions_.expected_key_lsn.has_value() ? 1 : kMaxInFlightBatches;
    while (in_flight_.size() >= window ||
           in_flight_bytes_ >= kMaxInFlightBytes) {
      FIRMLOG_RETURN_IF_ERROR(AwaitOldest());
    }
    in_flight_.push_back(
        {writer_.AppendAsync(batch_, conditions_), batch_.packed().size()});
    in_flight_bytes_ += in_flight_.back().bytes;
  }
  if (conditions_.expected_next_lsn != 0) {
    conditions_.expected_next_lsn += batch_.count();
  }
  batch_.Clear();
  return absl::OkStatus();
}

absl::Status Upload::Collect() {
  while (!idle() && in_flight_.front().answer.Ready()) {
    FIRMLOG_RETURN_IF_ERROR(AwaitOldest());
  }
  return absl::OkStatus();
}

absl::Status Upload::Drain() {
  while (!idle()) FIRMLOG_RETURN_IF_ERROR(AwaitOldest());
  return absl::OkStatus();
}

absl::Status Upload::CheckNothingLeftToSkip() const {
  if (added_ >= stored_before_) return absl::OkStatus();
  return Mismatch(absl::StrFormat("this input has only %d", added_));
}

absl::Status Upload::VerifyBatch() {
  checksum_ = ExtendCrc32c(checksum_, batch_.packed());
  if (added_ < stored_before_) return absl::OkStatus();
  verified_ = checksum_ == writer_.start().checksum;
  if (verified_) return absl::OkStatus();
  return Mismatch("they differ from this input's in content, key or headers");
}

absl::Status Upload::AwaitOldest() {
  Sent& oldest = in_flight_.front();
  while (!oldest.answer.WaitUntil(std::chrono::steady_clock::now() +
                                  std::chrono::milliseconds(50))) {
    if (Interrupted()) return Interruption();
  }
  FIRMLOG_ASSIGN_OR_RETURN(const AppendResult stored, oldest.answer.Wait());
  if (conditions_.expected_key_lsn.has_value()) {
    conditions_.expected_key_lsn = stored.last_lsn;
  }
  in_flight_bytes_ -= oldest.bytes;
  in_flight_.pop_front();
  return absl::OkStatus();
}

absl::Status Upload::Mismatch(std::string_view problem) const {
  return Refusal(Reason::kSequenceReused,
                 absl::StrFormat(
                     "producer %s has already stored %d records, and %s\n"
                     "give the same input again, or use a new --producer",
                     Quote(options_.writer.producer), stored_before_, problem));
}

}  // namespace firmlog::cli
