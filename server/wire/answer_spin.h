// Keeps a loop polling while the engine owes it a few answers.

#ifndef FIRMLOG_SERVER_WIRE_ANSWER_SPIN_H_
#define FIRMLOG_SERVER_WIRE_ANSWER_SPIN_H_

#include <chrono>
#include <cstddef>

#include "net/io/loop.h"
#include "server/engine/base/crowd.h"

namespace firmlog::server {

// For the loop's thread.
class AnswerSpin {
 public:
  // `spin` is how long the loop may poll for an answer before it sleeps.
  AnswerSpin(net::Loop& loop, std::chrono::nanoseconds spin)
      : loop_(loop), spin_(spin) {}

  // Each call whose answer is due within about a barrier notes both.
  void Expect() {
    crowd_.Count(++expected_);
    loop_.SpinFor(crowd_.present() ? spin_.zero() : spin_);
  }
  void Came() {
    if (--expected_ == 0) loop_.SpinFor(spin_.zero());
  }

 private:
  net::Loop& loop_;
  const std::chrono::nanoseconds spin_;
  size_t expected_ = 0;
  engine::Crowd crowd_{/*patience=*/32};  // Counted at each call.
};

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_WIRE_ANSWER_SPIN_H_
