// Shares one append session between threads.
//
// Callers do the work. Each sends its own batch, and of those who wait, one,
// the driver, polls the transport for all; the rest sleep on their batches. A
// lone caller therefore never meets another thread. A background thread
// connects, and drives only when asynchronous appends have been left alone.

#ifndef FIRMLOG_CLIENT_CPP_PIPELINE_H_
#define FIRMLOG_CLIENT_CPP_PIPELINE_H_

#include <condition_variable>
#include <mutex>
#include <thread>

#include "absl/container/flat_hash_map.h"
#include "client/cpp/append_queue.h"
#include "firmlog/client.h"

namespace firmlog::client {

// Thread-safe.
class Pipeline {
 public:
  // `transport` may be null; one is opened when it is needed.
  Pipeline(std::shared_ptr<Backend> backend,
           std::unique_ptr<Transport> transport, const ClientOptions& options);

  // Appends to a writer's lane or, if that is null, independently to `log`.
  // Unless the call is asynchronous, the future that it returns is ready.
  AppendFuture Append(const std::shared_ptr<Lane>& writer, LogRef log,
                      Call call);
  // Returns whether the batch, which the caller has a reference to, is done.
  bool Await(Batch& batch, Time until);

  // Waits for the appends so far: a writer's or, with null, all of them.
  absl::Status Flush(const Lane* writer, Time until = Time::max());
  WriterProgress ProgressOf(const Lane& writer);

  // Flushes until `until`, cancels the rest and closes the backend. It must
  // return before the pipeline is destroyed.
  absl::Status Close(Time until);

 private:
  class Guard;
  // Futex words, and how many to wake on each.
  using WakeUps = std::vector<std::pair<std::atomic<uint32_t>*, int>>;

  // These are called with the mutex held. Those that take the guard may let go
  // of it for a while.
  const std::shared_ptr<Lane>& LaneOf(std::string_view log);
  absl::Status AwaitRoom(Guard& guard, const Call& call);
  // These two may return without the mutex, if the batch is done.
  bool Await(Guard& guard, Batch& batch, Time until);
  void Sleep(Guard& guard, Batch& batch, Duration timeout);
  void Drive(Guard& guard, Duration timeout, Duration spin);
  // Takes answers, unless another thread drives, and sends.
  void Exchange();
  void Send();
  void ExpireOverdue(Time now);
  void OnConnectionFailure(const absl::Status& failure);
  // What holds up the appends, as far as is known, or OK.
  absl::Status Obstacle() const;
  void WakeSleepers(Batch& batch);
  void RunBackground();
  void Reconnect(Guard& guard, Time now);

  const std::shared_ptr<Backend> backend_;
  const ClientOptions options_;

  std::mutex mutex_;
  AppendQueue queue_;
  absl::flat_hash_map<std::string, std::shared_ptr<Lane>> lanes_;
  const std::shared_ptr<Lane>* last_lane_ = nullptr;  // In `lanes_`.
  bool closing_ = false;  // New appends are refused.
  bool closed_ = false;

  // Null while there is no connection. Nobody else polls or replaces it while
  // `driving_`.
  std::unique_ptr<Transport> transport_;
  bool driving_ = false;
  absl::Status connection_failure_;
  Backoff backoff_;
  Time next_attempt_;
  Time idle_session_used_at_;

  size_t sleepers_ = 0;
  Batch* recruited_ = nullptr;  // One of its sleepers was woken to drive.
  WakeUps wake_ups_;            // For when the mutex is released.
  ring::Spinner spinner_;

  // Asynchronous calls come so fast that they are sent a round at a time.
  bool streaming_ = false;
  Time round_began_;

  // How the background thread tells whether it is needed.
  uint64_t asynchronous_calls_ = 0;
  uint64_t caller_turns_ = 0;
  bool background_parked_ = false;
  std::condition_variable background_wake_;
  std::once_flag joined_;
  std::thread background_;
};

}  // namespace firmlog::client

#endif  // FIRMLOG_CLIENT_CPP_PIPELINE_H_
