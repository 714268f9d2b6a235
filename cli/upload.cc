#include "cli/upload.h"

#include <isa-l/crc.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "command/interrupt.h"
#include "command/values.h"
#include "firmlog/limits.h"
#include "firmlog/names.h"
#include "firmlog/records.h"
#include "pmem/check.h"

namespace firmlog::cli {
namespace {

constexpr size_t kFullBatchBytes = size_t{512} << 10;
static_assert(kFullBatchBytes + kMaxRecordBytes <= kMaxBatchBytes);

// Well under the client's own bound, at which a wait could not be interrupted.
constexpr size_t kMaxInFlightBytes = size_t{8} << 20;
constexpr size_t kMaxInFlightBatches = kProducerWindowBatches;

constexpr char kDiffer[] =
    "they differ from this input's in content, key, headers or writer's time";

bool IsOverQuota(const absl::Status& status) {
  return HasReason(status, Reason::kQuotaExceeded) &&
         DetailOf(status).outcome == Outcome::kNotWritten;
}

uint32_t ExtendCrc32c(uint32_t crc, std::string_view bytes) {
  // ISA-L does not write to the buffer that it declares mutable.
  auto* data =
      reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data()));
  return ~crc32_iscsi(data, static_cast<int>(bytes.size()), ~crc);
}

absl::Status AddPacked(RecordView record, RecordBatch& batch) {
  std::vector<HeaderView> headers;
  while (!record.headers.empty()) headers.push_back(NextHeader(record.headers));
  return batch.Add(record.body, record.key, headers, record.writer_time());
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

absl::Status UploadOptions::ApplyTo(Record& record) const {
  if (record.key.empty()) record.key = key;
  if (!key.empty() && record.key != key) {
    return BadUsage("its key is not that of --key");
  }
  std::optional<int64_t>& time = record.writer_time_unix_nanos;
  if (!time.has_value()) time = writer_time;
  if (writer_time.has_value() && time != writer_time) {
    return BadUsage("its writer_time is not that of --writer-time");
  }
  record.headers.insert(record.headers.end(), headers.begin(), headers.end());
  return absl::OkStatus();
}

Upload::Upload(Client& client, std::string_view log,
               std::unique_ptr<Writer> writer, const UploadOptions& options,
               bool atomic)
    : client_(client),
      log_(log, writer->log_id()),
      writer_(std::move(writer)),
      options_(options),
      atomic_(atomic),
      headers_(options.HeaderViews()),
      start_(writer_->start()),
      stored_before_(start_.next_sequence - 1),
      rerun_check_(client, log_, start_),
      conditions_(options.conditions) {
  // An earlier run met the conditions; this one must follow on from it.
  if (stored_before_ > 0 && conditions_.expected_key_lsn.has_value()) {
    conditions_.expected_key_lsn = start_.last_lsn;
  }
}

absl::Status Upload::Add(std::string_view body) {
  const size_t offset = batch_.packed().size();
  FIRMLOG_RETURN_IF_ERROR(
      batch_.Add(body, options_.key, headers_, options_.writer_time));
  NoteAdded(offset);
  return absl::OkStatus();
}

absl::Status Upload::AddRecord(const Record& record) {
  const size_t offset = batch_.packed().size();
  FIRMLOG_RETURN_IF_ERROR(batch_.AddRecord(record));
  NoteAdded(offset);
  return absl::OkStatus();
}

void Upload::NoteAdded(size_t offset) {
  ++added_;
  if (skipping()) rerun_check_.Note(batch_.packed().substr(offset));
}

bool Upload::BatchFull() const {
  return batch_.bytes() >= kFullBatchBytes ||
         batch_.count() == kMaxBatchRecords || added_ == stored_before_;
}

absl::Status Upload::Send() {
  if (batch_.empty()) return absl::OkStatus();
  const uint32_t count = batch_.count();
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
    in_flight_bytes_ += batch_.packed().size();
    in_flight_.push_back({writer_->AppendAsync(batch_, conditions_),
                          std::exchange(batch_, std::exchange(spare_, {})),
                          conditions_.expected_next_lsn});
  }
  if (conditions_.expected_next_lsn != 0) {
    conditions_.expected_next_lsn += count;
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

absl::Status Upload::LookForMismatch() {
  return rerun_check_.FindsDifference() ? Mismatch(kDiffer) : absl::OkStatus();
}

WriterProgress Upload::progress() const {
  WriterProgress progress = writer_->progress();
  progress.durable += earlier_.durable;
  progress.last_lsn = std::max(
      {progress.last_lsn, earlier_.last_lsn, verified_ ? start_.last_lsn : 0});
  return progress;
}

absl::Status Upload::VerifyBatch() {
  checksum_ = ExtendCrc32c(checksum_, batch_.packed());
  if (added_ < stored_before_) return absl::OkStatus();
  verified_ = checksum_ == start_.checksum;
  if (verified_) return absl::OkStatus();
  return Mismatch(kDiffer);
}

absl::Status Upload::AwaitOldest() {
  Sent& oldest = in_flight_.front();
  const absl::Status status = Await(oldest.answer).status();
  if (!atomic_ && IsOverQuota(status)) return StoreWhatFits();
  FIRMLOG_RETURN_IF_ERROR(status);
  in_flight_bytes_ -= oldest.batch.packed().size();
  spare_ = std::move(oldest.batch);
  in_flight_.pop_front();
  return absl::OkStatus();
}

absl::StatusOr<AppendResult> Upload::Await(AppendFuture& answer) {
  while (!answer.WaitUntil(std::chrono::steady_clock::now() +
                           std::chrono::milliseconds(50))) {
    if (Interrupted()) return Interruption();
  }
  FIRMLOG_ASSIGN_OR_RETURN(const AppendResult stored, answer.Wait());
  if (conditions_.expected_key_lsn.has_value()) {
    conditions_.expected_key_lsn = stored.last_lsn;
  }
  return stored;
}

// Where a batch ends is an accident of how the input arrived, and must not
// decide which records are stored.
absl::Status Upload::StoreWhatFits() {
  in_flight_bytes_ = 0;
  uint32_t most = kMaxBatchRecords;
  for (const Sent& sent : std::exchange(in_flight_, {})) {
    conditions_.expected_next_lsn = sent.expected_next_lsn;
    for (std::string_view rest = sent.batch.packed(); !rest.empty();) {
      if (Interrupted()) return Interruption();
      FIRMLOG_RETURN_IF_ERROR(ReopenWriter());
      RecordBatch part;
      std::string_view after = rest;
      while (!after.empty() && part.count() < most) {
        FIRMLOG_RETURN_IF_ERROR(AddPacked(NextRecord(after), part));
      }
      AppendFuture answer = writer_->AppendAsync(part, conditions_);
      const absl::StatusOr<AppendResult> stored = Await(answer);
      if (IsOverQuota(stored.status()) && part.count() > 1) {
        most = part.count() / 2;
        continue;
      }
      FIRMLOG_RETURN_IF_ERROR(stored.status());
      rest = after;
      if (sent.expected_next_lsn != 0) {
        conditions_.expected_next_lsn = stored->last_lsn + 1;
      }
    }
  }
  return absl::OkStatus();
}

absl::Status Upload::ReopenWriter() {
  absl::Status stopped = writer_->Flush();
  const WriterProgress so_far = progress();
  if (stopped.ok() || so_far.unknown > 0) return stopped;
  WriterOptions options = options_.writer;
  if (!options.producer.empty()) {
    options.sequence = start_.next_sequence + so_far.durable;
  }
  FIRMLOG_ASSIGN_OR_RETURN(writer_, client_.OpenWriter(log_, options));
  earlier_ = so_far;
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
