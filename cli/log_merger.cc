#include "cli/log_merger.h"

#include <algorithm>
#include <functional>

namespace firmlog::cli {
namespace {

// A reader pauses while this much of its records waits for their turn.
constexpr size_t kWaitingBytes = size_t{128} << 10;

size_t MemoryOf(const std::vector<Record>& records) {
  size_t bytes = 0;
  for (const Record& record : records) {
    bytes += sizeof(record) + record.key.size() + record.body.size();
    for (const Header& header : record.headers) {
      bytes += sizeof(header) + header.name.size() + header.value.size();
    }
  }
  return bytes;
}

}  // namespace

LogMerger::~LogMerger() {
  Cancel();
  for (Source& source : sources_) source.thread.join();
}

void LogMerger::Add(std::unique_ptr<Reader> reader) {
  const std::scoped_lock lock(mutex_);
  Source& source = sources_.emplace_back();
  source.reader = std::move(reader);
  if (cancelled_) source.reader->Cancel();
  source.thread = std::jthread([this, &source] { Pull(source); });
}

void LogMerger::Cancel() {
  const std::scoped_lock lock(mutex_);
  cancelled_ = true;
  for (Source& source : sources_) {
    if (source.reader != nullptr) source.reader->Cancel();
    source.has_room.notify_one();
  }
}

std::optional<ReadBatch> LogMerger::OpeningOf(size_t reader) {
  const std::scoped_lock lock(mutex_);
  return sources_[reader].opening;
}

void LogMerger::Pull(Source& source) {
  for (ReadBatch batch; source.reader->Next(batch);) {
    const size_t bytes = MemoryOf(batch.records);
    std::unique_lock lock(mutex_);
    if (!source.opening.has_value()) source.opening = batch;
    scanned_records_ += batch.scanned_records;
    if (batch.reached_unix_nanos)
      source.reached_time = batch.reached_unix_nanos;
    if (!batch.records.empty()) {
      // An older daemon does not say how far it has got.
      if (!batch.reached_unix_nanos) {
        source.reached_time = batch.records.back().time_unix_nanos;
      }
      // Only the latest records of a following read can be overtaken.
      const bool is_live = batch.caught_up && batch.end_lsn == 0;
      source.arrivals.push_back(
          {std::exchange(batch.records, {}), bytes,
           is_live ? Clock::now() + kGrace : Clock::time_point()});
      source.bytes += bytes;
    }
    source.quiet_since.reset();
    news_.notify_one();
    source.has_room.wait(
        lock, [&] { return source.bytes < kWaitingBytes || cancelled_; });
    if (batch.caught_up && batch.end_lsn == 0)
      source.quiet_since = Clock::now();
  }
  const std::scoped_lock lock(mutex_);
  source.end = std::exchange(source.reader, nullptr)->status();
  news_.notify_one();
}

LogMerger::Turn LogMerger::TurnOf(std::optional<int64_t> time,
                                  size_t reader) const {
  const auto number = static_cast<int64_t>(reader);
  if (!time.has_value()) return {INT64_MIN, number};
  return reverse_ ? Turn{~*time, ~number} : Turn{*time, number};
}

std::vector<LogMerger::Head> LogMerger::Heads(Clock::time_point now) {
  std::vector<Head> heads;
  for (size_t i = 0; i < sources_.size(); ++i) {
    Source& source = sources_[i];
    std::deque<Arrival>& arrivals = source.arrivals;
    if (!arrivals.empty() && arrivals[0].given == arrivals[0].records.size()) {
      source.bytes -= arrivals[0].bytes;
      arrivals.pop_front();
      if (source.bytes < kWaitingBytes) source.has_room.notify_one();
    }
    if (!arrivals.empty()) {
      Arrival& next = arrivals[0];
      const bool is_held =
          now < next.held_until && source.bytes < kWaitingBytes;
      heads.push_back({TurnOf(next.records[next.given].time_unix_nanos, i), i,
                       is_held ? nullptr : &next});
    } else if (source.end.has_value()
                   ? !source.end_is_told
                   : !source.quiet_since ||
                         now < *source.quiet_since + kGrace) {
      heads.push_back({TurnOf(source.reached_time, i), i, nullptr});
    }
  }
  return heads;
}

LogMerger::Round LogMerger::Merge(Visitor visit) {
  std::unique_lock lock(mutex_);
  Round round{.scanned_records = std::exchange(scanned_records_, 0)};
  std::vector<Head> heads = Heads(Clock::now());
  round.caught_up = heads.empty();
  if (heads.empty()) {
    news_.wait_for(lock, 10 * kGrace);
    return round;
  }
  const Head first = *std::min_element(heads.begin(), heads.end());
  Source& source = sources_[first.reader];
  if (first.arrival != nullptr) {
    lock.unlock();
    round.gave = true;
    Give(std::move(heads), visit);
  } else if (source.end.has_value() && source.arrivals.empty()) {
    source.end_is_told = true;
    round.ending = {first.reader, *source.end};
  } else {
    round.reached_time = source.reached_time;
    round.caught_up = source.quiet_since.has_value();
    news_.wait_for(lock, kGrace / 5);
  }
  return round;
}

void LogMerger::Give(std::vector<Head> heads, Visitor visit) const {
  const std::greater<> comes_later;
  std::make_heap(heads.begin(), heads.end(), comes_later);
  while (heads.front().arrival != nullptr) {
    std::pop_heap(heads.begin(), heads.end(), comes_later);
    Head& head = heads.back();
    const std::vector<Record>& records = head.arrival->records;
    size_t& given = head.arrival->given;
    if (!visit(head.reader, records[given++]) || given == records.size()) break;
    head.turn = TurnOf(records[given].time_unix_nanos, head.reader);
    std::push_heap(heads.begin(), heads.end(), comes_later);
  }
}

}  // namespace firmlog::cli
