// The way from a lane's loop to the sequencer and back.

#ifndef FIRMLOG_SERVER_KAFKA_EXCHANGE_GATE_H_
#define FIRMLOG_SERVER_KAFKA_EXCHANGE_GATE_H_

#include <chrono>
#include <cstddef>
#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "server/kafka/exchange/exchange.h"
#include "server/wire/answer_spin.h"

namespace firmlog::kafka {

// Gives the engine all of a round's batches at once. It bounds the bytes that
// one loop has there, and shares them out first come, first served. For the
// loop's thread.
class Gate final : private engine::Waker {
 public:
  // A request to the engine, whose answer comes back to the loop.
  class Submission : public engine::AppendRequest {
   public:
    // It may destroy this.
    virtual void OnAnswered() = 0;

   protected:
    ~Submission() = default;

   private:
    friend class Gate;

    void Done() final { gate_->loop_.PostQuietly(answered_); }
    void Deliver() { gate_->Deliver(*this); }

    Gate* gate_ = nullptr;
    net::Event answered_ = net::Event::To<&Submission::Deliver>(this);
  };

  // `spin` is how long the loop may poll for an answer before it sleeps.
  Gate(engine::Engine& engine, net::Loop& loop, std::chrono::nanoseconds spin)
      : engine_(engine), loop_(loop), spin_(loop, spin) {}

  // Whether `exchange` may submit now. If not, it is queued, and must wait and
  // ask again until it may.
  bool Admits(Exchange& exchange);
  // It goes to the engine at the end of the round, or at Flush().
  void Submit(Submission& submission);
  void Flush();

 private:
  void Wake() override { loop_.Wake(); }
  void Deliver(Submission& submission);
  void WakeNext();

  engine::Engine& engine_;
  net::Loop& loop_;
  server::AnswerSpin spin_;
  size_t charged_bytes_ = 0;
  std::deque<Exchange*> waiting_;
  std::vector<engine::AppendRequest*> round_;
  net::Event flush_ = net::Event::To<&Gate::Flush>(this);
};

}  // namespace firmlog::kafka

#endif  // FIRMLOG_SERVER_KAFKA_EXCHANGE_GATE_H_
