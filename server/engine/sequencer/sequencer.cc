#include "server/engine/sequencer/sequencer.h"

#include <sched.h>

#include <bit>
#include <chrono>

#include "common/pause.h"
#include "firmlog/error.h"
#include "pmem/check.h"
#include "server/engine/base/errors.h"

namespace firmlog::engine {
namespace {

// About as many cache misses as a core keeps in flight.
constexpr size_t kLookupDepth = 8;
constexpr size_t kMaxCommandBytes =
    std::max(kMaxChangeBytes + kMaxLogNoteBytes, kMaxSetQueueBytes);
// Past this many, requests wait where they are and not in a coroutine.
constexpr size_t kMaxAwaitingRoom = 16;
constexpr size_t kMaxAwaitingBarrier = 16384;
// A barrier costs so little that a larger wave only delays its first answers.
constexpr size_t kFullByteAddressableWave = 8 << 10;

// After this long with no work, others who want the CPU get it.
constexpr std::chrono::microseconds kYieldAfter{10};
constexpr int kPollsPerClockRead = 16;

bool HasOneCpu() {
  cpu_set_t cpus;
  return sched_getaffinity(0, sizeof(cpus), &cpus) == 0 &&
         CPU_COUNT(&cpus) == 1;
}

}  // namespace

Sequencer::Sequencer(const Options& options, const Tuning& tuning, State& state,
                     Journal& journal, Committer& committer, Syncer& syncer,
                     Checkpointer& checkpointer, Watermark& watermark,
                     LevelGate& gate, Signals& signals, Replica* replica)
    : options_(options),
      tuning_(tuning),
      state_(state),
      journal_(journal),
      committer_(committer),
      syncer_(syncer),
      checkpointer_(checkpointer),
      watermark_(watermark),
      gate_(gate),
      signals_(signals),
      replica_(replica),
      full_wave_bytes_(journal.byte_addressable()
                           ? kFullByteAddressableWave
                           : journal.geometry().window_bytes) {
  signals_.measurements.log_count.Set(state_.logs().size());
  signals_.measurements.queue_count.Set(state_.queues().all().size());
}

void Sequencer::SubmitAppends(std::span<AppendRequest* const> requests) {
  const uint64_t now = MonotonicNanos();
  for (AppendRequest* const request : requests) request->submitted_nanos_ = now;
  if (Submit(requests)) return;
  for (AppendRequest* const request : requests) {
    request->status = Stopped();
    signals_.measurements.TurnAway(request->status);
    Waker* const waker = request->waker;
    request->Done();
    if (waker != nullptr) waker->Wake();
  }
}

pmem::Task Sequencer::Serve(AppendRequest& request) {
  Meter::Trace trace = meter_.Arrived(request.submitted_nanos_);
  Need need;
  if (request.status.ok()) {
    const absl::StatusOr<size_t> bytes = CheckRequestForm(request);
    if (!bytes.ok()) {
      request.status = bytes.status();
    } else if (*bytes > journal_.max_payload_bytes()) {
      request.status =
          Refusal(Reason::kTooLarge, "the batch is too large for the journal");
    } else {
      need.bytes = *bytes;
      if (request.appends().empty()) need.priority = Priority::kChange;
    }
  }

  std::optional<uint32_t> hash;
  if (state_.keys().size() >= tuning_.interleave_from_keys)
    hash = HashToPrefetch(request);
  const bool cold = IsLikelyCold(request.log.id);
  if (hash.has_value()) state_.keys().PrefetchBucket(*hash);
  if (cold) state_.PrefetchLog(request.log.id);
  co_await awaiting_bucket_.WaitUnless(!hash.has_value() && !cold);
  if (hash.has_value()) state_.keys().PrefetchRow(*hash);
  if (cold) state_.PrefetchRows(request.log.id);
  co_await awaiting_row_.WaitUnless(!hash.has_value() && !cold);

  co_await Admission(need);
  Meter::Copying(trace);
  const uint64_t before = journal_.last_sequence();
  Execute(request);
  Meter::Copied(trace);
  const uint64_t ticket = Ticket(before);
  co_await barrier_.Committed(ticket);
  Answer(request, ticket);
  meter_.Answered(trace);
}

pmem::Task Sequencer::Serve(Command& command) {
  Source* retired = nullptr;
  if (command.source.has_value() && !inbox_closed_) {
    retired = std::exchange(source_, *command.source);
  }
  co_await awaiting_bucket_.WaitUnless(true);
  co_await awaiting_row_.WaitUnless(true);
  Need need;
  if (command.priority.has_value())
    need = {kMaxCommandBytes, *command.priority};
  co_await Admission(need);

  now_ = 0;  // No append after it is dated before its submission.
  const uint64_t before = journal_.last_sequence();
  command.status = refusing() && !command.allow_stale
                       ? RefusalError(Outcome::kNotWritten)
                       : command.action(*this);
  const uint64_t ticket = Ticket(before);
  co_await barrier_.Committed(ticket);
  if (ticket > released() && !command.allow_stale)
    command.status = RefusalError(Outcome::kUnknown);
  signals_.measurements.log_count.Set(state_.logs().size());
  signals_.measurements.queue_count.Set(state_.queues().all().size());
  finished_.emplace_back(&command, retired);
}

std::optional<uint32_t> Sequencer::HashToPrefetch(
    const AppendRequest& request) const {
  if (!request.status.ok() || request.commit != nullptr) {
    return std::nullopt;
  }
  std::string_view records = request.records;
  const std::string_view key = NextRecord(records).key;
  if (key.empty()) return std::nullopt;
  const State::Log* const log = state_.FindByName(request.log.name);
  if (log == nullptr) return std::nullopt;
  return KeyIndex::Key(state_.Row(*log).id, key).hash;
}

// A wave's first append does not wait for its log's rows: it may be alone.
bool Sequencer::IsLikelyCold(uint64_t log_id) {
  return std::exchange(last_log_id_, log_id) != log_id &&
         journal_.wave_bytes() != 0 &&
         state_.logs().size() >= tuning_.interleave_from_logs;
}

pmem::WaitQueue::Waiter Sequencer::Admission(Need need) {
  return awaiting_room_.WaitUnless(awaiting_room_.empty() && Decide(need),
                                   std::bit_cast<uint64_t>(need));
}

// False if the request must wait to learn whether it has room.
bool Sequencer::Decide(Need need) {
  has_room_ = false;
  if (need.bytes == 0 || refusing()) return true;
  const Room room = journal_.MakeRoom(need.bytes, need.priority);
  has_room_ = room == Room::kNow;
  return has_room_ || (room == Room::kAfterCheckpoint &&
                       signals_.health.checkpoint_stalled.load());
}

void Sequencer::Execute(AppendRequest& request) {
  Session* const session = request.session;
  const bool aborted =
      session != nullptr && session->failed() && !request.resume;
  if (aborted) {
    request.status =
        Refusal(Reason::kAborted, "an earlier batch of the session failed");
  }
  if (request.status.ok()) {
    request.status = Store(request);
  } else if (request.resent) {
    request.status = MaybeWritten(request.status);
  }
  if (session != nullptr && !aborted) session->Note(request);
}

absl::Status Sequencer::Store(AppendRequest& request) {
  if (refusing()) return RefusalError(Outcome::kNotWritten);
  if (now_ == 0) now_ = signals_.clock.Now();
  request.result = {};
  absl::Status status = planner_.Plan(now_, request);
  if (status.ok() && !request.result.duplicate) status = WritePlan();
  if (status.ok() || !request.resent || IsPassing(status) ||
      !planner_.number_is_open()) {
    return status;
  }
  // Its earlier attempt may still be on its way, and find the state changed.
  absl::Status closed = planner_.PlanClosing();
  if (closed.ok()) closed = WritePlan();
  if (IsPassing(closed)) return closed;
  return closed.ok() ? status : MaybeWritten(status);
}

absl::Status Sequencer::WritePlan() {
  const bool has_records = planner_.has_records();
  if (has_records && replica_ != nullptr) {
    FIRMLOG_RETURN_IF_ERROR(replica_->AdmitAppend());
  }
  if (!has_room_ || (has_records && signals_.health.disk_full()))
    return NoRoom(signals_.health.stall_cause());
  if (planner_.level() > state_.level()) {
    absl::Status raised = RaiseLevel(planner_.level());
    // To a writer, a conflict means that it should read and try again.
    if (HasReason(raised, Reason::kConflict)) {
      return Refusal(Reason::kInvalidArgument,
                     "the group is too old for this client: " +
                         std::string(raised.message()));
    }
    if (!raised.ok()) return raised;
  }
  const size_t size = planner_.size();
  meter_.Wrote(size);
  journal_.Append(size, [this](char* payload) { planner_.Apply(payload); });
  return absl::OkStatus();
}

absl::Status Sequencer::Write(const Entry& entry) {
  if (!std::exchange(has_room_, false))
    return NoRoom(signals_.health.stall_cause());
  FIRMLOG_RETURN_IF_ERROR(gate_.AdmitOwn(LevelOf(entry)));
  // Its name may lie in a row that it frees, so the copy is what is applied.
  const std::string payload = EncodeEntry(entry);
  FIRMLOG_CHECK(payload.size() <= kMaxCommandBytes);
  if (!state_.Replay(payload)) {
    return Refusal(Reason::kCorrupt,
                   "corrupt: the store's files contradict each other");
  }
  meter_.Wrote(payload.size());
  journal_.Append(payload.size(),
                  [&payload](char* to) { pmem::StoreBytes(payload, to); });
  return absl::OkStatus();
}

absl::Status Sequencer::RaiseLevel(uint32_t level) {
  // It takes a block on each member's disk, and a full one would never follow.
  if (replica_ != nullptr && level > state_.level())
    FIRMLOG_RETURN_IF_ERROR(replica_->AdmitAppend());
  return has_room_ ? gate_.AdmitOwn(level)
                   : NoRoom(signals_.health.stall_cause());
}

// On a single node, a ticket is the sequence of the last entry.
uint64_t Sequencer::Ticket(uint64_t sequence_before) {
  const uint64_t sequence = journal_.last_sequence();
  return replica_ == nullptr ? sequence
                             : replica_->Ticket(sequence != sequence_before);
}

absl::Status Sequencer::RefusalError(Outcome outcome) const {
  return signals_.health.failed()
             ? DiskFailed(signals_.health.failure(), outcome)
             : replica_->ClosedError(outcome);
}

void Sequencer::Answer(AppendRequest& request, uint64_t ticket) {
  if (ticket > released()) {
    request.status = RefusalError(Outcome::kUnknown);
  } else if (request.status.ok() && !request.result.duplicate) {
    Measurements& counts = signals_.measurements;
    if (request.commit != nullptr && request.queue == nullptr)
      counts.commits.Add(1);
    for (const AppendPart& part : request.appends()) {
      counts.appended_batches.Add(1);
      counts.appended_records.Add(part.record_count);
      counts.appended_bytes.Add(part.records.size());
    }
  }
  if (!request.status.ok()) meter_.Refused(request.status);
  if (request.waker != nullptr &&
      (wakers_.empty() || wakers_.back() != request.waker)) {
    wakers_.push_back(request.waker);
  }
  request.Done();
}

void Sequencer::Accept(AppendRequest& request) {
  Serve(request);
  ResumeLookups(kLookupDepth);
}

bool Sequencer::accepting() const {
  if (replica_ != nullptr && replica_->holding() && !refusing()) return false;
  // After a failure the wave stays open for good, and requests need refusing.
  return (journal_.wave_bytes() < full_wave_bytes_ || refusing()) &&
         awaiting_room_.size() < kMaxAwaitingRoom &&
         barrier_.waiting() < kMaxAwaitingBarrier;
}

bool Sequencer::Step() {
  const bool stopping = stopping_.load(std::memory_order_relaxed);
  now_ = 0;
  if (stopping && replica_ != nullptr) replica_->Stop();
  bool worked = !awaiting_room_.empty() && ResumeAdmissions();
  worked |= stopping ? Drain() : TakeIn();
  worked |= Persist();
  if (replica_ != nullptr) worked |= Replicate();
  const bool advanced = watermark_.Advance(journal_.committed_sequence());
  worked |= AnswerCommitted();
  committer_.Announce();
  if (advanced) watermark_.Wake();
  swept_ = state_.sweep_pending() && !stopping && Sweep(/*idle=*/!worked);
  checkpointer_.Advance();
  if (syncer_.idle() && awaiting_room_.empty()) {
    signals_.measurements.unhindered_steps.Add(1);
  }
  return worked;
}

bool Sequencer::Sweep(bool idle) {
  if (signals_.sweep_tick.exchange(false)) state_.TickSweep();
  const bool swept = state_.Sweep(tuning_.rows_swept_in_step * (idle ? 4 : 1));
  signals_.sweep_pending.store(state_.sweep_pending());
  if (swept) checkpointer_.NoteSweep();
  return swept;
}

bool Sequencer::Replicate() {
  const bool worked =
      replica_->Step(barrier_.waiting() != 0 || !awaiting_room_.empty());
  // A follower persists what it has just copied in the next step.
  return worked || (journal_.wave_bytes() != 0 && syncer_.idle() &&
                    !signals_.health.failed());
}

bool Sequencer::TakeIn() {
  now_ = 0;
  // They take turns at going first, so that neither fills every wave.
  inbox_first_ = !inbox_first_;
  bool took = inbox_first_ && TakeFromInbox();
  if (source_ != nullptr && source_->Poll(*this)) took = source_is_busy_ = true;
  if (!inbox_first_) took |= TakeFromInbox();
  ResumeLookups(0);
  return took;
}

bool Sequencer::TakeFromInbox() {
  inbox_.Collect();
  bool took = false;
  while (accepting()) {
    Request* const request = inbox_.Pop();
    if (request == nullptr) break;
    took = true;
    if (request->is_command_) {
      Serve(static_cast<Command&>(*request));
    } else {
      Accept(static_cast<AppendRequest&>(*request));
    }
  }
  return took;
}

// Lets lookups go on until at most `depth` wait at each stage.
void Sequencer::ResumeLookups(size_t depth) {
  while (awaiting_bucket_.size() > depth) awaiting_bucket_.ResumeFront();
  while (awaiting_row_.size() > depth) awaiting_row_.ResumeFront();
}

bool Sequencer::ResumeAdmissions() {
  bool resumed = false;
  while (!awaiting_room_.empty() &&
         Decide(std::bit_cast<Need>(awaiting_room_.front()))) {
    awaiting_room_.ResumeFront();
    resumed = true;
  }
  if (!awaiting_room_.empty() && journal_.HasUnconsumed()) {
    signals_.archiver.Wake();
  }
  return resumed;
}

bool Sequencer::Persist() {
  bool persisted = false;
  if (!syncer_.idle()) {
    if (!syncer_.finished()) return false;
    Persisted(syncer_.wave(), syncer_.TakeStatus());
    persisted = true;
  }
  if (gatherer_.Holds(barrier_.waiting()) && awaiting_room_.empty()) {
    return persisted;
  }
  const size_t bytes = journal_.wave_bytes();
  if (bytes == 0 || signals_.health.failed()) return persisted;
  if (journal_.byte_addressable()) {
    const Wave wave = CloseWave();
    Persisted(wave, wave.Persist());
  } else if (bytes >= tuning_.handoff_bytes) {
    syncer_.Start(CloseWave());
  } else if (!persisted) {  // Or else its answers would wait for this barrier.
    PersistSlowly(CloseWave());
  }
  return true;
}

Wave Sequencer::CloseWave() {
  const Wave wave = journal_.CloseWave();
  meter_.Closed(wave.bytes.size());
  crowd_.Count(wave.last_sequence - journal_.durable_sequence());
  if (replica_ != nullptr) replica_->Ship(wave);
  return wave;
}

void Sequencer::PersistSlowly(const Wave& wave) {
  const size_t answered = barrier_.waiting();
  const auto start = Gatherer::Clock::now();
  Persisted(wave, wave.Persist());
  if (answered < 2 || !tuning_.gather || !may_spin() || stopping_.load() ||
      replica_ != nullptr) {
    return;
  }
  const auto duration = Gatherer::Clock::now() - start;
  // Before any answer, so that nobody is counted twice.
  TakeIn();
  gatherer_.AfterBarrier(answered, barrier_.waiting(), duration);
}

void Sequencer::Persisted(const Wave& wave, const absl::Status& status) {
  if (!status.ok()) signals_.health.Fail(status);
  if (signals_.health.failed()) return;
  signals_.measurements.barriers.Add(1);
  meter_.Durable();
  journal_.MarkDurable(wave);
  if (replica_ == nullptr) committer_.Commit(wave.last_sequence);
}

bool Sequencer::AnswerCommitted() {
  if (barrier_.waiting() == 0) return false;
  if (replica_ != nullptr) meter_.Replicated();
  if (barrier_.Commit(refusing() ? UINT64_MAX : released()) == 0) return false;
  client_shares_cpu_ = source_ != nullptr && source_->Flush();
  for (Waker* const waker : wakers_) waker->Wake();
  wakers_.clear();
  journal_.Prefetch();
  for (const auto& [command, retired] : finished_) {
    if (retired != nullptr) retired->Flush();
    std::exchange(command->done, {})();
  }
  finished_.clear();
  return true;
}

void Sequencer::Stop() {
  stopping_.store(true);
  signals_.sequencer.Wake();
}

// The source's requests are answered before the inbox closes, because from
// then on its owner is free to destroy it.
bool Sequencer::Drain() {
  const bool busy =
      !awaiting_room_.empty() || barrier_.waiting() != 0 || !syncer_.idle();
  if (busy || stopped_) return false;
  source_ = nullptr;
  inbox_closed_ = true;
  stopped_ = inbox_.Close();
  TakeFromInbox();
  ResumeLookups(0);
  return true;
}

void Sequencer::Run() {
  using Clock = std::chrono::steady_clock;
  const bool never_rests = options_.latency_cpu.has_value();
  const bool has_one_cpu = HasOneCpu();
  constexpr Clock::time_point kBusy = Clock::time_point::max();
  Clock::time_point idle_since = kBusy;
  bool yielding = false;
  for (int polls = 0; !stopped_;) {
    if (Step()) {
      idle_since = kBusy;
      // What comes through the inbox needs another thread, and maybe this CPU.
      yielding = has_one_cpu || client_shares_cpu_ || !source_is_busy_;
      polls = 0;
    } else if (never_rests ||
               (!yielding && !swept_ && ++polls % kPollsPerClockRead != 0)) {
      PauseCpu();
    } else {
      const Clock::time_point now = Clock::now();
      idle_since = std::min(idle_since, now);
      yielding |= now - idle_since >= kYieldAfter;
      if ((!may_spin() || now - idle_since >= options_.spin) &&
          !gatherer_.active()) {
        source_is_busy_ = false;
        Sleep();
        yielding = true;
      } else if (yielding) {
        sched_yield();
      }
    }
  }
}

void Sequencer::Sleep() {
  // The archiver wakes it when it makes room, but a reader may make it in
  // passing.
  std::optional<std::chrono::milliseconds> timeout;
  if (replica_ != nullptr) timeout = replica_->patience();
  // A sweep rests between its steps, and leaves the CPU to others.
  if (!awaiting_room_.empty() || swept_) timeout = std::chrono::milliseconds(1);
  if (source_ == nullptr || !accepting() || stopping_.load()) {
    signals_.sequencer.Wait(timeout);
    return;
  }
  source_->Unpark(source_->Park() &&
                  signals_.sequencer.Wait(timeout, source_->wake_fd()));
}

}  // namespace firmlog::engine
