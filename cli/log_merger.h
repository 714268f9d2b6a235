// Merging the reads of several logs by time.

#ifndef FIRMLOG_CLI_LOG_MERGER_H_
#define FIRMLOG_CLI_LOG_MERGER_H_

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "firmlog/reader.h"

namespace firmlog::cli {

// Records of the same time go in the order in which their readers were added,
// or its reverse. Each reader runs on a thread of its own. Only Cancel() may be
// called while another call runs.
class LogMerger {
 public:
  using Clock = std::chrono::steady_clock;

  // A following read that has caught up is taken to have nothing earlier on its
  // way once it has been silent for this long.
  static constexpr std::chrono::milliseconds kGrace{50};

  // A reader that has ended, and whose records have all been given.
  struct Ending {
    size_t reader;
    absl::Status status;
  };
  struct Round {
    bool gave = false;  // Some records.
    std::optional<Ending> ending;
    uint64_t scanned_records = 0;
    std::optional<int64_t> reached_time;  // Of the reader that it waits for.
    bool caught_up = false;  // It waits only for records that are yet to come.
  };
  // Returns false to end the round after this record.
  using Visitor = absl::FunctionRef<bool(size_t reader, const Record& record)>;

  explicit LogMerger(bool reverse) : reverse_(reverse) {}
  ~LogMerger();

  // Readers are numbered from 0.
  void Add(std::unique_ptr<Reader> reader);
  // Waits a little for news, and visits the records whose turn has come.
  Round Merge(Visitor visit);
  // The reader's first batch, if it has had one.
  std::optional<ReadBatch> OpeningOf(size_t reader);
  void Cancel();

 private:
  // A time, and then a reader's number, in the order of the merge.
  using Turn = std::pair<int64_t, int64_t>;

  struct Arrival {
    std::vector<Record> records;
    size_t bytes = 0;
    // Until then, it waits for what quiet logs may have on its way.
    Clock::time_point held_until;
    size_t given = 0;  // The main thread's.
  };

  // `mutex_` guards it, but for the records of the first arrival.
  struct Source {
    std::unique_ptr<Reader> reader;
    std::optional<ReadBatch> opening;
    std::deque<Arrival> arrivals;
    size_t bytes = 0;
    std::optional<int64_t> reached_time;
    // If it has caught up, since when it has been asking for more.
    std::optional<Clock::time_point> quiet_since;
    std::optional<absl::Status> end;
    bool end_is_told = false;
    std::condition_variable has_room;
    std::jthread thread;
  };

  struct Head {
    auto operator<=>(const Head& other) const { return turn <=> other.turn; }

    Turn turn;
    size_t reader;
    Arrival* arrival;  // Null if only its turn is known.
  };

  void Pull(Source& source);
  Turn TurnOf(std::optional<int64_t> time, size_t reader) const;
  // What each reader has next, but for those that hold nobody up.
  std::vector<Head> Heads(Clock::time_point now);
  // Visits, without the lock, until a reader's arrival is used up.
  void Give(std::vector<Head> heads, Visitor visit) const;

  const bool reverse_;
  std::mutex mutex_;
  std::condition_variable news_;
  bool cancelled_ = false;
  uint64_t scanned_records_ = 0;
  std::deque<Source> sources_;
};

}  // namespace firmlog::cli

#endif  // FIRMLOG_CLI_LOG_MERGER_H_
