// LogService.Work.

#include <atomic>
#include <chrono>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "firmlog/error.h"
#include "pmem/check.h"
#include "server/engine/queue/queue_service.h"
#include "server/grpc/bounds.h"
#include "server/grpc/calls.h"
#include "server/grpc/wire.h"
#include "server/wire/work_decoder.h"

namespace firmlog::server {
namespace {

using engine::WorkerEvent;
using Counter = std::atomic<size_t>;

// How often a call looks at what nobody wakes it for.
constexpr net::Millis kWindowPoll{2};
constexpr net::Millis kStallPoll{500};

// A response is closed at this, and so is counted.
constexpr size_t kResponseBytes = size_t{64} << 10;

// A message, which counts against its call and all calls while it lives.
class CountedRequest final : public WorkRequest {
 public:
  CountedRequest(std::shared_ptr<Counter> own, std::shared_ptr<Counter> all)
      : own_(std::move(own)), all_(std::move(all)) {}
  CountedRequest(const CountedRequest&) = delete;
  CountedRequest& operator=(const CountedRequest&) = delete;
  ~CountedRequest() {
    *own_ -= bytes_;
    *all_ -= bytes_;
  }

  void Count() {
    bytes_ = held_bytes();
    *own_ += bytes_;
    *all_ += bytes_;
  }

 private:
  const std::shared_ptr<Counter> own_;
  const std::shared_ptr<Counter> all_;
  size_t bytes_ = 0;
};

// The queues' thread encodes responses, and the loop sends them. It touches its
// call only until ended().
class Outbox final : public engine::WorkerLink {
 public:
  Outbox(Rpc& rpc, engine::WorkerIdentity identity)
      : WorkerLink(std::move(identity)),
        rpc_(rpc),
        all_unsent_(rpc.commons.work_bytes_out) {}

  // These are for the loop.

  size_t unsent_bytes() const { return unsent_.load(); }
  const std::optional<absl::Status>& ended() const { return ended_; }
  // Whether the dispatcher has had to wait, and need not any more.
  bool TakeRoomNews() {
    return unsent_bytes() == 0 && was_full_.exchange(false);
  }
  // Hands the stream what it takes. Fails if the caller has lost its right.
  absl::Status Send() {
    while (rpc_.stream.Drained()) {
      unsent_ -= sending_.size();
      all_unsent_ -= sending_.size();
      std::string().swap(sending_);
      {
        const std::lock_guard lock(mutex_);
        if (ready_.empty()) break;
        sending_ = std::move(ready_.front());
        ready_.pop_front();
      }
      sending_since_ = std::chrono::steady_clock::now();
      if (denial_.ok())
        denial_ = rpc_.caller.Check(security::kHold, identity().log);
      if (denial_.ok()) rpc_.stream.Lend(sending_);
    }
    return denial_;
  }
  // Whether it keeps memory that others are waiting for.
  bool IsInTheWay() const {
    return !sending_.empty() && all_unsent_.load() >= kWorkBudgetBytes &&
           std::chrono::steady_clock::now() - sending_since_ >
               kReaderStallLimit;
  }

 private:
  void Greet(uint64_t log_id, uint64_t queue_id,
             uint64_t lease_millis) override {
    response_.AddGreeting(log_id, queue_id, lease_millis);
  }

  bool Takes(size_t promised, size_t bytes) override {
    const size_t own = promised + response_.bytes().size() + unsent_.load();
    const bool takes = all_unsent_.load() < kWorkBudgetBytes
                           ? own < kWorkResponseBytes
                           : own + bytes <= kSmallReadChunkBytes;
    if (!takes && own != promised) was_full_.store(true);
    return takes;
  }

  void Deliver(const engine::StoredRecord& record, uint64_t token,
               uint32_t attempt) override {
    response_.AddDelivery(record, token, attempt);
    if (response_.bytes().size() >= kResponseBytes) Seal();
  }
  void Settled(uint64_t token) override { settled_.push_back(token); }
  void Refused(uint64_t token, const absl::Status& why) override {
    response_.AddLeaseRefusal(token, why);
    if (response_.bytes().size() >= kResponseBytes) Seal();
  }

  // Closes the response so far.
  void Seal() {
    if (!settled_.empty()) response_.AddSettled(settled_);
    settled_.clear();
    if (response_.bytes().empty()) return;
    unsent_ += response_.bytes().size();
    all_unsent_ += response_.bytes().size();
    has_news_ = true;
    std::string bytes = response_.Release();
    const std::lock_guard lock(mutex_);
    ready_.push_back(std::move(bytes));
  }

  void Flush(bool alone) override {
    Seal();
    if (!std::exchange(has_news_, false)) return;
    net::Loop& loop = rpc_.call.loop();
    bool sent = false;
    if (alone)
      loop.TryBorrow([&] {
        sent = Send().ok() && unsent_bytes() == 0 && !was_full_.load();
      });
    if (!sent) loop.Post(news_);
  }

  void End(const absl::Status& status) override {
    Seal();
    last_status_ = status;
    rpc_.call.loop().Post(end_);
  }

  void OnNews() { rpc_.call.Wake(); }
  // It follows any `news_`, so the loop holds no event of this afterwards.
  void OnEnd() {
    ended_ = last_status_;
    rpc_.call.Wake();
  }

  Rpc& rpc_;
  Counter& all_unsent_;
  Counter unsent_ = 0;
  std::atomic<bool> was_full_ = false;
  net::Event news_ = net::Event::To<&Outbox::OnNews>(this);
  net::Event end_ = net::Event::To<&Outbox::OnEnd>(this);

  // The queues' thread's.
  WireWriter response_;
  std::vector<uint64_t> settled_;
  bool has_news_ = false;
  absl::Status last_status_;

  std::mutex mutex_;
  std::deque<std::string> ready_;  // Guarded by that.

  // The loop's, or its borrower's.
  std::string sending_;
  std::chrono::steady_clock::time_point sending_since_;
  absl::Status denial_;
  std::optional<absl::Status> ended_;
};

// Passes a worker's messages to its queue.
class WorkCall {
 public:
  explicit WorkCall(Rpc& rpc)
      : rpc_(rpc), queues_(rpc.commons.engine.queues()) {}
  WorkCall(const WorkCall&) = delete;
  WorkCall& operator=(const WorkCall&) = delete;
  ~WorkCall() { rpc_.call.loop().Cancel(wake_queues_); }

  // Does what can be done now, and returns the status once that is due.
  std::optional<absl::Status> Advance() {
    net::Stream& stream = rpc_.stream;
    patience_.reset();
    if (outbox_ != nullptr) {
      if (outbox_->IsInTheWay()) {
        stream.Abort(
            absl::StatusCode::kUnavailable,
            "this worker had stalled, and others needed its memory: reconnect");
      }
      HangUpUnless(outbox_->Send());
      if (outbox_->unsent_bytes() != 0) patience_ = kStallPoll;
      if (outbox_->TakeRoomNews()) Post(WorkerEvent::kRoom);
    }
    if (rpc_.call.stopped()) HangUpUnless(StoppingError());
    while (reads() && !IsCrowded() && stream.HasInput(kMaxAppendMessageBytes)) {
      if (stream.exhausted() && outbox_ != nullptr) {
        Post(WorkerEvent::kStop);
        worker_stopped_ = true;
      } else {
        HangUpUnless(Take());
      }
    }
    if (outbox_ == nullptr) return failure_;
    if (!outbox_->ended() || outbox_->unsent_bytes() != 0) return std::nullopt;
    return failure_ ? failure_ : outbox_->ended();
  }

  // After Advance(): how long it may wait for progress.
  std::optional<net::Millis> patience() const { return patience_; }

 private:
  bool reads() const {
    return !failure_ && !worker_stopped_ &&
           (outbox_ == nullptr || !outbox_->ended());
  }

  bool IsCrowded() {
    const size_t own = unanswered_->load();
    const bool crowded = own >= kSessionWindowBytes ||
                         rpc_.commons.work_bytes_in->load() >= kWorkBudgetBytes;
    if (crowded) patience_ = kWindowPoll;
    // Records alone never reach this, so only refusals can stop its extensions.
    return crowded || (outbox_ != nullptr &&
                       outbox_->unsent_bytes() >= 3 * kWorkResponseBytes);
  }

  absl::Status Take() {
    FIRMLOG_ASSIGN_OR_RETURN(const std::string_view bytes,
                             rpc_.Take(kMaxAppendMessageBytes));
    auto request = std::make_shared<CountedRequest>(unanswered_,
                                                    rpc_.commons.work_bytes_in);
    FIRMLOG_RETURN_IF_ERROR(request->Decode(bytes, rpc_.caller));
    const bool joins = outbox_ == nullptr;
    if (request->worker().has_value() != joins) {
      return Refusal(
          Reason::kInvalidArgument,
          "a call's first message names its worker, and no other does");
    }
    FIRMLOG_RETURN_IF_ERROR(
        rpc_.caller.Check(security::kHold, joins ? request->worker()->log
                                                 : outbox_->identity().log));
    if (joins) outbox_ = std::make_shared<Outbox>(rpc_, *request->worker());
    request->Count();
    Post(joins ? WorkerEvent::kJoin : WorkerEvent::kMessage,
         std::move(request));
    return absl::OkStatus();
  }

  void HangUpUnless(const absl::Status& status) {
    if (status.ok() || failure_) return;
    failure_ = status;
    if (outbox_ != nullptr) Post(WorkerEvent::kHangUp);
  }

  // The queues are woken once the loop's round has posted all that it has.
  void Post(WorkerEvent::Kind kind,
            std::shared_ptr<WorkRequest> request = nullptr) {
    queues_.PostQuietly({kind, outbox_, std::move(request)});
    rpc_.call.loop().Defer(wake_queues_);
  }
  void WakeQueues() { queues_.Wake(); }

  Rpc& rpc_;
  engine::QueueService& queues_;
  const std::shared_ptr<Counter> unanswered_ = std::make_shared<Counter>(0);
  std::shared_ptr<Outbox> outbox_;  // From the first message on.
  bool worker_stopped_ = false;
  std::optional<absl::Status> failure_;
  std::optional<net::Millis> patience_;
  net::Event wake_queues_ = net::Event::To<&WorkCall::WakeQueues>(this);
};

}  // namespace

net::Routine ServeWork(Rpc& rpc) {
  WorkCall work(rpc);
  // Some clients send nothing until they have the headers.
  rpc.stream.SendHeaders();
  for (;;) {
    if (std::optional<absl::Status> status = work.Advance())
      co_return *std::move(status);
    if (const std::optional<net::Millis> patience = work.patience()) {
      co_await rpc.call.Progress(*patience);
    } else {
      co_await rpc.call.Progress();
    }
  }
}

}  // namespace firmlog::server
