#include "cli/rerun_check.h"

#include <algorithm>
#include <chrono>
#include <functional>

#include "command/interrupt.h"

namespace firmlog::cli {
namespace {

constexpr size_t kMaxSought = size_t{1} << 16;
constexpr std::chrono::milliseconds kLongestLook(200);

}  // namespace

RerunCheck::RerunCheck(Client& client, LogRef log, const ProducerInfo& producer)
    : client_(client),
      log_(log),
      last_lsn_(producer.last_lsn),
      foreign_(producer.last_lsn - (producer.next_sequence - 1)) {}

void RerunCheck::Note(std::string_view packed) {
  if (sought_.size() == kMaxSought) PassRecord();
  sought_.push_back(std::hash<std::string_view>()(packed));
}

bool RerunCheck::FindsDifference() {
  while (!sought_.empty() && number_ < first_lsn_) PassRecord();
  if (sought_.empty() || blind_) return false;
  next_lsn_ = std::max(next_lsn_, number_);
  const auto reader =
      client_.Read(log_, {.from_lsn = next_lsn_, .end_lsn = last_lsn_ + 1});
  const StopWatcher watcher([&reader] { reader->Cancel(); });
  const auto end = std::chrono::steady_clock::now() + kLongestLook;
  for (ReadBatch batch; reader->Next(batch);) {
    for (const Record& record : batch.records) {
      next_lsn_ = record.lsn + 1;
      if (Matches(record)) PassRecord();
      if (sought_.empty()) return false;
      if (next_lsn_ > number_ + foreign_) return true;
    }
    if (!batch.records.empty() && std::chrono::steady_clock::now() > end) {
      return false;
    }
  }
  if (!HasReason(reader->status(), Reason::kTrimmed)) {
    blind_ = true;
    return false;
  }
  next_lsn_ = first_lsn_ = DetailOf(reader->status()).actual;
  return false;
}

bool RerunCheck::Matches(const Record& record) const {
  RecordBatch alone;
  return alone.AddRecord(record).ok() &&
         std::hash<std::string_view>()(alone.packed()) == sought_.front();
}

void RerunCheck::PassRecord() {
  sought_.pop_front();
  ++number_;
}

}  // namespace firmlog::cli
