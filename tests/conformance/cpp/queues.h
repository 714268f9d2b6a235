// The driver's calls on queues, and its workers.

#ifndef FIRMLOG_TESTS_CONFORMANCE_CPP_QUEUES_H_
#define FIRMLOG_TESTS_CONFORMANCE_CPP_QUEUES_H_

#include <condition_variable>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "firmlog/client.h"
#include "tests/conformance/cpp/json.h"

namespace firmlog::conformance {

// The answer, if `op` is a unary call on queues.
std::optional<Json> QueueCall(Client& client, const std::string& op,
                              Fields request);

// A worker that obeys its records' scripts. The client must outlive it.
class ScriptedWorker {
 public:
  ScriptedWorker(Client& client, Fields request);
  ~ScriptedWorker() { OpenGate(); }

  void OpenGate();
  void Stop() { thread_.request_stop(); }
  // These return the answers to `watch_worker` and `end_worker`.
  Json Watch();
  Json End();

 private:
  absl::StatusOr<Settlement> Handle(const Delivery& delivery);

  const std::vector<std::string> outputs_;
  std::mutex mutex_;
  std::condition_variable_any gate_;
  bool open_ = false;
  Json calls_ = Json::array();
  std::map<uint64_t, size_t> calls_by_lsn_;
  uint64_t running_ = 0;
  uint64_t lost_ = 0;
  absl::Status status_;
  std::jthread thread_;
};

}  // namespace firmlog::conformance

#endif  // FIRMLOG_TESTS_CONFORMANCE_CPP_QUEUES_H_
