#include "server/engine/commit/replica.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "server/engine/format/entry_format.h"

namespace firmlog::engine {
namespace {

// More than the rows of any one batch take.
constexpr size_t kSpareStatePages = 2048;

}  // namespace

Replica::Replica(Replication& replication, ReplicaFile& file, State& state,
                 Journal& journal, Committer& committer,
                 const Watermark& watermark, LevelGate& gate, Signals& signals)
    : replication_(replication),
      file_(file),
      state_(state),
      journal_(journal),
      committer_(committer),
      watermark_(watermark),
      gate_(gate),
      signals_(signals),
      marks_(file.marks()),
      closure_({.message = "this member is starting, and knows no leader"}) {}

bool Replica::Step(bool busy) {
  if (stopped_ || signals_.health.failed()) return false;
  busy_ = busy;
  const bool worked = replication_.Step(*this);
  // While it is closed, commits may be another leader's, and prove nothing.
  if (!closed()) Release();
  return worked;
}

void Replica::Ship(const Wave& wave) {
  for (std::string_view rest = wave.bytes;
       const auto entry = pmem::TakeEntry(rest);) {
    replication_.OnEntry(entry->header.sequence, entry->header.epoch,
                         entry->payload);
  }
  if (!stopped_) replication_.Flush(*this);
}

void Replica::Stop() {
  if (std::exchange(stopped_, true)) return;
  Close({Reason::kUnavailable, "", "the daemon is stopping"});
}

absl::Status Replica::ClosedError(Outcome outcome) const {
  const Closure closure = closure_.value_or(Closure{});
  return WithLeader(MakeError({closure.reason, outcome}, closure.message),
                    closure.leader_address);
}

absl::Status Replica::AdmitAppend() const {
  if (!has_heir_ || !signals_.health.disk_full()) return append_refusal_;
  return Refusal(Reason::kNotLeader,
                 "this member is short of room, so it is handing over");
}

absl::Status Replica::refusal() const {
  return closed() ? ClosedError(Outcome::kNotWritten) : append_refusal_;
}

uint64_t Replica::Ticket(bool wrote_entry) {
  if (closed()) return 0;
  const bool shares_round = last_round_ > taken_round_ && !rounds_.empty() &&
                            rounds_.back().after_sequence == end();
  if (!wrote_entry && !shares_round) rounds_.push_back({++last_round_, end()});
  return end() + last_round_;
}

// The commit of an entry made after a round is as good as its confirmation.
void Replica::Release() {
  const uint64_t sequence = committed();
  while (!rounds_.empty() && (rounds_.front().after_sequence < sequence ||
                              (rounds_.front().after_sequence == sequence &&
                               rounds_.front().number <= confirmed_round_))) {
    rounds_.pop_front();
  }
  released_ = sequence + last_round_ - rounds_.size();
}

std::vector<EpochStart> Replica::history() const {
  std::vector<EpochStart> epochs = state_.Epochs();
  if (epochs.size() > 1 && epochs.back().sequence > end()) epochs.pop_back();
  return epochs;
}

Shortage Replica::shortage() const {
  if (signals_.health.disk_full()) return Shortage::kOfRecords;
  return state_.heap().MayGrowBy(kSpareStatePages) ? Shortage::kNone
                                                   : Shortage::kOfState;
}

int64_t Replica::latest_time() const {
  int64_t latest = 0;
  for (const auto& [name, log] : state_.logs()) {
    latest = std::max(latest, state_.Row(log).last_time);
  }
  return latest;
}

bool Replica::Mark(absl::FunctionRef<void(ReplicaMarks&)> change) {
  if (signals_.health.failed()) return false;
  if (const absl::Status status = file_.Update(change); !status.ok()) {
    signals_.health.Fail(status);
    return false;
  }
  change(marks_);
  return true;
}

bool Replica::CutAtRestart(uint64_t sequence) {
  return Mark([&](ReplicaMarks& marks) {
    marks.cut_after = sequence;
    marks.cut_end_position = journal_.end().position;
    marks.committed = std::max(marks.committed, committed());
  });
}

bool Replica::Copy(uint64_t epoch, std::string_view payload) {
  if (signals_.health.failed()) return false;
  const std::optional<Entry> entry = DecodeEntry(payload);
  const bool fits =
      entry.has_value() && payload.size() <= journal_.max_payload_bytes();
  Priority priority = Priority::kReclaim;
  if (fits && !AppendsIn(*entry).empty()) {
    // The entry that ends a stall may be behind this one.
    priority = signals_.health.checkpoint_stalled.load() ? Priority::kChange
                                                         : Priority::kAppend;
  }
  if (fits && journal_.MakeRoom(payload.size(), priority) != Room::kNow) {
    if (journal_.HasUnconsumed()) signals_.archiver.Wake();
    return false;
  }
  if (fits && !gate_.Admit(*entry).ok()) return false;
  if (!fits || !state_.Apply(*entry)) {
    signals_.health.Fail(absl::DataLossError(absl::StrFormat(
        "corrupt: the leader's entry %d does not follow from this member's "
        "state",
        end() + 1)));
    return false;
  }
  BeginEpoch(epoch);
  journal_.Append(payload.size(),
                  [payload](char* to) { pmem::StoreBytes(payload, to); });
  signals_.measurements.log_count.Set(state_.logs().size());
  signals_.measurements.queue_count.Set(state_.queues().all().size());
  return true;
}

void Replica::DismissReaders(const absl::Status& cause, bool stale_ones_too) {
  if (stale_ones_too) signals_.readers.readable.store(false);
  signals_.readers.Dismiss(cause, stale_ones_too);
}

void Replica::BeginEpoch(uint64_t epoch) {
  state_.NoteEpoch({epoch, end() + 1});
  journal_.SetEpoch(epoch);
}

void Replica::Serve() {
  closure_.reset();
  holding_ = false;
}

void Replica::Close(Closure closure) {
  closure_ = std::move(closure);
  holding_ = false;
}

void Replica::LimitAppends(absl::Status refusal, bool has_heir) {
  append_refusal_ = std::move(refusal);
  has_heir_ = has_heir;
}

void Replica::ConfirmRound(uint64_t round) {
  confirmed_round_ = std::max(confirmed_round_, round);
}

}  // namespace firmlog::engine
