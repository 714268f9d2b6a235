#include "tests/engine/simulated_workers.h"

#include <set>

#include "absl/strings/str_cat.h"
#include "firmlog/error.h"

namespace firmlog::test {
namespace {

constexpr const char* kInput = "jobs";
constexpr uint32_t kMaxAttempts = 4;
constexpr int64_t kMilli = 1'000'000;

enum class Nature : uint8_t {
  kPlain,
  kSilent,
  kFlaky,
  kHopeless,
  kRejected,
  kDeadly
};

Nature NatureOf(uint64_t lsn) {
  if (lsn % 97 == 0) return Nature::kDeadly;
  if (lsn % 41 == 0) return Nature::kHopeless;
  if (lsn % 29 == 0) return Nature::kRejected;
  if (lsn % 11 == 0) return Nature::kFlaky;
  return lsn % 3 == 0 ? Nature::kSilent : Nature::kPlain;
}

// One key is hot, and some records have none.
std::string KeyOf(uint64_t lsn) {
  const uint64_t hash = lsn * 0x9e3779b97f4a7c15 >> 40;
  if (hash % 3 == 0) return "hot";
  return hash % 7 == 0 ? "" : absl::StrCat("k", hash % 13);
}

absl::Status UnlessItExists(const absl::Status& status) {
  return absl::IsAlreadyExists(status) ? absl::OkStatus() : status;
}

}  // namespace

// It sees what the queue says, also where the worker never will.
class SimulatedWorkers::Link final : public TestWorker {
 public:
  Link(engine::Engine& engine, uint64_t id, SimulatedWorkers& owner,
       Queue& queue)
      : TestWorker(engine,
                   {.log = kInput, .queue = queue.name, .id = {{id, 0}}}),
        owner_(owner),
        queue_(queue) {}

 private:
  void Deliver(const engine::StoredRecord& stored, uint64_t token,
               uint32_t attempt) override {
    TestWorker::Deliver(stored, token, attempt);
    owner_.OnDelivery(queue_, deliveries.back());
  }
  void Settled(uint64_t token) override {
    TestWorker::Settled(token);
    owner_.OnSettled(queue_, token);
  }

  SimulatedWorkers& owner_;
  Queue& queue_;
};

SimulatedWorkers::SimulatedWorkers(uint64_t seed, bool one_leader,
                                   Counts& counts)
    : random_(seed),
      one_leader_(one_leader),
      redrives_(Below(3) == 0),
      counts_(counts),
      queues_({{"ordered"}, {"plain"}}),
      workers_(6) {
  for (size_t i = 0; i < workers_.size(); ++i) {
    workers_[i].queue = i % 2;
    Replace(workers_[i]);
  }
}

SimulatedWorkers::~SimulatedWorkers() = default;

void SimulatedWorkers::Require(bool holds, std::string_view what,
                               uint64_t lsn) {
  if (!holds)
    verdict_.Update(
        absl::InternalError(absl::StrCat("LSN ", lsn, " ", std::string(what))));
}

absl::Status SimulatedWorkers::SetUp(engine::Engine& engine) {
  if (set_up_) return absl::OkStatus();
  const auto create = [&engine](const std::string& log) {
    return UnlessItExists(engine.CreateLog(log, {}).Wait().status());
  };
  FIRMLOG_RETURN_IF_ERROR(create(kInput));
  for (const Queue& queue : queues_) {
    FIRMLOG_RETURN_IF_ERROR(create(queue.name + ".out"));
    FIRMLOG_RETURN_IF_ERROR(create(queue.name + ".dead"));
    const QueueSettings settings{.order_by_key = &queue == queues_.data(),
                                 .lease_millis = 300,
                                 .backoff_millis = 10 * Below(3),
                                 .dead_letter_log = queue.name + ".dead",
                                 .max_attempts = kMaxAttempts,
                                 .max_pending = Below(3) == 0 ? 6 : 1000};
    FIRMLOG_RETURN_IF_ERROR(UnlessItExists(
        engine.CreateQueue(kInput, queue.name, settings).status()));
  }
  set_up_ = true;
  return absl::OkStatus();
}

void SimulatedWorkers::Administer(engine::Engine& engine) {
  if (Below(2) == 0) {
    engine
        .UpdateQueue(kInput, queues_[Below(2)].name,
                     {.lease_millis = 200 + Below(200)})
        .IgnoreError();
  } else if (redrives_) {
    const auto result =
        engine.Redrive(kInput, queues_[Below(2)].name, Below(5));
    counts_["redriven records"] += result.ok() ? result->redriven : 0;
  } else if (const auto trim = engine.Trim(kInput, produced_ + 1, 0);
             trim.ok()) {
    counts_["trims that a queue stopped"] +=
        trim->held_by.starts_with("queue ");
  }
}

void SimulatedWorkers::Produce(engine::Engine& engine) {
  if (append_ != nullptr && !append_->done()) return;
  if (append_ != nullptr && append_->status.ok()) {
    produced_ = append_->result.last_lsn;
    batch_.reset();
  }
  append_.reset();
  if (!batch_ && Mishap(12)) {
    batch_ = AppendOp{.producer = "p", .sequence = produced_ + 1};
    for (uint64_t lsn = produced_ + 1, last = lsn + Below(6); lsn <= last;
         ++lsn) {
      batch_->records.push_back({KeyOf(lsn), absl::StrCat(lsn)});
    }
  }
  if (!batch_) return;
  append_ = std::make_unique<OwnedAppend>(kInput, *batch_);
  append_->SubmitTo(engine);
}

void SimulatedWorkers::Act(engine::Engine& engine, int64_t now) {
  if (!set_up_) return;
  if (Below(8) == 0) return Produce(engine);
  Worker& worker = workers_[Below(workers_.size())];
  if (now < worker.resume_at) return;
  if (worker.link == nullptr) return Connect(worker, engine);
  if (Mishap(300)) {
    ++counts_["lost connections"];
    std::exchange(worker.link, nullptr)->HangUp();
    return;
  }
  Listen(worker);
  if (worker.link->ended) {
    const absl::Status status = *std::exchange(worker.link, nullptr)->ended;
    if (!absl::IsUnavailable(status) && !HasReason(status, Reason::kDiskFull) &&
        !HasReason(status, Reason::kAborted)) {
      verdict_.Update(absl::InternalError(
          absl::StrCat("a call ended with ", status.ToString())));
    }
    worker.resume_at = now + static_cast<int64_t>(Below(20)) * kMilli;
  } else if (Mishap(600)) {
    ++counts_["stalls"];
    worker.resume_at = now + static_cast<int64_t>(Below(700)) * kMilli;
  } else if (Mishap(1000)) {
    Below(2) == 0 ? worker.link->Stop() : worker.link->HangUp();
    Replace(worker);
  } else if (now >= worker.extend_at) {
    worker.extend_at = now + 60 * kMilli;
    std::vector<engine::Lease> held;
    for (const auto& [token, job] : worker.jobs) {
      if (!job.said) held.push_back(job.delivery.lease);
    }
    worker.link->Say({}, held);
  } else {
    Handle(worker);
  }
}

void SimulatedWorkers::Connect(Worker& worker, engine::Engine& engine) {
  worker.link =
      std::make_shared<Link>(engine, worker.id, *this, queues_[worker.queue]);
  std::vector<Said> settlements;
  std::vector<engine::Lease> held;
  for (const auto& [token, job] : worker.jobs) {
    job.said ? settlements.push_back(*job.said)
             : held.push_back(job.delivery.lease);
  }
  counts_["settlements that were sent again"] += settlements.size();
  worker.link->Say(settlements, held, worker.capacity);
}

void SimulatedWorkers::Listen(Worker& worker) {
  for (const Delivered& delivery : std::exchange(worker.link->deliveries, {})) {
    worker.jobs[delivery.lease.token] = {delivery};
  }
  for (const auto& [token, status] : std::exchange(worker.link->answers, {})) {
    const auto job = worker.jobs.find(token);
    if (job == worker.jobs.end()) continue;
    const bool is_lost = HasReason(status, Reason::kLeaseLost);
    counts_["lost leases"] += is_lost;
    if (status.ok() || is_lost) {
      worker.jobs.erase(job);
    } else {
      Require(HasReason(status, Reason::kDiskFull), status.ToString(),
              job->second.delivery.lease.lsn);
      job->second.said.reset();
    }
  }
}

void SimulatedWorkers::Handle(Worker& worker) {
  if (worker.jobs.empty()) return;
  Job& job = std::next(worker.jobs.begin(),
                       static_cast<int64_t>(Below(worker.jobs.size())))
                 ->second;
  if (job.said) return;
  const Delivered& delivery = job.delivery;
  const Nature nature = NatureOf(delivery.lease.lsn);
  if (nature == Nature::kDeadly) {
    ++counts_["workers killed by a record"];
    worker.link->HangUp();
    return Replace(worker);
  }
  Queue& queue = queues_[worker.queue];
  Said said{delivery.lease};
  if (Mishap(30)) {
    said.verdict = Verdict::kRelease;
  } else if (nature == Nature::kHopeless ||
             (nature == Nature::kFlaky && delivery.attempt < 3)) {
    said = {delivery.lease, Verdict::kRetry, "failed"};
  } else if (nature == Nature::kRejected && !(redrives_ && Below(2) == 0)) {
    said = {delivery.lease, Verdict::kReject, "rejected"};
  } else if (nature != Nature::kSilent || redrives_) {
    said.output_log = queue.name + ".out";
    said.output = delivery.body;
  }
  job.said = said;
  queue.settlements[delivery.lease.token] = job;
  worker.link->Say({said});
}

void SimulatedWorkers::Replace(Worker& worker) {
  worker = {
      .queue = worker.queue, .id = ++last_id_, .capacity = 1U << Below(4)};
}

void SimulatedWorkers::OnDelivery(Queue& queue, const Delivered& delivery) {
  const uint64_t lsn = delivery.lease.lsn;
  ++counts_[delivery.attempt == 1 ? "first deliveries" : "redeliveries"];
  Require(delivery.body == absl::StrCat(lsn) && delivery.key == KeyOf(lsn),
          absl::StrCat("is not what was appended, but ", delivery.body,
                       " with the key ", delivery.key),
          lsn);
  // A member that is deposed and does not know it makes only first deliveries.
  if (!one_leader_ && delivery.attempt == 1) return;
  Fate& fate = queue.fates[lsn];
  Require(!fate.done, "came again after it was done", lsn);
  fate.last_token = delivery.lease.token;
  if (redrives_) return;
  Require(delivery.attempt > fate.failed_attempts, "lost count of its attempts",
          lsn);
  if (&queue != queues_.data() || delivery.key.empty()) return;
  Require(std::exchange(queue.last_of_key[delivery.key], lsn) <= lsn,
          "came after a later one of its key", lsn);
}

void SimulatedWorkers::OnSettled(Queue& queue, uint64_t token) {
  const Job& job = queue.settlements.at(token);
  const uint64_t lsn = job.delivery.lease.lsn;
  Fate& fate = queue.fates[lsn];
  Require(!fate.done, "was settled after it was done", lsn);
  Require(!one_leader_ || fate.last_token == token,
          "was settled under an earlier lease", lsn);
  fate.done = job.said->verdict == Verdict::kDone;
  if (job.said->verdict == Verdict::kRetry)
    fate.failed_attempts = job.delivery.attempt;
}

bool SimulatedWorkers::Finished(engine::Engine& engine) {
  if (!set_up_ || batch_) return false;
  for (const Queue& queue : queues_) {
    const absl::StatusOr<QueueInfo> info =
        engine.DescribeQueue(kInput, queue.name);
    if (!info.ok() || info->backlog != 0 ||
        !CheckLogs(engine, queue, *info).ok())
      return false;
  }
  return true;
}

absl::Status SimulatedWorkers::CheckLogs(engine::Engine& engine,
                                         const Queue& queue,
                                         const QueueInfo& info) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto outputs,
                           PackedRecords(engine, queue.name + ".out"));
  FIRMLOG_ASSIGN_OR_RETURN(const auto letters,
                           PackedRecords(engine, queue.name + ".dead"));
  std::set<uint64_t> dead;
  for (const std::string& letter : letters) {
    const uint64_t lsn = std::stoull(BodyOf(letter));
    const auto fate = queue.fates.find(lsn);
    const bool is_done = fate != queue.fates.end() && fate->second.done;
    Require((dead.insert(lsn).second && !is_done) || redrives_, "ended twice",
            lsn);
    Require(HeaderOf(letter, "firmlog.lsn") == BodyOf(letter),
            "has another's origin", lsn);
    Require(
        HeaderOf(letter, "firmlog.error") == "rejected" ||
            std::stoul(HeaderOf(letter, "firmlog.attempts")) >= kMaxAttempts,
        "died with attempts left", lsn);
  }
  std::set<uint64_t> done;
  std::map<std::string, uint64_t> last_of_key;
  for (const std::string& output : outputs) {
    const uint64_t lsn = std::stoull(BodyOf(output));
    Require(done.insert(lsn).second, "has two outputs", lsn);
    Require(redrives_ || !dead.contains(lsn), "is both done and dead", lsn);
    if (&queue != queues_.data() || KeyOf(lsn).empty() || dead.contains(lsn))
      continue;
    Require(std::exchange(last_of_key[KeyOf(lsn)], lsn) < lsn,
            "is out of order", lsn);
  }
  for (uint64_t lsn = 1; lsn <= produced_; ++lsn) {
    Require(done.contains(lsn) || dead.contains(lsn) ||
                (NatureOf(lsn) == Nature::kSilent && !redrives_),
            "has not ended", lsn);
  }
  Require(
      info.dead == letters.size() &&
          info.done == (redrives_ ? done.size() : produced_ - dead.size()) &&
          info.floor_lsn == produced_ + 1,
      "is the last, and the counts disagree", produced_);
  counts_["dead letters"] += letters.size();
  return absl::OkStatus();
}

}  // namespace firmlog::test
