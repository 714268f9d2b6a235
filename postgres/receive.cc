#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <memory>
#include <string>
#include <thread>
#include <utility>

#include "absl/strings/str_format.h"
#include "command/output.h"
#include "firmlog/names.h"
#include "firmlog/units.h"
#include "pmem/check.h"
#include "postgres/commands.h"
#include "postgres/failures.h"
#include "postgres/junction.h"
#include "postgres/metrics.h"

namespace firmlog::postgres {
namespace {

constexpr size_t kMaxPieceBytes = size_t{256} << 10;
constexpr std::chrono::seconds kPingPeriod(5);
// Commits wait meanwhile, so the pauses between attempts are short.
constexpr std::chrono::milliseconds kFirstPause(20);
constexpr std::chrono::milliseconds kLongestPause(1000);

struct ReceiveOptions {
  std::string log;
  std::string source;
  std::string slot;
  std::string metrics;
};

bool MayPass(const absl::Status& status) {
  switch (DetailOf(status).reason) {
    case Reason::kUnavailable:
    case Reason::kDeadlineExceeded:
    case Reason::kNotLeader:
    case Reason::kTooFewReplicas:
    case Reason::kQuotaExceeded:
    case Reason::kDiskFull:
    case Reason::kLimitReached:
    case Reason::kConflict:
    case Reason::kLogExists:
    case Reason::kLogNotFound:
    case Reason::kLogReplaced:
      return true;
    default:
      return false;
  }
}

// Each attempt starts from what the log holds, and each append names its LSN.
// So one whose answer was lost is either seen by the next attempt or refused.
class Receiver {
 public:
  // It borrows all three.
  Receiver(const cli::Globals& globals, const ReceiveOptions& options,
           Metrics& metrics)
      : globals_(globals), options_(options), metrics_(metrics) {}

  // Returns only with a failure that will not pass.
  absl::Status Run() {
    while (true) {
      absl::Status status = Attempt();
      metrics_.Interrupted();
      if (!MayPass(status)) return status;
      if (status.message() != trouble_) {
        trouble_ = std::string(status.message());
        cli::Say(trouble_ + "\ntrying again");
      }
      std::this_thread::sleep_for(pause_);
      pause_ = std::min(2 * pause_, kLongestPause);
    }
  }

 private:
  // Whatever refuses a source does so before the slot is made or the log is
  // fenced. A mistaken start then harms neither the source nor a receiver.
  absl::Status Attempt() {
    FIRMLOG_ASSIGN_OR_RETURN(Source source,
                             Source::Connect(options_.source, options_.slot));
    // The lag is known even while the daemon is away.
    FIRMLOG_ASSIGN_OR_RETURN(Identity identity, source.Identify());
    metrics_.SawSource(identity.flushed);
    FIRMLOG_ASSIGN_OR_RETURN(const WalLog log, OpenLog());
    // Another receiver may have taken the log past that position.
    FIRMLOG_ASSIGN_OR_RETURN(identity, source.Identify());
    if (log.info().id == fenced_id_ && log.info().fence_token != token_) {
      return Fenced();
    }
    FIRMLOG_ASSIGN_OR_RETURN(junction_, Join(log, source, identity));
    const Place& place = junction_.place;
    metrics_.Stored(place.timeline, place.start);
    FIRMLOG_ASSIGN_OR_RETURN(
        Stream stream,
        source.Start(options_.slot, place.timeline, place.start));
    stream.source_end = identity.flushed;
    if (log.info().id != fenced_id_) {
      FIRMLOG_ASSIGN_OR_RETURN(const FenceResult fence,
                               client_->Fence(log.ref()));
      fenced_id_ = log.info().id;
      token_ = fence.fence_token;
    }
    next_lsn_ = log.info().next_lsn;
    Announce(log);
    metrics_.Streaming();
    const absl::Status status = Relay(log, source, stream, identity.is_standby);
    if (HasReason(status, Reason::kFenced)) return Fenced();
    return absl::IsNotFound(status) && !HasReason(status, Reason::kLogNotFound)
               ? Gap(place, status)
               : status;
  }

  absl::StatusOr<WalLog> OpenLog() {
    if (client_ == nullptr) {
      FIRMLOG_ASSIGN_OR_RETURN(client_, cli::Connect(globals_));
    }
    absl::StatusOr<WalLog> log = WalLog::Open(*client_, options_.log);
    const bool is_missing = HasReason(log.status(), Reason::kLogNotFound);
    // To begin again would hide that the base backups are now of no use.
    if (has_wal_ && (is_missing || (log.ok() && !log->last().has_value()))) {
      return Mismatch(absl::StrFormat(
          "the WAL that the log %s held is gone. Check the daemon's store, or "
          "start again and take a new base backup",
          Quote(options_.log)));
    }
    if (!is_missing) return log;
    const LogSettings settings{.index_keys = true, .forget_keys = true};
    FIRMLOG_RETURN_IF_ERROR(
        client_->CreateLog(options_.log, settings).status());
    cli::Say("created the log " + Quote(options_.log));
    return WalLog::Open(*client_, options_.log);
  }

  absl::StatusOr<Junction> Join(const WalLog& log, Source& source,
                                const Identity& identity) {
    if (log.last().has_value()) {
      has_wal_ = true;
      FIRMLOG_ASSIGN_OR_RETURN(Junction junction,
                               FindJunction(log, source, identity));
      FIRMLOG_RETURN_IF_ERROR(EnsureSlot(source));
      return junction;
    }
    FIRMLOG_RETURN_IF_ERROR(EnsureSlot(source));
    FIRMLOG_ASSIGN_OR_RETURN(const auto start, source.SlotStart(options_.slot));
    return FirstJunction(source, identity, start.value_or(identity.flushed));
  }

  absl::Status EnsureSlot(Source& source) const {
    FIRMLOG_ASSIGN_OR_RETURN(const bool made, source.EnsureSlot(options_.slot));
    if (made) cli::Say("created the slot " + Quote(options_.slot));
    return absl::OkStatus();
  }

  absl::Status Fenced() const {
    return Mismatch(absl::StrFormat(
        "the log %s was fenced: another receiver has taken it over",
        Quote(options_.log)));
  }

  void Announce(const WalLog& log) const {
    const Place& place = junction_.place;
    const std::optional<Piece>& last = log.last();
    if (!last.has_value()) {
      cli::Say("the log begins with " + place.SegmentName() +
               ": take a base backup, since it cannot recover an older one");
    } else if (last->end() > place.start) {
      cli::Say(absl::StrFormat(
          "the source has left timeline %d behind; the log keeps it, up to %s",
          last->timeline, FormatPosition(last->end())));
    }
    cli::Say(absl::StrFormat("streaming timeline %d from %s", place.timeline,
                             FormatPosition(place.start)));
  }

  // Ends only with a failure.
  absl::Status Relay(const WalLog& log, Source& source, Stream& stream,
                     bool from_standby) {
    const Place& place = junction_.place;
    std::chrono::seconds silence(0);
    stream.wants_reply = true;
    while (!stream.ended && place.start < junction_.end) {
      if (std::exchange(stream.wants_reply, false)) {
        // If it was promoted meanwhile, it would take a position past the
        // timeline's end for one of its new timeline, whose commits wait.
        if (from_standby) {
          FIRMLOG_RETURN_IF_ERROR(source.Receive(stream, {}).status());
          if (stream.ended) break;
        }
        // Until the log has WAL, it has nothing to vouch for.
        FIRMLOG_RETURN_IF_ERROR(
            source.Report(has_wal_ ? place.start : 0, silence.count() > 0));
      }
      FIRMLOG_ASSIGN_OR_RETURN(const bool heard,
                               source.Receive(stream, kPingPeriod));
      silence = heard ? std::chrono::seconds(0) : silence + kPingPeriod;
      if (silence >= Source::kPatience) return Source::Silence();
      metrics_.SawSource(stream.source_end);
      stream.wants_reply |= !heard || !stream.wal.empty();
      FIRMLOG_RETURN_IF_ERROR(Store(log, stream));
      metrics_.Stored(place.timeline, place.start);
      trouble_.clear();
      pause_ = kFirstPause;
    }
    return absl::UnavailableError(
        absl::StrFormat("the source's stream of timeline %d has ended at %s",
                        place.timeline, FormatPosition(place.start)));
  }

  // Moves the junction past the stream's WAL. After a failure it is not to be
  // trusted.
  absl::Status Store(const WalLog& log, Stream& stream) {
    if (stream.wal.empty()) return absl::OkStatus();
    Place& place = junction_.place;
    RecordBatch& batch = junction_.histories;
    // A standby may have sent more of a timeline than it went on to replay.
    std::string_view wal =
        std::string_view(stream.wal).substr(0, junction_.end - place.start);
    while (!wal.empty()) {
      if (place.start == place.cluster.SegmentStart(place.start)) {
        place.first_lsn = 0;
        place.parent = 0;
      }
      if (place.first_lsn == 0) place.first_lsn = next_lsn_ + batch.count();
      const std::string_view bytes = wal.substr(
          0, std::min(kMaxPieceBytes,
                      place.cluster.SegmentEnd(place.start) - place.start));
      FIRMLOG_RETURN_IF_ERROR(AddPiece(place, bytes, batch));
      place.start += bytes.size();
      wal.remove_prefix(bytes.size());
    }
    FIRMLOG_ASSIGN_OR_RETURN(const AppendResult stored,
                             client_->Append(log.ref(), batch,
                                             {.expected_next_lsn = next_lsn_,
                                              .fence_token = token_}));
    next_lsn_ = stored.last_lsn + 1;
    has_wal_ = true;
    batch.Clear();
    stream.start = place.start;
    stream.wal.clear();
    return absl::OkStatus();
  }

  const cli::Globals& globals_;
  const ReceiveOptions& options_;
  Metrics& metrics_;
  std::unique_ptr<Client> client_;
  bool has_wal_ = false;
  // It fences once, or two receivers would take turns. A restore or a repair
  // gives the log a new id and a token that nobody has.
  uint64_t fenced_id_ = 0;
  uint64_t token_ = 0;
  Junction junction_;
  uint64_t next_lsn_ = 0;
  std::string trouble_;  // The last that it said.
  std::chrono::milliseconds pause_ = kFirstPause;
};

absl::Status Receive(const cli::Globals& globals,
                     const ReceiveOptions& options) {
  // There is nothing to put in order. A container's first process needs a
  // handler, though.
  for (const int signal : {SIGINT, SIGTERM}) {
    std::signal(signal, [](int) { _exit(0); });
  }
  const auto metrics = std::make_shared<Metrics>();
  std::unique_ptr<prometheus::Exposer> exposer;
  if (!options.metrics.empty()) {
    FIRMLOG_ASSIGN_OR_RETURN(exposer, Serve(metrics, options.metrics));
  }
  return Receiver(globals, options, *metrics).Run();
}

}  // namespace

void AddReceiveCommand(cli::Command& program) {
  cli::Command& command = program.Add(
      "receive", "Stream a cluster's WAL into a log, as a standby would");
  ReceiveOptions& options = command.Runs(Receive);
  command.LogArgument(options.log);
  command.Option("--source", "CONNINFO",
                 "The server, as libpq takes it: 'host=db1 user=firmlog'",
                 cli::Checked(options.source, CheckConninfo),
                 cli::Occurs::kOnce);
  command.Option("--slot", "NAME",
                 "The replication slot, which is made if it is missing; also "
                 "the name for synchronous_standby_names",
                 cli::Checked(options.slot, CheckSlotName), cli::Occurs::kOnce);
  command.Option("--metrics", "IP:PORT", "Serve /metrics there (default: not)",
                 cli::Checked(options.metrics, CheckMetricsAddress));
}

}  // namespace firmlog::postgres
