// The driver's background load, its consumers and its benchmark.

#ifndef FIRMLOG_TESTS_CONFORMANCE_CPP_LOAD_H_
#define FIRMLOG_TESTS_CONFORMANCE_CPP_LOAD_H_

#include <atomic>
#include <cstdint>
#include <future>
#include <thread>
#include <vector>

#include "firmlog/client.h"
#include "tests/conformance/cpp/json.h"

namespace firmlog::conformance {

// Threads that append until they are stopped. The client must outlive it.
class Load {
 public:
  Load(Client& client, Fields request);
  ~Load() { stopping_ = true; }

  // Returns the answer to `stop_load`. Call it once.
  Json Stop();

 private:
  std::atomic<bool> stopping_ = false;
  std::vector<std::future<absl::StatusOr<uint64_t>>> counts_;
};

// A consumer on a thread of its own. The client must outlive it.
class Copier {
 public:
  Copier(Client& client, Fields request);

  // Returns the answer to `end_consumer`. Call it once.
  Json End(bool cancel);

 private:
  uint64_t handled_ = 0;
  bool handler_failed_ = false;
  absl::Status status_;
  std::jthread thread_;
};

// Returns the answer to `bench`.
Json Bench(Client& client, Fields request);

}  // namespace firmlog::conformance

#endif  // FIRMLOG_TESTS_CONFORMANCE_CPP_LOAD_H_
