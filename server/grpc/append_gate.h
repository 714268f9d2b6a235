// The way from an event loop to the sequencer and back.

#ifndef FIRMLOG_SERVER_GRPC_APPEND_GATE_H_
#define FIRMLOG_SERVER_GRPC_APPEND_GATE_H_

#include <cstddef>
#include <deque>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "server/engine/engine.h"
#include "server/grpc/event.h"
#include "server/security/guard.h"

namespace firmlog::server {

class EventLoop;

// A call that appends. It stays alive until it has had every answer.
class Appender {
 public:
  // It may submit one message now.
  virtual void TakeTurn() = 0;
  // One for each batch of a message, in order.
  virtual void TakeAnswers(std::span<engine::AppendRequest* const> answers,
                           size_t charged_bytes) = 0;

 protected:
  ~Appender() = default;
};

// Bounds the bytes that one loop has in the engine, and shares them out first
// come, first served. Only the engine frees them, so a stalled client holds
// none. For the loop's thread only.
class AppendGate {
 public:
  AppendGate(engine::Engine& engine, EventLoop& loop);
  ~AppendGate();

  // Calls TakeTurn(), perhaps before it returns.
  void Queue(Appender& appender);

  // Decodes and submits one or more firmlog.v1.AppendRequest messages. Returns
  // the bytes that it charged for them.
  size_t Submit(std::span<const std::string_view> batches,
                engine::Session* session, security::Caller& caller,
                Appender& appender);

 private:
  class Parcel;

  void Deliver(Parcel& parcel);

  engine::Engine& engine_;
  EventLoop& loop_;
  size_t charged_bytes_ = 0;
  std::deque<Appender*> waiting_;
  std::deque<std::unique_ptr<Parcel>> submitted_;
  std::vector<std::unique_ptr<Parcel>> spare_;
  size_t spare_bytes_ = 0;
};

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_GRPC_APPEND_GATE_H_
