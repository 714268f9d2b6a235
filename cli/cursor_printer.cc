#include "cli/cursor_printer.h"

#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "command/interrupt.h"
#include "command/output.h"
#include "pmem/check.h"

namespace firmlog::cli {
namespace {

// On a quiet log, a following read has nothing to come back for. It has
// taken the last record if it outlives reading it by this long.
constexpr std::chrono::seconds kLastRecordPatience{1};

}  // namespace

CursorPrinter::CursorPrinter(RecordPrinter printer, bool follow,
                             OwnedCursor& cursor, Reader& source)
    : follow_(follow),
      printer_(std::move(printer)),
      cursor_(cursor),
      source_(source),
      output_(
          [this] { return cursor_.Stale() ? Commit() : absl::OkStatus(); }) {}

absl::Status CursorPrinter::Print(const ReadBatch& batch) {
  waiter_ = {};
  FIRMLOG_RETURN_IF_ERROR(committed_);
  const std::string_view text = printer_.Format(batch.records);
  const uint64_t start = output_.given();
  for (size_t i = 0; i < batch.records.size(); ++i) {
    marks_.push_back({start + printer_.ends()[i], batch.records[i].lsn + 1});
  }
  // A filter may have passed over more.
  if (!marks_.empty() && marks_.back().bytes == start + text.size()) {
    marks_.pop_back();
  }
  marks_.push_back({start + text.size(), batch.next_lsn});
  FIRMLOG_RETURN_IF_ERROR(output_.Write(text));
  CountTaken();
  if (!batch.caught_up) return cursor_.Stale() ? Commit() : absl::OkStatus();

  const uint64_t taken = output_.taken();
  FIRMLOG_RETURN_IF_ERROR(output_.Drain());
  if (!text.empty() || output_.taken() != taken) {
    last_record_due_ = std::chrono::steady_clock::now() + kLastRecordPatience;
  }
  if (!follow_) output_.TakeLastByte();
  FIRMLOG_RETURN_IF_ERROR(Commit());
  if (!marks_.empty()) {
    waiter_ = std::jthread(
        std::bind_front(&CursorPrinter::CommitLastRecordLater, this));
  }
  return absl::OkStatus();
}

absl::Status CursorPrinter::Finish(absl::Status status) {
  waiter_ = {};
  if (!committed_.ok()) {
    output_.Drain().IgnoreError();
    return committed_;
  }
  const absl::Status drained = output_.Drain();
  status.Update(drained);
  if (drained.ok() && status != Interruption() && status != BrokenPipe()) {
    output_.TakeLastByte();
  }
  if (Commit().ok()) return status;
  if (status.ok() || status == committed_) return committed_;
  return WithNote(status, std::string(committed_.message()));
}

void CursorPrinter::CountTaken() {
  while (!marks_.empty() && marks_.front().bytes <= output_.taken()) {
    taken_below_ = marks_.front().next_lsn;
    marks_.pop_front();
  }
}

absl::Status CursorPrinter::Commit() {
  CountTaken();
  if (committed_.ok()) committed_ = cursor_.Commit(taken_below_);
  return committed_;
}

void CursorPrinter::CommitLastRecordLater(const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_until(lock, stop, last_record_due_,
                                           [] { return false; });
  if (stop.stop_requested() || CountedOutput::ReaderHasGone()) return;
  output_.TakeLastByte();
  if (!Commit().ok()) source_.Cancel();
}

}  // namespace firmlog::cli
