// Core: starting and stopping its threads, and handing them commands.

#include <pthread.h>
#include <sched.h>

#include <array>
#include <chrono>
#include <latch>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "common/long_waits.h"
#include "server/engine/base/errors.h"
#include "server/engine/base/pulse.h"
#include "server/engine/core.h"
#include "server/engine/queue/queue_service.h"
#include "server/engine/queue/survey.h"
#include "server/engine/upkeep/scrubber.h"

namespace firmlog::engine {
namespace {

constexpr std::chrono::milliseconds kTick{1000};
constexpr std::chrono::milliseconds kTickWhenFull{100};
// So that a quiet store's archive is complete on disk, and its restart quick.
constexpr std::chrono::milliseconds kCheckpointInterval{5000};

std::thread StartThread(const char* name, std::function<void()> run) {
  std::thread thread(std::move(run));
  pthread_setname_np(thread.native_handle(), name);
  return thread;
}

}  // namespace

absl::Status Core::Start() {
  for (const Doorbell* doorbell :
       {&signals_.sequencer, &signals_.syncer, &signals_.archiver,
        &signals_.checkpointer, &signals_.janitor, &signals_.watermark,
        &signals_.queues, &signals_.scrubber, &signals_.compressor,
        &signals_.tier}) {
    if (!doorbell->valid()) {
      return absl::ResourceExhaustedError("too many open files");
    }
  }
  started_ = true;
  if (options_.pulse != nullptr) options_.pulse->Follow(&signals_);
  sequencer_thread_ = StartThread("sequencer", [this] { sequencer_->Run(); });
  syncer_thread_ = StartThread("syncer", [this] {
    for (; !helpers_stopping_.load(); signals_.syncer.Wait(std::nullopt)) {
      syncer_.Step();
    }
  });
  archiver_thread_ = StartThread("archiver", [this] { RunArchiver(); });
  checkpointer_thread_ =
      StartThread("checkpointer", [this] { RunCheckpointer(); });
  queues_thread_ = StartThread("queues", [this] {
    const NoLongWaits impatient;
    for (; !helpers_stopping_.load(); queues_->Sleep()) queues_->Step();
  });
  StartUpkeep();
  watermark_thread_ = StartThread("watermark", [this] { RunWatermark(); });
  if (!options_.latency_cpu.has_value()) return absl::OkStatus();

  cpu_set_t only;
  CPU_ZERO(&only);
  CPU_SET(*options_.latency_cpu, &only);
  const int error = pthread_setaffinity_np(sequencer_thread_.native_handle(),
                                           sizeof(only), &only);
  return error == 0 ? absl::OkStatus()
                    : absl::ErrnoToStatus(error, "cannot pin the sequencer");
}

void Core::RunArchiver() {
  while (!helpers_stopping_.load()) {
    const bool had_work = journal_->HasUnconsumed();
    archive_->Step();
    if (had_work) signals_.sequencer.Wake();
    signals_.archiver.Wait(signals_.health.disk_full() ? kTickWhenFull : kTick);
  }
}

void Core::RunCheckpointer() {
  using Clock = std::chrono::steady_clock;
  Clock::time_point due = Clock::now() + kCheckpointInterval;
  uint64_t count = 0;
  while (!helpers_stopping_.load()) {
    const bool more = checkpointer_->Step();
    const Clock::time_point now = Clock::now();
    const bool taken = checkpointer_->count() != count;
    count = checkpointer_->count();
    if (!taken && now >= due) checkpointer_->Request();
    if (taken || now >= due) due = now + kCheckpointInterval;
    if (more) continue;
    signals_.checkpointer.Wait(
        signals_.health.checkpoint_stalled.load()
            ? kTickWhenFull
            : std::chrono::ceil<std::chrono::milliseconds>(due - now));
  }
}

void Core::RunJanitor() {
  const NoLongWaits impatient;
  janitor_->TakeBackFutureTimes();
  for (;;) {
    signals_.janitor.Wait(kTick);
    if (upkeep_stopping_.load()) return;
    janitor_->Step();
    SurveyQueues(*archive_, *this, tuning_, *queues_);
    archive_->Patrol();
  }
}

void Core::StartUpkeep() {
  signals_.has_threads.store(true);
  // `step` says whether there is more to do at once.
  const auto repeat = [this](const char* name, Doorbell& doorbell,
                             std::function<bool()> step) {
    upkeep_threads_.emplace_back(
        [this, name, &doorbell, step = std::move(step)] {
          pthread_setname_np(pthread_self(), name);
          for (doorbell.Wait(kTick); !upkeep_stopping_.load();) {
            if (!step()) doorbell.Wait(kTick);
          }
        });
  };
  upkeep_threads_.emplace_back([this] {
    pthread_setname_np(pthread_self(), "janitor");
    RunJanitor();
  });
  repeat("scrubber", signals_.scrubber,
         [scrubber = Scrubber(*archive_, options_.scrub)]() mutable {
           scrubber.Step();
           return false;
         });
  repeat("compressor", signals_.compressor,
         [this] { return compressor_->Step(); });
  if (ColdStore* const cold = archive_->segments().cold()) {
    repeat("fetcher", cold->doorbell(), [cold] { return cold->FetchWanted(); });
  }
  if (tier_ == nullptr) return;
  repeat("tier", signals_.tier, [this] { return tier_->Step(); });
}

void Core::EndColdWork() {
  if (tier_ != nullptr) tier_->spare_time().Stop();
  if (ColdStore* const cold = archive_->segments().cold()) cold->Cancel();
}

void Core::StopUpkeep() {
  upkeep_stopping_.store(true);
  compressor_->spare_time().Stop();
  EndColdWork();
  for (Doorbell* const doorbell : {&signals_.janitor, &signals_.scrubber,
                                   &signals_.compressor, &signals_.tier}) {
    doorbell->Wake();
  }
  if (ColdStore* const cold = archive_->segments().cold())
    cold->doorbell().Wake();
  upkeep_threads_.clear();
}

void Core::RunWatermark() {
  while (!helpers_stopping_.load()) {
    signals_.watermark.Wait(watermark_.Step() ? std::optional(Watermark::kTick)
                                              : std::nullopt);
  }
}

void Core::Submit(Command& command) {
  if (sequencer_->Submit<Command>(std::array{&command})) return;
  command.status = Stopped();
  std::exchange(command.done, {})();
}

void Core::RunAll(std::span<Command> commands) {
  std::latch unanswered(std::ssize(commands));
  std::vector<Command*> pointers;
  pointers.reserve(commands.size());
  for (Command& command : commands) {
    command.done = [&unanswered] { unanswered.count_down(); };
    pointers.push_back(&command);
  }
  if (!sequencer_->Submit<Command>(pointers)) {
    for (Command& command : commands) command.status = Stopped();
    return;
  }
  Await(unanswered);
}

void Core::Await(std::latch& latch) {
  while (!started_ && !latch.try_wait()) pump_();
  latch.wait();
}

// Each stops before those that it waits for.
void Core::StopThreads() {
  StopUpkeep();
  sequencer_->Stop();
  sequencer_thread_.join();
  if (options_.pulse != nullptr) options_.pulse->Follow(nullptr);
  helpers_stopping_.store(true);
  signals_.syncer.Wake();
  signals_.archiver.Wake();
  signals_.checkpointer.Wake();
  signals_.watermark.Wake();
  signals_.queues.Wake();
  queues_thread_.join();
  watermark_thread_.join();
  syncer_thread_.join();
  archiver_thread_.join();
  checkpointer_thread_.join();
}

absl::Status Core::Close() {
  std::call_once(close_once_, [this] {
    if (started_) {
      StopThreads();
    } else {
      sequencer_->Stop();
      while (!sequencer_->stopped()) pump_();
    }
    queues_->Stop();
    archive_->Patrol(/*all=*/true);
    watermark_.Save();
    const absl::Status status = checkpointer_->Finish();
    close_status_ = signals_.health.failure();
    if (!status.ok() && close_status_.ok()) {
      signals_.health.Notice(absl::StrFormat(
          "stopping without a checkpoint, so the next start replays the "
          "journal: %s",
          status.message()));
    }
  });
  return close_status_;
}

}  // namespace firmlog::engine
