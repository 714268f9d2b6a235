#include "cli/merged_read.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "cli/log_merger.h"
#include "cli/log_selection.h"
#include "cli/read_progress.h"
#include "cli/record_printer.h"
#include "command/interrupt.h"
#include "command/output.h"
#include "firmlog/names.h"
#include "pmem/check.h"

namespace firmlog::cli {
namespace {

// Each takes a thread and a stream.
constexpr size_t kMaxMergedLogs = 1000;
// How often a following read looks for new logs with its prefixes.
constexpr std::chrono::seconds kListingPeriod{1};

// One log's share of a merge.
struct Share {
  SelectedLog log;
  ReadOptions read;
  uint64_t last_given_lsn = 0;
  bool left_out = false;
};

// One merge of some logs, from start to end. For the main thread.
class MergePass {
 public:
  // The references must outlive it. `whole` has the direction and the limit,
  // and is what it asks of a log that turns up while it follows.
  MergePass(Client& client, const Globals& globals,
            const ReadCommandOptions& options, LogSelection& selection,
            const ReadOptions& whole)
      : client_(client),
        globals_(globals),
        options_(options),
        selection_(selection),
        whole_(whole),
        remaining_(whole.limit == 0 ? UINT64_MAX : whole.limit),
        merger_(whole.reverse) {}

  absl::Status Add(SelectedLog log, const ReadOptions& read) {
    if (open_ == kMaxMergedLogs) {
      return BadUsage(
          absl::StrFormat("at most %d logs can be merged: give a longer prefix",
                          kMaxMergedLogs));
    }
    const auto observe = [this](const absl::Status& status) {
      if (in_outage_.exchange(!status.ok()) == status.ok()) SayOutage(status);
    };
    merger_.Add(client_.Read({log.name, log.id}, read,
                             read.follow ? observe : OutageObserver()));
    shares_.push_back({std::move(log), read});
    ++open_;
    return absl::OkStatus();
  }

  absl::Status AddNewLogs(const ReadOptions& read) {
    FIRMLOG_ASSIGN_OR_RETURN(auto logs,
                             selection_.TakeNew({.stop = stop_.get_token()}));
    for (SelectedLog& log : logs) {
      FIRMLOG_RETURN_IF_ERROR(Add(std::move(log), read));
    }
    return absl::OkStatus();
  }

  // Without a `printer` it only notes how far it got in each log.
  absl::Status Run(RecordPrinter* printer) {
    const StopWatcher watcher([this] {
      stop_.request_stop();
      merger_.Cancel();
    });
    absl::Status status = open_ == 0 ? Begin() : absl::OkStatus();
    while (status.ok() && !stop_.stop_requested() && remaining_ != 0 &&
           (open_ != 0 || awaits_logs())) {
      status = Step(printer);
    }
    progress_.Hide();
    if (!stop_.stop_requested()) return status;
    return Interrupted() ? Interruption() : BrokenPipe();
  }

  // After a pass in reverse: the shares that give the same records forwards,
  // and then what `read` follows.
  std::vector<Share> Forwards(const ReadOptions& read) {
    std::vector<Share> shares;
    for (size_t i = 0; i < shares_.size(); ++i) {
      if (shares_[i].left_out) continue;
      const ReadBatch opening = merger_.OpeningOf(i).value();
      Share& share = shares.emplace_back(Share{shares_[i].log, read});
      const uint64_t oldest = shares_[i].last_given_lsn;
      share.log.id = opening.log_id;
      share.read.from_lsn = oldest != 0 ? oldest : opening.end_lsn;
      share.read.end_lsn = read.follow ? 0 : opening.end_lsn;
    }
    return shares;
  }

 private:
  // Whether logs with its prefixes may yet be created.
  bool awaits_logs() const {
    return whole_.follow && selection_.has_prefixes() &&
           absl::GetCurrentTimeNanos() <
               whole_.until_unix_nanos.value_or(INT64_MAX);
  }

  absl::Status Step(RecordPrinter* printer) {
    const LogMerger::Round round =
        merger_.Merge([&](size_t reader, const Record& record) {
          Share& share = shares_[reader];
          share.last_given_lsn = record.lsn;
          if (printer != nullptr) printer->Add(record, share.log.name);
          return --remaining_ != 0;
        });
    if (round.caught_up) progress_.Hide();
    progress_.Add(round.scanned_records, round.reached_time);
    if (round.ending) FIRMLOG_RETURN_IF_ERROR(End(*round.ending));
    if (!has_begun_ && (round.gave || round.caught_up || open_ == 0)) {
      FIRMLOG_RETURN_IF_ERROR(Begin());
    }
    if (printer != nullptr && round.gave) {
      progress_.Hide();
      FIRMLOG_RETURN_IF_ERROR(printer->Flush());
    }
    return LookForNewLogs();
  }

  // By now each log has let the read begin, or has been left out.
  absl::Status Begin() {
    has_begun_ = true;
    std::vector<std::string> read;
    for (const Share& share : shares_) {
      if (!share.left_out) read.push_back(share.log.name);
    }
    const absl::Status status = selection_.CheckEachPrefixIsIn(read);
    if (status.ok() || !options_.read.follow) return status;
    if (whole_.follow) Say(absl::StrCat(status.message(), ", so far"));
    return absl::OkStatus();
  }

  absl::Status End(const LogMerger::Ending& ending) {
    --open_;
    Share& share = shares_[ending.reader];
    const absl::Status& status = ending.status;
    const std::optional<ReadBatch> opening = merger_.OpeningOf(ending.reader);
    // A prefix stands for the logs that are there and may be read.
    const bool is_gone = HasReason(status, Reason::kLogNotFound) ||
                         HasReason(status, Reason::kLogReplaced);
    share.left_out =
        !share.log.is_required &&
        (is_gone || (!opening && HasReason(status, Reason::kPermissionDenied)));
    if (share.left_out && opening) {
      Say(absl::StrFormat("log %s is gone, and the read goes on without it",
                          Quote(share.log.name)));
    }
    if (share.left_out || status.ok()) return absl::OkStatus();
    return WithWayOn(status, globals_, options_, share.log.name,
                     {options_.limit ? remaining_ : 0,
                      opening && !options_.read.follow ? opening->end_lsn : 0});
  }

  absl::Status LookForNewLogs() {
    const LogMerger::Clock::time_point now = LogMerger::Clock::now();
    if (now < listed_ + kListingPeriod || in_outage_ || !awaits_logs()) {
      return absl::OkStatus();
    }
    const absl::Status status = AddNewLogs(whole_);
    listed_ = LogMerger::Clock::now();
    // Like the reads, it outlasts the daemon's absence.
    return HasReason(status, Reason::kUnavailable) ||
                   HasReason(status, Reason::kDeadlineExceeded) ||
                   HasReason(status, Reason::kNotLeader) ||
                   HasReason(status, Reason::kTooFewReplicas)
               ? absl::OkStatus()
               : status;
  }

  Client& client_;
  const Globals& globals_;
  const ReadCommandOptions& options_;
  LogSelection& selection_;
  const ReadOptions whole_;
  uint64_t remaining_;
  std::vector<Share> shares_;  // By their numbers in the merger.
  size_t open_ = 0;
  bool has_begun_ = false;
  LogMerger::Clock::time_point listed_ = LogMerger::Clock::now();
  SearchProgress progress_;
  std::stop_source stop_;
  std::atomic<bool> in_outage_ = false;  // The readers' threads write it.
  LogMerger merger_;
};

}  // namespace

absl::Status PrintMerged(Client& client, const Globals& globals,
                         const ReadCommandOptions& options,
                         const ReadOptions& read) {
  CatchInterrupts();
  LogSelection selection(client, options.logs);
  ReadOptions whole = read;
  whole.last.reset();
  MergePass pass(client, globals, options, selection, whole);
  if (read.last.value_or(0) == 0) {
    FIRMLOG_RETURN_IF_ERROR(pass.AddNewLogs(read));
  } else {
    // The last of all are the first that a merge in reverse gives.
    ReadOptions backwards = whole;
    backwards.reverse = true;
    backwards.follow = false;
    backwards.limit = *read.last;
    MergePass seeking(client, globals, options, selection, backwards);
    FIRMLOG_RETURN_IF_ERROR(seeking.AddNewLogs(backwards));
    FIRMLOG_RETURN_IF_ERROR(seeking.Run(nullptr));
    for (Share& share : seeking.Forwards(whole)) {
      FIRMLOG_RETURN_IF_ERROR(pass.Add(std::move(share.log), share.read));
    }
  }
  RecordPrinter printer(globals.json, options.time);
  return pass.Run(&printer);
}

}  // namespace firmlog::cli
