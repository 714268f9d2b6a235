// A state that outgrows a small journal device of its own.

#include <gtest/gtest.h>
#include <sched.h>
#include <sys/mount.h>

#include <string>

#include "absl/cleanup/cleanup.h"
#include "server/engine/core.h"
#include "tests/engine/driver.h"
#include "tests/engine/simulation.h"
#include "tests/support/status_macros.h"
#include "tests/support/temp_dir.h"

namespace firmlog::test {
namespace {

TEST(StateRoom, OnlyNewKeysAreRefusedAndADeleteMakesRoom) {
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
    int keys = 0;
    while (append(keys).ok()) ++keys;
    EXPECT_TRUE(FailsWith(append(keys), Reason::kDiskFull, "more keys"));
    EXPECT_GT(keys, 9000);
    for (int key = 0; key < keys; key += 7) ASSERT_OK(append(key));
    ASSERT_OK(engine.DeleteLog("log", 0).Wait());
  }
  EXPECT_OK(engine.Close());
}

}  // namespace
}  // namespace firmlog::test
