// The engine with all its threads, on real files.

#include <gtest/gtest.h>

#include <atomic>
#include <deque>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "server/engine/core.h"
#include "tests/engine/driver.h"
#include "tests/engine/simulation.h"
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

class ThreadsTest : public testing::TestWithParam<pmem::MediumKind> {};

TEST_P(ThreadsTest, WritersFollowingReadsAndTrimsAgree) {
  const TempDir directory;
  const auto medium = Must(pmem::OpenMedium(GetParam(), directory.path()));
  engine::Tuning tuning = TinyTuning();
  tuning.handoff_bytes = 2048;
  tuning.gather = true;
  const auto open = [&] {
    auto core = Must(
        engine::Core::Open(*medium, {.data_dir = directory / "data"}, tuning));
    EXPECT_OK(core->Start());
    return std::make_unique<engine::Engine>(std::move(core));
  };

  auto engine = open();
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
  const LogInfo info = Must(open()->DescribeLog("log").Wait());
  EXPECT_EQ(info.next_lsn, kWriters * kAppendsEach + 1);
  EXPECT_GT(info.first_lsn, kAppendsEach);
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
