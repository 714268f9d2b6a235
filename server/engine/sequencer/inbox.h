// The queue from other threads to the sequencer. It takes no lock.

#ifndef FIRMLOG_SERVER_ENGINE_SEQUENCER_INBOX_H_
#define FIRMLOG_SERVER_ENGINE_SEQUENCER_INBOX_H_

#include <atomic>
#include <span>

#include "server/engine/sequencer/request.h"

namespace firmlog::engine {

class Inbox {
 public:
  // Any thread. False, with nothing queued, once it is closed.
  template <typename Derived>
  bool Push(std::span<Derived* const> requests) {
    if (requests.empty()) return true;
    for (size_t i = 1; i < requests.size(); ++i) {
      requests[i]->next_ = requests[i - 1];
    }
    Request* newest = newest_.load(std::memory_order_relaxed);
    do {
      if (newest == &closed_mark_) return false;
      requests.front()->next_ = newest;
    } while (!newest_.compare_exchange_weak(newest, requests.back()));
    return true;
  }

  // The rest are for the sequencer thread.

  // Moves what has been pushed to where Pop() finds it, if that is used up.
  void Collect() {
    if (oldest_ != nullptr) return;
    const Request* newest = newest_.load(std::memory_order_relaxed);
    if (newest != nullptr && newest != &closed_mark_) Take(nullptr);
  }

  Request* Pop() {
    Request* const request = oldest_;
    if (request != nullptr) oldest_ = request->next_;
    return request;
  }

  // Refuses later pushes. True once nothing is left to pop.
  bool Close() {
    if (oldest_ == nullptr && newest_.load() != &closed_mark_) {
      Take(&closed_mark_);
    }
    return oldest_ == nullptr;
  }

 private:
  struct ClosedMark : Request {
    ClosedMark() : Request(false) {}
  };

  void Take(Request* replacement) {
    for (Request* request = newest_.exchange(replacement);
         request != nullptr;) {
      Request* const older = request->next_;
      request->next_ = oldest_;
      oldest_ = request;
      request = older;
    }
  }

  alignas(64) std::atomic<Request*> newest_{nullptr};
  alignas(64) Request* oldest_ = nullptr;
  ClosedMark closed_mark_;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_SEQUENCER_INBOX_H_
