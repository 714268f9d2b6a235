#include "server/kafka/exchange/gate.h"

#include <algorithm>

#include "server/kafka/exchange/bounds.h"

namespace firmlog::kafka {
namespace {

size_t ChargeFor(const engine::AppendRequest& request) {
  return sizeof(request) + request.records.size();
}

}  // namespace

bool Gate::Admits(Exchange& exchange) {
  if (charged_bytes_ >= kLaneBatchBytes ||
      (!waiting_.empty() && waiting_.front() != &exchange)) {
    if (std::ranges::count(waiting_, &exchange) == 0)
      waiting_.push_back(&exchange);
    return false;
  }
  if (!waiting_.empty()) waiting_.pop_front();
  WakeNext();
  return true;
}

void Gate::Submit(Submission& submission) {
  submission.gate_ = this;
  submission.waker = this;
  charged_bytes_ += ChargeFor(submission);
  round_.push_back(&submission);
  loop_.Defer(flush_);
  spin_.Expect();
}

void Gate::Flush() {
  if (!round_.empty()) engine_.Submit(round_);
  round_.clear();
}

void Gate::Deliver(Submission& submission) {
  spin_.Came();
  charged_bytes_ -= ChargeFor(submission);
  submission.OnAnswered();
  WakeNext();
}

void Gate::WakeNext() {
  if (!waiting_.empty() && charged_bytes_ < kLaneBatchBytes)
    waiting_.front()->Wake();
}

}  // namespace firmlog::kafka
