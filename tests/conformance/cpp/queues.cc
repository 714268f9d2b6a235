#include "tests/conformance/cpp/queues.h"

#include <chrono>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "pmem/check.h"

namespace firmlog {

NLOHMANN_JSON_SERIALIZE_ENUM(PendingState,
                             {{PendingState::kLeased, "leased"},
                              {PendingState::kRetrying, "retrying"},
                              {PendingState::kRejected, "rejected"}})

void to_json(nlohmann::json& json, const QueueSettings& settings) {
  json = {{"order_by_key", settings.order_by_key.value()},
          {"lease_millis", settings.lease_millis.value()},
          {"max_lease_millis", settings.max_lease_millis.value()},
          {"backoff_millis", settings.backoff_millis.value()},
          {"max_backoff_millis", settings.max_backoff_millis.value()},
          {"dead_letter_log", settings.dead_letter_log.value()},
          {"max_attempts", settings.max_attempts.value()},
          {"max_pending", settings.max_pending.value()}};
}

void to_json(nlohmann::json& json, const QueueInfo& queue) {
  json = {{"log", queue.log},
          {"log_id", queue.log_id},
          {"name", queue.name},
          {"id", queue.id},
          {"settings", queue.settings},
          {"floor_lsn", queue.floor_lsn},
          {"backlog", queue.backlog},
          {"oldest_age_nanos", queue.oldest_age_nanos},
          {"leased", queue.leased},
          {"retrying", queue.retrying},
          {"rejected", queue.rejected},
          {"workers", queue.workers},
          {"done", queue.done},
          {"retries", queue.retries},
          {"dead", queue.dead},
          {"lost", queue.lost},
          {"problem", queue.problem}};
}

void to_json(nlohmann::json& json, const PendingRecord& record) {
  json = {{"lsn", record.lsn},
          {"state", record.state},
          {"attempts", record.attempts},
          {"worker", record.worker},
          {"due_in_nanos", record.due_in_nanos},
          {"error", absl::Base64Escape(record.error)},
          {"key", absl::Base64Escape(record.key)}};
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RedriveResult, redriven, queue_is_full)

}  // namespace firmlog

namespace firmlog::conformance {
namespace {

QueueSettings QueueSettingsOf(Fields request) {
  const Fields settings = request.Object("settings");
  return {settings.Optional<bool>("order_by_key"),
          settings.Optional<uint64_t>("lease_millis"),
          settings.Optional<uint64_t>("max_lease_millis"),
          settings.Optional<uint64_t>("backoff_millis"),
          settings.Optional<uint64_t>("max_backoff_millis"),
          settings.Optional<std::string>("dead_letter_log"),
          settings.Optional<uint32_t>("max_attempts"),
          settings.Optional<uint32_t>("max_pending")};
}

absl::StatusOr<std::vector<PendingRecord>> ListAllPending(Client& client,
                                                          Fields request) {
  std::vector<PendingRecord> records;
  PendingPage page;
  do {
    FIRMLOG_ASSIGN_OR_RETURN(
        page, client.ListPending(request.log(), request.Text("queue"),
                                 page.next_lsn, 0, request.call()));
    records.insert(records.end(), page.records.begin(), page.records.end());
  } while (page.next_lsn != 0);
  return records;
}

}  // namespace

std::optional<Json> QueueCall(Client& client, const std::string& op,
                              Fields request) {
  const LogRef log = request.log();
  const std::string& queue = request.Text("queue");
  const CallOptions call = request.call();
  if (op == "create_queue") {
    const QueueStart start{request.Number("from_lsn"),
                           request.Flag("only_new")};
    return Answer(
        client.CreateQueue(log, queue, QueueSettingsOf(request), start, call),
        "queue");
  }
  if (op == "update_queue") {
    return Answer(
        client.UpdateQueue(log, queue, QueueSettingsOf(request), call),
        "queue");
  }
  if (op == "delete_queue") return Answer(client.DeleteQueue(log, queue, call));
  if (op == "describe_queue") {
    return Answer(client.DescribeQueue(log, queue, call), "queue");
  }
  if (op == "list_queues") {
    return Answer(client.ListQueues(log, call), "queues");
  }
  if (op == "list_pending") {
    return Answer(ListAllPending(client, request), "records");
  }
  if (op == "redrive") {
    return Answer(client.Redrive(log, queue, request.Number("limit"), call));
  }
  return std::nullopt;
}

ScriptedWorker::ScriptedWorker(Client& client, Fields request)
    : outputs_(request.Optional<std::vector<std::string>>("outputs").value_or(
          std::vector<std::string>())) {
  WorkOptions given{
      .prefetch = request.Optional<uint32_t>("prefetch").value_or(0),
      .until_empty = request.Flag("until_empty"),
      .name = request.Text("name")};
  given.concurrency =
      request.Optional<uint32_t>("concurrency").value_or(given.concurrency);
  thread_ = std::jthread(
      [this, &client, options = std::move(given), log = request.Text("log"),
       queue = request.Text("queue")](std::stop_token stop) mutable {
        options.stop = std::move(stop);
        status_ = client.Work(
            log, queue,
            [this](const Delivery& delivery) { return Handle(delivery); },
            options);
      });
}

absl::StatusOr<Settlement> ScriptedWorker::Handle(const Delivery& delivery) {
  Record record = delivery.record;
  const std::vector<std::string> script = absl::StrSplit(record.body, ' ');
  std::unique_lock lock(mutex_);
  calls_.push_back({{"lsn", record.lsn}, {"attempt", delivery.attempt}});
  const size_t turn = calls_by_lsn_[record.lsn]++;
  const std::string word = turn < script.size() ? script[turn] : "";
  if (word == "hang") gate_.wait(lock, [this] { return open_; });
  if (word == "wait") {
    ++running_;
    if (!gate_.wait(lock, delivery.lost, [this] { return open_; })) ++lost_;
    --running_;
  }
  lock.unlock();
  if (word == "fail") return absl::InternalError("boom");
  if (word == "delay") {
    return Settlement::Retry("later", std::chrono::seconds(60));
  }
  if (word == "soon") {
    return Settlement::Retry("again", std::chrono::seconds(0));
  }
  if (word == "release") return Settlement::Release();
  if (word == "reject") return Settlement::Reject("bad");
  if (word == "huge") record.body.assign(size_t{5} << 20, 'x');
  std::vector<Output> outputs;
  outputs.reserve(outputs_.size());
  for (const std::string& log : outputs_) outputs.push_back({log, record});
  return Settlement::Done(std::move(outputs));
}

void ScriptedWorker::OpenGate() {
  const std::lock_guard lock(mutex_);
  open_ = true;
  gate_.notify_all();
}

Json ScriptedWorker::Watch() {
  const std::lock_guard lock(mutex_);
  return Ok({{"calls", calls_}, {"running", running_}, {"lost", lost_}});
}

Json ScriptedWorker::End() {
  if (thread_.joinable()) thread_.join();
  return Answer(status_);
}

}  // namespace firmlog::conformance
