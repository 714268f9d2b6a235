#include "client/cpp/stream_call.h"

#include <algorithm>
#include <utility>

#include "client/cpp/wire.h"
#include "proto/convert.h"

namespace firmlog::client {
namespace {

// Silence is counted in steps of at most this. So a process that was suspended
// loses one step, and does not blame the daemon for all that time.
constexpr Duration kLongestStep = std::chrono::seconds(2);
constexpr int kFewestSteps = 4;

}  // namespace

StreamCall::StreamCall(Connector& connector, std::shared_ptr<Link> link,
                       const std::stop_token& stop, const char* method,
                       const std::string& request, Duration limit)
    : connector_(connector),
      link_(std::move(link)),
      context_(connector, {.stop = stop}, link_.get()),
      stream_(grpc::GenericStub(link_->channel)
                  .PrepareCall(&context_, MethodPath(method), &events_)),
      limit_(limit),
      left_(limit) {
  stream_->StartCall(this);
  if (!Await()) return;
  stream_->WriteLast(wire::ToByteBuffer(request), {}, this);
  Await();
}

StreamCall::~StreamCall() {
  context_.TryCancel();
  if (probe_.has_value()) probe_->Cancel();
  DrainEvents(events_);
}

std::optional<std::string_view> StreamCall::Next() {
  grpc::ByteBuffer response;
  stream_->Read(&response, this);
  if (!Await()) return std::nullopt;
  link_->last_heard = CoarseNow();
  return flattener_.Take(response);
}

absl::Status StreamCall::Finish() {
  grpc::Status status;
  stream_->Finish(&status, this);
  Await();
  if (!status.ok() && (gave_up_ || link_->silent)) return WentSilent();
  return FromGrpcStatus(status);
}

void StreamCall::Allow(Duration limit, bool may_be_quiet) {
  limit_ = left_ = limit;
  may_be_quiet_ = may_be_quiet;
}

bool StreamCall::Await() {
  for (;;) {
    const Duration step =
        std::min({left_, limit_ / kFewestSteps + Duration(1), kLongestStep});
    const Time heard = link_->last_heard;
    void* tag = nullptr;
    bool ok = false;
    if (events_.AsyncNext(
            &tag, &ok,
            ToGrpcTime(gave_up_ ? Time::max() : Clock::now() + step)) ==
        grpc::CompletionQueue::GOT_EVENT) {
      if (tag == this) return ok;
      // A refusal is a sign of life too.
      if (!IsConnectionLoss(probe_->status())) {
        link_->last_heard = Clock::now();
        if (may_be_quiet_) left_ = limit_;
      }
      probe_.reset();
    } else if (may_be_quiet_ && link_->last_heard.load() != heard) {
      left_ = limit_;
    } else if (left_ -= step; left_ <= Duration::zero()) {
      gave_up_ = true;
      context_.TryCancel();
    } else if (may_be_quiet_ && !probe_.has_value()) {
      probe_.emplace(connector_, link_, Patience(), events_);
    }
  }
}

}  // namespace firmlog::client
