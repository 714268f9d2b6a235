// The little that appends need from gRPC or the ring.

#ifndef FIRMLOG_CLIENT_CPP_TRANSPORT_H_
#define FIRMLOG_CLIENT_CPP_TRANSPORT_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cpp/deadline.h"
#include "client/cpp/route.h"
#include "client/ring/connection.h"
#include "firmlog/types.h"

namespace firmlog::client {

using ring::BatchView;

// Takes the answers of a session, in order.
class AnswerSink {
 public:
  // A stored commit has `parts`.
  virtual void OnAnswer(const absl::StatusOr<AppendResult>& answer,
                        std::vector<AppendResult> parts) = 0;

 protected:
  ~AnswerSink() = default;
};

// One append session. It has no thread: only its callers move it forward. They
// take turns, except that Send() and Flush() may run during a Wait().
class Transport {
 public:
  virtual ~Transport() = default;

  // Copies the batch, or returns false if there is no room before the next
  // Poll(). It may not leave until Flush().
  virtual bool Send(const BatchView& batch) = 0;
  virtual void Flush() = 0;

  // Hands over the answers that have come. Fails once the session is over.
  virtual absl::Status Poll(AnswerSink& sink) = 0;
  // Returns when Poll() may have something to do, or after `timeout`.
  virtual void Wait(Duration timeout, Duration spin) = 0;

  // Whether answers come soon enough to be worth spinning for.
  virtual bool spins() const = 0;
};

// The way to the daemon. Thread-safe.
class Backend {
 public:
  // Tries each endpoint once.
  virtual absl::StatusOr<std::unique_ptr<Transport>> OpenTransport(
      Time deadline) = 0;
  // Learns why the latest transport is of no more use.
  virtual void OnTransportEnd(const absl::Status& failure) = 0;
  virtual const Route& route() const = 0;
  // Cancels the calls that are under way, and all later ones.
  virtual void Close() = 0;

 protected:
  ~Backend() = default;
};

// An empty `path` means the default socket. The session ends once `silent`,
// which may be null, is set.
absl::StatusOr<std::unique_ptr<Transport>> OpenRingTransport(
    const std::string& path, Time deadline,
    std::shared_ptr<const std::atomic<bool>> silent);

}  // namespace firmlog::client

#endif  // FIRMLOG_CLIENT_CPP_TRANSPORT_H_
