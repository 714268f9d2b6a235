// A simulated store whose log "log" has a queue "q", and logs "out" and "dead".

#ifndef FIRMLOG_TESTS_ENGINE_QUEUE_FIXTURE_H_
#define FIRMLOG_TESTS_ENGINE_QUEUE_FIXTURE_H_

#include <memory>
#include <string>
#include <vector>

#include "tests/engine/simulated_store.h"
#include "tests/engine/test_worker.h"

namespace firmlog::test {

// `Base` is StoreTest, or derives from it.
template <typename Base>
class WithQueue : public Base {
 protected:
  using Worker = std::shared_ptr<TestWorker>;
  using LsnList = std::vector<uint64_t>;
  using Texts = std::vector<std::string>;

  void Create(const QueueSettings& settings = {}) {
    Must(this->engine_->CreateLog("out", {}).Wait());
    Must(this->engine_->CreateLog("dead", {}).Wait());
    Must(this->engine_->CreateQueue("log", "q", settings));
  }

  // One record for each letter, which is its key, or none for '-'.
  void AppendKeys(const std::string& keys) {
    for (size_t at = 0; at < keys.size(); at += 100) {
      AppendOp batch;
      for (const char key : keys.substr(at, 100))
        batch.records.push_back({key == '-' ? "" : std::string{key}, "x"});
      ASSERT_TRUE(this->Append(batch).starts_with("stored"));
    }
  }

  // Until nothing more would happen, and without time passing.
  void Settle() {
    for (int quiet = 0; quiet < 6; ++quiet) {
      if (this->core_->queues().Step()) quiet = 0;
      this->core_->sequencer().Step();
      this->core_->syncer().Step();
      this->core_->archive().Step();
      this->core_->checkpointer().Step();
    }
  }

  void Pass(int64_t millis) {
    for (; millis > 0; millis -= 100) {
      this->now_ += std::min<int64_t>(millis, 100) * 1'000'000;
      Settle();
    }
  }

  Worker Connect(uint64_t id, const std::string& queue = "q",
                 bool until_empty = false) {
    return std::make_shared<TestWorker>(
        *this->engine_, engine::WorkerIdentity{.log = "log",
                                               .queue = queue,
                                               .id = {{id, 0}},
                                               .name = absl::StrCat("w", id),
                                               .until_empty = until_empty});
  }

  Worker Join(uint32_t capacity, const std::string& queue = "q") {
    Worker worker = Connect(++last_id_, queue);
    worker->Say({}, {}, capacity);
    Settle();
    return worker;
  }

  void Kill(const Worker& worker) {
    worker->HangUp();
    Settle();
  }

  static Delivered Take(const Worker& worker) {
    if (worker->deliveries.empty())
      throw std::runtime_error("nothing was delivered");
    Delivered first = worker->deliveries.front();
    worker->deliveries.pop_front();
    return first;
  }

  static LsnList Held(const Worker& worker) {
    LsnList lsns;
    for (const Delivered& each : worker->deliveries)
      lsns.push_back(each.lease.lsn);
    return lsns;
  }

  absl::Status Say(const Worker& worker, const Said& said) {
    worker->answers.erase(said.lease.token);
    worker->Say({said});
    Settle();
    return worker->answers.at(said.lease.token);
  }

  // Done, with its LSN as an output.
  static Said Result(const Delivered& delivery) {
    return {.lease = delivery.lease,
            .output_log = "out",
            .output = absl::StrCat(delivery.lease.lsn)};
  }

  // Finishes whatever comes, and returns that.
  LsnList Drain(const Worker& worker) {
    LsnList lsns;
    for (Settle(); !worker->deliveries.empty(); Settle()) {
      std::vector<Said> done;
      for (const Delivered& each : std::exchange(worker->deliveries, {})) {
        lsns.push_back(each.lease.lsn);
        done.push_back({each.lease});
      }
      worker->Say(done);
    }
    return lsns;
  }

  Texts Bodies(const std::string& log) {
    Texts bodies = Must(PackedRecords(*this->engine_, log));
    for (std::string& each : bodies) each = BodyOf(each);
    return bodies;
  }

  QueueInfo Queue() { return Must(this->engine_->DescribeQueue("log", "q")); }

  void Restart() {
    this->LosePower();
    ASSERT_OK(this->Open());
  }

 private:
  uint64_t last_id_ = 100;
};

}  // namespace firmlog::test

#endif  // FIRMLOG_TESTS_ENGINE_QUEUE_FIXTURE_H_
