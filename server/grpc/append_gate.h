// The way from an event loop to the sequencer and back.

#ifndef FIRMLOG_SERVER_GRPC_APPEND_GATE_H_
#define FIRMLOG_SERVER_GRPC_APPEND_GATE_H_

#include <chrono>
#include <cstddef>
#include <deque>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "net/grpc/call.h"
#include "server/engine/engine.h"
#include "server/security/guard.h"
#include "server/wire/answer_spin.h"

namespace firmlog::server {

// A call that appends. It stays alive while it is queued, and until it has had
// every answer.
class Appender {
 public:
  explicit Appender(net::Call& call) : call_(call) {}

  // Whether it waits for its turn at the gate.
  bool queued() const { return queued_; }

  // One for each batch of a message, in order. The call is woken afterwards.
  virtual void TakeAnswers(std::span<engine::AppendRequest* const> answers,
                           size_t charged_bytes) = 0;

 protected:
  ~Appender() = default;

 private:
  friend class AppendGate;

  net::Call& call_;
  bool queued_ = false;
};

// Gives the engine all of a round's appends at once. It bounds the bytes that
// one loop has there, and shares them out first come, first served. Only the
// engine frees them, so a stalled client holds none. For the loop's thread.
class AppendGate final : private engine::Waker {
 public:
  // `spin` is how long the loop may poll for an answer before it sleeps.
  AppendGate(engine::Engine& engine, net::Loop& loop,
             std::chrono::nanoseconds spin);
  ~AppendGate();

  // Whether `appender` may submit one message now. If not, it is queued, and
  // must be waiting for progress when its turn comes.
  bool Admits(Appender& appender);

  // Decodes and submits one or more firmlog.v1.AppendRequest messages. Returns
  // the bytes that it charged for them.
  size_t Submit(std::span<const std::string_view> batches,
                engine::Session* session, security::Caller& caller,
                Appender& appender);

  AnswerSpin& spin() { return spin_; }

 private:
  class Parcel;

  void Wake() override { loop_.Wake(); }
  void SubmitRound();
  void Deliver(Parcel& parcel);

  engine::Engine& engine_;
  net::Loop& loop_;
  AnswerSpin spin_;
  size_t charged_bytes_ = 0;
  std::deque<Appender*> waiting_;
  const Appender* has_turn_ = nullptr;
  std::vector<engine::AppendRequest*> round_;
  net::Event submit_round_ = net::Event::To<&AppendGate::SubmitRound>(this);
  std::deque<std::unique_ptr<Parcel>> submitted_;
  std::vector<std::unique_ptr<Parcel>> spare_;
  size_t spare_bytes_ = 0;
};

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_GRPC_APPEND_GATE_H_
