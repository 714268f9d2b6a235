// The engine with all its threads, on real files.

#include <gtest/gtest.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "server/engine/core.h"
#include "tests/engine/driver.h"
#include "tests/engine/simulation.h"
#include "tests/engine/test_worker.h"
#include "tests/support/status_macros.h"
#include "tests/support/temp_dir.h"

namespace firmlog::test {
namespace {

constexpr int kWriters = 3;
constexpr uint64_t kAppendsEach = 2000;

std::string BodyFor(uint64_t sequence) {
  return absl::StrCat(sequence, std::string(sequence % 300, '.'));
}

void Write(engine::Engine& engine, const std::string& name) {
  std::deque<OwnedAppend> in_flight;
  for (uint64_t next = 1; next <= kAppendsEach || !in_flight.empty();) {
    if (next <= kAppendsEach && in_flight.size() < 20) {
      in_flight
          .emplace_back("log", AppendOp{{{name, BodyFor(next)}}, name, next})
          .SubmitTo(engine);
      ++next;
    } else if (in_flight.front().done()) {
      EXPECT_OK(in_flight.front().status);
      in_flight.pop_front();
    } else {
      std::this_thread::yield();
    }
  }
}

// Follows one writer's key, and lets the log be trimmed behind it.
void Follow(engine::Engine& engine, const std::string& name) {
  const auto reader =
      Must(engine.NewReader("log", {.key = name, .follow = true}).Wait());
  uint64_t seen = 0;
  const auto check = [&seen](const engine::StoredRecord& stored) {
    EXPECT_EQ(stored.record.body, BodyFor(++seen));
  };
  while (seen < kAppendsEach) {
    std::atomic<bool> woken = false;
    const auto wake = [&woken] {
      woken = true;
      woken.notify_one();
    };
    if (reader->Watch(wake)) {
      woken.wait(false);
      reader->Unwatch();
    }
    ASSERT_OK(reader->Read(4096, check));
    ASSERT_OK(
        engine.SetCursor("log", name, {.next_lsn = reader->next_lsn()}).Wait());
    ASSERT_OK(engine.Trim("log", reader->next_lsn(), 0));
  }
}

class ThreadsTest : public testing::TestWithParam<pmem::MediumKind> {
 protected:
  std::unique_ptr<engine::Engine> Open() {
    engine::Tuning tuning = TinyTuning();
    tuning.handoff_bytes = 2048;
    tuning.gather = true;
    auto core = Must(engine::Core::Open(
        *medium_, {.data_dir = directory_ / "data"}, tuning));
    EXPECT_OK(core->Start());
    return std::make_unique<engine::Engine>(std::move(core));
  }

 private:
  const TempDir directory_;
  const std::unique_ptr<pmem::Medium> medium_ =
      Must(pmem::OpenMedium(GetParam(), directory_.path()));
};

// Settles from a thread of its own.
class ThreadedWorker final : public TestWorker {
 public:
  ThreadedWorker(engine::Engine& engine, uint64_t id)
      : TestWorker(engine, {.log = "log", .queue = "q", .id = {{id, 0}}}) {}

  // Until its call ends. Every third record fails once.
  void Run() {
    std::unique_lock lock(mutex_);
    for (Say({}, {}, 8); !over_; changed_.wait(lock)) {
      for (const Delivered& each : std::exchange(deliveries, {})) {
        const bool fails = each.lease.lsn % 3 == 0 && each.attempt == 1;
        Say({fails ? Said{each.lease, Verdict::kRetry}
                   : Said{.lease = each.lease,
                          .output_log = "out",
                          .output = each.key + each.body}});
      }
    }
  }

 private:
  void Deliver(const engine::StoredRecord& stored, uint64_t token,
               uint32_t attempt) override {
    const std::lock_guard lock(mutex_);
    TestWorker::Deliver(stored, token, attempt);
    changed_.notify_one();
  }
  void End(const absl::Status& /*status*/) override {
    const std::lock_guard lock(mutex_);
    over_ = true;
    changed_.notify_one();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  bool over_ = false;
};

TEST_P(ThreadsTest, WritersFollowingReadsAndTrimsAgree) {
  auto engine = Open();
  ASSERT_OK(
      engine->CreateLog("log", {.index_keys = true, .trim_consumed = true})
          .Wait());
  {
    std::vector<std::jthread> threads;
    for (int i = 0; i < kWriters; ++i) {
      ASSERT_OK(engine->SetCursor("log", absl::StrCat("w", i), {.holds = true})
                    .Wait());
    }
    for (int i = 0; i < kWriters; ++i) {
      threads.emplace_back(Write, std::ref(*engine), absl::StrCat("w", i));
      threads.emplace_back(Follow, std::ref(*engine), absl::StrCat("w", i));
    }
  }
  ASSERT_OK(engine->Close());
  engine.reset();
  const LogInfo info = Must(Open()->DescribeLog("log").Wait());
  EXPECT_EQ(info.next_lsn, kWriters * kAppendsEach + 1);
  EXPECT_GT(info.first_lsn, kAppendsEach);
}

TEST_P(ThreadsTest, WritersWorkersAndTrimsAgree) {
  const auto engine = Open();
  ASSERT_OK(engine->CreateLog("log", {}).Wait());
  ASSERT_OK(engine->CreateLog("out", {}).Wait());
  ASSERT_OK(engine->CreateQueue("log", "q",
                                {.order_by_key = true, .backoff_millis = 0}));
  std::vector<std::jthread> threads;
  for (int i = 0; i < 2; ++i) {
    threads.emplace_back(&ThreadedWorker::Run,
                         std::make_shared<ThreadedWorker>(*engine, i));
    threads.emplace_back(Write, std::ref(*engine), absl::StrCat(i));
  }
  for (QueueInfo queue; queue.done < 2 * kAppendsEach;
       queue = Must(engine->DescribeQueue("log", "q"))) {
    EXPECT_OK(engine->Trim("log", queue.floor_lsn, 0));
    EXPECT_OK(engine->ListPending("log", "q"));
  }
  std::array<uint64_t, 2> seen{};
  for (const std::string& output : Must(PackedRecords(*engine, "out"))) {
    const std::string body = BodyOf(output);
    EXPECT_EQ(body.substr(1), BodyFor(++seen.at(body[0] - '0')));
  }
  EXPECT_EQ(seen, (std::array{kAppendsEach, kAppendsEach}));
  EXPECT_OK(engine->Close());
}

INSTANTIATE_TEST_SUITE_P(Media, ThreadsTest,
                         testing::Values(pmem::MediumKind::kEmulated,
                                         pmem::MediumKind::kBlock),
                         [](const auto& test) {
                           return test.param == pmem::MediumKind::kBlock
                                      ? "Block"
                                      : "Emulated";
                         });

}  // namespace
}  // namespace firmlog::test
