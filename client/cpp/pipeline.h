// Shares one append session between threads.
//
// Callers do the work. Each sends its own batch, and of those who wait, one,
// the driver, polls the transport for all; the rest sleep on their batches. A
// lone caller therefore never meets another thread. A background thread
// connects, and drives only when asynchronous appends have been left alone.

#ifndef FIRMLOG_CLIENT_CPP_PIPELINE_H_
#define FIRMLOG_CLIENT_CPP_PIPELINE_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "client/cpp/append_queue.h"
#include "client/cpp/batch.h"
#include "client/cpp/deadline.h"
#include "client/cpp/transport.h"
#include "firmlog/client.h"

namespace firmlog::client {

// Thread-safe.
class Pipeline final : private AppendQueue::Observer {
 public:
  // `transport` may be null; one is opened when it is needed.
  Pipeline(std::shared_ptr<Backend> backend,
           std::unique_ptr<Transport> transport, const ClientOptions& options);
  // Close() must have returned.
  ~Pipeline() = default;

  // For a lane that has no named producer.
  std::string NewProducer() const;

  // Appends to a writer's lane or, if that is null, independently to `log`.
  // Unless it is `asynchronous`, the future that it returns is ready.
  AppendFuture Append(const std::shared_ptr<Lane>& writer, LogRef log,
                      const Records& records, const AppendOptions& options,
                      bool asynchronous);
  // Returns whether the batch, which the caller has a reference to, is done.
  bool Await(Batch& batch, Time until);
  // Does what can be done without waiting.
  void Advance();

  // Waits for the appends so far: all of them, or a writer's.
  absl::Status Flush();
  absl::Status Flush(const Lane& writer);
  WriterProgress ProgressOf(const Lane& writer);

  // Flushes until `until`, cancels the rest and closes the backend.
  absl::Status Close(Time until);

 private:
  class Guard;

  // These are called with the mutex held. Those that take the guard may let go
  // of it for a while.
  absl::StatusOr<const std::shared_ptr<Lane>*> FindLane(Guard& guard,
                                                        LogRef log,
                                                        const Call& call);
  absl::Status AwaitRoom(Guard& guard, const Call& call);
  // `lane` may be null, for all of them.
  void AwaitAll(Guard& guard, const Lane* lane, Time until);
  // These two may return without the mutex, if the batch is done.
  bool Await(Guard& guard, Batch& batch, Time until);
  void Sleep(Guard& guard, Batch& batch, Duration timeout);

  // The batch is not done.
  AppendFuture NewFuture(Batch& batch, uint32_t count);
  void Drive(Guard& guard, Duration timeout, Duration spin);
  void Exchange();
  void CheckIdleSession(Guard& guard);
  void StopStreaming();
  void ExpireOverdue(Time now);
  void OnConnectionFailure(const absl::Status& failure);
  // What holds up the appends, as far as is known, or OK.
  absl::Status Obstacle() const;
  void OnDone(Batch& batch) override;
  // Wakes a sleeper if there are some and nobody drives.
  void RecruitDriver();

  void RunBackground();
  void Reconnect(Guard& guard, Time now);
  void WakeBackground();

  const std::shared_ptr<Backend> backend_;
  const ClientOptions options_;

  std::mutex mutex_;
  AppendQueue queue_{*this};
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
  uint64_t answers_when_connected_ = 0;
  Time idle_session_used_at_;

  size_t sleepers_ = 0;
  Batch* recruited_ = nullptr;  // One of its sleepers was woken to drive.
  // Futex words, and how many to wake on each once the mutex is released.
  std::vector<std::pair<std::atomic<uint32_t>*, int>> wake_ups_;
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
