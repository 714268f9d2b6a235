// One call of a worker, on an engine that the test's own thread steps.

#ifndef FIRMLOG_TESTS_ENGINE_TEST_WORKER_H_
#define FIRMLOG_TESTS_ENGINE_TEST_WORKER_H_

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "server/engine/engine.h"
#include "server/engine/queue/queue_service.h"

namespace firmlog::test {

// What a worker says of one lease.
struct Said {
  engine::Lease lease;
  Verdict verdict = Verdict::kDone;
  std::string error;
  std::optional<uint64_t> delay_millis;
  std::string output_log;  // If not empty, `output` is appended to it.
  std::string output;
};

struct Delivered {
  engine::Lease lease;
  uint32_t attempt = 0;
  std::string body;
  std::string key;
};

// It keeps whatever it is told.
class TestWorker : public engine::WorkerLink,
                   public std::enable_shared_from_this<TestWorker> {
 public:
  TestWorker(engine::Engine& engine, engine::WorkerIdentity identity)
      : WorkerLink(std::move(identity)), queues_(engine.queues()) {}

  // The first call joins.
  void Say(const std::vector<Said>& settlements,
           std::vector<engine::Lease> held = {},
           std::optional<uint32_t> capacity = {}) {
    auto message = std::make_shared<Message>();
    message->capacity = capacity;
    message->held = std::move(held);
    for (const Said& said : settlements) {
      message->settlements.push_back(
          {said.lease, said.verdict, said.error, said.delay_millis});
      if (said.output_log.empty()) continue;
      Output& output = message->outputs.emplace_back(Output{said.output_log});
      FIRMLOG_CHECK(PackRecord(said.output, "", {}, output.packed).ok());
      output.commit.appends.push_back(
          {.log = output.log, .records = output.packed});
      message->settlements.back().commit = &output.commit;
    }
    Post(std::exchange(joined_, true) ? Event::kMessage : Event::kJoin,
         std::move(message));
  }
  void Stop() { Post(Event::kStop, nullptr); }
  void HangUp() { Post(Event::kHangUp, nullptr); }

  std::deque<Delivered> deliveries;
  std::map<uint64_t, absl::Status> answers;  // By token.
  uint64_t lease_millis = 0;
  std::optional<absl::Status> ended;
  bool is_full = false;

 protected:
  void Deliver(const engine::StoredRecord& stored, uint64_t token,
               uint32_t attempt) override {
    deliveries.push_back({{stored.lsn, token},
                          attempt,
                          std::string(stored.record.body),
                          std::string(stored.record.key)});
  }
  void Settled(uint64_t token) override { answers[token] = absl::OkStatus(); }

 private:
  using Event = engine::WorkerEvent;

  struct Output {
    std::string log;
    std::string packed;
    engine::Commit commit;
  };
  struct Message : engine::WorkerMessage {
    std::deque<Output> outputs;
  };

  // Its engine may be gone once it has ended.
  void Post(Event::Kind kind, std::shared_ptr<Message> message) {
    if (!ended) queues_.Post({kind, shared_from_this(), std::move(message)});
  }

  void Greet(uint64_t /*log_id*/, uint64_t /*queue_id*/,
             uint64_t millis) override {
    lease_millis = millis;
  }
  bool Takes(size_t /*promised*/, size_t /*bytes*/) override {
    return !is_full;
  }
  void Refused(uint64_t token, const absl::Status& why) override {
    answers.emplace(token, why);
  }
  void Flush(bool /*alone*/) override {}
  void End(const absl::Status& status) override {
    FIRMLOG_CHECK(!ended);
    ended = status;
  }

  engine::QueueService& queues_;
  bool joined_ = false;
};

// A log's records, in packed form.
inline absl::StatusOr<std::vector<std::string>> PackedRecords(
    engine::Engine& engine, const std::string& log) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto reader, engine.NewReader(log, {}).Wait());
  std::vector<std::string> records;
  const auto keep = [&](const engine::StoredRecord& stored) {
    records.emplace_back(stored.record.packed);
  };
  for (engine::ReadProgress progress; !progress.finished;) {
    FIRMLOG_ASSIGN_OR_RETURN(progress, reader->Read(1 << 20, keep));
  }
  return records;
}

inline std::string BodyOf(std::string_view packed) {
  return std::string(NextRecord(packed).body);
}

inline std::string HeaderOf(std::string_view packed, std::string_view name) {
  for (std::string_view rest = NextRecord(packed).headers; !rest.empty();) {
    const HeaderView header = NextHeader(rest);
    if (header.name == name) return std::string(header.value);
  }
  return "(none)";
}

}  // namespace firmlog::test

#endif  // FIRMLOG_TESTS_ENGINE_TEST_WORKER_H_
