// The driver's background load and its benchmark.

#ifndef FIRMLOG_TESTS_CONFORMANCE_CPP_LOAD_H_
#define FIRMLOG_TESTS_CONFORMANCE_CPP_LOAD_H_

#include <atomic>
#include <cstdint>
#include <future>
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

// Returns the answer to `bench`.
Json Bench(Client& client, Fields request);

}  // namespace firmlog::conformance

#endif  // FIRMLOG_TESTS_CONFORMANCE_CPP_LOAD_H_
