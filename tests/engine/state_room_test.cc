// A state that outgrows a small journal device of its own.

#include <gtest/gtest.h>
#include <sched.h>
#include <sys/mount.h>

#include <string>

#include "absl/cleanup/cleanup.h"
#include "server/engine/core.h"
#include "tests/engine/driver.h"
#include "tests/engine/simulation.h"
#include "tests/engine/test_worker.h"
#include "tests/support/status_macros.h"
#include "tests/support/temp_dir.h"

namespace firmlog::test {
namespace {

// Out of order, and with a retry, so that it needs rows of both kinds.
void ExpectToDrain(engine::Engine& engine, engine::Core& core) {
  const auto worker = std::make_shared<TestWorker>(
      engine, engine::WorkerIdentity{.log = "log", .queue = "q"});
  worker->Say({}, {}, 200);
  while (!worker->ended &&
         Must(engine.DescribeQueue("log", "q")).backlog != 0) {
    std::vector<Said> settlements;
    for (const Delivered& each : std::exchange(worker->deliveries, {})) {
      const bool fails = each.lease.lsn % 100 == 0 && each.attempt == 1;
      settlements.insert(
          settlements.begin(),
          fails ? Said{each.lease, Verdict::kRetry, "", 0} : Said{each.lease});
    }
    worker->Say(settlements);
    core.Pump();
  }
  EXPECT_OK(worker->ended.value_or(absl::OkStatus()));
}

TEST(StateRoom, OnlyNewKeysAreRefusedWhileQueuesDrainAndADeleteMakesRoom) {
  const TempDir data;
  const TempDir journal;
  const std::string& device = journal.path();
  if (unshare(CLONE_NEWNS) != 0 ||
      mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
      mount("tmpfs", device.c_str(), "tmpfs", 0, "size=1m") != 0) {
    GTEST_SKIP() << "mounting a small filesystem needs root";
  }
  const absl::Cleanup unmount = [&] { umount2(device.c_str(), MNT_DETACH); };
  const auto medium = Must(pmem::OpenMedium(pmem::MediumKind::kBlock, device));
  auto opened = Must(engine::Core::Open(
      *medium, {.data_dir = data / "store", .journal_dir = device},
      TinyTuning()));
  engine::Core& core = *opened;
  engine::Engine engine(std::move(opened));
  const auto append = [&](int key) {
    OwnedAppend request("log", {{{std::to_string(key) + "-key", ""}}});
    request.SubmitTo(engine);
    while (!request.done()) core.Pump();
    return request.status;
  };

  for (int round = 0; round < 2; ++round) {
    ASSERT_OK(engine.CreateLog("log", {.index_keys = true}).Wait());
    if (round == 0) {
      ASSERT_OK(engine.CreateQueue("log", "q", {}));
    }
    int keys = 0;
    while (append(keys).ok()) ++keys;
    EXPECT_TRUE(FailsWith(append(keys), Reason::kDiskFull, "more keys"));
    EXPECT_GT(keys, round == 0 ? 5000 : 9000);
    for (int key = 0; key < keys; key += 7) ASSERT_OK(append(key));
    if (round == 0) ExpectToDrain(engine, core);
    ASSERT_OK(engine.DeleteLog("log", 0).Wait());
  }
  EXPECT_OK(engine.Close());
}

}  // namespace
}  // namespace firmlog::test
