#include "client/cpp/pipeline.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

#include "absl/time/time.h"
#include "firmlog/names.h"

namespace firmlog::client {
namespace {

// The driver looks up this often, in case another thread has failed its batch.
constexpr Duration kDriveSlice = std::chrono::milliseconds(20);
// A caller that is not the driver spins for at most this long.
constexpr Duration kSleeperSpin = std::chrono::microseconds(20);
// How often the background thread checks on asynchronous appends.
constexpr Duration kTick = std::chrono::milliseconds(1);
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

}  // namespace

// Holds the mutex. Threads are woken only after it is released, since the first
// thing that they do is take it.
class Pipeline::Guard {
 public:
  explicit Guard(Pipeline& pipeline)
      : pipeline_(pipeline), lock_(pipeline.mutex_) {}
  ~Guard() {
    if (lock_.owns_lock()) Unlock();
  }

  void Lock() {
    if (!lock_.owns_lock()) lock_.lock();
  }
  void Unlock() {
    const WakeUps wake_ups = TakeWakeUps();
    lock_.unlock();
    Wake(wake_ups);
  }
  // For the background thread. May return early.
  void Pause(Time until) {
    Wake(TakeWakeUps());
    pipeline_.background_wake_.wait_until(lock_, until);
  }

 private:
  // If there are sleepers and nobody drives, one of them is to.
  WakeUps TakeWakeUps() {
    Pipeline& p = pipeline_;
    if (p.sleepers_ > 0 && !p.driving_ && p.recruited_ == nullptr &&
        p.transport_ != nullptr) {
      p.recruited_ =
          p.queue_.Find([](const Batch& b) { return b.sleepers > 0; }).get();
      p.recruited_->state.fetch_add(Batch::kNudge, std::memory_order_relaxed);
      p.wake_ups_.emplace_back(&p.recruited_->state, 1);
    }
    return std::move(p.wake_ups_);
  }
  // Does not touch the words, which may be gone by now.
  static void Wake(const WakeUps& wake_ups) {
    for (const auto& [word, threads] : wake_ups) {
      syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, threads);
    }
  }

  Pipeline& pipeline_;
  std::unique_lock<std::mutex> lock_;
};

Pipeline::Pipeline(std::shared_ptr<Backend> backend,
                   std::unique_ptr<Transport> transport,
                   const ClientOptions& options)
    : backend_(std::move(backend)),
      options_(options),
      queue_(options.exactly_once, [this](Batch& done) { WakeSleepers(done); }),
      transport_(std::move(transport)),
      background_([this] { RunBackground(); }) {}

AppendFuture Pipeline::Append(const std::shared_ptr<Lane>& writer, LogRef log,
                              Call call) {
  call.log_id = log.id;
  call.deadline = DeadlineIn(call.options.timeout.value_or(options_.timeout));
  Guard guard(*this);
  absl::Status status = AwaitRoom(guard, call);
  const std::shared_ptr<Lane>& lane = writer ? writer : LaneOf(log.name);
  if (lane->log_id == 0 && !call.is_commit)
    status.Update(CheckLogName(log.name));
  AppendFuture future;
  if (status.ok()) status = queue_.Accept(lane, call, future.batch_);
  if (!status.ok()) {
    queue_.Reject(*lane, call, status);
    future.batch_.reset(new Batch{.state = Batch::kDone, .answer = status});
    return future;
  }
  future.count_ = call.count();
  future.offset_ = future.batch_->count - call.count();
  // An earlier call's future may be reading it.
  if (future.offset_ == 0) future.batch_->pipeline = this;

  // Behind others that wait, it would find no more room than they did.
  const bool waits = future.offset_ > 0 ||
                     (call.asynchronous && (streaming_ || queue_.unsent() > 1));
  if (!waits) Send();
  if (transport_ == nullptr ||
      (call.asynchronous && std::exchange(background_parked_, false))) {
    background_wake_.notify_one();
  }
  if (!call.asynchronous) {
    Await(guard, *future.batch_, Time::max());
    return future;
  }
  if (++asynchronous_calls_ % kMergedCallsPerPoll == 0) {
    const Time now = Clock::now();
    streaming_ = now - std::exchange(round_began_, now) < kStreamingRound;
  }
  const bool polls = streaming_ && queue_.pending_bytes() > kLongBacklogBytes
                         ? asynchronous_calls_ % kBackloggedCallsPerPoll == 0
                         : asynchronous_calls_ % kMergedCallsPerPoll == 0;
  if (queue_.unsent() > 0 && (!waits || polls)) {
    ++caller_turns_;
    Exchange();
  }
  return future;
}

const std::shared_ptr<Lane>& Pipeline::LaneOf(std::string_view log) {
  if (last_lane_ != nullptr && (*last_lane_)->log == log) return *last_lane_;
  if (lanes_.size() == kMaxLanes) lanes_.clear();
  auto& lane = lanes_[absl::string_view(log.data(), log.size())];
  if (lane == nullptr) lane = std::make_shared<Lane>(Lane{std::string(log)});
  return *(last_lane_ = &lane);
}

absl::Status Pipeline::AwaitRoom(Guard& guard, const Call& call) {
  // A batch sent to a daemon that left while nobody polled would be in doubt.
  if (queue_.pending_bytes() == 0 && transport_ != nullptr && !driving_) {
    const Time now = CoarseNow();
    if (now - std::exchange(idle_session_used_at_, now) > kFreshLink) {
      Drive(guard, Duration::zero(), Duration::zero());
    }
  }
  for (const std::stop_token& stop = call.options.stop;; guard.Lock()) {
    if (closing_) return ClientClosed();
    if (stop.stop_requested()) return CallCancelled();
    if (queue_.pending_bytes() <= options_.max_buffered_bytes) return {};
    if (Clock::now() >= call.deadline) return TimedOut(Obstacle());
    const BatchPtr oldest = queue_.Find([](auto&) { return true; });
    Await(guard, *oldest, NextCheck(call.deadline, stop));
  }
}

bool Pipeline::Await(Batch& batch, Time until) {
  Guard guard(*this);
  return Await(guard, batch, until);
}

bool Pipeline::Await(Guard& guard, Batch& batch, Time until) {
  ++caller_turns_;
  if (streaming_) Send();
  while (!batch.done()) {
    const Time now = Clock::now();
    if (now >= queue_.next_deadline()) {
      ExpireOverdue(now);
    } else if (now >= until) {
      Exchange();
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

void Pipeline::Sleep(Guard& guard, Batch& batch, Duration timeout) {
  const uint32_t seen = batch.state.load(std::memory_order_relaxed);
  const Duration spin = transport_ != nullptr && transport_->spins()
                            ? std::min({options_.spin, kSleeperSpin, timeout})
                            : Duration::zero();
  ++batch.sleepers;
  ++sleepers_;
  guard.Unlock();
  if (!spinner_.Spin(spin, [&] { return batch.state.load() != seen; })) {
    // std::atomic::wait has no timeout.
    const timespec limit = absl::ToTimespec(absl::FromChrono(timeout));
    syscall(SYS_futex, &batch.state, FUTEX_WAIT_PRIVATE, seen, &limit);
  }
  if (!batch.done()) guard.Lock();
  if (batch.done()) return;
  --batch.sleepers;
  --sleepers_;
  if (recruited_ == &batch) recruited_ = nullptr;
}

void Pipeline::WakeSleepers(Batch& batch) {
  sleepers_ -= std::exchange(batch.sleepers, 0);
  if (recruited_ == &batch) recruited_ = nullptr;
  wake_ups_.emplace_back(&batch.state, INT_MAX);
}

void Pipeline::Drive(Guard& guard, Duration timeout, Duration spin) {
  Transport& transport = *transport_;
  driving_ = true;
  guard.Unlock();
  transport.Wait(std::min(timeout, kDriveSlice), spin);
  guard.Lock();
  driving_ = false;
  if (closed_) transport_.reset();
  Exchange();
}

void Pipeline::Exchange() {
  const absl::Status failure = transport_ == nullptr || driving_
                                   ? absl::OkStatus()
                                   : queue_.Receive(*transport_);
  if (failure.ok()) return Send();
  connection_failure_ = Obstacle();
  transport_.reset();
  backend_->OnTransportEnd(failure);
  if (queue_.answered()) backoff_.Reset();
  OnConnectionFailure(failure);
  background_wake_.notify_one();
}

void Pipeline::Send() {
  if (transport_ != nullptr && queue_.unsent() > 0) queue_.Send(*transport_);
}

void Pipeline::ExpireOverdue(Time now) {
  if (now < queue_.next_deadline()) return;
  queue_.Sweep([&](const Batch& batch) {
    if (batch.stop.stop_requested()) return CallCancelled();
    return batch.deadline <= now ? TimedOut(Obstacle()) : absl::OkStatus();
  });
  Send();
}

void Pipeline::OnConnectionFailure(const absl::Status& failure) {
  const Route& route = backend_->route();
  connection_failure_ = Blame(connection_failure_, failure);
  next_attempt_ = Clock::now() + backoff_.Next(route.max_pause());
  if (route.IsFinal(failure)) queue_.Sweep([&](auto&) { return failure; });
}

absl::Status Pipeline::Obstacle() const {
  // A group's refusal stands until a new session has had a better answer.
  const bool overcome =
      transport_ != nullptr &&
      (!IsGroupRefusal(connection_failure_) || queue_.answered());
  return overcome ? absl::OkStatus() : connection_failure_;
}

absl::Status Pipeline::Flush(const Lane* writer, Time until) {
  Guard guard(*this);
  const auto included = [writer, last = queue_.last_number()](const Batch& b) {
    return b.number() <= last && (writer == nullptr || b.lane.get() == writer);
  };
  while (const BatchPtr batch = queue_.Find(included)) {
    if (!Await(guard, *batch, until)) break;
    guard.Lock();
  }
  return writer != nullptr ? writer->progress.status : queue_.TakeFailure();
}

WriterProgress Pipeline::ProgressOf(const Lane& writer) {
  const Guard guard(*this);
  return writer.progress;
}

absl::Status Pipeline::Close(Time until) {
  Guard guard(*this);
  closing_ = true;
  guard.Unlock();
  absl::Status failure = Flush(nullptr, until);
  guard.Lock();
  queue_.Sweep([](const Batch&) { return ClientClosed(); });
  closed_ = true;
  if (!driving_) transport_.reset();
  failure.Update(queue_.TakeFailure());
  background_wake_.notify_one();
  guard.Unlock();
  backend_->Close();
  std::call_once(joined_, [this] { background_.join(); });
  return failure;
}

void Pipeline::RunBackground() {
  Guard guard(*this);
  for (uint64_t seen_calls = 0, seen_turns = 0; !closed_;) {
    const Time now = Clock::now();
    streaming_ = streaming_ && now - round_began_ < kStreamingRound;
    if (!streaming_) Send();
    ExpireOverdue(now);
    const bool pending = queue_.pending_bytes() > 0;
    if (pending && transport_ == nullptr) {
      Reconnect(guard, now);
    } else if (pending && !driving_ && sleepers_ == 0 &&
               seen_turns == caller_turns_) {
      // No caller has looked for answers for a tick.
      Drive(guard, queue_.next_deadline() - now, Duration::zero());
    } else {
      seen_turns = caller_turns_;
      background_parked_ = !pending && seen_calls == asynchronous_calls_;
      seen_calls = asynchronous_calls_;
      guard.Pause(background_parked_ ? Time::max() : now + kTick);
    }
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
  queue_.BeginSession();
  Send();
}

}  // namespace firmlog::client
