#include "client/cpp/pipeline.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <utility>

#include "firmlog/names.h"
#include "pmem/check.h"

namespace firmlog::client {
namespace {

// The driver looks up this often, in case another thread has failed its batch.
constexpr Duration kDriveSlice = std::chrono::milliseconds(20);
// A caller that is not the driver spins for at most this long.
constexpr Duration kSleeperSpin = std::chrono::microseconds(20);
// How often the background thread checks on asynchronous appends, and after how
// many checks with none it stops.
constexpr Duration kTick = std::chrono::milliseconds(1);
constexpr int kIdleTicks = 4;
// While calls are being merged, every so many of them look for answers.
constexpr uint64_t kMergedCallsPerPoll = 32;
// If that many calls come within this long, the next are merged without waiting
// for a backlog: a batch for each would be what limits the rate.
constexpr Duration kStreamingRound = std::chrono::microseconds(32);
// Behind so much, a call loses little if it is sent a few rounds later, and
// larger batches cost both sides less.
constexpr size_t kLongBacklogBytes = size_t{128} << 10;
constexpr uint64_t kBackloggedCallsPerPoll = 4 * kMergedCallsPerPoll;
constexpr size_t kMaxLanes = 16384;

// std::atomic::wait has no timeout.
void FutexWait(std::atomic<uint32_t>& word, uint32_t seen, Duration timeout) {
  const timespec limit{timeout.count() / std::nano::den,
                       timeout.count() % std::nano::den};
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, seen, &limit, nullptr, 0);
}

// Does not touch `word`, which may be gone by now.
void FutexWake(std::atomic<uint32_t>* word, int threads) {
  syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, threads, nullptr, nullptr, 0);
}

bool AnyBatch(const Batch& /*batch*/) { return true; }

}  // namespace

// Holds the mutex. Threads are woken only after it is released, since the first
// thing that they do is take it.
class Pipeline::Guard {
 public:
  explicit Guard(Pipeline& pipeline)
      : pipeline_(pipeline), lock_(pipeline.mutex_) {}
  Guard(Pipeline& pipeline, std::try_to_lock_t tag)
      : pipeline_(pipeline), lock_(pipeline.mutex_, tag) {}
  ~Guard() {
    if (held()) Unlock();
  }

  bool held() const { return lock_.owns_lock(); }
  void Lock() {
    if (!held()) lock_.lock();
  }
  void Unlock() {
    if (pipeline_.sleepers_ > 0) pipeline_.RecruitDriver();
    if (pipeline_.wake_ups_.empty()) return lock_.unlock();
    const auto wake_ups = std::exchange(pipeline_.wake_ups_, {});
    lock_.unlock();
    for (const auto& [word, threads] : wake_ups) FutexWake(word, threads);
  }

  // For the background thread. May return early.
  void Pause(Time until) {
    pipeline_.RecruitDriver();
    for (const auto& [word, threads] : std::exchange(pipeline_.wake_ups_, {})) {
      FutexWake(word, threads);
    }
    pipeline_.background_wake_.wait_until(lock_, until);
  }

 private:
  Pipeline& pipeline_;
  std::unique_lock<std::mutex> lock_;
};

Pipeline::Pipeline(std::shared_ptr<Backend> backend,
                   std::unique_ptr<Transport> transport,
                   const ClientOptions& options)
    : backend_(std::move(backend)),
      options_(options),
      transport_(std::move(transport)),
      background_([this] { RunBackground(); }) {}

std::string Pipeline::NewProducer() const {
  return options_.exactly_once ? NewTemporaryProducer() : "";
}

AppendFuture Pipeline::Append(const std::shared_ptr<Lane>& writer, LogRef log,
                              const Records& records,
                              const AppendOptions& options, bool asynchronous) {
  const Call call{records, options,
                  DeadlineIn(options.timeout.value_or(options_.timeout)),
                  asynchronous};
  Guard guard(*this);
  CheckIdleSession(guard);
  const absl::StatusOr<Batch*> accepted = [&]() -> absl::StatusOr<Batch*> {
    FIRMLOG_RETURN_IF_ERROR(AwaitRoom(guard, call));
    const std::shared_ptr<Lane>* lane = &writer;
    if (writer == nullptr) {
      FIRMLOG_ASSIGN_OR_RETURN(lane, FindLane(guard, log, call));
    }
    if (closing_) return ClientClosed();
    if (options.stop.stop_requested()) return CallCancelled();
    return queue_.Accept(*lane, call);
  }();
  if (!accepted.ok()) {
    queue_.Reject(writer.get(), call, accepted.status());
    AppendFuture refused;
    refused.batch_ =
        new Batch{.state = Batch::kDone, .error = accepted.status()};
    return refused;
  }

  Batch& batch = **accepted;
  AppendFuture future = NewFuture(batch, call.count());
  // Behind others that wait, it would find no more room than they did.
  const bool waits = future.offset_ > 0 ||
                     (asynchronous && (streaming_ || queue_.unsent() > 1));
  if (transport_ == nullptr) {
    WakeBackground();
  } else if (!waits) {
    queue_.Send(*transport_);
  }
  if (!asynchronous) {
    Await(guard, batch, Time::max());
    return future;
  }
  ++asynchronous_calls_;
  if (background_parked_) WakeBackground();
  const bool ends_round = asynchronous_calls_ % kMergedCallsPerPoll == 0;
  if (ends_round) {
    const Time now = Clock::now();
    streaming_ = now - std::exchange(round_began_, now) < kStreamingRound;
  }
  const bool polls = streaming_ && queue_.pending_bytes() > kLongBacklogBytes
                         ? asynchronous_calls_ % kBackloggedCallsPerPoll == 0
                         : ends_round;
  if (queue_.unsent() > 0 && (!waits || polls)) {
    ++caller_turns_;
    if (transport_ != nullptr) driving_ ? queue_.Send(*transport_) : Exchange();
  }
  return future;
}

// A batch sent to a daemon that left while nobody polled would have an unknown
// outcome.
void Pipeline::CheckIdleSession(Guard& guard) {
  if (queue_.pending() > 0 || transport_ == nullptr || driving_) return;
  const Time now = CoarseNow();
  if (now - std::exchange(idle_session_used_at_, now) > kFreshLink) {
    Drive(guard, Duration::zero(), Duration::zero());
  }
}

void Pipeline::StopStreaming() {
  if (std::exchange(streaming_, false) && transport_ != nullptr) {
    queue_.Send(*transport_);
  }
}

AppendFuture Pipeline::NewFuture(Batch& batch, uint32_t count) {
  batch.pipeline = this;
  --batch.spare_references;
  AppendFuture future;
  future.batch_ = &batch;
  future.offset_ = batch.count - count;
  future.count_ = count;
  return future;
}

absl::StatusOr<const std::shared_ptr<Lane>*> Pipeline::FindLane(
    Guard& guard, LogRef log, const Call& call) {
  const auto known = [&]() -> const std::shared_ptr<Lane>* {
    if (last_lane_ == nullptr || (*last_lane_)->log != log.name) {
      const auto found =
          lanes_.find(absl::string_view(log.name.data(), log.name.size()));
      if (found == lanes_.end()) return nullptr;
      last_lane_ = &found->second;
    }
    const Lane& lane = **last_lane_;
    const bool usable = !lane.stale && (log.id == 0 || log.id == lane.log_id);
    return usable ? last_lane_ : nullptr;
  };
  if (const auto* lane = known()) return lane;
  FIRMLOG_RETURN_IF_ERROR(CheckLogName(log.name));
  guard.Unlock();
  const absl::StatusOr<uint64_t> id =
      backend_->FindLog(log, {call.deadline, call.options.stop});
  guard.Lock();
  if (!id.ok()) return id.status();
  log.id = *id;
  if (const auto* lane = known()) return lane;
  last_lane_ = nullptr;
  if (lanes_.size() == kMaxLanes) lanes_.clear();
  std::shared_ptr<Lane>& lane = lanes_[std::string(log.name)];
  lane = std::make_shared<Lane>(Lane{.log = std::string(log.name),
                                     .log_id = log.id,
                                     .producer = NewProducer()});
  return &lane;
}

absl::Status Pipeline::AwaitRoom(Guard& guard, const Call& call) {
  while (queue_.pending_bytes() > options_.max_buffered_bytes) {
    Batch& oldest = *queue_.FindFirst(AnyBatch);
    const AppendFuture reference = NewFuture(oldest, 0);
    const std::stop_token& stop = call.options.stop;
    const bool done = Await(guard, oldest, NextCheck(call.deadline, stop));
    guard.Lock();
    if (stop.stop_requested()) return CallCancelled();
    if (!done && Clock::now() >= call.deadline) return TimedOut(Obstacle());
  }
  return absl::OkStatus();
}

void Pipeline::AwaitAll(Guard& guard, const Lane* lane, Time until) {
  const uint64_t last = queue_.last_ordinal();
  const auto included = [&](const Batch& batch) {
    return batch.ordinal <= last &&
           (lane == nullptr || batch.lane.get() == lane);
  };
  while (Batch* const batch = queue_.FindLast(included)) {
    const AppendFuture reference = NewFuture(*batch, 0);
    if (!Await(guard, *batch, until)) return;
    guard.Lock();
  }
}

bool Pipeline::Await(Batch& batch, Time until) {
  Guard guard(*this);
  return Await(guard, batch, until);
}

bool Pipeline::Await(Guard& guard, Batch& batch, Time until) {
  ++caller_turns_;
  if (streaming_ && transport_ != nullptr) queue_.Send(*transport_);
  while (!batch.done()) {
    const Time now = Clock::now();
    if (now >= queue_.next_deadline()) {
      ExpireOverdue(now);
    } else if (now >= until) {
      if (transport_ != nullptr && !driving_) Exchange();
      break;
    } else if (transport_ != nullptr && !driving_) {
      Drive(guard, std::min(until, queue_.next_deadline()) - now,
            options_.spin);
    } else {
      Sleep(guard, batch,
            std::min(until, NextCheck(batch.deadline, batch.stop)) - now);
    }
  }
  return batch.done();
}

void Pipeline::Advance() {
  Guard guard(*this, std::try_to_lock);
  if (!guard.held()) return;
  ++caller_turns_;
  if (transport_ != nullptr && !driving_) Exchange();
  ExpireOverdue(CoarseNow());
}

void Pipeline::Sleep(Guard& guard, Batch& batch, Duration timeout) {
  const uint32_t seen = batch.state.load(std::memory_order_relaxed);
  const Duration spin = transport_ != nullptr && transport_->spins()
                            ? std::min({options_.spin, kSleeperSpin, timeout})
                            : Duration::zero();
  ++batch.sleepers;
  ++sleepers_;
  guard.Unlock();
  if (!spinner_.Spin(spin, [&] { return batch.state.load() != seen; })) {
    FutexWait(batch.state, seen, timeout);
  }
  if (batch.done()) return;
  guard.Lock();
  if (batch.done()) return;
  --batch.sleepers;
  --sleepers_;
  if (recruited_ == &batch) recruited_ = nullptr;
}

void Pipeline::OnDone(Batch& batch) {
  if (batch.sleepers == 0) return;
  sleepers_ -= std::exchange(batch.sleepers, 0);
  if (recruited_ == &batch) recruited_ = nullptr;
  wake_ups_.emplace_back(&batch.state, INT_MAX);
}

void Pipeline::RecruitDriver() {
  if (sleepers_ == 0 || driving_ || recruited_ != nullptr ||
      transport_ == nullptr) {
    return;
  }
  recruited_ =
      queue_.FindFirst([](const Batch& batch) { return batch.sleepers > 0; });
  recruited_->state.fetch_add(Batch::kNudge, std::memory_order_relaxed);
  wake_ups_.emplace_back(&recruited_->state, 1);
}

void Pipeline::Drive(Guard& guard, Duration timeout, Duration spin) {
  Transport& transport = *transport_;
  driving_ = true;
  guard.Unlock();
  transport.Wait(std::min(timeout, kDriveSlice), spin);
  guard.Lock();
  driving_ = false;
  if (closed_) {
    transport_.reset();
  } else {
    Exchange();
  }
}

void Pipeline::Exchange() {
  if (const absl::Status failure = queue_.Receive(*transport_); !failure.ok()) {
    connection_failure_ = Obstacle();
    transport_.reset();
    backend_->OnTransportEnd(failure);
    if (queue_.answers() != answers_when_connected_) backoff_.Reset();
    OnConnectionFailure(failure);
    WakeBackground();
  } else if (queue_.unsent() > 0) {
    queue_.Send(*transport_);
  }
}

void Pipeline::ExpireOverdue(Time now) {
  if (now < queue_.next_deadline()) return;
  queue_.Expire(now, Obstacle());
  if (transport_ != nullptr) queue_.Send(*transport_);
}

void Pipeline::OnConnectionFailure(const absl::Status& failure) {
  const Route& route = backend_->route();
  connection_failure_ = Blame(connection_failure_, failure);
  next_attempt_ = Clock::now() + backoff_.Next(route.max_pause());
  if (route.IsFinal(failure)) queue_.FailAll(failure);
}

absl::Status Pipeline::Obstacle() const {
  // A group's refusal stands until a new session has had a better answer.
  const bool overcome =
      transport_ != nullptr && (!IsGroupRefusal(connection_failure_) ||
                                queue_.answers() != answers_when_connected_);
  return overcome ? absl::OkStatus() : connection_failure_;
}

absl::Status Pipeline::Flush() {
  Guard guard(*this);
  AwaitAll(guard, nullptr, Time::max());
  return queue_.TakeAsynchronousFailure();
}

absl::Status Pipeline::Flush(const Lane& writer) {
  Guard guard(*this);
  AwaitAll(guard, &writer, Time::max());
  return writer.progress.status;
}

WriterProgress Pipeline::ProgressOf(const Lane& writer) {
  const Guard guard(*this);
  return writer.progress;
}

absl::Status Pipeline::Close(Time until) {
  Guard guard(*this);
  closing_ = true;
  AwaitAll(guard, nullptr, until);
  queue_.FailAll(ClientClosed());
  closed_ = true;
  if (!driving_) transport_.reset();
  absl::Status failure = queue_.TakeAsynchronousFailure();
  WakeBackground();
  guard.Unlock();
  backend_->Close();
  std::call_once(joined_, [this] { background_.join(); });
  return failure;
}

void Pipeline::WakeBackground() {
  background_parked_ = false;
  background_wake_.notify_one();
}

void Pipeline::RunBackground() {
  Guard guard(*this);
  uint64_t seen_calls = 0;
  uint64_t seen_oldest = 0;
  int idle_ticks = kIdleTicks;
  while (!closed_) {
    const Time now = Clock::now();
    if (now - round_began_ > kStreamingRound) StopStreaming();
    ExpireOverdue(now);
    if (transport_ == nullptr && queue_.pending() > 0) {
      Reconnect(guard, now);
      continue;
    }
    const Batch* const oldest = queue_.FindFirst(AnyBatch);
    if (queue_.pending_asynchronous() > 0 && !driving_ && sleepers_ == 0 &&
        std::exchange(seen_oldest, oldest->ordinal) == oldest->ordinal) {
      // Nothing has moved for a tick. Take over until a caller is back.
      const uint64_t turns = caller_turns_;
      do {
        Drive(guard, queue_.next_deadline() - CoarseNow(), Duration::zero());
        ExpireOverdue(Clock::now());
      } while (queue_.pending_asynchronous() > 0 && transport_ != nullptr &&
               caller_turns_ == turns);
      seen_oldest = 0;
      continue;
    }
    const bool active =
        queue_.pending_asynchronous() > 0 || seen_calls != asynchronous_calls_;
    seen_calls = asynchronous_calls_;
    idle_ticks = active ? 0 : std::min(idle_ticks + 1, kIdleTicks);
    background_parked_ = idle_ticks == kIdleTicks;
    guard.Pause(background_parked_ ? Time::max() : now + kTick);
  }
}

void Pipeline::Reconnect(Guard& guard, Time now) {
  if (now < next_attempt_) {
    return guard.Pause(std::min(next_attempt_, queue_.next_deadline()));
  }
  guard.Unlock();
  auto transport = backend_->OpenTransport(Time::max());
  guard.Lock();
  if (closed_) return;
  if (!transport.ok()) return OnConnectionFailure(transport.status());
  // What expired meanwhile must not be sent.
  ExpireOverdue(Clock::now());
  transport_ = *std::move(transport);
  answers_when_connected_ = queue_.answers();
  queue_.Send(*transport_);
}

}  // namespace firmlog::client
