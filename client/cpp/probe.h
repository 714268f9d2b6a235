// Asking a daemon for a sign of life.

#ifndef FIRMLOG_CLIENT_CPP_PROBE_H_
#define FIRMLOG_CLIENT_CPP_PROBE_H_

#include <grpcpp/completion_queue.h>

#include <memory>
#include <utility>

#include "client/cpp/connector.h"
#include "proto/convert.h"

namespace firmlog::client {

// A call of GetInfo. Its end is an event with its own address as the tag, and
// it must live until that has been taken. Not thread-safe.
class Probe {
 public:
  Probe(Connector& connector, std::shared_ptr<Link> link,
        const Patience& patience, grpc::CompletionQueue& events)
      : link_(std::move(link)),
        context_(connector, patience, link_.get()),
        call_(link_->stub->AsyncGetInfo(&context_, {}, &events)) {
    call_->Finish(&info_, &status_, this);
  }

  void Cancel() { context_.TryCancel(); }
  const std::shared_ptr<Link>& link() const { return link_; }
  // After its event.
  absl::Status status() const { return FromGrpcStatus(status_); }

 private:
  const std::shared_ptr<Link> link_;
  Connector::Context context_;
  const std::unique_ptr<grpc::ClientAsyncResponseReader<v1::GetInfoResponse>>
      call_;
  v1::GetInfoResponse info_;
  grpc::Status status_;
};

// Takes the remaining events, whose calls must have been cancelled.
inline void DrainEvents(grpc::CompletionQueue& events) {
  events.Shutdown();
  void* tag = nullptr;
  for (bool ok = false; events.Next(&tag, &ok);) {
  }
}

}  // namespace firmlog::client

#endif  // FIRMLOG_CLIENT_CPP_PROBE_H_
