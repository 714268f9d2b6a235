// Client::Work(), by the rules in docs/writing-a-client.md. The caller's thread
// makes the calls and takes their events. A handler's thread starts the write
// of its own settlement, which saves a hand-off.

#include "firmlog/worker.h"

#include <grpcpp/generic/generic_stub.h>
#include <sys/random.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <condition_variable>
#include <mutex>
#include <set>
#include <system_error>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "client/cpp/connector.h"
#include "client/cpp/holdings.h"
#include "client/cpp/probe.h"
#include "client/cpp/wire.h"
#include "firmlog/limits.h"
#include "firmlog/names.h"
#include "pmem/check.h"
#include "proto/convert.h"

namespace firmlog::client {
namespace {

constexpr int kExtensionsPerLease = 3;
// How soon a quiet call notices that another thread has set it a deadline.
constexpr Duration kLongestQuietWait = std::chrono::milliseconds(500);

std::string WorkerName(std::string name) {
  if (name.empty()) {
    std::array<char, HOST_NAME_MAX + 1> host{};
    gethostname(host.data(), host.size() - 1);
    name = absl::StrCat(host.data(), ":", getpid());
  }
  // As the daemon would. Protobuf cannot send a name that is not UTF-8.
  name.resize(std::min(name.size(), kMaxNameBytes));
  std::ranges::replace_if(name, std::not_fn(absl::ascii_isprint), '?');
  return name;
}

Settlement SettlementOf(const WorkHandler& handler, const Delivery& delivery) {
  try {
    absl::StatusOr<Settlement> settlement = handler(delivery);
    if (settlement.ok()) return *std::move(settlement);
    return Settlement::Retry(std::string(settlement.status().message()));
  } catch (const std::exception& exception) {
    return Settlement::Retry(exception.what());
  } catch (...) {
    return Settlement::Retry("the handler threw an exception");
  }
}

// One Work call. The tag of an operation is the address of a member.
struct WorkCall {
  WorkCall(Connector& connector, const Link& link)
      : context(connector, {}, &link),
        stream(grpc::GenericStub(link.channel)
                   .PrepareCall(&context, MethodPath("Work"), &events)) {
    stream->StartCall(&writing);
  }
  ~WorkCall() {
    context.TryCancel();
    DrainEvents(events);
  }

  grpc::CompletionQueue events;
  Connector::Context context;
  grpc::ByteBuffer response;
  grpc::Status status;
  const std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream;
  const Time began = Clock::now();

  bool writing = true;  // It stays so once nothing more may be written.
  bool started = false;
  bool answered = false;
  bool closed = false;
  bool extension_due = true;
  std::optional<uint32_t> capacity;  // As last sent.
  absl::Status abandoned;            // Why this side cancelled it.
};

class WorkLoop {
 public:
  WorkLoop(Connector& connector, LogRef log, std::string_view queue,
           const WorkHandler& handler, const WorkOptions& options)
      : connector_(connector), handler_(handler), options_(options) {
    SetLogRef(log, worker_);
    worker_.set_queue(std::string(queue));
    std::string& id = worker_.mutable_id()->assign(16, '\0');
    FIRMLOG_CHECK(getentropy(id.data(), id.size()) == 0);
    worker_.set_name(WorkerName(options.name));
    worker_.set_until_empty(options.until_empty);
  }

  // Cancels the handlers that still run, and waits for them.
  ~WorkLoop() {
    Holdings::Lost lost;
    {
      const std::lock_guard lock(mutex_);
      ended_ = true;
      holdings_.ForgetAll(lost);
    }
    task_ready_.notify_all();
    for (std::stop_source& source : lost) source.request_stop();
    threads_.clear();
  }

  absl::Status Run() {
    try {
      while (threads_.size() < options_.concurrency) {
        threads_.emplace_back([this] { RunHandlers(); });
      }
    } catch (const std::system_error& error) {
      return Refusal(Reason::kLimitReached,
                     absl::StrCat("cannot start a thread: ", error.what()));
    }
    const std::stop_callback on_stop(options_.stop, [this] {
      const std::lock_guard lock(mutex_);
      Stop();
      Send();
    });
    const absl::Status end = KeepCalling();
    return failure_.ok() ? end : failure_;
  }

 private:
  absl::Status KeepCalling() {
    for (absl::Status cause; !drained_.stop_requested();) {
      const auto link = connector_.GetLink(patience());
      absl::Status end = link.status();
      if (link.ok()) {
        end = Call(**link);
        if (end.ok() || !connector_.Reroute(**link, end)) return end;
      } else if (IsPermanent(end)) {
        return end;
      }
      if (drained_.stop_requested()) break;
      FIRMLOG_RETURN_IF_ERROR(connector_.CheckCancelled({}));
      // A change to the queue ends a call too, so one end is not yet an outage.
      if (std::exchange(was_answered_, false)) {
        cause = absl::OkStatus();
        backoff_.Reset();
        backoff_.Next(Duration::zero());  // Never without a pause.
      } else if (begun_) {
        Observe(end);
      }
      // An attempt that the deadline cut short says little.
      if (cause.ok() || Clock::now() < patience().deadline) {
        cause = Blame(cause, end);
      }
      end = connector_.Pause(backoff_, patience(), cause);
      if (end.ok() || drained_.stop_requested()) continue;
      return begun_ ? WithOutcome(end, Outcome::kUnknown) : end;
    }
    return absl::OkStatus();
  }

  void Observe(const absl::Status& status) {
    const bool was_in_outage = std::exchange(in_outage_, !status.ok());
    if (was_in_outage != in_outage_ && options_.observer) {
      options_.observer(status);
    }
  }

  Patience patience() {
    const std::lock_guard lock(mutex_);
    return {GiveUpAt(), drained_.get_token()};
  }

  // Makes one call, and returns how it ended.
  absl::Status Call(Link& link) {
    WorkCall call(connector_, link);
    std::unique_lock lock(mutex_);
    call_ = &call;
    holdings_.Rewind();
    for (void* tag = nullptr; tag != &call.status;) {
      const Time wake = KeepTime();
      Send();
      lock.unlock();
      bool ok = false;
      if (call.events.AsyncNext(&tag, &ok, ToGrpcTime(wake)) !=
          grpc::CompletionQueue::GOT_EVENT) {
        tag = nullptr;
      }
      if (tag == &call.response && ok) Receive(link);
      lock.lock();
      if (tag == &call.writing) {
        call.writing = !ok || call.closed;  // After a failure a read fails too.
        if (!std::exchange(call.started, true)) Read();
      } else if (tag == &call.response && ok) {
        Read();
      } else if (tag == &call.response) {
        call.writing = call.closed = true;
        call.stream->Finish(&call.status, &call.status);
      }
    }
    call_ = nullptr;
    was_answered_ = call.answered;
    if (!call.abandoned.ok()) return call.abandoned;
    if (!call.status.ok() && link.silent) return WentSilent();
    return FromGrpcStatus(call.status);
  }

  void Receive(Link& link) {
    link.last_heard = CoarseNow();
    const std::string_view bytes = flattener_.Take(call_->response);
    const bool parsed =
        response_.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
    Holdings::Lost lost;
    {
      const std::lock_guard lock(mutex_);
      if (!parsed) {
        return Abandon(
            absl::UnavailableError("the daemon sent a malformed answer"));
      }
      Apply(lost);
    }
    for (int i = 0; i < response_.deliveries_size(); ++i) {
      task_ready_.notify_one();
    }
    for (std::stop_source& source : lost) source.request_stop();
    Observe(absl::OkStatus());
  }

  void RunHandlers() {
    std::unique_lock lock(mutex_);
    for (;;) {
      task_ready_.wait(lock, [this] { return ended_ || holdings_.has_task(); });
      if (ended_) return;
      const Holdings::Task task = holdings_.TakeTask();
      running_.insert(task.token);
      lock.unlock();
      std::string settlement =
          EncodeSettlement(SettlementOf(handler_, task.delivery));
      lock.lock();
      running_.erase(task.token);
      if (stopping_) waiting_since_ = Clock::now();
      holdings_.Settle(task.token, std::move(settlement));
      Send();
    }
  }

  // The rest need the mutex.

  void Apply(Holdings::Lost& lost) {
    begun_ = call_->answered = true;
    if (stopping_) waiting_since_ = Clock::now();
    if (response_.log_id() != 0) worker_.set_log_id(response_.log_id());
    if (response_.queue_id() != 0) worker_.set_queue_id(response_.queue_id());
    if (const uint64_t millis = response_.lease_millis(); millis != 0) {
      extension_period_ =
          Duration(std::chrono::milliseconds(millis)) / kExtensionsPerLease;
      next_extension_ =
          std::min(next_extension_, Clock::now() + extension_period_);
    }
    for (const uint64_t token : response_.settled()) holdings_.OnSettled(token);
    for (const v1::LeaseRefusal& refused : response_.refused()) {
      const absl::Status refusal = FromProto(refused.error());
      if (IsConnectionLoss(refusal) || IsGroupRefusal(refusal)) {
        Abandon(refusal);
      } else {
        failure_.Update(holdings_.OnRefused(refused.token(), refusal, lost));
      }
    }
    // After the close, the daemon releases them itself.
    if (call_->closed) return;
    for (v1::Delivery& delivery : *response_.mutable_deliveries()) {
      holdings_.Hold(delivery);
    }
    if (stopping_ || !failure_.ok()) Stop();
    if (IsStuck()) holdings_.ReleaseTasks();
  }

  // Every handler has outlived its lease. A record that waited for one would
  // use up its attempts.
  bool IsStuck() const {
    return running_.size() == options_.concurrency &&
           std::ranges::none_of(running_, [this](uint64_t token) {
             return holdings_.Holds(token);
           });
  }

  void Stop() {
    if (!std::exchange(stopping_, true) && begun_) {
      waiting_since_ = Clock::now();
    }
    holdings_.ReleaseTasks();
  }

  // Only the start and the end of a stop have a time limit.
  Time GiveUpAt() const {
    return !begun_ || (stopping_ && running_.empty())
               ? After(waiting_since_, connector_.timeout())
               : Time::max();
  }

  // Does what is due, and returns when to look again.
  Time KeepTime() {
    const Time now = Clock::now();
    if (now >= next_extension_) {
      call_->extension_due = true;
      next_extension_ = now + extension_period_;
    }
    Time limit = GiveUpAt();
    if (!call_->answered) {
      limit = std::min(limit, After(call_->began, connector_.timeout()));
    }
    if (now >= limit) {
      Abandon(WentSilent());
      limit = Time::max();
    }
    return std::min({limit, next_extension_, now + kLongestQuietWait});
  }

  void Abandon(const absl::Status& cause) {
    call_->abandoned.Update(cause);
    call_->context.TryCancel();
  }

  void Read() { call_->stream->Read(&call_->response, &call_->response); }

  // Starts the next write, if there is something to say and none is under way.
  void Send() {
    const bool drained = stopping_ && holdings_.empty();
    if (drained) drained_.request_stop();
    if (call_ == nullptr || call_->writing) return;
    const uint32_t capacity =
        stopping_ || IsStuck() ? 0 : options_.concurrency + options_.prefetch;
    std::string bytes;
    if (call_->capacity != capacity) {
      v1::WorkRequest request;
      if (!call_->capacity) *request.mutable_worker() = worker_;
      request.set_capacity(call_->capacity.emplace(capacity));
      bytes = request.SerializeAsString();
    }
    holdings_.AppendToRequest(std::exchange(call_->extension_due, false),
                              bytes);
    if (!bytes.empty()) {
      call_->writing = true;
      call_->stream->Write(wire::ToByteBuffer(bytes), &call_->writing);
    } else if (drained) {
      call_->writing = call_->closed = true;
      call_->stream->WritesDone(&call_->writing);
    }
  }

  Connector& connector_;
  const WorkHandler& handler_;
  const WorkOptions& options_;
  // Requested once a stop has left nothing held, and so needs no further call.
  std::stop_source drained_;

  // For the caller's thread alone.
  std::vector<std::jthread> threads_;
  wire::Flattener flattener_;
  v1::WorkResponse response_;
  Backoff backoff_;
  bool was_answered_ = false;  // The last call was.
  bool in_outage_ = false;
  Duration extension_period_{0};
  Time next_extension_ = Time::max();
  absl::Status failure_;  // The refusal that began the stop, if one did.

  // The mutex guards these, and the call's flags.
  std::mutex mutex_;
  std::condition_variable task_ready_;
  v1::Worker worker_;
  WorkCall* call_ = nullptr;
  Holdings holdings_;
  std::set<uint64_t> running_;  // By token.
  bool begun_ = false;          // A call has been answered.
  bool stopping_ = false;
  bool ended_ = false;
  Time waiting_since_ = Clock::now();
};

}  // namespace
}  // namespace firmlog::client

namespace firmlog {

absl::Status Client::Work(LogRef log, std::string_view queue,
                          const WorkHandler& handler,
                          const WorkOptions& options) {
  FIRMLOG_RETURN_IF_ERROR(CheckLogName(log.name));
  FIRMLOG_RETURN_IF_ERROR(CheckQueueName(queue));
  if (options.concurrency == 0 ||
      uint64_t{options.concurrency} + options.prefetch > kMaxWorkerCapacity) {
    return Refusal(Reason::kInvalidArgument,
                   absl::StrFormat("the concurrency must be from 1, and with "
                                   "the prefetch at most %d",
                                   kMaxWorkerCapacity));
  }
  return client::WorkLoop(*connector_, log, queue, handler, options).Run();
}

}  // namespace firmlog
